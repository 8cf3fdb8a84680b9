"""What a killed export leaves behind."""

import os
import subprocess
import sys
import threading

import pytest

from tests.cli.running import PROGRAM
from tests.disk import has_unnamed_files

WITH_PART_FILES = [
    sys.executable,
    "-c",
    "import os; vars(os).pop('O_TMPFILE', None); import rest_connector.__main__",
]


@pytest.fixture
def stalled(serve):
    """Starts an export, and gives its process once it waits for the server."""
    asked, release, processes = threading.Semaphore(0), threading.Event(), []

    def stall(call):
        asked.release()
        release.wait(120)
        return []

    def start(program, target):
        processes.append(subprocess.Popen([*program, "read", serve(stall).url, "-o", target]))
        assert asked.acquire(timeout=60)
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()
    release.set()


def test_an_unnamed_file_leaves_nothing(stalled, tmp_path):
    if not has_unnamed_files(tmp_path):
        pytest.skip("The file system has no unnamed files.")
    (target := tmp_path / "a.csv").write_text("old")
    process = stalled(PROGRAM, target)
    process.kill()
    process.wait()
    assert (list(tmp_path.iterdir()), target.read_text()) == ([target], "old")


def test_a_later_run_removes_only_the_part_files_of_dead_runs(stalled, serve, tmp_path):
    killed = stalled(WITH_PART_FILES, tmp_path / "dead.csv")
    stalled(WITH_PART_FILES, tmp_path / "live.csv")
    killed.kill()
    killed.wait()
    (tmp_path / ".mine.part").touch()
    for path in tmp_path.iterdir():
        os.utime(path, (0, 0))
    (tmp_path / ".new.csv.0123456789ab.part").touch()
    assert len(list(tmp_path.iterdir())) == 4
    command = [*WITH_PART_FILES, "read", serve([{"n": 1}]).url, "-o", tmp_path / "done.csv"]
    subprocess.run(command, check=True)
    left = sorted(path.name.lstrip(".")[:4] for path in tmp_path.iterdir())
    assert left == ["done", "live", "mine", "new."]


def test_an_export_needs_no_hard_links(serve, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    (target := tmp_path / "a.jsonl").touch(0o600)
    mode = target.stat().st_mode
    serve([{"n": 1}]).connection().read_to(target)
    assert (list(tmp_path.iterdir()), target.read_text()) == ([target], '{"n":1}\n')
    assert target.stat().st_mode == mode
