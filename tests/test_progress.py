"""The `progress` argument of every operation."""

import builtins
import io
import sys

import pytest

from rest_connector import ConfigError

ROWS = [{"id": 1}, {"id": 2}]
OPERATIONS = {
    "read": lambda c, folder, **how: c.read(**how),
    "read_arrow": lambda c, folder, **how: c.read_arrow(**how),
    "read_chunks": lambda c, folder, **how: list(c.read_chunks(**how)),
    "read_to": lambda c, folder, **how: c.read_to(folder / "a.csv", **how),
    "sync": lambda c, folder, **how: c.sync(f"sqlite:///{folder}/a.db", table="t", **how),
    "write": lambda c, folder, **how: c.replace(method="POST").write(ROWS, **how),
    "download": lambda c, folder, **how: c.download(folder, **how),
}


@pytest.fixture
def api(serve):
    return serve(lambda call: ROWS if call.method == "GET" else {})


@pytest.mark.parametrize("name", OPERATIONS)
def test_true_shows_a_bar_and_false_none(api, tmp_path, capsys, name):
    OPERATIONS[name](api.connection(), tmp_path, progress=False)
    assert capsys.readouterr() == ("", "")
    OPERATIONS[name](api.connection(), tmp_path, progress=True)
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), "\r" in err) == ("", 1, False)
    assert ("22 bytes" if name == "download" else "2 rows") in err


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("progress", ["yes", 0, 1])
def test_anything_else_is_refused_at_once(api, tmp_path, name, progress):
    with pytest.raises(ConfigError, match="progress must be"):
        OPERATIONS[name](api.connection(), tmp_path, progress=progress)
    assert (api.calls, list(tmp_path.iterdir())) == ([], [])


def test_a_notebook_gets_one_line_that_is_redrawn(api, capsys, monkeypatch):
    shell = type("ZMQInteractiveShell", (), {})
    monkeypatch.setenv("FORCE_COLOR", "1")  # As Jupyter's kernel does
    monkeypatch.setattr(builtins, "get_ipython", shell, raising=False)
    api.connection().read(progress=True)
    err = capsys.readouterr().err
    assert (err.count("\r") > 1, err.count("\n"), "\x1b" in err) == (True, 1, False)
    assert "2 rows" in err.rpartition("\r")[2]


def test_bars_that_overlap_leave_the_terminal_as_it_was(api, monkeypatch):
    class Screen(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen := Screen())
    first, second = (api.connection().read_chunks(progress=True) for _ in range(2))
    next(first), next(second), list(first), list(second)
    assert sys.stderr is screen
    shown = screen.getvalue()
    assert "2 rows" in shown
    assert (shown.count("\x1b[?25l"), shown.count("\x1b[?25h")) == (1, 1)
