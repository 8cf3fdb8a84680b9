"""Files at s3:// URLs, on moto."""

import json
import shutil
import sys
import venv

import boto3
import pytest
from click.testing import CliRunner
from pyarrow import fs

from rest_connector import ConfigError, RestConnectorError
from rest_connector.cli.main import main
from rest_connector.files.atomic import whole_file
from tests.interop.servers import moto
from tests.loopback import Reply, Server, numbered


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    with moto.start(tmp_path_factory.mktemp("moto"), AWS_DEFAULT_REGION="us-east-1"):
        yield boto3.resource("s3").create_bucket(Bucket="lake")


@pytest.fixture
def lake(bucket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bucket.objects.delete()
    yield bucket
    assert not list(tmp_path.glob("s3*"))


@pytest.fixture
def api():
    server = Server(numbered(1, 3))
    yield server
    server.stop()


def contents(bucket):
    return {item.key: item.get()["Body"].read() for item in bucket.objects.all()}


def run(*words):
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("key", ["a/b c+d%20é#.csv", "x.jsonl", "day=1/x.parquet"])
def test_an_export_is_written_and_read_back(lake, api, key):
    url = f"s3://lake/{key}?region=us-east-1"
    run("read", f"{api.url}/items", "-o", url)
    assert list(contents(lake)) == [key]
    api.script = {"id": 1}
    run("write", url, f"{api.url}/new")
    assert [call.json for call in api.calls if call.method == "POST"] == numbered(1, 3)
    run("read", api.url + "/items/{{n}}", "--for-each", url)
    assert sorted(call.path for call in api.calls[-3:]) == ["/items/1", "/items/2", "/items/3"]


def test_a_read_that_fails_halfway_keeps_the_old_object(lake, api):
    lake.put_object(Key="x.csv", Body=b"old")
    first = Reply(numbered(1, 3), headers={"Link": f'<{api.url}/next>; rel="next"'})
    api.script = lambda call: first if call.path == "/items" else Reply({}, status=400)
    for name in ("x.csv", "new.csv"):
        with pytest.raises(RestConnectorError, match="400"):
            api.connection().read_to(f"s3://lake/{name}")
    assert contents(lake) == {"x.csv": b"old"}


@pytest.mark.parametrize("problem", [KeyboardInterrupt, OSError])
def test_an_upload_that_stops_keeps_the_old_object(lake, monkeypatch, problem):
    def half(source, target):
        target.write(source.read(12 << 20))
        raise problem

    lake.put_object(Key="x.csv", Body=b"old")
    monkeypatch.setattr(shutil, "copyfileobj", half)
    expected = pytest.raises((KeyboardInterrupt, RestConnectorError))
    with expected, whole_file("s3://lake/x.csv") as file:
        file.write(b"n" * (24 << 20))
    assert contents(lake) == {"x.csv": b"old"}


def test_a_missing_bucket_and_refused_keys_are_found_first(lake, api):
    with pytest.raises(ConfigError, match="bucket absent doesn't exist"):
        api.connection().read_to("s3://absent/x.csv")
    store = Server(Reply("", status=403))
    with pytest.raises(ConfigError, match="credentials were refused") as caught:
        api.connection().read_to(f"s3://KEYID:hush/hush@lake/x.csv?endpoint_override={store.url}")
    store.stop()
    assert "hush" not in str(caught.value)
    assert not api.calls


def test_a_missing_object_and_a_missing_file_system_are_named(lake, api, monkeypatch):
    assert (
        "no such object" in CliRunner().invoke(main, ["write", "s3://lake/x.csv", api.url]).output
    )
    monkeypatch.delattr(fs, "S3FileSystem")
    monkeypatch.setattr(fs, "_not_imported", ["S3FileSystem"])
    with pytest.raises(ConfigError, match="no file system for s3"):
        api.connection().read_to("s3://lake/x.csv")


def test_no_region_is_looked_up_for_an_endpoint(lake, api, monkeypatch, tmp_path):
    monkeypatch.setattr(fs, "resolve_s3_region", pytest.fail)
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    api.connection().read_to("s3://lake/x.csv")
    (tmp_path / "config").write_text(
        f"[default]\nendpoint_url = {lake.meta.client.meta.endpoint_url}"
    )
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    api.connection().read_to("s3://lake/y.csv")
    assert list(contents(lake)) == ["x.csv", "y.csv"]


@pytest.mark.parametrize("refused", ["2", "3"])
def test_an_upload_with_a_refused_part_is_not_completed(lake, refused):
    def script(call):
        if call.method == "POST":
            started = "<UploadId>u</UploadId>"
            return Reply(
                f"<InitiateMultipartUploadResult>{started}</InitiateMultipartUploadResult>"
            )
        is_refused = call.params.get("partNumber") == refused

        def answer(handler):
            if call.headers.get("Transfer-Encoding") == "chunked":
                while size := int(handler.rfile.readline(), 16):
                    handler.rfile.read(size + 2)
                handler.rfile.readline()
            Reply("", status=403 if is_refused else 200, headers={"ETag": '"e"'})(handler)

        return answer

    store = Server(script)
    url = f"s3://lake/x.csv?endpoint_override={store.url}"
    with pytest.raises(RestConnectorError, match="wasn't written"), whole_file(url) as file:
        file.write(b"n" * (24 << 20))
    store.stop()
    assert refused in [call.params.get("partNumber") for call in store.calls]
    assert not [call for call in store.calls if call.method == "POST" and "uploadId" in call.params]


def test_failed_rows_outcomes_and_downloads_are_stored(lake, api):
    saved = [api.connection().download("s3://lake/in/", overwrite=False) for _ in range(2)]
    assert saved == ["s3://lake/in/items.json", "s3://lake/in/items (2).json"]
    api.script = lambda call: Reply({}, status=422 if call.json["n"] == 2 else 201)
    files = ["--failed", "s3://lake/failed.jsonl", "--outcomes", "s3://lake/outcomes.csv"]
    CliRunner().invoke(main, ["write", saved[0], api.url, "--on-error", "continue", *files])
    assert json.loads(contents(lake)["failed.jsonl"]) == {"n": 2}
    assert contents(lake)["outcomes.csv"].count(b"accepted") == 2


def test_files_that_need_locks_are_refused(lake, api):
    with pytest.raises(ConfigError, match="object storage"):
        api.connection(method="POST").write([{"n": 1}], journal="s3://lake/journal")
    with pytest.raises(ConfigError, match="object storage"):
        api.connection().sync("sqlite:///s3://lake/x.db", table="items")
    with pytest.raises(ConfigError, match="object storage"):
        api.connection(auth="bearer", secret_file="s3://lake/token")


def test_a_pipeline_takes_an_object_but_no_keys(lake, api, tmp_path):
    lake.put_object(Key="ids.csv", Body=b"n\n7\n")
    text = f"""format_version = 1
target = "sqlite:///x.db"
[tables.items]
base_url = "{api.url}"
resource_path = "/items/{{{{n}}}}"
for_each = "s3://lake/ids.csv"
"""
    (tmp_path / "p.toml").write_text(text)
    run("run", "p.toml")
    assert api.calls[-1].path == "/items/7"
    (tmp_path / "p.toml").write_text(text.replace("s3://", "s3://KEYID:hush@"))
    refused = CliRunner().invoke(main, ["run", "p.toml"])
    assert "holds credentials" in refused.output
    assert "hush" not in refused.output


def test_an_upload_finds_packages_that_only_sys_path_has(lake, monkeypatch, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "bare/bin/python"))
    with whole_file("s3://lake/x.csv") as file:
        file.write(b"new")
    assert contents(lake) == {"x.csv": b"new"}
