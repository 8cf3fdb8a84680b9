import csv
import datetime
import io
import json
import re
import stat
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.cell.rich_text import CellRichText

from rest_connector import ConfigError, RequestError, RestConnectorError
from rest_connector.files import xlsx
from tests.loopback import CSV, Reply, columns, numbered

FORMATS = ["csv", "jsonl", "parquet", "xlsx"]
TEXTS = [
    "=1+1", "+49 30", "@SUM(A1)", "007", "https://example.com", " padded ", 'a,"b"', "a\r\nb\rc\n",
    "\x00\x1b[2J\x7f", "_x0041_", "_x0041_x0042_", "_x0041\x01", "<r>a&amp;</r>", "\\", "🚚東京",
    "\u2028\x85\uffff", "\ufeffmark", "#N/A",
]  # fmt: skip
NUMBERS = {
    "integer": ["9007199254740993", "-9223372036854775808", "0", "999999999999999"],
    "huge": ["123456789012345678901234567890", "-1", "0", "1" + "0" * 50],
    "float": ["0.30000000000000004", "12345678901.5", "1.5e-12", "1e+22"],
    "decimal": ["99999999999999.99", "0.0000001", "0", "-0.12345678901234567890123"],
}


def exported(server, format, **arguments):
    stream = io.BytesIO()
    server.connection().read_to(stream, format=format, **arguments)
    return stream.getvalue()


def sheet_of(data):
    return openpyxl.load_workbook(io.BytesIO(data), rich_text=True).active


def rows_in(data, format):
    """Rows as others' readers see them."""
    if format == "csv":
        return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))
    if format == "jsonl":
        return [json.loads(line, parse_float=Decimal) for line in data.decode().splitlines()]
    if format == "parquet":
        return pq.read_table(io.BytesIO(data)).to_pylist()
    names, *rows = ([as_excel_reads(value) for value in row] for row in sheet_of(data).values)
    return [dict(zip(names, row, strict=True)) for row in rows]


def as_excel_reads(value):
    if isinstance(value, CellRichText):
        return "".join(as_excel_reads(str(run)) for run in value)
    if not isinstance(value, str):
        return value
    return re.sub("_x([0-9A-Fa-f]{4})_", lambda code: chr(int(code[1], 16)), value)


def numbers_body(numbers):
    rows = (zip(numbers, row, strict=True) for row in zip(*numbers.values(), strict=True))
    objects = ("{" + ",".join(f'"{name}":{text}' for name, text in row) + "}" for row in rows)
    return Reply(f"[{','.join(objects)}]")


@pytest.mark.parametrize("format", FORMATS)
def test_awkward_text_survives_in_cells_and_names(serve, format):
    for rows in ([{"text": text} for text in TEXTS], [dict.fromkeys(reversed(TEXTS), "x")]):
        assert rows_in(exported(serve(rows), format), format) == rows


@pytest.mark.parametrize("format", FORMATS)
def test_numbers_keep_their_value(serve, format):
    rows = rows_in(exported(serve(numbers_body(NUMBERS)), format), format)
    for name, texts in NUMBERS.items():
        assert [Decimal(str(row[name])) for row in rows] == list(map(Decimal, texts))


def test_numbers_keep_their_digits_in_csv(serve):
    rows = rows_in(exported(serve(numbers_body(NUMBERS)), "csv"), "csv")
    assert {name: [row[name] for row in rows] for name in NUMBERS} == NUMBERS


@pytest.mark.parametrize("format", FORMATS)
def test_any_text_and_numbers_survive(serve, format):
    server = serve([])
    decimals = st.decimals(-(10**20), 10**20, places=12).map("{:f}".format)
    row = st.tuples(
        st.text(min_size=1).map(json.dumps),
        st.floats(allow_nan=False, allow_infinity=False).map(repr),
        st.integers(-(10**30), 10**30).map(str),
        decimals,
    )

    @given(st.lists(row, min_size=1, max_size=8))
    def check(rows):
        server.script = numbers_body(dict(zip("tfid", zip(*rows, strict=True), strict=True)))
        found = rows_in(exported(server, format), format)
        assert [row["t"] for row in found] == [json.loads(row[0]) for row in rows]
        numbers = [[Decimal(str(row[name])) for name in "fid"] for row in found]
        assert numbers == [list(map(Decimal, row[1:])) for row in rows]

    check()


def test_a_csv_export_reads_back_as_the_same_table(serve):
    source = serve(numbers_body(NUMBERS | {"whole": ["1.0", "2.0", "null", "1e-7"]}))
    again = serve(Reply(exported(source, "csv"), CSV)).connection().read()
    assert columns(again) == columns(source.connection().read())


def test_missing_and_empty_differ(serve):
    server = serve([{"a": "", "b": None, "c": True}, {"a": None, "c": None}])
    assert exported(server, "csv") == b'a,b,c\n"",,true\n,,\n'
    assert (
        exported(server, "jsonl") == b'{"a":"","b":null,"c":true}\n{"a":null,"b":null,"c":null}\n'
    )
    assert exported(serve([{"a": None}, {"a": 1}]), "csv") == b'a\n""\n1\n'


@pytest.mark.parametrize("format", FORMATS)
def test_lists(serve, format):
    lines = [{"sku": 'a"b', "n": 2**60}]
    found = rows_in(exported(serve([{"id": 1, "lines": lines}]), format), format)[0]["lines"]
    assert (json.loads(found) if format in ("csv", "xlsx") else found) == lines


def test_times(serve):
    row = {"at": "2025-03-01T10:00:00.250Z", "local": "2025-03-01T10:00:10", "day": "2025-03-01"}
    server = serve([row | {"old": "1899-12-31"}])
    dtypes = {"at": "datetime", "local": "datetime", "day": "date", "old": "date"}
    texts = row | {"at": "2025-03-01T10:00:00.25Z", "old": "1899-12-31"}
    for format in ("csv", "jsonl"):
        assert rows_in(exported(server, format, dtypes=dtypes), format) == [texts]
    cells = {
        "local": datetime.datetime(2025, 3, 1, 10, 0, 10),
        "day": datetime.datetime(2025, 3, 1),
    }
    assert rows_in(exported(server, "xlsx", dtypes=dtypes), "xlsx") == [texts | cells]


@pytest.mark.parametrize("format", FORMATS)
def test_a_later_page_may_add_a_column_and_widen_a_type(serve, format):
    pages = {"data": [{"a": 1}], "next": "/items?page=2"}, {"data": [{"a": "x", "b": "y"}]}
    rows = rows_in(exported(serve(lambda call: pages["page" in call.params]), format), format)
    first = 1 if format == "jsonl" else "1"
    assert rows == [{"a": first, "b": "" if format == "csv" else None}, {"a": "x", "b": "y"}]


@pytest.mark.parametrize("format", FORMATS)
def test_more_rows_than_one_batch(serve, format):
    count = 9_000 if format == "xlsx" else 140_000
    rows = rows_in(exported(serve(numbered(1, count)), format), format)
    assert [int(row["n"]) for row in rows] == list(range(1, count + 1))


def test_no_rows_give_empty_files_that_open(serve):
    server = serve([])
    assert exported(server, "csv") == exported(server, "jsonl") == b""
    assert rows_in(exported(server, "parquet"), "parquet") == []
    assert list(sheet_of(exported(server, "xlsx")).values) == []


def test_pandas_reads_large_integers_beside_nulls_from_parquet(serve):
    rows = [{"id": 2**53 + 1, "name": "a"}, {"id": None, "name": "b"}]
    frame = pd.read_parquet(io.BytesIO(exported(serve(rows), "parquet")))
    assert columns(frame) == {"id": [2**53 + 1, None], "name": ["a", "b"]}


def test_in_a_sheet_text_is_text_and_only_what_excel_keeps_is_a_number(serve):
    sheet = sheet_of(exported(serve([{"=name": text} for text in TEXTS]), "xlsx"))
    assert {(cell.data_type, cell.hyperlink) for cell in sheet["A"]} == {("s", None)}
    sheet = sheet_of(exported(serve(numbers_body(NUMBERS)), "xlsx"))
    kinds = ["".join(cell.data_type for cell in column[1:]) for column in sheet.columns]
    assert kinds == ["ssnn", "snns", "nnnn", "snns"]


def test_pandas_reads_names_that_look_like_excels_codes(serve):
    data = exported(serve([{"Due_x0020_Date": "_x0041_"}]), "xlsx")
    assert columns(pd.read_excel(io.BytesIO(data), engine="openpyxl")) == {
        "Due_x0020_Date": ["_x0041_"]
    }


@pytest.mark.parametrize("text", ["x" * 32_768, "🚚" * 16_384])
def test_a_cell_that_is_too_long_for_a_sheet_is_refused(serve, tmp_path, text):
    server = serve([{"note": "ü" * 32_767}, {"note": text}])
    with pytest.raises(ConfigError, match=r"Row 2 of column note has 32,768 .*\.parquet") as raised:
        server.connection().read_to(tmp_path / "notes.xlsx")
    assert raised.value.hint == "Write .csv, .jsonl or .parquet instead."
    assert list(tmp_path.iterdir()) == []


def test_a_table_that_is_too_large_for_a_sheet_is_refused(serve, monkeypatch):
    monkeypatch.setattr(xlsx, "MOST_ROWS", 3)
    monkeypatch.setattr(xlsx, "MOST_COLUMNS", 2)
    assert len(rows_in(exported(serve(numbered(1, 3)), "xlsx"), "xlsx")) == 3
    with pytest.raises(ConfigError, match="holds 3 rows, not 4"):
        exported(serve(numbered(1, 4)), "xlsx")
    with pytest.raises(ConfigError, match="holds 2 columns, not 3"):
        exported(serve([{"a": 1, "b": 2, "c": 3}]), "xlsx")


@pytest.mark.parametrize(
    ("name", "format", "words"),
    [
        ("rows.txt", None, r"must end in \.csv"),
        ("rows.csv", "parqet", "Did you mean parquet"),
        ("absent/rows.csv", None, "folder doesn't exist"),
        (".", "csv", "is a folder"),
    ],
)
def test_a_bad_target_is_refused_before_any_request(serve, tmp_path, name, format, words):
    server = serve(numbered(1, 3))
    with pytest.raises(ConfigError, match=words):
        server.connection().read_to(tmp_path / name, format=format)
    assert (server.calls, list(tmp_path.iterdir())) == ([], [])


@pytest.mark.parametrize("stream", [io.StringIO(), None, io.BufferedReader(io.BytesIO())])
def test_a_stream_must_take_bytes(serve, stream):
    with pytest.raises(ConfigError, match="writing bytes"):
        serve([]).connection().read_to(stream)


@pytest.mark.parametrize("format", FORMATS)
def test_a_stream_that_takes_a_few_bytes_at_a_time_gets_them_all(serve, format):
    taken = io.BytesIO()

    class SlowStream(io.RawIOBase):
        def write(self, data):
            return taken.write(data[:7])

    serve([{"text": "longer than one write"}]).connection().read_to(SlowStream(), format=format)
    assert rows_in(taken.getvalue(), format) == [{"text": "longer than one write"}]


def test_a_full_disk_is_the_packages_own_error(serve):
    class Full(io.BytesIO):
        def write(self, data):
            if data:
                raise OSError(28, "No space left on device")
            return 0

    for format in FORMATS:
        with pytest.raises(RestConnectorError, match="No space left"):
            serve(numbered(1, 3)).connection().read_to(Full(), format=format)


@pytest.mark.parametrize("format", FORMATS)
def test_a_failed_read_leaves_the_old_file(serve, tmp_path, format):
    pages = {"data": numbered(1, 3), "next": "/items?page=2"}, Reply({}, status=400)
    target = tmp_path / f"rows.{format}"
    target.write_text("old")
    with pytest.raises(RequestError):
        serve(lambda call: pages["page" in call.params]).connection().read_to(target)
    assert (target.read_text(), list(tmp_path.iterdir())) == ("old", [target])


def test_a_replaced_file_keeps_its_permissions_and_links(serve, tmp_path):
    target, link = tmp_path / "rows", tmp_path / "LATEST.CSV"
    target.touch(0o600)
    link.symlink_to(target)
    report = serve(numbered(1, 2)).connection().read_to(link)
    assert (report["rows"], report["columns"], report["pages"]) == (2, ["n"], 1)
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == ("n\n1\n2\n", 0o600)
    assert link.is_symlink()
