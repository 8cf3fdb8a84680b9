import contextlib
import queue
import re
import signal
import subprocess
import sys
import threading
import webbrowser

import pytest
import requests
from click.testing import CliRunner

from rest_connector.cli.main import main
from rest_connector.web.server import PageServer

LINK = re.compile(r"(http://127\.0\.0\.1:\d+)/#token=([\w-]+)")


@pytest.mark.parametrize(("flags", "opens"), [([], True), (["--no-browser"], False)])
def test_it_prints_its_link_and_opens_it(monkeypatch, flags, opens):
    opened, links = queue.Queue(), []

    def wait(server):
        with contextlib.suppress(queue.Empty):
            links.append(opened.get(timeout=60 if opens else 0.1))

    monkeypatch.setattr(webbrowser, "open", opened.put)
    monkeypatch.setattr(PageServer, "wait", wait)
    done = CliRunner().invoke(main, ["ui", *flags])
    assert done.exit_code == 0
    assert links == [LINK.fullmatch(done.stdout.strip())[0]] * opens


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_it_logs_no_token_and_ends_at_once_during_a_read(serve):
    asked, release = threading.Event(), threading.Event()
    server = serve(lambda call: (asked.set(), release.wait(120), [])[-1])
    command = [sys.executable, "-m", "rest_connector", "ui", "--no-browser", "--verbose"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process, requests.Session() as session:
        try:
            url, token = LINK.match(process.stdout.readline()).groups()
            session.trust_env = False
            session.headers["Authorization"] = f"Bearer {token}"
            form = {"fields": {"base_url": server.url, "timeout": "0"}, "format": "csv"}
            session.post(f"{url}/api/downloads", json=form, timeout=60).raise_for_status()
            assert asked.wait(60)
            process.send_signal(signal.SIGTERM)
            said = "".join(process.communicate(timeout=30))
        finally:
            process.kill()
            release.set()
    assert process.returncode == 0
    assert token not in said
    assert "Traceback" not in said


def test_a_port_that_is_taken_is_named(ui):
    done = CliRunner().invoke(main, ["ui", "--no-browser", "--port", str(ui.server.port)])
    assert done.exit_code == 2
    assert f"Port {ui.server.port} can't be used" in done.stderr


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "flask", None)
    done = CliRunner().invoke(main, ["ui"])
    assert done.exit_code == 2
    assert 'pip install ".[ui]"' in done.stderr
