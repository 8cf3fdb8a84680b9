"""Real servers, started once for the whole run. They need requirements.txt."""

import pytest

from tests.interop.servers import datasette as datasette_server
from tests.interop.servers import free_port, running


@pytest.fixture(scope="session")
def datasette(tmp_path_factory):
    """A servers.datasette.Datasette."""
    with datasette_server.start(tmp_path_factory.mktemp("datasette")) as server:
        yield server


@pytest.fixture(scope="session")
def drf(tmp_path_factory):
    """The URL of the site in servers/drf.py."""
    folder, port = tmp_path_factory.mktemp("drf"), free_port()
    with running(["-m", "tests.interop.servers.drf", port, folder / "db"], port, folder) as url:
        yield url


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """The URL of the S3 service in servers/s3.py."""
    folder, port = tmp_path_factory.mktemp("s3"), free_port()
    with running(["-m", "tests.interop.servers.s3", port], port, folder) as url:
        yield url
