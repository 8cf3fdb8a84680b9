"""`rest-connector request` and `rest-connector download`."""

import shlex

import pytest
from click.testing import CliRunner

from rest_connector.cli.main import main
from tests.loopback import Reply
from tests.single.test_request import SECRET, parts_of


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, stdin=None, code=0):
    result = CliRunner().invoke(main, shlex.split(line), stdin, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def test_a_pipe_gets_the_exact_bytes(serve):
    server = serve(Reply(b"\x1b[0m\xff\r\n", "image/png"))
    assert run(f"request {server.url}/a b -p q=1").stdout_bytes == b"\x1b[0m\xff\r\n"
    assert server.calls[0].target == "/a/b?q=1"


def test_head_and_one_value(serve):
    server = serve(Reply({"a": {"n": 1, "s": "x"}}, headers={"Set-Cookie": f"sid={SECRET}"}))
    shown = run(f"request {server.url} -i --get a.s").stdout
    assert shown.startswith("200 OK\n") and shown.endswith("Set-Cookie: ***\n\nx\n")
    assert "Content-Length" in run(f"request {server.url} -X head").stdout
    assert "nothing at a.t" in run(f"request {server.url} --get a.t", code=5).stderr


def test_bodies(serve, tmp_path, monkeypatch):
    server = serve(Reply(status=204))
    (tmp_path / "a.csv").write_bytes(b"1")
    monkeypatch.setenv("KEY", SECRET)
    assert run(f"""request {server.url} -d '{{"a": "{{{{b}}}}"}}'""").stderr == "204 No Content\n"
    run(f"request {server.url} -X PUT --body-file a.csv")
    run(f"request {server.url} -X REPORT --body-file - --body-type xml", "<a/>")
    run(f"request {server.url} -d 'k={{{{secret}}}}' --body-type form --secret-env KEY")
    run(f"request {server.url} -F note=@a.csv --form-file doc=a.csv")
    assert [
        (c.method, c.headers["Content-Type"].split(";")[0], c.body) for c in server.calls[:4]
    ] == [
        ("POST", "application/json", b'{"a": "{{b}}"}'),
        ("PUT", "text/csv", b"1"),
        ("REPORT", "application/xml", b"<a/>"),
        ("POST", "application/x-www-form-urlencoded", f"k={SECRET}".encode()),
    ]
    assert parts_of(server.calls[4]) == [("note", None, b"@a.csv"), ("doc", "a.csv", b"1")]


def test_statuses(serve):
    server = serve(lambda call: Reply("", status=304 if call.headers["If-None-Match"] else 404))
    unchanged = run(f"request {server.url} --if-none-match v1")
    assert (unchanged.stdout, unchanged.stderr) == ("", "304 Not Modified\n")
    run(f"request {server.url}", code=3)
    run(f"request {server.url} --success-codes 404")


def test_download(serve, tmp_path):
    server = serve(Reply(b"x", "application/pdf"))
    assert run(f"download {server.url}/report").stdout == "report.pdf\n"
    assert run(f"download {server.url}/report --no-overwrite").stdout == "report (2).pdf\n"
    run(f"download {server.url}/report -o out/")
    assert (tmp_path / "out" / "report.pdf").read_bytes() == b"x"
    server.script = Reply(status=404)
    run(f"download {server.url}/report gone.pdf", code=3)
    assert not (tmp_path / "gone.pdf").exists()
