"""Real servers, each a process of its own on loopback. See ../conftest.py."""

import contextlib
import socket
import subprocess
import sys
import time
from pathlib import Path

_ROOT = Path(__file__).parents[3]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def running(arguments, port, folder, program=sys.executable):
    """Runs `PROGRAM ARGUMENTS` from the checkout's root, and gives its URL once it listens."""
    log = Path(folder, f"server-{port}.log")
    with log.open("wb") as output:
        command = [program, *map(str, arguments)]
        process = subprocess.Popen(command, cwd=_ROOT, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 120
        while not _listens(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{arguments[:2]} didn't start:\n{log.read_text()}")
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
