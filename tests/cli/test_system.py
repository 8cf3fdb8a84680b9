"""The command line on Windows, and without memory."""

import os
import sys
from types import SimpleNamespace

import click
import pyarrow as pa
import pytest

from rest_connector import Connection
from rest_connector.cli.main import main
from tests.cli.running import run


def test_arguments_are_not_expanded_on_windows(serve, monkeypatch):
    api = serve([])
    monkeypatch.setenv("REGION", "north")
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["rest-connector", "request", api.url, "-p", "q=$REGION"])
    main(standalone_mode=False)
    assert api.calls[0].params == {"q": "$REGION"}


@pytest.mark.parametrize("allocate", [bytearray, pa.allocate_buffer])
def test_running_out_of_memory_is_one_line(serve, monkeypatch, allocate):
    monkeypatch.setattr(Connection, "read_to", lambda *_, **__: allocate(2**60))
    result = run("read", serve([]).url)
    assert (result.exit_code, result.stderr) == (1, "Error: There isn't enough memory.\n")
