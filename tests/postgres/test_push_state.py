"""A push's state, with this folder's `target`."""

from tests.push.test_state import *  # noqa: F403
