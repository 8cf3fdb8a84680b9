import gzip
import io
import zipfile
from decimal import Decimal

import pytest

from rest_connector import ParseError
from tests.loopback import CSV, JSON, XML
from tests.reading.compare import assert_exactly

CLEAN = {"part": ["A1", "B2"], "count": [3, 40]}


def zipped(**files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            archive.writestr(name.replace("_", "."), text)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "body",
    [
        "part,count\nA1,3\nB2,40",
        "part,count\rA1,3\rB2,40\r",
        "part,count\r\r\nA1,3\r\r\nB2,40\r\r\n",
        "\n\npart,count\n\nA1,3\n  \nB2,40\n\n",
        "part;count\nA1;3\nB2;40\n;\n;\n",
        "part|count|\nA1|3|\nB2|40|\n",
        "part\tcount\nA1\t3\t\nB2\t40\t\n",
        "sep=;\npart;count\nA1;3\nB2;40\n",
        "Stock list\npart,count\nA1,3\nB2,40\n",
        "Stock\npart,count\nA1,3\nB2,40\n",
        "Stock list,\n,\npart,count\nA1,3\nB2,40\n",
        "Stock, all sites\nMade: today\n\npart;count\nA1;3\nB2;40\n",
        'part, count\n"A1", 3\nB2, 40\n',
        'part, count\nA1,"3"\nB2, 40\n',
        "# Query: a,b\n# more\npart,count\nA1,3\nB2,40\n",
        "# a note\n" * 300 + "part;count\nA1;3\nB2;40\n",
        " part , count\nA1, 3 \nB2,40\n",
        '"part","count"\n"A1","3"\n"B2","40"\n"",""\n',
        "\ufeffpart,count\nA1,3\nB2,40\n",
        "part\tcount\nA1\t3\nB2\t40\n".encode("utf-16"),
        gzip.compress(b"part,count\nA1,3\nB2,40\n"),
        zipped(stock_csv="part,count\nA1,3\nB2,40\n"),
    ],
    ids=lambda body: repr(body)[:40] if isinstance(body, str) else f"{body[:2].hex()}",
)
@pytest.mark.parametrize("label", [CSV, "application/octet-stream"])
def test_files_as_people_save_them(read, body, label):
    assert_exactly(read(body, label), CLEAN)


def test_a_skipped_title_is_reported(responding, caplog):
    frame = responding("Stock list\n\npart,count\nA1,3\n", CSV).read()
    assert frame.attrs["rest_connector"]["skipped_lines"] == ["Stock list"]
    assert "Stock list" in caplog.text


@pytest.mark.parametrize(
    ("cells", "delimiter", "fields", "expected"),
    [
        (["1", "", "-9223372036854775808"], ",", {}, [1, None, -(2**63)]),
        (["123456789012345678901234567890", "1"], ",", {}, [123456789012345678901234567890, 1]),
        (["1.2E+03", "2.50", ".5", "1e-05"], ",", {}, [1200.0, 2.5, 0.5, 0.00001]),
        (["99999999999999.99", "1"], ",", {}, [Decimal("99999999999999.99"), Decimal(1)]),
        (["TRUE", "false", ""], ",", {}, [True, False, None]),
        *[
            ([code, "1"], ",", {}, [code, "1"])
            for code in ("007", "+49", "0x1F", "12E3", "NA", "nan", "inf", "1_000", "true", "١٢")
        ],
        (['"1,234"', "5"], ",", {}, ["1,234", "5"]),
        (['"1,234.5"', "5"], ",", {"decimal": "point"}, [1234.5, 5.0]),
        (["12,5", "1.234,5"], ";", {}, [12.5, 1234.5]),
        (["12.500", "0.5"], ";", {}, [12.5, 0.5]),
        (["12.500", "1,5"], ";", {}, [12500.0, 1.5]),
        (["12.500", "3"], ";", {}, ["12.500", "3"]),
        (["12.500", "3"], ";", {"decimal": "comma"}, [12500, 3]),
        (["1 234,5", "3"], ";", {"decimal": "comma"}, [1234.5, 3.0]),
        (["1,5", "2.5"], ";", {}, ["1,5", "2.5"]),
        (["192.168.100.200"], "\t", {}, ["192.168.100.200"]),
        (["NA", "4"], ",", {"null_values": ["NA"]}, [None, 4]),
        (["1", "true", ""], ",", {"infer_types": False}, ["1", "true", None]),
    ],
)
def test_types(read, cells, delimiter, fields, expected):
    body = f"k{delimiter}v\n" + "".join(f"x{delimiter}{cell}\n" for cell in cells)
    assert_exactly(read(body, CSV, **fields)["v"], expected)


@pytest.mark.parametrize(
    ("body", "fields", "expected"),
    [
        ("a,a,a_2,\n1,2,3,4\n", {}, {"a": [1], "a_3": [2], "a_2": [3], "column_4": [4]}),
        (",a\n0,x\n", {}, {"column_1": [0], "a": ["x"]}),
        ("a,b,c\n1,2\n3,4,5\n", {}, {"a": [1, 3], "b": [2, 4], "c": [None, 5]}),
        ("a,b\n1,2\n,\n3,4\n", {}, {"a": [1, None, 3], "b": [2, None, 4]}),
        ('a,b\n5" disk,"x\r\n""y"""\n', {}, {"a": ['5" disk'], "b": ['x\r\n"y"']}),
        ("1,5;2,5\n", {"csv_header": False}, {"column_1": [1.5], "column_2": [2.5]}),
        ("#,a\n1,x\n", {}, {"#": [1], "a": ["x"]}),
        ("k, v\nx,NA\ny,1\n", {}, {"k": ["x", "y"], "v": ["NA", "1"]}),
        ("No;1\nFrom;2\nTo;3\n\na;b;c\n1;2;3\n", {}, {"a": [1], "b": [2], "c": [3]}),
        ("a,b\n1,2\nTotal,2\n\n", {"csv_skip_footer": 1}, {"a": [1], "b": [2]}),
        ("a,b\n1,2\n" + " " * 60 + ",x\n", {}, {"a": [1, None], "b": ["2", "x"]}),
        ('a,b\n"x\n;","y\n;"\n', {}, {"a": ["x\n;"], "b": ["y\n;"]}),
        ("a\nx\ny\n", {}, {"a": ["x", "y"]}),
        ("1;2\n3;4\n", {"csv_header": False}, {"column_1": [1, 3], "column_2": [2, 4]}),
        (
            "x,y,z\na,b\n1,2\n\nsum,2\n",
            {"csv_skip_rows": 1, "csv_skip_footer": 2},
            {"a": [1], "b": [2]},
        ),
        ("land,2029,2030\nx,1,2\n", {}, {"land": ["x"], "2029": [1], "2030": [2]}),
        (f"a,b\n{'x' * 3_000_000},1\n", {}, {"a": ["x" * 3_000_000], "b": [1]}),
        ("", {}, {}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_shapes(read, body, fields, expected):
    assert_exactly(read(body, CSV, **fields), expected)


def test_a_header_alone_gives_its_columns(read):
    assert read("a,b\n", CSV) == {"a": [], "b": []}


@pytest.mark.parametrize(
    ("body", "fields", "cause"),
    [
        ("a,b\n" + "1,2\n" * 200 + "3,4,5\n", {}, "Line 202 has 3 cells"),
        ("a,b\n1,2,3\n4,5,6\n", {}, "Line 2 has 3 cells"),
        ("a,b,c\n1,x,\n2,y,z,\n", {}, "Line 3 has 4 cells"),
        ("a,b\n" + "1,2\n" * 200 + '3,"x\n4,"y"\n', {}, "Line 202 has a quote"),
        ('a,"b\n1,2\n', {}, "Line 1 has a quote"),
        ("Stock,March\n\npart,count\nA1,3\nB2,4\n", {}, "csv_skip_rows=2"),
        ("Stock,March\npart,count,site\nA1,3,x\nB2,4,y\n", {}, "csv_skip_rows=1"),
        ("Part,,Stock,\nid,name,count,kg\nA,x,3,1\n", {}, "csv_skip_rows=1"),
        ("Sales, first quarter\nname,v\na,2\n", {}, "csv_skip_rows=1"),
        ("lat,lon\n52.5,13.4\n\ntime,temp\n2030-01-01,1\n", {}, "csv_skip_rows=3"),
        ("My report\nid\n1\n2\n", {}, "csv_skip_rows=1"),
        ("a,b\n1,2\n", {"csv_skip_rows": 5}, "only 2 lines"),
        ("kg\n12,5\n0,25\n", {}, "csv_skip_rows"),
        ("a,b\n1,2\nMade by the export job\n", {}, "csv_skip_footer"),
        ("a;b\n1;2\n", {"csv_delimiter": "comma"}, 'csv_delimiter="semicolon"'),
        ("a,b\n1,2\n", {"records_path": "data"}, "records_path"),
        ("n,town\n1,Köln\n".encode("cp1252"), {}, "Line 2 isn't valid utf-8.*response_encoding"),
        ("a,b\n1,2\n".encode("utf-16-le"), {}, "response_encoding"),
        (gzip.compress(b"a,b\n" + b"1,2\n" * 9000)[:-9], {}, "cut short"),
        (
            gzip.compress(b"a,b\n" + b"1,2\n" * 9000),
            {"max_response_bytes": 2000},
            "max_response_bytes",
        ),
        (zipped(a_csv="a", b_csv="b"), {}, "a.csv and b.csv"),
        ("<!DOCTYPE html><title>Sign in</title>", {"response_format": "csv"}, "HTML"),
    ],
    ids=lambda value: repr(value)[:30] if not isinstance(value, bytes) else "bytes",
)
def test_bad_files_name_the_cause(read, tiny_blocks, body, fields, cause):
    with pytest.raises(ParseError, match=cause):
        read(body, CSV, **fields)


@pytest.mark.parametrize(
    ("body", "label", "fields"),
    [
        ("t,u\nŽilina,1\n".encode("cp1250"), "text/csv; charset=windows-1250", {}),
        (
            "t,u\nŽilina,1\n".encode("cp1250"),
            "text/csv; charset=utf-8",
            {"response_encoding": "cp1250"},
        ),
        ("t,u\nŽilina,1\n".encode("utf-8-sig"), "text/csv; charset=iso-8859-1", {}),
        ('[{"t": "Žilina"}]'.encode("utf-16"), JSON, {}),
        ('[{"t": "Žilina"}]', "text/html", {}),
        (
            '<?xml version="1.0" encoding="latin-2"?><r><o><t>Žilina</t></o></r>'.replace(
                "-2", "2"
            ).encode("latin2"),
            XML,
            {},
        ),
        (
            '\n<?xml version="1.0" encoding="utf-16"?><r><o><t>Žilina</t></o></r>',
            "text/xml; charset=utf-8",
            {},
        ),
    ],
)
def test_encodings(read, body, label, fields):
    assert read(body, label, **fields)["t"] == ["Žilina"]


def test_a_wrong_delimiter_suggests_the_right_one(responding):
    connection = responding("a;b\n1;2\n", CSV, csv_delimiter="pipe")
    with pytest.raises(ParseError) as caught:
        connection.read()
    error = caught.value
    assert (error.kind, error.hint) == ("csv_delimiter", 'Set csv_delimiter="semicolon".')
    assert list(connection.replace(**error.suggested).read()) == ["a", "b"]


def test_a_guessed_encoding_is_in_the_hint_and_never_suggested(read):
    with pytest.raises(ParseError) as caught:
        read("town,note\nZürich,schöne Grüße aus der Höhe\n".encode("cp1252"), CSV)
    error = caught.value
    assert (error.kind, error.suggested) == ("response_encoding", {})
    assert f'response_encoding="{error.candidates[0]}"' in error.hint


def test_a_title_above_decimal_commas_does_not_hide_the_delimiter(read):
    assert read("Sales report\nid;price\n1;2,50\n", CSV) == {"id": [1], "price": [2.5]}
