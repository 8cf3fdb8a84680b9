import pytest

from rest_connector.web.server import PageServer
from tests.saved.conftest import home, no_keyring  # noqa: F401
from tests.web.calling import Page


@pytest.fixture
def ui(home):  # noqa: F811
    with PageServer() as server:
        yield Page(server)
