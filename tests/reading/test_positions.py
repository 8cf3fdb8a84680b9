"""The position in a path, a header or a text, and the kinds of for_each."""

import re
import sqlite3
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pytest

from rest_connector import ConfigError, IncompleteReadError, RequestError
from tests.loopback import Reply, numbered

ROWS = numbered(1, 17)
ALL = list(range(1, 18))
BY_CURSOR = {"pagination": "cursor", "cursor_path": "after"}


def by_path(call):
    page = int(call.path.rpartition("/")[2])
    return {"total": 17, "rows": ROWS[(page - 1) * 5 :][:5] if page else []}


def from_cursor(cursor):
    """Each cursor needs escaping everywhere."""
    start = int(re.fullmatch(r'(\d+)/"&<', cursor)[1]) if cursor else 0
    return {"rows": ROWS[start:][:5], "after": f'{start + 5}/"&<' if start < 15 else None}


@pytest.mark.parametrize("pagination", ["page", "auto"])
def test_page_in_the_path(serve, pagination):
    server = serve(by_path)
    connection = server.connection(resource_path="/p/{{page}}", pagination=pagination)
    assert connection.read()["n"].tolist() == ALL
    report = connection.test()
    assert report.ok and "warning" not in [check.status for check in report.checks]
    assert not any(call.params for call in server.calls)


def test_an_offset_in_a_text_that_counts_from_one(serve):
    server = serve(lambda call: ROWS[max(0, int(call.params["q"].split()[1]) - 1) :][:5])
    connection = server.connection(query_params={"q": "skip {{offset}}"}, pagination="offset")
    with pytest.raises(IncompleteReadError, match="first_page=1"):
        connection.read()
    assert connection.test().suggested["first_page"] == 1
    assert connection.replace(first_page=1).read()["n"].tolist() == ALL


def test_a_first_page_does_not_become_an_offset(serve):
    by_page = serve([]).connection(pagination="page", first_page=1)
    assert by_page.replace(pagination="offset").first_page is None


POST = {"method": "POST"}
PLACES = {
    "path": ({"resource_path": "/i/{{cursor}}"}, lambda c: unquote(c.path[3:]) or None, None),
    "parameter": ({"query_params": {"c": "{{cursor}}"}}, lambda c: c.params.get("c"), None),
    "text": ({"query_params": {"c": "at:{{cursor}}"}}, lambda c: c.params["c"][3:], ""),
    "header": ({"headers": {"At": "{{cursor}}"}}, lambda c: c.headers.get("At"), None),
    "named header": ({"cursor_param": "header:At"}, lambda c: c.headers.get("At"), None),
    "json": (POST | {"body": '{"a": 1.10, "c": {{cursor}}}'}, lambda c: c.json.get("c"), None),
    "json text": (POST | {"body": {"c": "at:{{cursor}}"}}, lambda c: c.json["c"][3:], ""),
    "form": (
        POST | {"body": {"a": "1", "c": "{{cursor}}"}, "request_format": "form"},
        lambda c: unquote(c.body.decode().partition("&c=")[2]) or None,
        None,
    ),
}


@pytest.mark.parametrize(("fields", "cursor_in", "first"), PLACES.values(), ids=PLACES)
def test_a_cursor_in_each_place(serve, fields, cursor_in, first):
    server = serve(lambda call: from_cursor(cursor_in(call)))
    connection = server.connection(**BY_CURSOR, **fields)
    assert connection.read()["n"].tolist() == ALL
    assert cursor_in(server.calls[0]) == first
    assert not any("cursor" in call.params for call in server.calls)
    assert connection.test(mode="read").ok


def test_an_offset_and_a_size_in_headers(serve):
    server = serve(lambda call: ROWS[int(call.headers["Skip"]) :][: int(call.headers["Take"])])
    fields = {"page_param": "header:Skip", "size_param": "header:Take", "page_size": 4}
    connection = server.connection(pagination="offset", headers={"skip": "2"}, **fields)
    assert connection.read()["n"].tolist() == ALL[2:]


def test_a_column_keeps_its_meaning(serve):
    server = serve(lambda call: ROWS[:2] if call.integer("page") == 1 else [])
    connection = server.connection(resource_path="/{{page}}", pagination="page", first_page=1)
    for parents in (["home"], iter([{"page": "home"}]), pd.DataFrame({"page": ["home"]})):
        assert connection.read(for_each=parents)["parent.page"].tolist() == ["home"] * 2
    assert {call.path for call in server.calls} == {"/home"}
    with pytest.raises(ConfigError, match="cursor_param"):
        server.connection(resource_path="/{{cursor}}", **BY_CURSOR).read(for_each=["a"])


def test_a_position_beside_a_column(serve):
    connection = serve(by_path).connection(resource_path="/{{id}}/{{page}}", pagination="page")
    frame = connection.read(for_each=iter("ab"))
    assert set(frame.columns) == {"n", "parent.id"}
    assert frame["n"].tolist() == ALL * 2


def test_a_sync_resumes_at_its_cursor(serve, tmp_path):
    def working(call):
        return from_cursor(unquote(call.path[3:]))

    server = serve(lambda call: Reply(status=403) if "/10" in call.path else working(call))
    connection = server.connection(resource_path="/i/{{cursor}}", **BY_CURSOR)
    target = f"sqlite:///{tmp_path / 'a.db'}"
    with pytest.raises(RequestError):
        connection.sync(target, table="t")
    server.script, before = working, len(server.calls)
    connection.sync(target, table="t")
    assert "/i/" not in [call.path for call in server.calls[before:]]
    database = sqlite3.connect(tmp_path / "a.db")
    assert [n for (n,) in database.execute("SELECT n FROM t ORDER BY n")] == ALL
    database.close()


def test_for_each_takes_tables_and_a_connection(serve, tmp_path):
    parents = serve([{"id": 2**60 + 1}, {"id": 5}]).connection()
    child = serve(lambda call: [{"path": call.path}]).connection(resource_path="/{{id}}")
    paths = [f"/{2**60 + 1}", "/5"]
    tables = iter([pa.table({"id": [2**60 + 1]}), pd.DataFrame({"id": [5]})])
    for for_each in (parents, parents.read_chunks(), tables):
        assert child.read(for_each=for_each)["path"].tolist() == paths
    child.sync(f"sqlite:///{tmp_path / 'a.db'}", table="t", for_each=parents)
    database = sqlite3.connect(tmp_path / "a.db")
    assert [path for (path,) in database.execute("SELECT path FROM t")] == paths
    database.close()


def test_incomplete_parents_are_no_partial_result(serve):
    parents = serve({"total": 9, "rows": [{"id": 1}]}).connection(pagination="link_header")
    server = serve([])
    with pytest.raises(IncompleteReadError, match="Reading for_each") as caught:
        server.connection(resource_path="/{{id}}").read(for_each=parents)
    assert caught.value.partial.empty and not server.calls
