"""Copied code runs, and sends what the page showed or sent."""

import contextlib
import os
import random
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest

from rest_connector import Pipeline
from tests.cli.running import run
from tests.web.calling import rows

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="needs a shell")

SECRETS = {
    "secret": "first-9f8e7d6c5b4a",
    "headers.X-Api-Key": "second-1a2b3c4d5e6f",
    "query_params.x_api_key": "third-0f1e2d3c4b5a",
    "headers.Secret": "fourth-5a4b3c2d1e0f",
}
TEXTS = ["plain", "it's", 'a "b" $HOME `c` \\', "é & ü=%20", "-x"]
PARENTS = [
    "101, 007, 9007199254740993",
    "1\t2",
    "id;n\n1.10;x\n1.2;y\n",
    '[1, "2", 3.50]',
    '[{"id": "7"}, {"id": "8"}]',
    "'a b', 'c'",
]
TO_WRITE = [
    ("id;sum\n1;1.250\n2;2.500\n", {"parsing": {"decimal": "comma"}}),
    ("id\tsum\n1\t1.250\n2\t3.125\n", {"parsing": {"decimal": "point"}}),
    ("id,zip\n1,12345\n2,NA\n", {"dtypes": [["zip", "string"]], "parsing": {"null_values": "NA"}}),
    ("id|a\n1|é;'x\nend|2\n", {"parsing": {"csv_delimiter": "pipe", "csv_skip_footer": "1"}}),
    ('[{"id": 1, "sum": 1.10}, {"id": 2, "a": "$x"}]', {}),
    ('{"id": 1, "a": "7"}\n{"id": 2, "a": null}\n', {}),
    ('{"a": [{"id": 1}], "b": [{"id": 2}]}', {"parsing": {"records_path": "b"}}),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def some(chance, *choices):
    return {k: v for one in choices if chance.random() < 0.5 for k, v in one.items()}


def any_fields(chance, server):
    headers = some(
        chance,
        {"X-Api-Key": SECRETS["headers.X-Api-Key"]},
        {"Secret": SECRETS["headers.Secret"]},
        {"X-Note": chance.choice(TEXTS[:3])},
    )
    params = some(
        chance, {"x_api_key": SECRETS["query_params.x_api_key"]}, {"q": chance.choice(TEXTS)}
    )
    return {
        "base_url": server.url + chance.choice(["", "/v1", "/v1/"]),
        "headers": list(headers.items()),
        "query_params": list(params.items()),
    } | some(
        chance,
        {"auth": "bearer", "secret": SECRETS["secret"]},
        {"response_format": "json"},
        {"pagination": "none"},
        {"null_values": "1, x"},
    )


def any_rows(chance, text, **options):
    if chance.random() < 0.5:
        return rows(text, "The pasted text") | {"pasted": True} | options
    suffix = ".csv" if text[0] not in "[{" else ".jsonl" if "}\n{" in text else ".json"
    name = chance.choice(["my rows", "-rows"]) + suffix
    with open(name, "w", encoding="utf-8") as file:
        file.write(text)
    return rows(text, name) | options


def copied(ui, monkeypatch, **form):
    code = ui.post("snippets", **form)
    assert not any(secret in str(code) for secret in SECRETS.values())
    for name, slot in code["variables"].items():
        monkeypatch.setenv(name, SECRETS[slot])
    return code


def run_command(line):
    """A shell takes the line apart, and the command runs in this process."""
    script = f"""rest-connector() {{ printf '%s\\0' "$@"; cat; }}\n{line}"""
    shell = subprocess.run(["bash", "-c", script], input=b"", capture_output=True, check=True)
    *words, piped = shell.stdout.split(b"\0")
    result = run(*map(os.fsdecode, words), input=piped)
    assert result.exit_code == 0, (line, result.stderr)


def run_pipeline(text):
    with open("pipeline.toml", "w", encoding="utf-8") as file:
        file.write(text)
    Pipeline.load("pipeline.toml").run()


def taken(server):
    calls = [(c.method, c.target, c.body.decode(), dict(c.headers)) for c in server.calls]
    server.calls.clear()
    return sorted(calls, key=lambda call: call[:3])


def masked(text):
    for secret in SECRETS.values():
        text = text.replace(secret, "***")
    return text


@pytest.mark.parametrize("seed", range(35))
def test_a_write_sends_what_the_dry_run_showed(ui, serve, monkeypatch, seed):
    chance, server = random.Random(seed), serve({})
    fields = any_fields(chance, server) | {"method": chance.choice(["POST", "PUT"])}
    fields |= chance.choice(
        [
            {"resource_path": "/people/{{id}}"},
            {"resource_path": "people", "request_format": "form"},
            {"send_mode": "batch", "request_format": "csv", "csv_delimiter": "semicolon"},
            {"send_mode": "batch", "decimal": "comma"},
            {"body": '{"row": "{{id}}", "note": "it\'s"}'},
        ]
    )
    text, options = TO_WRITE[seed % len(TO_WRITE)]
    form = {"fields": fields, "rows": any_rows(chance, text, **options)}
    shown = sorted(ui.post("dry-run", **form)["requests"], key=lambda r: (r["url"], r["body"]))
    code = copied(ui, monkeypatch, **form)
    exec(code["python"], {})
    sent = taken(server)
    for (method, target, body, headers), request in zip(sent, shown, strict=True):
        assert (method, server.url + masked(target)) == (request["method"], request["url"])
        assert body == request["body"]
        for name, value in request["headers"]:
            assert value in (masked(headers[name]), "***")
    run_command(code["command"])
    assert taken(server) == sent


@pytest.mark.parametrize("seed", range(30))
def test_a_read_sends_what_the_download_sent(ui, serve, monkeypatch, seed):
    chance, server = random.Random(seed), serve([{"n": 2}])
    fields = any_fields(chance, server) | chance.choice(
        [
            {"resource_path": "/orders/{{id}}/lines"},
            {"method": "POST", "body": '{"id": "{{id}}"}'},
            {"method": "POST", "body": {"json": '{"id": "{{id}}", "a": null, "b": 1.10}'}},
        ]
    )
    form = {"fields": fields, "mode": "read", "rows": any_rows(chance, PARENTS[seed % 6])}
    form["arguments"] = some(chance, {"rename": [["n", "count"]]}, {"parse_dates": True})
    assert ui.wait(ui.post("downloads", **form, format="csv")["id"])["state"] == "done"
    sent, code = taken(server), copied(ui, monkeypatch, **form)
    assert len(sent) > 1
    exec(code["python"], {})
    assert taken(server) == sent
    run_command(code["command"])
    assert taken(server) == sent
    if "save the pasted rows as rows.csv" in str(code["notes"]):
        Path("rows.csv").write_text(PARENTS[seed % 6])
    run_pipeline(code["pipeline"])
    assert taken(server) == sent


def test_the_table_has_the_chosen_key_and_incremental_field(ui, serve, monkeypatch):
    server = serve([{"orderId": 1, "changed": "2021-01-01T00:00:00Z"}])
    fields = {"base_url": server.url, "resource_path": "/orders", "pagination": "none"}
    fields |= {"auth": "bearer", "secret": SECRETS["secret"]}
    form = {"fields": fields, "arguments": {"rename": [["orderId", "id"]]}}
    table = {"primary_key": "id", "incremental_field": "changed"}
    assert "“Incremental parameter”" in str(
        ui.post("snippets", **form, table=table)["pipeline_problem"]
    )
    code = copied(ui, monkeypatch, **form, table=table | {"incremental_param": "since"})
    run_pipeline(code["pipeline"])
    run_pipeline(code["pipeline"])
    assert server.calls[-1].params == {"since": "2021-01-01T00:00:00Z"}
    with contextlib.closing(sqlite3.connect("data.db")) as database:
        assert database.execute("select id from orders").fetchall() == [(1,)]


def test_a_secret_that_no_variable_can_hold_stays_in_the_saved_connection(ui, serve):
    server = serve([{"n": 1}])
    proxy = server.url.replace("//", f"//ada:{SECRETS['secret']}@")
    fields = {"base_url": server.url, "proxy": proxy}
    assert "Save the connection" in ui.post("snippets", fields=fields)["pipeline_problem"][-1]
    saved = ui.post("connections", fields=fields, name="shop")
    run_pipeline(ui.post("snippets", fields=saved["fields"], saved="shop")["pipeline"])
    assert server.calls
    assert SECRETS["secret"] not in ui.heard


def test_pasted_rows_with_a_secret_stay_out_of_the_code(ui, monkeypatch):
    fields = {"base_url": "http://127.0.0.1", "method": "POST", "auth": "bearer"}
    pasted = rows(f"id,a\n1,{SECRETS['secret']}") | {"pasted": True}
    code = copied(ui, monkeypatch, fields=fields | {"secret": SECRETS["secret"]}, rows=pasted)
    assert "rows.csv" in code["command"]
