import io
import json

import pandas as pd
import pytest

from rest_connector.demo.api import SECRET, SampleApi
from tests.loopback import Reply
from tests.web.calling import rows, statuses

CRM = {"base_url": "https://crm.example", "resource_path": "/people/{{id}}", "method": "PUT"}


def test_suggestions_fix_the_form_and_its_code_reads_everything(ui, monkeypatch):
    monkeypatch.setenv("API_SECRET", SECRET)
    with SampleApi() as api:
        fields = {"base_url": api.url, "resource_path": "/invoices", "auth": "bearer"}
        assert statuses(ui.post("test", fields=fields | {"secret": "wrong"}))["auth"] == "failed"
        fields["secret"] = SECRET
        fields |= ui.post("test", fields=fields)["suggested"]
        report = ui.post("test", fields=fields)
        assert (report["verdict"], report["suggested"]) == ("Passed.", {})
        assert report["response"]["lists"] == [{"path": "data", "length": 50}]
        variables = {}
        exec(ui.post("snippets", fields=fields)["python"], variables)
    assert len(variables["frame"]) == 130


def test_numbers_reach_the_browser_as_text(ui, serve):
    body = '[{"id":9007199254740993,"sum":0.12345678901234567890123,"ids":[18446744073709551617],'
    body += '"ok":true,"none":null}]'
    report = ui.post("test", fields={"base_url": serve(Reply(body)).url})
    assert report["preview"]["rows"] == [
        ["9007199254740993", "0.12345678901234567890123", "[18446744073709551617]", "true", None]
    ]
    types = [column["type"] for column in report["preview"]["columns"]]
    assert types[:4] == ["integer", "decimal", "list", "boolean"]
    assert report["response"]["text"] == body


def as_file(write):
    file = io.BytesIO()
    write(pd.DataFrame({"id": [1, 2], "home.zip": ["007", "008"]}), file, index=False)
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        "id,home.zip\n1,007\n2,008",
        "id\thome.zip\r\n1\t007\r\n2\t008\r\n",
        '[{"id": 1, "home": {"zip": "007"}}, {"id": 2, "home": {"zip": "008"}}]',
        '{"id": 1, "home": {"zip": "007"}}\n{"id": 2, "home": {"zip": "008"}}',
        as_file(pd.DataFrame.to_parquet),
        as_file(pd.DataFrame.to_excel),
    ],
    ids=["csv", "cells", "json", "jsonl", "parquet", "xlsx"],
)
def test_a_dry_run_shows_the_requests_and_sends_none(ui, serve, content):
    server = serve({})
    shown = ui.post("dry-run", fields=CRM | {"base_url": server.url}, rows=rows(content))
    assert (shown["rows"], shown["count"]) == (2, 2)
    last = shown["requests"][-1]
    assert (last["method"], last["url"]) == ("PUT", f"{server.url}/people/2")
    assert json.loads(last["body"]) == {"id": 2, "home": {"zip": "008"}}
    assert ["Content-Type", "application/json"] in last["headers"]
    assert server.calls == []


def test_rows_that_cannot_be_used_are_refused_by_name(ui):
    assert "Paste" in ui.refusal("dry-run", fields=CRM)["error"]
    broken = rows('id,name\n1,"open', "people.csv")
    assert ui.refusal("dry-run", fields=CRM, rows=broken)["error"].startswith("people.csv can't")
    for size in (2 * 1024**2 + 1, 5 * 1024**2):
        assert "2 MiB" in ui.refusal("dry-run", fields=CRM, rows=rows(b"1" * size))["error"]


def test_a_long_dry_run_is_counted_whole(ui):
    shown = ui.post("dry-run", fields=CRM, rows=rows("id,n\n" + "1,2\n" * 60))
    assert (shown["count"], len(shown["requests"])) == (60, 50)


def test_the_code_of_a_destination_writes(ui):
    code = ui.post("snippets", fields=CRM)
    assert code["python"].endswith("connection.write(rows)\n")
    assert code["command"].startswith("rest-connector write rows.csv ")


def test_a_line_that_is_no_curl_is_refused(ui):
    assert "start with the word curl" in ui.refusal("curl", line="wget shop.example")["error"]


def test_the_code_of_a_read_with_placeholders_reads_for_each_row(ui, serve, tmp_path, monkeypatch):
    server = serve([{"n": 1}])
    code = ui.post("snippets", fields={"base_url": server.url, "resource_path": "/orders/{{id}}"})
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.csv").write_text("id\n7\n")
    exec(code["python"], variables := {})
    assert (len(variables["frame"]), server.calls[0].path) == (1, "/orders/7")
    assert code["command"].startswith("rest-connector read --for-each rows.csv ")


def test_a_dry_run_keeps_a_code_in_the_url_as_typed(ui):
    shown = ui.post("dry-run", fields=CRM, rows=rows("id,n\n1.10,1\n1.2,2"))
    assert shown["requests"][0]["url"] == "https://crm.example/people/1.10"


@pytest.mark.parametrize("name", ["people.json", "The pasted text"])
def test_broken_json_never_passes_for_csv(ui, name):
    fields = CRM | {"resource_path": "/people"}
    refusal = ui.refusal("dry-run", fields=fields, rows=rows("{id: 1, n: 2}\n{id: 3, n: 4}", name))
    assert refusal["error"].startswith(f"{name} can't be read")


@pytest.mark.parametrize(
    ("option", "price"),
    [({"parsing": {"decimal": "comma"}}, 1250), ({"dtypes": [["price", "str"]]}, "1.250")],
)
def test_what_a_refusal_of_rows_asks_for_can_be_given(ui, option, price):
    unclear = rows("id;price\n1;1.250\n2;2.500")
    assert "“Decimal: comma”" in ui.refusal("dry-run", fields=CRM, rows=unclear)["error"]
    shown = ui.post("dry-run", fields=CRM, rows=unclear | option)
    assert json.loads(shown["requests"][0]["body"])["price"] == price


def test_a_sheet_can_be_chosen(ui):
    file = io.BytesIO()
    with pd.ExcelWriter(file) as book:
        for sheet, ids in {"Old": [1, 2], "New": [3, 4]}.items():
            pd.DataFrame({"id": ids, "n": ids}).to_excel(book, sheet_name=sheet, index=False)
    both = rows(file.getvalue(), "people.xlsx")
    assert "“Sheet”" in ui.refusal("dry-run", fields=CRM, rows=both)["error"]
    shown = ui.post("dry-run", fields=CRM, rows=both | {"sheet": "New"})
    assert shown["requests"][0]["url"].endswith("/3")


@pytest.mark.parametrize("parsing", [{"csv_skip_rows": "few"}, {"timeout": "5"}])
def test_a_wrong_option_of_the_rows_marks_no_field_of_the_connection(ui, parsing):
    refusal = ui.refusal("dry-run", fields=CRM, rows=rows("id\n1") | {"parsing": parsing})
    assert refusal["problems"] == {}


def test_a_check_names_settings_by_their_labels(ui, serve):
    report = ui.post("test", fields={"base_url": serve(Reply(status=404)).url})
    assert "“Resource path”" in "".join(check["hint"] for check in report["checks"])
