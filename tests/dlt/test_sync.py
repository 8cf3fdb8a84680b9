"""The suite of tests/sync, with this folder's `target`. conftest.py says which part runs."""

from tests.sync.test_children import *  # noqa: F403
from tests.sync.test_deletes import *  # noqa: F403
from tests.sync.test_marks import *  # noqa: F403
from tests.sync.test_modes import *  # noqa: F403
from tests.sync.test_parents import *  # noqa: F403
from tests.sync.test_watermark import *  # noqa: F403
