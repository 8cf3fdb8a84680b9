"""Refresh tokens in a file or the keyring: written back, locked, and never sent twice."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from rest_connector import AuthError, ConfigError, Connection
from tests.http.support import form
from tests.loopback import Reply

FIRST = "marker-refresh-0"
pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes, links and signals")

# Each copy has another timeout, so it has its own session and fetches its own token.
WORKER = """
import sys
from rest_connector import Connection
connection = Connection.load("crm")
print(flush=True)
sys.stdin.readline()
for number in range(int(sys.argv[1])):
    connection.replace(timeout=100 + number).request()
"""
FILE_KEYRING = """
import os, pathlib, urllib.parse
from keyring.backend import KeyringBackend

class Files(KeyringBackend):
    priority = 1
    def path(self, account):
        return pathlib.Path(os.environ["ENTRIES"], urllib.parse.quote(account))
    def get_password(self, service, account):
        return self.path(account).read_text() if self.path(account).exists() else None
    def set_password(self, service, account, secret):
        self.path("new").write_text(secret)
        self.path("new").replace(self.path(account))
"""


class Issuer:
    """Takes each refresh token once, and notes any other that it is sent."""

    def __init__(self):
        self.live, self.issued, self.spent = FIRST, 0, []
        self.rotates, self.delay, self.asked = True, 0, threading.Event()
        self.before_api = lambda: None
        self._lock = threading.Lock()

    def __call__(self, call):
        if call.path != "/token":
            self.before_api()
            return [{"id": 1}]
        with self._lock:
            if (sent := form(call)["refresh_token"]) != self.live:
                self.spent.append(sent)
                return Reply({"error": "invalid_grant", "error_description": sent}, status=400)
            self.issued += 1
            if self.rotates:
                self.live = f"marker-refresh-{self.issued}"
            tokens = {"access_token": f"access-{self.issued}", "refresh_token": self.live}
        self.asked.set()
        time.sleep(self.delay)
        return tokens


@pytest.fixture
def issuer():
    return Issuer()


@pytest.fixture
def file(tmp_path):
    (tmp_path / "token").write_text(f"{FIRST}\n")
    return tmp_path / "token"


@pytest.fixture
def fields(serve, issuer):
    url = serve(issuer).url
    grant = {"auth": "oauth2", "oauth_grant": "refresh_token", "client_id": "shop"}
    return grant | {"base_url": url, "token_url": f"{url}/token"}


@pytest.fixture
def python(tmp_path):
    """Starts Python with a home and a keyring of its own."""
    (tmp_path / "file_keyring.py").write_text(FILE_KEYRING)
    (tmp_path / "entries").mkdir()
    env = os.environ | {
        "HOME": str(tmp_path),
        "XDG_CONFIG_HOME": str(tmp_path / "config"),
        "ENTRIES": str(tmp_path / "entries"),
        "PYTHON_KEYRING_BACKEND": "file_keyring.Files",
        "PYTHONPATH": os.pathsep.join([str(tmp_path), str(Path(__file__).parents[2])]),
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    started = []

    def start(*arguments):
        command = [sys.executable, *map(str, arguments)]
        started.append(subprocess.Popen(command, env=env, cwd=tmp_path, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def run(python, code):
    assert python("-c", f"from rest_connector import Connection\n{code}").wait(60) == 0


def share(python, fields, processes, each):
    run(python, f"Connection(**{fields}).save('crm')")
    workers = [python("-c", WORKER, each) for _ in range(processes)]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        worker.stdin.close()
    assert [worker.wait(120) for worker in workers] == [0] * processes


def test_eight_processes_share_a_file(python, fields, issuer, file):
    share(python, fields | {"refresh_token_file": file.name}, 8, 25)
    assert (issuer.issued, issuer.spent) == (200, [])
    assert file.read_text().strip() == issuer.live


def test_processes_share_a_keyring_entry(python, fields, issuer):
    share(python, fields | {"refresh_token": FIRST}, 3, 10)
    assert (issuer.issued, issuer.spent) == (30, [])


def test_saving_again_keeps_the_token_that_another_process_stored(python, fields, issuer):
    use = "from rest_connector import Connection; Connection.load('crm').request()"
    run(
        python,
        f"import subprocess, sys; old = Connection(**{fields}, refresh_token={FIRST!r})\n"
        f"old.save('crm'); subprocess.run([sys.executable, '-c', {use!r}]); old.save('crm'); {use}",
    )
    assert (issuer.issued, issuer.spent) == (2, [])


def test_the_token_is_stored_privately_through_a_link_before_it_is_used(fields, issuer, file):
    link, stored = file.with_name("link"), []
    link.symlink_to(file)
    issuer.before_api = lambda: stored.append(file.read_text())
    Connection(**fields, refresh_token_file=link).request()
    assert stored == ["marker-refresh-1\n"]
    assert link.is_symlink()
    assert file.stat().st_mode & 0o777 == 0o600
    assert not list(file.parent.glob("*.tmp"))


def test_a_read_only_file_warns_and_serves_a_token_that_stays(fields, issuer, file, caplog):
    file.chmod(0o400)
    issuer.rotates = False
    assert len(Connection(**fields, refresh_token_file=file).read()) == 1
    assert "can't be written" in caplog.text


def test_a_read_only_file_raises_if_the_token_rotates(fields, issuer, file, caplog):
    file.chmod(0o400)
    connection = Connection(**fields, refresh_token_file=file)
    with pytest.raises(AuthError, match="refresh_token_file") as raised:
        connection.read()
    assert "can't be written" in caplog.text
    assert "marker" not in f"{raised.value} {caplog.text}"
    # The process still has the new token, so nothing is lost if the file is mended in time.
    file.chmod(0o600)
    connection.read()
    assert (file.read_text().strip(), issuer.spent) == ("marker-refresh-2", [])


def test_a_refused_token_is_masked_and_a_new_one_is_picked_up(fields, file, caplog):
    caplog.set_level("DEBUG", "rest_connector")
    file.write_text("marker-expired-1")
    connection = Connection(**fields, refresh_token_file=file)
    with pytest.raises(AuthError, match="invalid_grant") as raised:
        connection.read()
    file.write_text(FIRST)
    assert len(connection.read()) == 1
    assert "marker" not in f"{raised.value} {raised.value.body} {caplog.text} {connection!r}"


@pytest.mark.parametrize(("content", "problem"), [(None, "can't be read"), (" \n", "is empty")])
def test_the_refresh_token_grant_needs_a_token(fields, tmp_path, content, problem):
    if content:
        (tmp_path / "token").write_text(content)
    with pytest.raises(ConfigError, match=problem):
        Connection(**fields, refresh_token_file=tmp_path / "token").read()


def test_one_source_of_the_token_replaces_the_other(fields, file):
    with pytest.raises(ConfigError, match="beside refresh_token"):
        Connection(**fields, refresh_token="other", refresh_token_file=file)
    assert len(Connection(**fields, refresh_token="other").replace(refresh_token_file=file).read())


def command(fields, path):
    flags = [f"--{n.replace('_', '-')}={v}" for n, v in fields.items() if n != "base_url"]
    return "-m", "rest_connector", "read", fields["base_url"], *flags, "--refresh-token-file", path


def test_ctrl_c_during_a_renewal_keeps_the_new_token(python, fields, issuer, file):
    issuer.delay = 1.5
    process = python(*command(fields, file))
    assert issuer.asked.wait(60)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) in (130, -signal.SIGINT)
    assert file.read_text().strip() == "marker-refresh-1"


def test_the_flag_takes_a_pipe(python, fields, issuer):
    process = python(*command(fields, "/dev/stdin"))
    process.communicate(FIRST, timeout=60)
    assert (process.returncode, issuer.issued) == (0, 1)
