"""Connection.download."""

import errno
import gzip
import os
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rest_connector import ConfigError, ParseError, Progress, RequestError
from rest_connector.files.names import from_disposition
from tests.disk import has_unnamed_files
from tests.loopback import Reply

PDF = "application/pdf"
CONTENT = b"%PDF\x00\xff"


def offered(parameters):
    return Reply(CONTENT, PDF, headers={"Content-Disposition": f"attachment; {parameters}"})


def everything_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def cut_off(handler):
    Reply(b"half", PDF, headers={"Content-Length": 100})(handler)
    handler.close_connection = True


@pytest.mark.parametrize(
    ("parameters", "name"),
    [
        ('filename="a; b.pdf"', "a; b.pdf"),
        ("FILENAME=plain name.pdf", "plain name.pdf"),
        ("filename=\"old.pdf\"; filename*=UTF-8''%E2%82%AC%20rates.pdf", "€ rates.pdf"),
        ("filename*=iso-8859-1'en'%E9.pdf", "é.pdf"),
        ('filename="{}"'.format("é€.pdf".encode().decode("latin-1")), "é€.pdf"),
        ('filename="=?UTF-8?B?w6kucGRm?="', "é.pdf"),
        ('filename="../../up.pdf"', "up.pdf"),
        ('filename="/root.pdf"', "root.pdf"),
        (r'filename="C:\\dir\\..\\win.pdf"', "win.pdf"),
        ("filename*=UTF-8''..%2F..%2Fa%00%0A%1B%E2%80%AEb.pdf", "ab.pdf"),
        ('filename=".."', "items.pdf"),
        ('filename=".bashrc"', "bashrc.pdf"),
        ('filename="-rf"', "rf.pdf"),
        ('filename="NUL.pdf"', "_NUL.pdf"),
        ('filename="a:b.pdf. "', "a_b.pdf"),
        ('filename="report 1.2"', "report 1.2.pdf"),
        (f"filename*=UTF-8''{'%C3%A9' * 300}.pdf", f"{'é' * 118}.pdf"),
    ],
)
def test_the_servers_name_stays_in_the_folder(serve, tmp_path, parameters, name):
    saved = serve(offered(parameters)).connection().download(f"{tmp_path}/a/b/")
    assert saved == tmp_path / "a" / "b" / name
    assert saved.read_bytes() == CONTENT
    assert everything_in(tmp_path) == ["a", os.path.join("a", "b"), os.path.join("a", "b", name)]


@given(st.sampled_from(["=", "*=", "*=utf-8''", "*0*=", '="', "==?"]), st.binary() | st.text())
def test_any_header_gives_a_plain_name(start, rest):
    rest = rest if isinstance(rest, bytes) else rest.encode()
    name = from_disposition(f"attachment; filename{start}{rest.decode('latin-1')}")
    assert not name.startswith(".")
    assert not set(name) & set("/\\:\x00\n")
    assert len(name.encode()) <= 240


@pytest.mark.parametrize(
    ("path", "label", "name"),
    [
        ("/files/q1%20sales.csv", PDF, "q1 sales.csv"),
        ("/export.php", "text/csv; charset=utf-8", "export.csv"),
        ("/feed/", "application/xml", "feed.xml"),
        ("/a", "application/vnd.api+json", "a.json"),
        ("/..%2Fblob", "application/octet-stream", "blob"),
        ("/", PDF, "download.pdf"),
        ("/{{secret}}", PDF, "download.pdf"),
    ],
)
def test_the_name_from_the_url(serve, tmp_path, path, label, name):
    fields = {"resource_path": path, "auth": "bearer", "secret": "zq7Hunter2zq"}
    assert serve(Reply(b"x", label)).connection(**fields).download(tmp_path) == tmp_path / name


def test_the_users_name_wins(serve, tmp_path):
    connection = serve(offered("filename=theirs.pdf")).connection()
    assert connection.download(tmp_path / "new" / "mine.bin") == tmp_path / "new" / "mine.bin"
    assert connection.download(tmp_path / "mine") == tmp_path / "mine.pdf"


def test_a_link_in_the_folder_is_not_followed_out_of_it(serve, tmp_path):
    (outside := tmp_path / "outside").write_text("kept")
    (folder := tmp_path / "in").mkdir()
    (folder / "a.pdf").symlink_to(outside)
    assert serve(offered("filename=a.pdf")).connection().download(folder).read_bytes() == CONTENT
    assert outside.read_text() == "kept"


def test_overwriting_keeps_permissions(serve, tmp_path):
    (file := tmp_path / "a.pdf").touch(0o600)
    mode = file.stat().st_mode
    serve(offered("")).connection().download(file)
    assert (file.read_bytes(), file.stat().st_mode) == (CONTENT, mode)


@pytest.mark.parametrize("hard_links", [True, False])
def test_downloads_at_once_each_get_a_name(serve, tmp_path, monkeypatch, hard_links):
    def refuse(*_, **__):
        raise PermissionError

    if not hard_links:
        monkeypatch.setattr(os, "link", refuse)
    connection = serve(lambda call: Reply(str(call.number), PDF)).connection()
    with ThreadPoolExecutor(6) as pool:
        for _ in range(6):
            pool.submit(connection.download, tmp_path / "a.tar.gz", overwrite=False)
    assert everything_in(tmp_path) == [*(f"a ({n}).tar.gz" for n in range(2, 7)), "a.tar.gz"]
    assert sorted(file.read_text() for file in tmp_path.iterdir()) == list("123456")


@pytest.mark.parametrize(
    ("response", "error"),
    [
        (Reply("no", status=500), RequestError),
        (Reply("accepted by success_codes", status=404), RequestError),
        (Reply(status=204), RequestError),
        (Reply(status=202), RequestError),
        (Reply(b"ab", PDF, 206, {"Content-Range": "bytes 0-1/9"}), RequestError),
        (cut_off, RequestError),
        (Reply("<!DOCTYPE html><title>Sign in</title>", "text/html"), ParseError),
    ],
)
def test_a_failure_changes_nothing(serve, tmp_path, response, error):
    (old := tmp_path / "a.pdf").write_text("old")
    connection = serve(lambda call: response).connection(success_codes="2xx;404", max_retries=1)
    for path in (old, tmp_path / "new" / "a.pdf"):
        with pytest.raises(error):
            connection.download(path)
    assert (everything_in(tmp_path), old.read_text()) == (["a.pdf"], "old")


def test_refusals_come_before_any_request(serve, tmp_path):
    server = serve({})
    (tmp_path / "file").touch()
    with pytest.raises(ConfigError, match="can't be written"):
        server.connection().download(tmp_path / "file" / "a.pdf")
    with pytest.raises(ConfigError, match="DELETE"):
        server.connection(method="DELETE").download(tmp_path)
    assert server.calls == []


def test_a_retry_starts_the_file_again(serve, tmp_path):
    server = serve(lambda call: cut_off if call.number == 1 else Reply(b"ok", PDF))
    assert server.connection().download(tmp_path).read_bytes() == b"ok"


def test_an_export_by_post_is_waited_for(serve, tmp_path):
    waiting = Reply({"status": "running"}, status=202, headers={"Location": "/jobs/1"})
    server = serve(lambda call: waiting if call.number < 3 else offered("filename=out.pdf"))
    saved = server.connection(method="POST", body={"year": 2024}).download(tmp_path)
    assert (saved.name, saved.read_bytes()) == ("out.pdf", CONTENT)
    assert [call.method for call in server.calls] == ["POST", "GET", "GET"]
    assert (server.calls[0].json, server.calls[0].headers["Accept"]) == ({"year": 2024}, "*/*")


def test_a_file_is_compressed_if_its_name_says_so(serve, tmp_path):
    response = Reply(gzip.compress(b"a,b"), "text/csv", headers={"Content-Encoding": "gzip"})
    connection = serve(response).connection()
    assert connection.download(tmp_path / "a.csv").read_bytes() == b"a,b"
    assert gzip.decompress(connection.download(tmp_path / "a.csv.gz").read_bytes()) == b"a,b"
    assert everything_in(tmp_path) == ["a.csv", "a.csv.gz"]


@pytest.mark.parametrize(("coding", "name"), [("gzip", "a.gz"), ("br", "a.br"), ("zstd", "a.zst")])
@pytest.mark.parametrize("layers", [1, 2])
def test_a_compressed_object_is_saved_compressed_once(serve, tmp_path, coding, name, layers):
    zstd = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    codec = pytest.importorskip({"gzip": "gzip", "br": "brotli", "zstd": zstd}[coding])
    content = b"a,b\n" * 600_000
    stored = codec.compress(content)
    sent = stored if layers == 1 else codec.compress(stored)
    connection = serve(Reply(sent, "text/csv", headers={"Content-Encoding": coding})).connection()
    assert codec.decompress(connection.download(tmp_path / name).read_bytes()) == content
    plain = connection.download(tmp_path / "a.bin").read_bytes()
    assert plain == (content if layers == 1 else stored)


def test_a_large_file_is_streamed_without_a_limit(serve, tmp_path):
    size, reports = 24 * 2**20, []
    connection = serve(Reply(bytes(size), PDF)).connection(max_response_bytes=1000)
    connection.request("HEAD")
    tracemalloc.start()
    try:
        saved = connection.download(tmp_path, progress=reports.append)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert saved.stat().st_size == size
    assert peak < size / 4
    assert len(reports) > 1
    assert reports[-1] == Progress(size, size, "bytes")


def test_a_kill_halfway_leaves_no_file(serve, tmp_path):
    release = threading.Event()

    def stall(handler):
        Reply(bytes(2**20), PDF, headers={"Content-Length": 2**21})(handler)
        release.wait(60)

    script = (
        "import sys; from rest_connector import Connection\n"
        "Connection(base_url=sys.argv[1]).download(\n"
        "    sys.argv[2], progress=lambda state: state.done == 2**20 and print(flush=True))"
    )
    command = [sys.executable, "-c", script, serve(lambda call: stall).url, tmp_path / "a.pdf"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.kill()
    release.set()
    # Where files can't be unnamed, a hidden part file stays until a later run removes it.
    left = [path.suffix for path in tmp_path.iterdir()]
    assert left == ([] if has_unnamed_files(tmp_path) else [".part"])


def test_a_disk_that_fills_after_a_202_is_explained(serve, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    accepted = Reply(status=202, headers={"Location": "/job"})
    server = serve(lambda call: Reply(CONTENT, PDF) if call.path == "/job" else accepted)
    monkeypatch.setattr("shutil.copyfileobj", full)
    with pytest.raises(ConfigError, match="No space"):
        server.connection().download(tmp_path / "a.pdf")
    assert everything_in(tmp_path) == []
