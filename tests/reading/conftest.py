import pytest

from rest_connector.formats import (
    csv_document,
    document,
    json_document,
    json_lines_document,
    large_array,
    xml_document,
)
from tests.loopback import JSON, Reply, columns

_READ_ARGUMENTS = ("dtypes", "explode", "limit")


@pytest.fixture
def responding(serve):
    """`responding(body, content_type, **fields)` is a connection to a server with that response."""
    server = serve([])

    def connect(body, content_type=JSON, **fields):
        server.script = Reply(body, content_type)
        return server.connection(**fields)

    return connect


@pytest.fixture
def read(responding):
    """The table for one response, as plain columns. Takes fields and the arguments of read."""

    def read(body, content_type=JSON, **given):
        arguments = {name: given.pop(name) for name in _READ_ARGUMENTS if name in given}
        with responding(body, content_type, **given) as connection:
            return columns(connection.read(**arguments))

    return read


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Makes small responses take the path of those too large to hold."""
    monkeypatch.setattr(document, "IN_MEMORY", 10)
    for module in (csv_document, json_document, json_lines_document, large_array, xml_document):
        monkeypatch.setattr(module, "BLOCK", 48)
