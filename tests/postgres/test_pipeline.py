"""A pipeline, with this folder's `target`."""

from tests.pipeline.test_kills import *  # noqa: F403
