"""A pipeline's pushes, with this folder's `target`."""

from tests.pipeline.test_pushes import *  # noqa: F403
