"""`rest-connector write`."""

import datetime as dt
import io
import json

import pandas as pd
import pytest

from tests.cli.running import run
from tests.loopback import Reply

ROWS = [{"zip": "007", "name": "Zoë, A", "kg": 12.5}, {"zip": "10115", "name": "Bo", "kg": None}]
CLEAN = 'zip,name,kg\n007,"Zoë, A",12.5\n10115,Bo,\n'
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
SHEET = [list(ROWS[0]), *(list(row.values()) for row in ROWS)]


def workbook(*sheets, formats=()):
    book = pytest.importorskip("openpyxl").Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"S{number}", number)
        for row in rows:
            sheet.append(row)
    for cell, number_format in formats:
        book["S0"][cell].number_format = number_format
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.fixture
def write(sink, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(name, content, *flags):
        content = content() if callable(content) else content
        if name != "-" and content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return run(
            "write", name, f"{sink.url}/items", *flags, input=content if name == "-" else None
        )

    return command


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CLEAN),
        (
            "a.CSV",
            "\ufeffWeek 9;;\r\n\r\nzip;name;kg\r\n007;Zoë, A;12,5\r\n;;\r\n10115;Bo;\r\n;;\r\n",
        ),
        ("a.txt", "zip\tname\tkg\n007\tZoë, A\t12.5\n10115\tBo\t\n".encode("utf-16")),
        ("a.jsonl", LINES),
        ("a.json", json.dumps({"data": ROWS}, indent=2)),
        ("a.parquet", lambda: pd.DataFrame(ROWS, index=["p", "q"]).to_parquet()),
        ("a.xlsx", lambda: workbook(SHEET)),
        (
            "a.xlsx",
            lambda: workbook([["Parcels 2031"], [], *([None, *row] for row in SHEET), [], []]),
        ),
        (
            "a.xlsx",
            lambda: workbook([SHEET[0], [7, *SHEET[1][1:]], [], SHEET[2]], formats=[("A2", "000")]),
        ),
        ("a.xlsx", lambda: workbook([["Fill in the next sheet."]], SHEET)),
        ("-", CLEAN),
        ("-", LINES),
        ("-", lambda: workbook(SHEET)),
    ],
)
def test_every_kind_of_file_sends_the_same(write, sink, name, content):
    done = write(name, content)
    assert (done.exit_code, [call.json for call in sink.calls]) == (0, ROWS)
    assert "2 rows accepted" in done.stderr


def test_json_records_are_sent_as_they_are(write, sink):
    lines = ['{"v":1,"gone":null}', '{"v":"1","o":{"d":0.10000000000000000001}}']
    write("a.jsonl", "\n".join(lines), "-X", "PATCH")
    assert [call.body.decode() for call in sink.calls] == lines


def test_cells_keep_their_types(write, sink):
    cells = [dt.date(2031, 3, 9), dt.datetime(2031, 3, 9, 8, 15), "12", 12.0, True]
    write("a.xlsx", workbook([list("abcde"), cells], [["other"]]), "--sheet", "S0")
    assert (
        sink.calls[0].body
        == b'{"a":"2031-03-09","b":"2031-03-09T08:15:00","c":"12","d":12,"e":true}'
    )


@pytest.mark.parametrize(
    ("name", "content", "flags", "cause"),
    [
        ("a.csv", None, [], "no such file"),
        ("a.csv", CLEAN + "1,2,3,4\n", [], "Line 4"),
        ("a.csv", CLEAN.encode("cp1252"), [], "--response-encoding"),
        ("a.csv", "id;kg\n1;1.250\n2;2.500\n", [], "--decimal"),
        ("a.csv", "", [], "is empty"),
        ("a.csv", CLEAN + "Total,,12.5\n", [], "--csv-skip-footer"),
        ("a.csv", "id,kg\n,[kg]\n1,2.5\n2,3\n", [], "row of units"),
        ("a.csv", "Who,,Load\n" + CLEAN, [], "Column 2 has values, and no name"),
        ("a.xlsx", lambda: workbook([*SHEET, ["Total", None, 12.5]]), [], "looks like a sum"),
        ("a.jsonl", LINES + '{"zip": ', [], "line 3"),
        ("a.json", "name,kg\nBo,2\n", [], "JSON"),
        ("a.json", '{"name": "Bo", "lines": [{"sku": 1}]}', [], "could be one record"),
        ("-", '{"message": "Hi", "items": [{"sku": 1}]}\n', [], "--records-path"),
        ("a.json", '{"order": {"no": 7, "lines": [{"sku": 1}]}}', [], "could be one record"),
        ("a.csv", CLEAN + CLEAN, [], "header comes again"),
        ("a.xlsx", lambda: workbook(SHEET + SHEET), [], "header comes again"),
        ("a.csv", "4711\n4712\n", [], "header has only numbers"),
        ("a.parquet", CLEAN, [], "Parquet"),
        ("a.xlsx", CLEAN, [], "workbook"),
        ("a.xlsx", lambda: workbook(SHEET, SHEET), [], "--sheet"),
        ("a.xlsx", lambda: workbook([*SHEET, ["1", "x", "=1+1"]]), [], "C4 has a formula"),
        ("a.xlsx", lambda: workbook([*SHEET, ["1", "x", "#N/A"]]), [], "C4 holds the error"),
        ("a.xlsx", lambda: workbook([*SHEET, [], ["Source: depot"]]), [], "--csv-skip-footer 1"),
        ("a.csv", CLEAN, ["--failed", "a.csv"], "same file"),
        ("a.csv", CLEAN, ["--failed", "b.doc"], "must end in"),
        ("a.csv", CLEAN, ["--failed", "nowhere/b.csv"], "can't be written"),
        ("a.json", '[{"t": [1]}]', ["--failed", "b.csv"], ".jsonl"),
    ],
)
def test_refusals_come_before_any_request(write, sink, name, content, flags, cause):
    done = write(name, content, *flags)
    assert done.exit_code in (2, 5) and cause in done.stderr
    assert sink.calls == []


def test_a_last_row_like_a_sum_is_dropped_or_sent_as_told(write, sink):
    write("a.csv", "name,kg\nBo,2\nTotal,2\n", "--csv-skip-footer", "1")
    write("a.csv", None, "--csv-skip-footer", "0")
    assert [call.json["name"] for call in sink.calls] == ["Bo", "Bo", "Total"]


def test_a_stray_word_among_numbers_is_named(write, sink):
    assert "'n/a'" in write("a.csv", "id,kg\n1,2\n2,n/a\n3,4\n").stderr
    assert "Warning" not in write("a.csv", None, "--null-values", "n/a").stderr
    assert [call.json["kg"] for call in sink.calls] == ["2", "n/a", "4", 2, None, 4]


def test_flags_about_the_file_do_not_change_what_is_sent(write, sink):
    flags = ["--csv-delimiter", "pipe", "--response-encoding", "cp1252", "--request-format", "csv"]
    write("a.csv", "a|b\né|2\n".encode("cp1252"), *flags)
    write("a.csv", None, *flags, "--send-delimiter", "tab")
    assert [call.body.decode() for call in sink.calls] == ["a,b\r\né,2\r\n", "a\tb\r\né\t2\r\n"]


def test_a_dry_run_prints_the_requests(write, sink):
    done = write("a.csv", CLEAN, "--dry-run", "--auth", "bearer", "--secret", "tiger-4711")
    assert (done.exit_code, sink.calls) == (0, [])
    assert done.stdout.count("POST ") == 2 and '"zip":"007"' in done.stdout
    assert "tiger" not in done.output


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json", "parquet", "xlsx"])
@pytest.mark.parametrize(
    ("name", "content"), [("a.csv", CLEAN), ("a.jsonl", LINES), ("a.xlsx", lambda: workbook(SHEET))]
)
def test_failed_rows_can_be_sent_again(write, sink, name, content, suffix):
    if suffix == "xlsx":
        pytest.importorskip("openpyxl")
    sink.script = lambda call: Reply({"why": "closed"}, status=422 if call.number == 1 else 201)
    done = write(name, content, "--failed", f"b.{suffix}", "--on-error", "continue")
    assert done.exit_code == 6 and "Row 1: rejected" in done.stderr and "closed" in done.stderr
    assert write(f"b.{suffix}", None, "--failed", f"c.{suffix}").exit_code == 0
    assert [call.json for call in sink.calls] == [*ROWS, ROWS[0]]


def test_failed_rows_that_alone_would_read_as_numbers_stay_text(write, sink):
    sink.script = lambda call: Reply(status=422 if call.number in (2, 4) else 201)
    assert "Warning" not in write("a.csv", CLEAN, "--failed", "b.csv").stderr
    write("b.csv", None)
    assert sink.calls[-1].json == ROWS[1]
    write("a.csv", "zip,name\n80331,Cy\n", "--failed", "b.csv")
    write("b.csv", None)
    assert sink.calls[-1].json == {"zip": 80331, "name": "Cy"}


def test_a_warning_when_the_failed_file_would_turn_absent_keys_into_nulls(write, sink):
    sink.script = Reply(status=422)
    done = write("a.jsonl", '{"a":1,"b":2}\n{"a":0}\n', "--failed", "b.csv")
    assert "from that file, b would" in done.stderr


def test_one_json_record_with_a_list_is_sent_as_told(write, sink):
    order = {"name": "Bo", "lines": [{"sku": 1}]}
    for path in (".", "lines"):
        write("a.json", json.dumps(order), "--records-path", path)
    write("a.json", json.dumps({"total": 1, "orders": [order]}))
    assert [call.json for call in sink.calls] == [order, {"sku": 1}, order]


def test_a_value_goes_into_the_url_as_it_was_typed(write, sink, tmp_path):
    (tmp_path / "a.csv").write_text("v,id,at\n1.10,7.0,0.5\n1.1,8.0,2.5\n")
    run("write", "a.csv", sink.url + "/{{v}}/{{id}}?at={{at}}")
    assert [call.target for call in sink.calls] == ["/1.10/7?at=0.5", "/1.1/8?at=2.5"]
    assert sink.calls[0].json == {"v": "1.10", "id": 7, "at": 0.5}


def test_a_named_index_in_parquet_is_sent_even_if_it_only_counts(write, sink):
    write("a.parquet", pd.DataFrame({"v": [4, 5]}, pd.RangeIndex(1, 3, name="id")).to_parquet())
    assert [call.json for call in sink.calls] == [{"id": 1, "v": 4}, {"id": 2, "v": 5}]


def test_the_journal_and_the_outcomes(write, sink, tmp_path):
    sink.script = lambda call: Reply({"id": call.number}, status=422 if call.number == 2 else 201)
    flags = ["--journal", "j", "--outcomes", "o.jsonl"]
    assert [write("a.csv", CLEAN, *flags).exit_code for _ in "123"] == [6, 0, 0]
    assert len(sink.calls) == 3
    saved = map(json.loads, (tmp_path / "o.jsonl").read_text().splitlines())
    assert [(o["row"], o["outcome"], o["response.id"]) for o in saved] == [
        (1, "accepted", 1),
        (2, "accepted", 3),
    ]


def test_an_unknown_row_fails_the_command_and_is_not_offered_for_sending(write, sink, tmp_path):
    sink.script = Reply(status=504)
    done = write("a.csv", CLEAN, "--failed", "b.csv")
    assert done.exit_code == 6 and "1 row may have arrived" in done.stderr
    assert (tmp_path / "b.csv").read_text().splitlines() == ["zip,name,kg", "10115,Bo,"]
