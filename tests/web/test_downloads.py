import functools
import io
import threading

import pandas as pd
import pytest

from rest_connector.web import downloads
from tests.loopback import CSV, Reply, numbered
from tests.web.calling import rows


def paged(last_page=lambda: {"total": 6, "data": numbered(4, 6)}):
    first = {"total": 6, "next": "/?page=2", "data": numbered(1, 3)}
    return lambda call: last_page() if call.params else first


def start(ui, server, format="csv"):
    return ui.post("downloads", fields={"base_url": server.url}, format=format)["id"]


@pytest.mark.parametrize(
    ("format", "read"),
    [
        ("csv", pd.read_csv),
        ("parquet", pd.read_parquet),
        ("xlsx", functools.partial(pd.read_excel, engine="openpyxl")),
    ],
)
def test_the_file_holds_every_page_and_is_sent_once(ui, serve, format, read):
    key = start(ui, serve(paged()), format)
    assert ui.wait(key) == {"state": "done", "rows": 6, "warnings": []}
    reply = ui.call("GET", f"/api/downloads/{key}/file")
    assert read(io.BytesIO(reply.content))["n"].tolist() == [1, 2, 3, 4, 5, 6]
    assert int(reply.headers["Content-Length"]) == len(reply.content)
    assert ui.call("GET", f"/api/downloads/{key}/file").status == 404


@pytest.mark.parametrize(
    "last_page",
    [Reply({"error": "no"}, status=403), {"total": 6, "data": numbered(4, 5)}, Reply("{oops")],
    ids=["refused", "short", "garbled"],
)
def test_a_read_that_is_not_complete_has_no_file(ui, serve, last_page):
    key = start(ui, serve(paged(lambda: last_page)))
    state = ui.wait(key)
    assert (state["state"], "page" in state["error"]) == ("failed", True)
    assert ui.call("GET", f"/api/downloads/{key}/file").status == 409


def test_progress_shows_and_cancelling_stops_the_read(ui, serve):
    release = threading.Event()

    def endless(call):
        page = call.integer("page", 1)
        if page > 1:
            release.wait(60)
        return {"total": 9000, "next": f"/?page={page + 1}", "data": [{"n": page}]}

    server = serve(endless)
    key = start(ui, server)
    assert ui.wait(key, lambda state: state["rows"]) == {
        "state": "running",
        "rows": 1,
        "total": 9000,
    }
    assert ui.call("GET", f"/api/downloads/{key}/file").status == 409
    download = ui.server._downloads.get(key)
    ui.call("DELETE", f"/api/downloads/{key}")
    release.set()
    download.thread.join(60)
    assert download.state()["state"] == "failed"
    assert len(server.calls) < 200
    assert ui.call("GET", f"/api/downloads/{key}").status == 404


def test_a_read_that_no_page_waits_for_stops(ui, serve, monkeypatch):
    monkeypatch.setattr(downloads, "_ABANDONED_AFTER_SECONDS", -1)
    assert "no page waited" in ui.wait(start(ui, serve(paged())))["error"]


def test_a_post_is_sent_only_when_it_reads(ui, serve):
    server = serve(numbered(1, 2))
    form = {"fields": {"base_url": server.url, "method": "POST"}, "format": "csv"}
    assert "writes" in ui.refusal("downloads", **form)["error"]
    assert server.calls == []
    assert ui.wait(ui.post("downloads", mode="read", **form)["id"])["rows"] == 2


def test_rows_fill_the_placeholders(ui, serve):
    server = serve(numbered(1, 2))
    fields = {"base_url": server.url, "resource_path": "/orders/{{id}}/lines"}
    key = ui.post("downloads", fields=fields, format="csv", rows=rows("id\n7\n8"))["id"]
    assert ui.wait(key)["rows"] == 4
    assert {call.path for call in server.calls} == {"/orders/7/lines", "/orders/8/lines"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("The pasted text", "v\n1.10\n1.2"),
        ("v.csv", "v\n1.10\n1.2"),
        ("v.txt", "1.10\n1.2"),
        ("v.csv", '[{"v": "1.10", "n": 1}, {"v": "1.2", "n": 2}]'),
    ],
)
def test_a_placeholder_is_filled_as_it_was_typed(ui, serve, name, content):
    server = serve(numbered(1, 2))
    fields = {"base_url": server.url, "resource_path": "/releases/{{v}}"}
    form = {"fields": fields, "rows": rows(content, name)}
    assert ui.post("test", **form)["ok"]
    assert ui.wait(ui.post("downloads", format="csv", **form)["id"])["rows"] == 4
    assert {call.path for call in server.calls} == {"/releases/1.10", "/releases/1.2"}


def test_rows_are_not_posted_on_a_guess(ui, serve):
    server = serve(numbered(1, 2))
    fields = {"base_url": server.url, "method": "POST", "body": '{"name": "{{name}}"}'}
    form = {"fields": fields, "format": "csv", "rows": rows("name\nAda\nBo")}
    assert "POST is for" in ui.refusal("downloads", **form)["error"]
    assert server.calls == []
    assert ui.wait(ui.post("downloads", mode="read", **form)["id"])["rows"] == 4


def test_a_read_tells_what_it_warned_of(ui, serve):
    state = ui.wait(start(ui, serve(Reply("id;price\n1;1.250\n2;2.500\n", CSV))))
    ((_, columns, _, setting, _),) = state["warnings"]
    assert (columns, setting["name"]) == ("'price'", "decimal")


def test_a_failed_read_names_labels_and_suggests_fields(ui, serve):
    fields = {"base_url": serve({"orders": numbered(1, 3)}).url, "records_path": "order"}
    state = ui.wait(ui.post("downloads", fields=fields, format="csv")["id"])
    assert "“Records path”" in state["error"]
    assert state["suggested"] == {"records_path": "orders"}
