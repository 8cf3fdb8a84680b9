"""What a report offers to choose from: lists and encodings."""

import pytest

from tests.loopback import CSV, XML, Reply

ROWS = [{"n": 1}, {"n": 2}, {"n": 3}]


@pytest.mark.parametrize(
    ("body", "lists"),
    [
        ({"data": [{"id": 1}, {"id": 2, "lines": ROWS}]}, {"data": 2, "data.*.lines": 3}),
        ({"data": [{"id": 1, "lines": ROWS}]}, {"data": 1, "data.*.lines": 3}),
        ({"data": [{"id": 1, "a": ROWS}] * 4}, {"data": 4, "data.*.a": 12}),
        ([{"page": 1}, ROWS], {"1": 3}),
        (Reply("<r><all><o><n>1</n><m>2</m></o></all></r>", XML), {"./all/o": 1}),
        (Reply('\n<?xml version="1.0"?><r><a n="1"/><b n="2"/></r>', XML), {"./a": 1, "./b": 1}),
    ],
)
def test_each_list_reads_as_many_rows_as_it_says(serve, body, lists):
    connection = serve(body).connection()
    found = {entry.path: entry.length for entry in connection.test().response.lists if entry.path}
    assert found == lists
    for path, length in lists.items():
        picked = connection.replace(records_path=path)
        assert len(picked.read()) == len(picked.test().preview) == length


def test_a_failed_group_fails_the_test(serve):
    body = {"data": [{"lines": ROWS}, {"error": "Access denied"}]}
    assert not serve(body).connection(records_path="data.*.lines").test().ok


def test_a_long_line_is_shown_from_where_the_encodings_differ(serve):
    text = f"a,b\n{'plain ' * 100},Søren Muñoz {'and more ' * 100}\n"
    report = serve(Reply(text.encode("cp1252"), CSV)).connection().test()
    first = report.encodings[0]
    assert (first.name, report.suggested) == ("windows-1252", {})
    assert first.line.startswith("...Søren Muñoz and")
    assert len(first.line) < 100


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
@pytest.mark.parametrize("secret", ["pässwörd-9f31c7", "password-9f31c7"])
def test_no_encoding_shows_a_secret_even_garbled(serve, secret, encoding):
    api = serve(Reply(f"a,b\nSøren,{secret}\n".encode(encoding), CSV))
    report = api.connection(auth="basic", username="ann", secret=secret).test()
    assert report.encodings
    for one in report.encodings:
        assert b"9f31c7" not in one.line.encode(one.name, "ignore").replace(b"\0", b"")
