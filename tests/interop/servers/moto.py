"""moto, which stands in for AWS."""

import contextlib

import pytest

from tests.aws import isolate
from tests.interop.servers import free_port, running


@contextlib.contextmanager
def start(folder, **variables):
    """Gives its URL. Meanwhile AWS clients are pointed at it, and `variables` are set."""
    port = free_port()
    with pytest.MonkeyPatch.context() as monkeypatch:
        isolate(monkeypatch, folder, f"http://127.0.0.1:{port}")
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        with running(["-m", "moto.server", "-H", "127.0.0.1", "-p", port], port, folder) as url:
            yield url
