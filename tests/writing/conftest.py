import pytest

from tests.loopback import Reply


@pytest.fixture
def sink(serve):
    """A server that accepts everything."""
    return serve(Reply({}, status=201))


@pytest.fixture
def bodies(sink):
    """`bodies(rows, **fields)` writes, and gives what arrived as text."""

    def write(rows, **fields):
        sink.calls.clear()
        with sink.connection(**{"method": "POST"} | fields) as connection:
            connection.write(rows)
        return [call.body.decode() for call in sink.calls]

    return write
