"""A plain list of ids fills a placeholder, on the page and from the command line."""

import pytest

from tests.cli.running import run
from tests.web.calling import rows

IDS = ["101", "007", "123456789012345678901234567890"]
SEPARATORS = [",", ", ", ";", "; ", " ", "\t", "\n", "\r\n", ",\n"]
LISTS = [
    *(head + gap.join(IDS) for gap in SEPARATORS for head in ("", "id\n", "Order ID\n")),
    *(gap.join(q + one + q for one in IDS) for gap in (",", ", ", " ", "\n") for q in "\"'"),
    f'[101, "007", {IDS[2]}]',
    f"[\n101,\n007,\n{IDS[2]}\n]",
    f"101, 007,\n{IDS[2]}\n",
    f"id: {', '.join(IDS)}",
    str(IDS),
]


def download(ui, server, text):
    fields = {"base_url": server.url, "resource_path": "/{{id}}", "pagination": "none"}
    call = {"fields": fields, "rows": rows(text, "The pasted text"), "format": "csv"}
    return ui.wait(ui.post("downloads", **call)["id"])


def asked(server):
    return sorted(call.path[1:] for call in server.calls)


def test_the_page_takes_any_usual_form(ui, serve):
    server = serve([{"n": 1}])
    for text in LISTS:
        server.calls.clear()
        assert download(ui, server, text) == {"state": "done", "rows": 3, "warnings": []}, text
        assert asked(server) == sorted(IDS), text


@pytest.mark.parametrize(
    ("name", "text", "column", "values"),
    [
        ("a.csv", "101, 102", "id", ["101", "102"]),
        ("a.csv", "(007, 101)", "id", ["007", "101"]),
        ("a.csv", "('a1',\n 'b2')\n", "id", ["a1", "b2"]),
        ("a.txt", "(none)\n", "id", ["%28none%29"]),
        ("a.csv", "101", "id", ["101"]),
        ("a.csv", "ada bob", "id", ["ada", "bob"]),
        ("a.csv", "ada\nbob", "name", ["ada", "bob"]),
        ("a.csv", "New York, Rome", "city", ["New%20York", "Rome"]),
        ("a.csv", "zip\nSW1A 1AA", "zip", ["SW1A%201AA"]),
        ("a.csv", "name,id\nAda,1\nBob,2", "id", ["1", "2"]),
        ("a.csv", "id|name\na|Ada\nb|Bob", "id", ["a", "b"]),
        ("a.csv", "q\na; b\nc", "q", ["a%3B%20b", "c"]),
        ("a.json", "[1.10, 1.2]", "id", ["1.10", "1.2"]),
        ("a.txt", "101, 102\n", "id", ["101", "102"]),
        ("a.txt", "id\n101\n102\n", "id", ["101", "102"]),
        ("a.txt", "1,2\n3 4\n", "id", ["1%2C2", "3%204"]),
    ],
)
def test_a_file_for_the_command(serve, tmp_path, name, text, column, values):
    server = serve([{"n": 1}])
    (tmp_path / name).write_text(text)
    assert (
        run("read", f"{server.url}/{{{{{column}}}}}", "--for-each", tmp_path / name).exit_code == 0
    )
    assert asked(server) == values


@pytest.mark.parametrize(
    "text",
    ["id", "id\n", "[]", ",", "id,name", "sku,name\n1,Ada", "sku\n1\n2", "1,10\n2,20", "[1, 2"],
)
def test_no_rows_or_another_table_is_no_download(ui, serve, text):
    server = serve([{"n": 1}])
    assert download(ui, server, text)["state"] == "failed"
    assert not server.calls


def test_the_command_says_that_there_are_no_rows(serve):
    result = run("read", serve([]).url + "/{{id}}", "--for-each", "-", input="id\n")
    assert "has no rows, so nothing is requested" in result.stderr


def test_a_warning_names_a_setting_as_its_user_knows_it(ui):
    text, url = "id,n\n1,1\n2,2\n3,n/a\n", "http://127.0.0.1"
    assert "add it to --null-values." in run("write", "-", url, "--dry-run", input=text).stderr
    shown = ui.post("dry-run", fields={"base_url": url, "method": "POST"}, rows=rows(text))
    assert {"name": "null_values", "text": "“Null values”", "of_rows": True} in shown["warnings"][0]
