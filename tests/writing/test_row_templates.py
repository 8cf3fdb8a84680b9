"""A body without {{rows}} is each row's body."""

import json

import pandas as pd
import pytest

from rest_connector import ConfigError

ROW = {"sku": 'a,"b"<', "count": 2, "note": None, "cost": float("inf"), "Our margin": 9}


@pytest.mark.parametrize(
    ("format", "body", "expected"),
    [
        ("json", {"n": "{{count}}", "x": "{{note}}"}, '{"n":2,"x":null}'),
        ("json", '{"label": "#{{sku}}", "n": {{count}}}', '{"label":"#a,\\"b\\"<","n":2}'),
        ("jsonl", '{"op": 1}\n{"n": {{count}}}', '{"op":1}\n{"n":2}\n'),
        ("xml", "<p>{{sku}}</p>", "<p>a,&quot;b&quot;&lt;</p>"),
        ("csv", "s,n,x\n#{{sku}},{{count}},{{note}}", 's,n,x\n"#a,""b""<",2,""'),
        ("form", {"n": "{{count}}", "x": "{{note}}", "op": "add"}, "n=2&x=&op=add"),
    ],
)
def test_only_named_columns_are_sent(sink, tmp_path, format, body, expected):
    connection = sink.connection(method="POST", request_format=format, body=body)
    for _ in range(2):
        assert connection.write([ROW], journal=tmp_path / "j").ok
    assert [call.body.decode() for call in sink.calls] == [expected]


def test_multipart_takes_files(bodies):
    rows = [{"scan": b"ink", "private": "hidden"}]
    (sent,) = bodies(rows, request_format="multipart", body={"upload": "{{scan}}"})
    assert 'name="upload"; filename=' in sent
    assert "hidden" not in sent


def test_patch_leaves_out_a_tables_nulls(bodies):
    frame = pd.DataFrame({"a": ["x", None]})
    sent = bodies(frame, method="PATCH", body={"a": "{{a}}", "cleared": None})
    assert sent == ['{"a":"x","cleared":null}', '{"cleared":null}']


def test_a_batch_holds_each_rows_body(bodies):
    rows = [{"n": 1, "private": 0}, {"n": 2, "private": 0}]
    sent = bodies(rows, send_mode="batch", batch_key="all", body={"v": "{{n}}"})
    assert list(map(json.loads, sent)) == [{"all": [{"v": 1}, {"v": 2}]}]


@pytest.mark.parametrize(
    "fields",
    [
        {"send_mode": "batch", "body": {"on": True}},
        {"send_mode": "batch", "request_format": "csv", "body": "n\n{{n}}"},
        {"row_key": "row", "body": {"v": "{{n}}"}},
        {"body": {"v": "{{missing}}"}},
        {"body": {"v": "No. {{n}}"}},
    ],
)
def test_refused_before_anything_is_sent(sink, fields):
    with pytest.raises(ConfigError):
        sink.connection(method="PUT", **fields).write([{"n": 1}, {"n": None}])
    assert sink.calls == []


def test_the_query_of_a_post_is_unused_with_a_warning(bodies, caplog):
    assert bodies([{"n": 1}], body={"since": "{{mark}}"}) == ['{"n":1}']
    assert "body is unused" in caplog.text


def test_a_journal_knows_rows_by_all_their_columns(sink, tmp_path):
    whole = sink.connection(method="PATCH", resource_path="/items/{{id}}")
    whole.write([{"id": 1, "n": 5}], journal=tmp_path / "j")
    constant = whole.replace(body={"on": False})
    assert constant.write([{"id": 1, "n": 5}], journal=tmp_path / "j").accepted == 1
    with pytest.raises(ConfigError, match="other rows"):
        constant.write([{"id": 2, "n": 5}], journal=tmp_path / "j")
    assert len(sink.calls) == 1
