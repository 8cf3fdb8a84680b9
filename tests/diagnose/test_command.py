"""`rest-connector test`."""

import json
import shlex

from rest_connector import Connection
from tests.cli.running import Terminal, run
from tests.diagnose.apis import by_offset, things, with_total
from tests.loopback import Reply
from tests.saved.conftest import home  # noqa: F401  (keeps the user's own connections out)

PAGED = by_offset(wrap=with_total)(things(45))


def test_a_working_url(serve):
    done = run("test", f"{serve(things(3)).url}/items")
    assert done.exit_code == 0
    assert done.stdout.endswith("Passed.\n")
    assert "integer" in done.stdout


def test_json_and_the_exit_code_of_a_failure(serve):
    done = run("test", serve(Reply(status=401)).url, "--json")
    assert (done.exit_code, json.loads(done.stdout)["ok"]) == (1, False)
    assert "failed at auth" in done.stderr


def test_what_is_printed_can_be_pasted(serve, monkeypatch):
    api = serve(PAGED)
    done = run("test", f"{api.url}/items", "--auth", "bearer", "--secret", "hidden-token-1")
    assert done.exit_code == 0
    assert "hidden-token-1" not in done.stdout + done.stderr
    python, _, line = done.stdout.partition("in Python:")[2].partition("On the command line:")
    monkeypatch.setenv("API_SECRET", "hidden-token-1")
    exec(python, variables := {})
    assert len(variables["frame"]) == 45
    words = shlex.split(line.removesuffix("Passed.\n").replace("\\\n", ""))
    assert len(run(*words[1:]).stdout.splitlines()) == 46


def test_save_keeps_what_is_suggested(serve):
    url = f"{serve(PAGED).url}/items"
    done = run("test", url, "--save", "things")
    assert done.exit_code == 0
    assert done.stderr.endswith(", with the suggested settings.\n")
    assert len(Connection.load("things").read()) == 45
    assert run("test", "things").exit_code == 0
    assert run("test", f"{url}/other", "--save", "things").exit_code == 2


def test_a_saved_connection_is_fixed_in_place(serve):
    serve(PAGED).connection(pagination="page", auth="bearer", secret="hidden-token-1").save("it")
    assert "rest-connector test it --save it" in run("test", "it").stdout
    assert run("test", "it", "--save", "it").exit_code == 0
    assert len(Connection.load("it").read()) == 45


def test_a_connection_that_fails_isnt_saved(serve):
    done = run("test", serve(Reply(status=404)).url, "--save", "nothing")
    assert (done.exit_code, "wasn't saved" in done.stderr) == (1, True)
    assert "nothing" not in run("connections", "list").stdout


def test_rows_from_a_file_make_it_a_test_of_writing(serve, tmp_path):
    api, file = serve(Reply(status=405)), tmp_path / "rows.csv"
    file.write_text("name,zip\nAda,007\n")
    done = run("test", f"{api.url}/people", "--rows", file)
    assert (done.exit_code, [call.method for call in api.calls]) == (0, ["HEAD"])
    assert f"POST {api.url}/people" in done.stdout
    assert '{"name":"Ada","zip":"007"}' in done.stdout


def test_for_a_saved_name_only_the_changes_are_printed(serve):
    copied = {"auth": "bearer", "secret": "hidden-token-1", "headers": {"X-Copy": "hidden-token-1"}}
    serve(PAGED).connection(**copied).save("my things")
    shown = run("test", "my things", "--secret", "hidden-token-2").stdout
    assert "hidden-token" not in shown
    python, _, line = shown.partition("in Python:")[2].partition("To keep them:")
    assert len(eval(python.strip()).read()) == 45
    assert shlex.split(line)[1:] == ["test", "my things", "--save", "my things", "Passed."]


def test_rows_fill_a_placeholder_in_a_flag(serve, tmp_path):
    api, file = serve(things(3)), tmp_path / "rows.csv"
    file.write_text("zip\n007\n")
    assert run("test", api.url, "-p", "zip={{zip}}", "--rows", file).exit_code == 0
    assert (api.calls[0].method, api.calls[0].params) == ("GET", {"zip": "007"})


def test_a_hint_shows_flags_and_json_keeps_keywords(serve):
    url = serve(Reply(status=404)).url
    hints = [check["hint"] for check in json.loads(run("test", url, "--json").stdout)["checks"]]
    assert "resource_path" in "".join(hints)
    shown = run("test", url).stdout
    assert "--resource-path" in shown
    assert "resource_path" not in shown


def test_a_post_that_may_create_is_sent_once_after_a_question(serve):
    api = serve(PAGED)
    words = ["test", api.url, "--method", "POST", "--body", '{"name": "Ada"}']
    done = run(*words)
    assert (done.exit_code, "--mode once" in done.stdout) == (0, True)
    assert done.stdout.endswith("Not tested: format, records and paging. No check failed.\n")
    with Terminal(*words) as terminal:
        terminal.wait_for("Send it once?")
        terminal.type("y")
        assert terminal.finish() == 0
    assert [call.method for call in api.calls] == ["HEAD", "POST"]


def test_the_mode_of_a_post_is_saved(serve):
    url = serve(things(3)).url
    assert run("test", url, "--method", "POST", "--mode", "read", "--save", "a").exit_code == 0
    assert Connection.load("a").post_for == "reading"
    assert run("test", "a").stdout.endswith("Passed.\n")
