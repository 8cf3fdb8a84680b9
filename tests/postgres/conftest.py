"""A real PostgreSQL server, on loopback and in a temporary folder, for this suite alone."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.sync.fixtures import api  # noqa: F401
from tests.sync.targets import Target

PASSWORD = "pa55-w0rd-of-the-db"

_numbers = itertools.count()


def _programs():
    debian = sorted(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda p: float(p.parts[-3])
    )
    found = debian[-1] if debian else shutil.which("initdb")
    assert found, "This suite needs PostgreSQL's server: apt-get install postgresql"
    return Path(found).parent


@pytest.fixture(scope="session")
def postgres():
    """The server's URL, without a database. It refuses to run as root."""
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            for path in (folder, Path(folder, "password")):
                shutil.chown(path, user)

        def run(program, *arguments):
            command = [_programs() / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdin=subprocess.DEVNULL)

        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        run(
            "initdb",
            *["-U", "sync", "--pwfile=password", "-A", "password", "-E", "UTF8"],
            "-N",
            "--no-locale",
        )
        options = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off -c timezone=Asia/Kolkata"
        run("pg_ctl", "start", "-w", "-l", "log", "-o", options)
        try:
            yield f"postgresql://sync:{PASSWORD}@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture
def target(postgres):
    name = f"test_{next(_numbers)}"
    server = Target("postgresql", f"{postgres}/postgres")
    server.execute(f"CREATE DATABASE {name}")
    yield Target("postgresql", f"{postgres}/{name}")
    server.execute(f"DROP DATABASE {name} WITH (FORCE)")
