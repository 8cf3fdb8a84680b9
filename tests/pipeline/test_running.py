"""Running a pipeline, and the commands run, test and status."""

import json
import re
import signal
import subprocess
import sys
import threading

import pytest

from rest_connector import ConfigError, Pipeline, PipelineError
from tests.cli.running import PROGRAM, Terminal, run
from tests.loopback import Reply
from tests.pipeline.shop import FAMILY


def test_tables_run_side_by_side_on_one_token(shop):
    together = threading.Barrier(3, timeout=30)

    def meet(handler):
        together.wait()
        Reply([{"id": 1}])(handler)

    shop.responses |= {f"/{name}": meet for name in "abc"}
    oauth = {"auth": "oauth2", "token_url": f"{shop.api.url}/token", "client_id": "c"}
    tables = {name: {"resource_path": f"/{name}"} for name in "abc"}
    tables["c"]["timeout"] = 45
    result = shop.pipeline(tables, **oauth, secret_env="SHOP_TOKEN").run()
    assert list(result.results) == ["a", "b", "c"] and shop.paths.count("/token") == 1


def test_a_failure_skips_all_below_it(shop):
    del shop.responses["/orders"]
    with pytest.raises(PipelineError) as caught:
        Pipeline.load(shop.write(FAMILY)).run()
    result = caught.value.result
    assert (list(result.errors), result.skipped) == (["orders"], ["notes", "refunds"])
    assert list(result.results) == ["products"] and not result.ok


def test_any_exception_fails_only_its_table_and_is_masked(shop):
    def fail(progress):
        raise KeyError("tok-4f9a1c77e2")

    tables = {"a": {"progress": fail}, "b": {}}
    defaults = {"resource_path": "/products", "auth": "bearer", "secret_env": "SHOP_TOKEN"}
    with pytest.raises(PipelineError, match="a: KeyError") as caught:
        shop.pipeline(tables, **defaults).run()
    assert list(caught.value.result.results) == ["b"] and "4f9a" not in str(caught.value)


def test_only_runs_exactly_what_it_names(shop):
    pipeline = Pipeline.load(shop.write(FAMILY))
    with pytest.raises(ConfigError, match="Did you mean orders"):
        pipeline.run(only="order")
    assert list(pipeline.run(only="orders").results) == ["orders"]
    assert list(pipeline.run(only=["notes", "refunds"]).results) == ["notes", "refunds"]
    assert shop.paths.count("/orders") == 1 and shop.rows("SELECT text FROM notes") == [("late",)]


def test_full_refresh_forgets_the_mark(shop):
    keys = {"primary_key": "id", "incremental_field": "updated_at", "incremental_param": "since"}
    pipeline = shop.pipeline({"t": {"resource_path": "/orders", **keys}})
    for full_refresh in (False, False, True):
        pipeline.run(full_refresh=full_refresh)
    assert ["since" in call.params for call in shop.api.calls] == [False, True, False]


def test_run_and_status_tell_how_it_went(shop):
    file = shop.write(FAMILY)
    before = run("status", file)
    assert before.exit_code == 1 and "orders: it has never run" in before.stdout
    assert not shop.database.exists()
    done = run("run", file)
    assert done.exit_code == 0 and done.stdout.endswith("4 tables loaded.\n")
    assert run("status", file, "--max-age", "1h").exit_code == 0
    assert "orders: ok; 2 rows" in run("status", shop.target).stdout
    assert run("status", file, "--max-age", "0s").exit_code == 1
    assert run("status", file, "--max-age", "soon").exit_code == 2

    del shop.responses["/orders"]
    done = run("run", file, "--json")
    report = json.loads(done.stdout)
    assert (done.exit_code, report["ok"], report["skipped"]) == (1, False, ["notes", "refunds"])
    assert "400" in report["errors"]["orders"] and report["results"]["products"]["read"] == 1
    after = run("status", file, "--json")
    tables = json.loads(after.stdout)["tables"]
    outcomes = {name: [one["outcome"] for one in tables[name]["runs"]] for name in tables}
    assert after.exit_code == 1 and outcomes == {
        "notes": ["skipped", "complete"],
        "refunds": ["skipped", "complete"],
        "orders": ["failed", "complete"],
        "products": ["complete", "complete"],
    }
    assert run("run", shop.write("[tables.a]\nmode = 1")).exit_code == 2


def test_a_terminal_shows_each_tables_progress(shop):
    with Terminal("run", shop.write(FAMILY)) as terminal:
        assert terminal.finish() == 0
    assert re.search(r"orders .* 2 (of 2 )?rows \d:", terminal.text)
    assert terminal.text.endswith("4 tables loaded.\n")


def test_test_tries_children_with_real_parents_and_writes_nothing(shop):
    done = run("test", shop.write(FAMILY))
    assert done.exit_code == 0, done.output
    assert "/orders/2/refunds/21/notes" in shop.paths and not shop.database.exists()
    del shop.responses["/orders"]
    done = run("test", shop.file)
    assert done.exit_code == 1 and "orders: failed" in done.stdout
    assert "refunds: skipped" in done.stdout
    assert run("test", shop.file, "--timeout", "3").exit_code == 2


@pytest.mark.parametrize(
    "keys",
    [
        'incremental_param = "since"',
        'incremental_param = "since"\nstart = "2021-01-01"',
        'query_params = { since = "{{mark}}" }',
        'params = { a = "{{mark}}", b = "{{until}}" }\nstart = "2021-01-01"\nwindow = "7d"',
    ],
)
def test_test_takes_incremental_tables_and_checks_their_columns(shop, keys):
    table = f'[tables.t]\nresource_path = "/orders"\nincremental_field = "updated_at"\n{keys}\n'
    done = run("test", shop.write(table + 'primary_key = "id"'))
    assert done.exit_code == 0, done.output
    done = run("test", shop.write(table + 'primary_key = "idd"'), "--json")
    check = json.loads(done.stdout)["tables"]["t"]["checks"][-1]
    assert done.exit_code == 1 and "Did you mean id?" in check["detail"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_stops_every_table(shop):
    asked, release = threading.Semaphore(0), threading.Event()

    def hang(handler):
        asked.release()
        release.wait(120)

    shop.responses |= {"/orders": hang, "/products": hang}
    command = [*PROGRAM, "run", shop.write(FAMILY)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert asked.acquire(timeout=60) and asked.acquire(timeout=60)
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == 130 and "Traceback" not in process.stderr.read()
        finally:
            process.kill()
            release.set()
    assert sorted(shop.paths) == ["/orders", "/products"]


def test_status_of_a_databases_path_asks_for_its_url(shop):
    shop.pipeline({"a": {"resource_path": "/products"}}).run()
    done = run("status", shop.database)
    assert done.exit_code == 2 and "sqlite:///" in done.stderr


def test_a_thread_runs_a_pipeline_after_the_main_thread_has_ended(shop):
    code = f"""
import threading
from rest_connector import Pipeline
pipeline = Pipeline.load({str(shop.write(FAMILY))!r})
def work():
    threading.main_thread().join()
    print(*sorted(pipeline.run().results))
threading.Thread(target=work).start()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "notes orders products refunds\n", done.stderr
