"""{{env:NAME}}: filled in a connection's own fields, and nowhere else."""

import json
import logging
import sqlite3
import traceback
from contextlib import closing
from urllib.parse import quote, unquote

import pytest

from rest_connector import ConfigError, Connection, RequestError
from rest_connector.config.curl import from_curl
from tests.loopback import Reply

NAME, VALUE = "{{env:APP_KEY}}", "Kq72/wz+19&Rt-05"


@pytest.fixture(autouse=True)
def variable(monkeypatch):
    monkeypatch.setenv("APP_KEY", VALUE)


def sent(server):
    return unquote(str([(c.target, c.headers.values(), c.body) for c in server.calls]))


PLACES = [
    {"resource_path": f"/a/{NAME}"},
    {"query_params": {"licence": NAME}},
    {"query_params": {"api_key": NAME}},
    {"headers": {"Authorization": f"Token {NAME}"}},
    {"headers": {"Cookie": f"session={NAME}"}},
    {"method": "POST", "body": {"password": NAME}},
    {"method": "POST", "body": f'{{"password": {NAME}}}'},
    {"method": "POST", "body": f"password={NAME}", "request_format": "form"},
]


@pytest.mark.parametrize("fields", PLACES)
def test_it_is_sent_masked_and_saved_by_name(serve, fields, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.chdir(tmp_path)
    (file := tmp_path / "connections.toml").touch()
    api = serve(lambda call: Reply({"error": f"{call.target} {VALUE}"}, status=400))
    connection = api.connection(**fields)
    with pytest.raises(RequestError) as caught:
        connection.read()
    assert VALUE in sent(api)
    connection.save("shop")
    assert NAME in file.read_text() and "keyring" not in file.read_text()
    shown = [traceback.format_exception(caught.value), caught.value.body, connection.test()]
    assert "Kq72" not in f"{shown} {connection!r} {caplog.text} {file.read_text()}"


@pytest.mark.parametrize("fields", PLACES)
def test_an_unset_variable_is_named(serve, fields, monkeypatch):
    monkeypatch.delenv("APP_KEY")
    connection = (api := serve([])).connection(**fields)
    with pytest.raises(ConfigError, match=r"APP_KEY.*isn't set"):
        connection.read()
    assert "APP_KEY" in str([c.detail for c in connection.test().checks if c.status == "failed"])
    assert not api.calls


def test_in_token_params(serve):
    api = serve(lambda call: Reply({"error": f"no {VALUE}"}, status=400))
    oauth = {"auth": "oauth2", "token_url": f"{api.url}/token", "client_id": "a", "secret": "bcd-1"}
    with pytest.raises(RequestError) as caught:
        api.connection(**oauth, token_params={"licence": NAME}).read()
    assert VALUE in sent(api) and "Kq72" not in str(caught.value)


def test_in_a_jobs_paths_and_not_to_the_results_server(serve):
    files = serve([{"n": 1}])
    api = serve({"id": NAME, "status": "done", "url": f"{files.url}/{NAME}?a={NAME}"})
    connection = api.connection(
        method="POST",
        headers={"X-App": NAME},
        query_params={"licence": NAME},
        job_status_path="/jobs/{{id}}?licence=" + NAME,
        job_result_path="{{url}}",
        pagination="none",
    )
    assert len(connection.read()) == 1
    assert unquote(api.calls[-1].target) == f"/jobs/{NAME}?licence={VALUE}"
    assert NAME in sent(files) and VALUE not in sent(files)


@pytest.mark.parametrize(
    ("request_format", "body"),
    [
        ("json", {"key": NAME, "rows": "{{rows}}"}),
        ("json", {"key": NAME, "note": "{{note}}"}),
        ("jsonl", f'{{"key": "{NAME}"}}\n{{{{rows}}}}'),
        ("csv", NAME + ",{{note}}"),
        ("form", {"key": NAME, "note": "{{note}}"}),
        ("multipart", {"key": NAME, "note": "{{note}}"}),
    ],
)
def test_a_write_fills_the_body_and_leaves_rows_alone(serve, request_format, body):
    api = serve({})
    connection = api.connection(method="POST", body=body, request_format=request_format)
    assert connection.write([{"note": NAME}]).accepted == 1
    assert (sent(api).count(VALUE), sent(api).count(NAME)) == (1, 1)


def test_other_text_never_reads_the_environment(serve, tmp_path):
    api = serve(lambda call: {"data": [{"n": call.number}], "next": NAME * (call.number == 1)})
    paging = {"pagination": "cursor", "cursor_path": "next", "cursor_param": "after"}
    connection = api.connection(**paging, resource_path="/{{id}}", headers={"X-App": NAME})
    params = {"q": NAME, "r": "{{ env:UNSET_ONE }}"}
    connection.read(for_each=[{"id": NAME}], params=params)
    assert api.calls[1].params == params | {"after": NAME}
    connection.request("POST", f"/{NAME}", params=params, headers={"X-Own": NAME}, body=[NAME])
    plain = connection.replace(resource_path="/items")
    plain.sync(f"sqlite:///{tmp_path}/a.db", table="items", primary_key="n", params=params)
    assert api.calls[-1].params == params
    assert sent(api).count(VALUE) == len(api.calls)


def test_a_sync_goes_on_after_the_value_changes(serve, tmp_path, monkeypatch):
    api = serve([{"n": 1, "at": 5}])
    connection = api.connection(query_params={"licence": NAME}, pagination="none")
    how = {"primary_key": "n", "incremental_field": "at", "incremental_param": "since"}
    connection.sync(f"sqlite:///{tmp_path}/a.db", table="items", **how)
    monkeypatch.setenv("APP_KEY", "Other-83-value")
    connection.sync(f"sqlite:///{tmp_path}/a.db", table="items", **how)
    assert api.calls[-1].params == {"licence": "Other-83-value", "since": "5"}
    with closing(sqlite3.connect(tmp_path / "a.db")) as database:
        assert "Other-83" not in "".join(database.iterdump())


@pytest.mark.parametrize(
    "options",
    [
        f"-H 'X-App: {NAME}'",
        f"-H 'Authorization: Bearer a{NAME}'",
        "-H 'X-App: {{ env:APP_KEY }}'",
        f"-G -d a={quote(NAME)}",
        f"-d a={quote(NAME)}",
        f"-F 'a={NAME}'",
        f"--json '{json.dumps({NAME: [NAME]})}'",
        r"""--json '{"a": "\u007b\u007benv:APP_KEY}}"}'""",
    ],
)
def test_a_curl_line_never_reads_the_environment(serve, options):
    api = serve([])
    Connection(**from_curl(f"curl {api.url}/items {options}").fields).test()
    assert "Kq72" not in sent(api)
    imported = from_curl(f"curl '{api.url}/{NAME}' {options}")
    assert imported.fields["resource_path"] == "/{{env_APP_KEY}}"
    Connection(**imported.fields).test(rows=[{"env_APP_KEY": "x"}])
    assert "Kq72" not in sent(api)
