"""The suite of tests/sync, with this folder's `target`."""

from tests.sync.test_children import *  # noqa: F403
from tests.sync.test_command import *  # noqa: F403
from tests.sync.test_deletes import *  # noqa: F403
from tests.sync.test_interrupts import *  # noqa: F403
from tests.sync.test_kills import *  # noqa: F403
from tests.sync.test_marks import *  # noqa: F403
from tests.sync.test_modes import *  # noqa: F403
from tests.sync.test_parents import *  # noqa: F403
from tests.sync.test_resuming import *  # noqa: F403
from tests.sync.test_runs import *  # noqa: F403
from tests.sync.test_side_by_side import *  # noqa: F403
from tests.sync.test_stored_format import *  # noqa: F403
from tests.sync.test_tables import *  # noqa: F403
from tests.sync.test_types import *  # noqa: F403
from tests.sync.test_watermark import *  # noqa: F403
