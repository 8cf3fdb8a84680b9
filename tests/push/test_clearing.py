"""Which values an update erases, and keys that change their type."""

import json

import pandas as pd
import pytest

from rest_connector import ConfigError, Connection
from tests.loopback import Reply


@pytest.fixture
def api(serve, tmp_path):
    calls = []

    def handle(call):
        calls.append(call)
        found = b'[{"id": 1, "sku": "a"}]' if call.method == "GET" else b'{"id": 1}'
        return Reply(found)

    server = serve(handle)

    def push(rows, fields=(), **how):
        own = {"resource_path": "/items", "method": "POST", **dict(fields)}
        state = f"sqlite:///{tmp_path / 'push.db'}"
        calls.clear()
        Connection(base_url=server.url, **own).push(rows, key="sku", state=state, name="n", **how)
        return calls

    return push


def by(method):
    update = {"method": method, "resource_path": "/items/{{remote_id}}"}
    return {"remote_id": "id", "update": update}


@pytest.mark.parametrize("method", ["PATCH", "POST", "PUT"])
@pytest.mark.parametrize("table", [list, pd.DataFrame])
def test_xml_clears_a_value_with_an_empty_element(api, method, table):
    xml = {"request_format": "xml"}
    api(table([{"sku": "a", "note": "x", "other": None}]), xml, **by(method))
    [call] = api(table([{"sku": "a", "note": None, "other": None}]), xml, **by(method))
    assert b"<note></note>" in call.body or b"<note/>" in call.body
    assert b"other" not in call.body


def test_a_delete_by_key_waits_for_a_key_that_changed_its_case(api):
    put = {"method": "PUT", "resource_path": "/items/{{sku}}"}
    how = {"delete": {"method": "DELETE"}, "max_delete": 1}
    calls = api([{"sku": "A"}], put, **how)
    with pytest.raises(ConfigError, match="letter case"):
        api([{"sku": "a"}], put, **how)
    assert calls == []
    assert [call.method for call in api([{"sku": "a"}], put)] == ["PUT"]
    assert [call.path for call in api([{"sku": "a"}], put, **how)] == ["/items/A"]


def test_a_form_clears_a_value_with_an_empty_field(api):
    form = {"request_format": "form"}
    api(pd.DataFrame([{"sku": "a", "note": "x", "other": None}]), form, **by("PATCH"))
    [call] = api(pd.DataFrame([{"sku": "a", "note": None, "other": None}]), form, **by("PATCH"))
    assert call.body == b"sku=a&note="


@pytest.mark.parametrize(("method", "nulls"), [("POST", {}), ("PUT", {"note": None})])
def test_only_a_put_sends_nulls_to_an_adopted_record(api, method, nulls):
    lookup = {"query_params": {"sku": "{{sku}}"}}
    _, call = api([{"sku": "a", "note": None}], lookup=lookup, **by(method))
    assert json.loads(call.body) == {"sku": "a", **nulls}


@pytest.mark.parametrize("method", ["PATCH", "POST"])
def test_a_member_that_is_gone_is_cleared(api, method):
    api([{"sku": "a", "size": {"w": 1, "h": 2}}], **by(method))
    [call] = api([{"sku": "a", "size": {"w": 1}}], **by(method))
    assert json.loads(call.body)["size"] == {"w": 1, "h": None}
    [call] = api([{"sku": "a", "size": {}}], **by(method))
    assert json.loads(call.body)["size"] == {"w": None}


@pytest.mark.parametrize(("old", "new"), [(7, "7"), ("7", 7)])
def test_a_key_of_another_type_is_refused(api, old, new):
    put, delete = {"method": "PUT", "resource_path": "/items/{{sku}}"}, {"method": "DELETE"}
    others = [{"sku": "a"}, {"sku": "b"}]
    calls = api([{"sku": old}, *others], put, delete=delete)
    with pytest.raises(ConfigError, match="as a number"):
        api([{"sku": new}, *others], put, delete=delete)
    assert calls == []
    assert [c.method for c in api([{"sku": 8}, *others], put, delete=delete)] == ["PUT", "DELETE"]


def test_a_form_clears_a_list(api):
    form = {"request_format": "form"}
    api([{"sku": "a", "tags": ["x"]}], form, **by("PATCH"))
    [call] = api([{"sku": "a", "tags": []}], form, **by("PATCH"))
    assert call.body == b"sku=a&tags="


def test_a_delete_by_key_spares_a_record_that_a_row_adopted(api):
    put = {"method": "PUT", "resource_path": "/items/{{sku}}"}
    how = {"delete": {"method": "DELETE"}, "max_delete": 1}
    api([{"sku": "A"}], put, **how)
    calls = api([{"sku": "a"}], put, lookup={}, remote_id="id", **how)
    assert [call.method for call in calls] == ["GET", "PUT", "GET"]
