"""Export jobs: created once, polled to their end, and read like any other response."""

import sqlite3
import time

import pytest

from rest_connector import ConfigError, IncompleteReadError, RequestError
from tests.loopback import CSV, XML, Reply, columns, hang_up, numbered

TOKEN = "tok-8f3a61c2d9e07b45"
JOB = {"method": "POST", "body": {"kind": "stock"}, "job_status_path": "/exports/{{id}}"}
ROWS = JOB | {"job_result_path": "/exports/{{id}}/rows"}


def exporter(*statuses, result=None, created=None):
    """Each job goes through `statuses`, and stays in the last."""
    polls = {}

    def script(call):
        if call.method == "POST":
            polls[name := f"e{len(polls) + 1}"] = 0
            return created or {"id": name, "status": "queued"}
        if call.path.count("/") > 2 or not call.path.startswith("/exports/"):
            return result(call) if result else numbered(1, 3)
        name = call.path.rpartition("/")[2]
        polls[name] = polls.get(name, 0) + 1
        return statuses[min(polls[name], len(statuses)) - 1]

    return script


def posts(server):
    return sum(call.method == "POST" for call in server.calls)


def by_locator(call):
    at = call.integer("locator", 1)
    following = at + 2 if at < 5 else "null"
    return Reply(f"n\n{at}\n{at + 1}\n", CSV, headers={"Sforce-Locator": following})


@pytest.mark.parametrize(
    ("waiting", "done", "fields"),
    [
        ({"state": "UploadComplete"}, {"state": "JobComplete"}, {}),
        ({"async_status": "Job Running"}, {"async_status": "Job Completed"}, {}),
        ({"status": "success", "data": {"state": "odd"}}, {"data": {"state": "READY"}}, {}),
        ({"done": False}, {"done": True}, {}),
        ({"status": "odd"}, {"status": "done", "filter": {"status": "pending"}}, {}),
        ({"a": {"b": 1}}, {"a": {"b": 3}}, {"job_state_path": "a.b", "job_done": [3]}),
        ({"status": "done"}, {"status": "Packed"}, {"job_done": "packed"}),
        (Reply("<j><state>Queued</state></j>", XML), Reply("<j><state>Done</state></j>", XML), {}),
        (Reply(status=202), {"status": "finished"}, {}),
    ],
)
def test_polls_until_done(serve, waiting, done, fields):
    server = serve(exporter(waiting, waiting, done))
    assert columns(server.connection(**ROWS, **fields).read()) == {"n": [1, 2, 3]}
    paths = [call.path for call in server.calls]
    assert paths == ["/items", *["/exports/e1"] * 3, "/exports/e1/rows"]


def test_fields_are_escaped_and_come_from_the_latest_response(serve):
    created = {"job": {"id": "a/b c", "status": "success"}}
    server = serve(exporter({"status": "done", "file": "x&y"}, created=created))
    server.connection(**JOB, job_result_path="/files?name={{file}}", query_params="q=1").read()
    targets = [call.target for call in server.calls]
    assert targets == ["/items?q=1", "/exports/a%2Fb%20c", "/files?name=x%26y"]


def test_files_on_another_server_get_no_credentials(serve):
    files = serve(lambda call: Reply("n\n" + f"{call.path[1:]}\n" * 100, CSV))
    targets = ["/1?Sig=a%2fb+c&x", "/2?Sig=z"]
    done = {"status": "done", "output": [{"url": files.url + target} for target in targets]}
    server = serve(exporter(done))
    private = {"auth": "bearer", "secret": TOKEN, "query_params": {"api_key": "k-" + TOKEN[::-1]}}
    frame = server.connection(**JOB, **private, headers={"X-Tenant": "t"}).read()
    assert columns(frame) == {"n": [1] * 100 + [2] * 100}
    assert [call.target for call in files.calls] == targets
    assert not any({"Authorization", "X-Tenant"} & set(call.headers) for call in files.calls)
    assert all("api_key" in call.params and call.headers["X-Tenant"] for call in server.calls)


@pytest.mark.parametrize("path", ["{{parts.*.at}}", "/files/{{ids}}"])
def test_a_list_names_several_results(serve, path):
    done = {"status": "done", "ids": [4, 5], "parts": [{"at": "/files/4"}, {"at": "/files/5"}]}
    server = serve(exporter(done, result=lambda call: [{"n": int(call.path[-1])}]))
    assert columns(server.connection(**JOB, job_result_path=path).read()) == {"n": [4, 5]}


def test_status_at_a_url_in_a_header(serve):
    created = Reply(status=202, headers={"Location": "/exports/7"})
    server = serve(exporter(Reply(status=303, headers={"Location": "/file"}), created=created))
    assert len(server.connection(**JOB | {"job_status_path": "{{header:Location}}"}).read()) == 3


def test_an_empty_list_of_files_is_no_rows(serve):
    assert serve(exporter({"status": "done", "files": []})).connection(**JOB).read().empty


@pytest.mark.parametrize(
    "paging",
    [
        {},
        {"pagination": "cursor", "cursor_path": "header:Sforce-Locator", "cursor_param": "locator"},
    ],
)
def test_paged_result(serve, paging):
    server = serve(exporter({"status": "done"}, result=by_locator))
    connection = server.connection(**ROWS, **paging)
    assert columns(connection.read()) == {"n": [1, 2, 3, 4, 5, 6]}
    assert posts(server) == 1
    report = connection.test()
    assert report.ok, report
    assert posts(server) == 2
    assert len(connection.replace(**report.suggested).read()) == 6


@pytest.mark.parametrize(
    ("status", "said"),
    [
        ({"pad": "x" * 900, "state": "Failed", "error": {"message": "no such field"}}, "no such"),
        ({"done": True, "error": {"message": "over quota"}}, "over quota"),
        ({"status": "done"}, "names no URL"),
        ({"status": "done", "csv_file": "/a", "pdf_file": "/b"}, "could be at"),
        ({"status": "done", "files": ["/a"], "next": "/b"}, "only the first"),
        ({"status": "pondering"}, "max_retry_wait"),
        (Reply({"status": "running"}, headers={"Retry-After": 60}), "max_retry_wait"),
    ],
)
def test_a_job_without_a_result_raises(serve, status, said):
    server = serve(exporter(status))
    with pytest.raises(RequestError) as caught:
        server.connection(**JOB, max_retry_wait=0.5).read()
    assert said in caught.value.detail
    assert posts(server) == 1


@pytest.mark.parametrize("answer", [hang_up, Reply(status=502), {"name": "no id"}])
def test_creation_is_not_repeated(serve, answer):
    server = serve(lambda call: time.sleep(0.05) or answer)
    with pytest.raises(RequestError):
        server.connection(**JOB, hedge_after=0.001).read()
    assert len(server.calls) == 1


def test_a_refused_creation_and_a_failed_poll_are_retried(serve):
    script = exporter(Reply(status=502), {"status": "done"})
    server = serve(lambda call: Reply(status=429) if call.number == 1 else script(call))
    assert len(server.connection(**ROWS).read()) == 3


def test_a_job_for_each_row(serve):
    server = serve(exporter({"status": "done"}, result=lambda call: [{"job": call.path[9:11]}]))
    connection = server.connection(**ROWS | {"body": {"shop": "{{id}}"}})
    assert columns(connection.read(for_each=[{"id": 8}, {"id": 9}]))["job"] == ["e1", "e2"]
    assert [call.json for call in server.calls if call.body] == [{"shop": 8}, {"shop": 9}]


def test_download(serve, tmp_path):
    server = serve(
        exporter({"status": "done", "url": "/a.csv"}, result=lambda _: Reply("n\n", CSV))
    )
    assert server.connection(**JOB).download(tmp_path).read_text() == "n\n"
    server.script = exporter({"status": "done"}, result=by_locator)
    with pytest.raises(IncompleteReadError):
        server.connection(**ROWS).download(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


@pytest.mark.parametrize("broken", ["/exports/e1", "/1", "/2"])
def test_a_resumed_sync_keeps_its_job(serve, tmp_path, broken):
    down = {broken}

    def unless_down(script):
        return lambda call: Reply(status=503) if call.path in down else script(call)

    files = serve(unless_down(lambda call: [{"n": int(call.path[1:])}]))
    done = {"status": "done", "urls": [f"{files.url}/{n}?s=signature-0c51e7a{n}" for n in (1, 2)]}
    server = serve(unless_down(exporter(done)))
    connection, target = server.connection(**JOB, max_retries=0), tmp_path / "a.db"
    with pytest.raises(RequestError):
        connection.sync(f"sqlite:///{target}", table="t")
    assert not any(b"signature" in file.read_bytes() for file in tmp_path.iterdir())
    down.clear()
    assert connection.sync(f"sqlite:///{target}", table="t").resumed
    assert posts(server) == 1
    database = sqlite3.connect(target)
    assert database.execute("select n from t").fetchall() == [(1,), (2,)]
    database.close()


def test_a_sync_resumes_inside_a_paged_result(serve, tmp_path):
    def result(call):
        return Reply(status=503) if call.integer("locator") in down else by_locator(call)

    down, server = {5}, serve(exporter({"status": "done"}, result=result))
    connection, target = server.connection(**ROWS, max_retries=0), f"sqlite:///{tmp_path}/a.db"
    paging = {"cursor_path": "header:Sforce-Locator", "cursor_param": "locator"}
    connection = connection.replace(pagination="cursor", **paging)
    with pytest.raises(RequestError):
        connection.sync(target, table="t")
    down.clear()
    assert (connection.sync(target, table="t").read, posts(server)) == (6, 1)


def test_a_sync_replaces_a_job_that_failed(serve, tmp_path):
    script = exporter({"status": "done"})
    server = serve(lambda call: {"status": "failed"} if "e1" in call.path else script(call))
    connection, target = server.connection(**ROWS), f"sqlite:///{tmp_path}/a.db"
    with pytest.raises(RequestError):
        connection.sync(target, table="t")
    assert (connection.sync(target, table="t").read, posts(server)) == (3, 2)


def test_job_fields_need_a_status_path(serve):
    with pytest.raises(ConfigError, match="job_status_path"):
        serve([]).connection(job_done="ready")


@pytest.mark.parametrize(
    ("tail", "paging"),
    [
        ("/{{page}}", {}),
        ("?p={{page}}", {}),
        ("?p={{cursor}}", {"pagination": "cursor", "cursor_path": "following"}),
    ],
)
def test_the_position_in_the_result_path(serve, tail, paging):
    def result(call):
        page = int(call.target[-1]) if call.target[-1].isdigit() else 1
        rows = numbered(1, 5)[2 * page - 2 :][:2]
        return {"items": rows, "following": page + 1 if page < 3 else None}

    server = serve(exporter({"status": "done"}, result=result))
    connection = server.connection(**JOB, **paging, job_result_path="/exports/{{id}}/rows" + tail)
    assert columns(connection.read()) == {"n": [1, 2, 3, 4, 5]}
    assert connection.test().ok
    assert posts(server) == 2


DAYS = {"start": "2024-03-01", "until": "2024-03-05", "window": "1d"}
BY_DAY = ROWS | {"body": {"from": "{{mark}}", "to": "{{until}}"}}


def daily_exporter():
    days = []

    def result(call):
        day = days[int(call.path.split("/")[2][1:]) - 1]
        return [{"id": int(day[8:10]), "day": day}]

    script = exporter({"status": "running"}, {"status": "done"}, result=result)

    def noting_days(call):
        if call.body:
            days.append(call.json["from"])
        return script(call)

    return noting_days


def test_a_job_for_each_window(serve):
    server = serve(daily_exporter())
    connection = server.connection(**BY_DAY)
    assert columns(connection.read(**DAYS))["id"] == [1, 2, 3, 4]
    assert posts(server) == 4
    assert len(connection.read(**DAYS, limit=2)) == 2
    assert posts(server) == 6
    assert connection.test(**DAYS).ok
    assert posts(server) == 7


@pytest.mark.parametrize("key", [None, "id"])
@pytest.mark.parametrize(
    ("broken", "answer", "jobs"),
    [
        ("/exports/e1", Reply(status=503), 4),
        ("/exports/e3/rows", Reply(status=503), 4),
        ("/exports/e3", {"status": "failed"}, 5),
    ],
)
def test_a_sync_in_windows_keeps_its_jobs(serve, tmp_path, key, broken, answer, jobs):
    script = daily_exporter()
    server = serve(lambda call: answer if call.path == broken else script(call))
    connection, target = server.connection(**BY_DAY, max_retries=0), f"sqlite:///{tmp_path}/a.db"
    with pytest.raises(RequestError):
        connection.sync(target, table="t", primary_key=key, **DAYS)
    if isinstance(answer, Reply):
        server.script = script
    result = connection.sync(target, table="t", primary_key=key, **DAYS)
    assert (result.read, result.inserted, posts(server)) == (4, 4, jobs)


@pytest.mark.parametrize("key", [TOKEN, "{{secret}}"])
def test_a_credential_in_the_status_path_stays_private(serve, tmp_path, key):
    server = serve(exporter(Reply(status=503)))
    fields = ROWS | {"job_status_path": "/exports/{{id}}?api_key=" + key, "max_retries": 0}
    connection = server.connection(**fields, secret=None if key == TOKEN else TOKEN)
    with pytest.raises(RequestError) as caught:
        connection.sync(f"sqlite:///{tmp_path}/a.db", table="t")
    assert server.calls[-1].params == {"api_key": TOKEN}
    assert TOKEN not in f"{caught.value} {connection!r}"
    assert not any(TOKEN.encode() in file.read_bytes() for file in tmp_path.iterdir())
    server.script = exporter({"status": "done"})
    assert (connection.sync(f"sqlite:///{tmp_path}/a.db", table="t").read, posts(server)) == (3, 1)
