"""A Secret Service of the tests' own: gnome-keyring on a private bus, in a scratch home."""

import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

import rest_connector

# Prints the bus's address once the daemon serves it, and lasts until its input ends.
_SESSION = """
printf password | gnome-keyring-daemon --foreground --unlock --components=secrets >/dev/null &
daemon=$!
for _ in $(seq 300); do
    dbus-send --session --print-reply --dest=org.freedesktop.DBus / \
        org.freedesktop.DBus.NameHasOwner string:org.freedesktop.secrets | grep -q true && break
    sleep 0.1
done
echo "$DBUS_SESSION_BUS_ADDRESS"
read -r _
kill $daemon
wait
"""


@dataclass
class Desktop:
    home: Path
    environment: dict

    def python(self, *arguments, **variables):
        """A new process each time, so a secret can come only from the service."""
        return subprocess.run(
            [sys.executable, *arguments],
            env=self.environment | variables,
            cwd=self.home,
            capture_output=True,
            text=True,
            timeout=120,
        )

    def output_of(self, *arguments):
        done = self.python(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture
def desktop():
    # A socket's path has at most 107 bytes, which pytest's own folders may exceed.
    with tempfile.TemporaryDirectory() as home:
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": home,
            "XDG_RUNTIME_DIR": home,
            "PYTHONPATH": str(Path(rest_connector.__file__).parents[1]),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        with subprocess.Popen(
            ["dbus-run-session", "--", "sh", "-c", _SESSION],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as session:
            try:
                address = session.stdout.readline().strip()
                assert address, "dbus-run-session didn't start"
                yield Desktop(Path(home), environment | {"DBUS_SESSION_BUS_ADDRESS": address})
            finally:
                session.stdin.close()
                try:
                    session.wait(10)
                except subprocess.TimeoutExpired:
                    os.killpg(session.pid, signal.SIGKILL)
