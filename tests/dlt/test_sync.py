"""The suite of tests/sync, with this folder's `target`. conftest.py says which part runs."""

from tests.sync.test_children import *  # noqa: F403
from tests.sync.test_deletes import *  # noqa: F403
from tests.sync.test_found_paging import *  # noqa: F403
from tests.sync.test_integrity import *  # noqa: F403
from tests.sync.test_marks import *  # noqa: F403
from tests.sync.test_modes import *  # noqa: F403
from tests.sync.test_parents import *  # noqa: F403
from tests.sync.test_runs import *  # noqa: F403
from tests.sync.test_shaping import *  # noqa: F403
from tests.sync.test_tables import *  # noqa: F403
from tests.sync.test_types import *  # noqa: F403
from tests.sync.test_watermark import *  # noqa: F403
from tests.sync.test_windows import *  # noqa: F403

# In place of the imported one, which keeps the tests of windows and paging on SQLite.
pytestmark = []
