"""Pushes in a pipeline and on the command line."""

import json
from decimal import Decimal
from pathlib import Path

import jsonschema
import pytest
import tomlkit

from rest_connector import ConfigError, Pipeline, PipelineError, forget_push, push_status
from tests.cli.running import run
from tests.loopback import Reply, hang_up
from tests.sync.targets import on_one_target

UPDATE = {"method": "PATCH", "resource_path": "/contacts/{{remote_id}}"}
SCHEMA = json.loads((Path(__file__).parents[2] / "docs/pipeline.schema.json").read_text())


def contacts(call):
    name = call.json.get("name") if call.body else None
    replies = {"lost": hang_up, "bad": Reply({"error": "no"}, status=422)}
    return replies.get(name) or {"id": call.number}


@pytest.fixture
def site(serve, target, tmp_path, monkeypatch):
    """A pipeline from the API `source`, through the target, to the API `crm`."""

    class Site:
        source, crm = serve([{"id": 1, "name": "Ada"}, {"id": 2, "name": "Bo"}]), serve(contacts)
        file = tmp_path / "shop.toml"

        def write(self, defaults=(), has_table=True, **keys):
            push = {"base_url": self.crm.url, "resource_path": "/contacts", "remote_id": "id"}
            push |= {"key": "n", "update": UPDATE, "query": "SELECT id AS n, name FROM people"}
            content = {"format_version": 1, "target": "{{env:DB}}", "pushes": {"out": push | keys}}
            content["defaults"] = {"base_url": self.source.url, **dict(defaults)}
            if has_table:
                content["tables"] = {"people": {"primary_key": "id"}}
            self.file.write_text(tomlkit.dumps(content))
            return content

        def load(self, *arguments, **keys):
            self.write(*arguments, **keys)
            return Pipeline.load(self.file)

    monkeypatch.setenv("DB", target.url)
    return Site()


def test_values_reach_the_api_as_what_they_are(site):
    record = (
        '{"id":9007199254740993,"vip":true,"tags":["a",{"b":0.1234567890123456789012}],"zip":"007",'
        '"day":"2025-03-01","price":12345678901234567890.25,"note":"[1]","none":null}'
    )
    site.source.script = Reply(f"[{record}]")
    query = "SELECT p.* FROM (SELECT * FROM people) AS p -- all of them"
    site.load({"parse_dates": True}, query=query, key="id").run()
    (call,) = site.crm.calls
    assert json.loads(call.body, parse_float=Decimal) == json.loads(record, parse_float=Decimal)
    assert call.json["vip"] is True


@on_one_target
def test_in_sqlite_a_name_gives_an_expression_its_type(site):
    query = 'SELECT id AS n, id > 1 AS "late [boolean]", json_array(id) AS "ids [json]" FROM people'
    site.load(query=query).run()
    assert site.crm.calls[1].body == b'{"n":2,"late":true,"ids":[2]}'


@pytest.mark.parametrize(
    "query",
    [
        "/**/ DELETE FROM people RETURNING id AS n",
        "SELECT 1 AS n; COMMIT; DELETE FROM people",
        "WITH gone AS (DELETE FROM people RETURNING id) SELECT id AS n FROM gone",
        "SELECT id AS n, name AS n FROM people",
    ],
)
def test_a_query_cannot_change_the_target(site, target, query):
    with pytest.raises(PipelineError, match="out: The query"):
        site.load(query=query).run()
    assert target.table("people")["id"] == [1, 2] and not site.crm.calls


@pytest.mark.parametrize("target", ["duckdb"], indirect=True)
def test_in_duckdb_a_query_gets_the_memory_that_it_needs(site):
    query = "SELECT len(list(md5(i::text))) AS n FROM range(1500000) AS r(i)"
    site.load(query=query).run()
    assert site.crm.calls[0].json == {"n": 1500000}


def test_a_failed_table_skips_the_pushes(site, target):
    site.load().run(only="people")
    site.source.script = Reply(status=404)
    with pytest.raises(PipelineError) as caught:
        site.load().run()
    assert caught.value.result.skipped == ["out"] and not site.crm.calls
    for source in (site.file, target.url):
        assert "out: its last run was skipped" in run("status", source).stderr
    assert site.load().run(only="out").results["out"].created == 2
    assert "out (push): ok; 2 keys accepted" in run("status", site.file).stdout


def test_a_dry_run_and_a_test_send_no_row_and_a_full_refresh_none_again(site):
    assert "warning" in {check.status for check in site.load().test()["out"].checks}
    site.load().run(only="people")
    assert site.load().test()["out"].ok and not site.load(key="nope").test()["out"].ok
    site.write()
    site.source.calls.clear()
    shown = run("run", site.file, "--dry-run")
    assert shown.exit_code == 0 and "2 to create" in shown.stdout and '"name":"Ada"' in shown.stdout
    assert not site.source.calls and {call.method for call in site.crm.calls} == {"HEAD"}
    site.load().run()
    site.crm.calls.clear()
    shown = run("run", site.file, "--full-refresh", "--json")
    assert json.loads(shown.stdout)["results"]["out"]["unchanged"] == 2 and not site.crm.calls


@on_one_target
def test_defaults_stay_with_their_server_and_their_kind_of_step(site, monkeypatch, caplog):
    monkeypatch.setenv("TOKEN", "tok-4f9a1c77e2")
    defaults = {"auth": "bearer", "secret_env": "TOKEN", "headers": {"X-Team": "7"}}
    defaults |= {"query_params": {"v": 2}, "method": "GET", "on_error": "raise", "mode": "merge"}
    jsonschema.validate(site.write(defaults), SCHEMA)
    site.load(defaults).run()
    call = site.crm.calls[0]
    assert (call.method, call.target) == ("POST", "/contacts") and not caplog.records
    assert "Authorization" not in call.headers and "X-Team" not in call.headers


@on_one_target
def test_all_mistakes_come_first_and_quote_no_secret(site):
    secret = "sk_live_4f9a1c77e2b3"
    content = site.write(
        update=UPDATE | {"headers": {"Authorization": f"Bearer {secret}"}},
        delete={"methd": "DELETE"},
        lookup={"query_params": {"api_key": secret}},
        state=f"postgresql://me:{secret}@127.0.0.1:1/db",
        file="absent.csv",
        mode="merge",
        max_delete=7,
    )
    with pytest.raises(ConfigError) as caught:
        Pipeline.load(site.file)
    places = "update.headers delete.methd lookup.query_params state query file mode max_delete"
    assert caught.value.problems.keys() == {f"pushes.out.{key}" for key in places.split()}
    assert secret not in str(caught.value)
    assert not jsonschema.Draft7Validator(SCHEMA).is_valid(content)
    with pytest.raises(ConfigError, match=r"pushes\.out\.lookup\.headers"):
        site.load(lookup={"resource_path": "/{{n}}", "headers": {"X-A": "{{env:UNSET}}"}}).run()
    assert not site.source.calls


def test_unknown_keys_are_listed_and_settled(site, target, tmp_path):
    (tmp_path / "rows.csv").write_text("n,name\n1,lost\n2,lost\n3,bad\n4,Di\n")
    site.write(has_table=False, query="", file="rows.csv")
    assert run("run", site.file).exit_code == 1
    for source in (site.file, target.url):
        shown = run("status", source)
        assert shown.exit_code == 1
        assert "unknown create: n=2" in shown.stdout and "rejected create: n=3" in shown.stdout
    assert run("settle", site.file, "out", "n=9", "--absent").exit_code == 2
    assert run("settle", site.file, "out", "n=1", "--exists", "--remote-id", 77).exit_code == 0
    assert run("settle", target.url, "out", "n=2", "--absent").exit_code == 0
    (tmp_path / "rows.csv").write_text("n,name\n1,Ada\n2,Bo\n3,Cy\n4,Di\n")
    site.crm.calls.clear()
    assert run("run", site.file).exit_code == run("status", site.file).exit_code == 0
    sent = {call.json["n"]: call.path for call in site.crm.calls}
    assert sent == {1: "/contacts/77", 2: "/contacts", 3: "/contacts"}
    assert run("forget", site.file, "out").exit_code != 0
    assert push_status(target.url, "out")["accepted"] == 4
    assert run("forget", site.file, "out", "--yes").exit_code == 0
    assert Pipeline.load(site.file).run().results["out"].created == 4
    with pytest.raises(ConfigError, match="no state of a push other"):
        forget_push(target.url, "other")


@on_one_target
def test_the_push_command(site, target, tmp_path):
    site.load().run(only="people")
    (file := tmp_path / "rows.csv").write_text("n,name\n1,Ada\n2,Bob\n")
    common = [f"{site.crm.url}/contacts", "--key", "n", "--state", target.url, "--name", "out"]
    common += ["--remote-id", "id", "--update", json.dumps(UPDATE)]
    done = run("push", *common, "--query", "SELECT id AS n, name FROM people", "--json")
    assert done.exit_code == 0 and json.loads(done.stdout)["created"] == 2
    assert "1 updated" in run("push", file, *common).stdout
    assert site.crm.calls[-1].path == "/contacts/2" and run("push", *common).exit_code == 2
