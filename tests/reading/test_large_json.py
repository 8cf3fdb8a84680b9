"""A JSON array that is read from its file in pieces gives what it gives when held whole."""

import json
import random
import tracemalloc

import pytest

from rest_connector import ParseError, RestConnectorError
from rest_connector.formats import document, large_array
from tests.cli.running import run
from tests.loopback import CSV, JSON, Reply, columns, numbered

SCALARS = [
    *["1", "-0", "2.50", "1e3", "0.1000000000000000055", "9007199254740993", "null", "true"],
    *["NaN", "-Infinity", '"NaN"', '"é😀"', '""', r'"\\"', r'"\\\""', r'"\":"', '":"'],
    *['"],["', r'"}, {\"id\": 1}, {"', '"[{"'],
]
ENVELOPES = [
    ("@", None),
    ("\n @\n", "*"),
    ('{"data": @, "total": #, "next": null}', None),
    ('{"total": 999, "data": @}', None),
    ('{"note": "[\\"", "ratio": NaN, "result": {"items": @, "count": #}}', None),
    ('{"a": {"b": @}, "tags": [1, 2]}', "a.b"),
    ('{"a": {"b": @}, "tags": [1, 2]}', "tags"),
    ('{"a": {"b": @}}', "a.c"),
    ('{"data": @}', "data.*.a"),
    ('{"data": @}', "data[-1]"),
    ('{"data": @}', "."),
    ('{"data": @, "data": [{"id": 1}]}', None),
    ('{"data": @, "success": false, "error": "Timed out"}', None),
    ('{"data": @, "has_more": true}', None),
    ('{"facets": [{"name": "a", "n": 1}], "orders": @}', None),
    ('{"open": @, "closed": @}', None),
    ('{"columns": ["x", "y", "z"], "rows": @}', None),
    ('[{"page": 1, "total": #}, @]', None),
    ('{"results": [{"series": @}]}', "results[0].series"),
]


def random_value(rng, comma, depth=0):
    kind = rng.random() if depth < 3 else 1
    if kind < 0.15:
        items = (random_value(rng, comma, depth + 1) for _ in range(rng.randrange(4)))
        return f"[{comma.join(items)}]"
    return random_object(rng, comma, depth + 1) if kind < 0.3 else rng.choice(SCALARS)


def random_object(rng, comma, depth=0):
    names = ["id", *rng.sample("abc", rng.randrange(3))]
    return "{" + comma.join(f'"{n}":{random_value(rng, comma, depth)}' for n in names) + "}"


def random_row(rng, comma):
    return f"[{comma.join(rng.choices(SCALARS, k=3))}]"


def random_body(rng):
    comma = rng.choice([",", ", ", ",\n  ", " ,\r\n\t"])
    make = rng.choice([random_object, random_object, random_object, random_row, random_value])
    items = [make(rng, comma) for _ in range(rng.randrange(20, 60))]
    if make is random_row and rng.random() < 0.5:
        items[0] = '["p", "q", "r"]'
    envelope, path = rng.choice(ENVELOPES)
    array = f"[{comma[2:]}{comma.join(items)}{comma[2:]}]"
    return envelope.replace("#", str(len(items))).replace("@", array), path


def damaged(rng, body):
    places = [n for n, character in enumerate(body) if character in ",]}"]
    at = rng.choice([rng.randrange(1, len(body)), rng.choice(places), rng.choice(places[-3:])])
    stray = rng.choice(',]}["\\x')
    return rng.choice(
        [body[:at], body[:at] + stray + body[at:], body[:at] + stray + body[at + 1 :]]
    )


def outcome(connection):
    try:
        frame = connection.read()
        return repr((columns(frame), list(frame.dtypes), list(connection.records())))
    except RestConnectorError as error:
        return type(error), str(error)


def stream(monkeypatch, block):
    monkeypatch.setattr(document, "IN_MEMORY", 10)
    monkeypatch.setattr(large_array, "BLOCK", block)
    monkeypatch.setattr(large_array, "_TAIL", block // 2)


@pytest.mark.parametrize("is_damaged", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_pieces_give_what_the_whole_gives(responding, monkeypatch, seed, is_damaged):
    rng = random.Random(seed)
    for _ in range(40):
        body, path = random_body(rng)
        body = damaged(rng, body) if is_damaged else body
        with responding(body, records_path=path, pagination="none") as connection:
            whole = outcome(connection)
            with monkeypatch.context() as patch:
                stream(patch, rng.randrange(60, 300))
                assert outcome(connection) == whole, (body, path)


def test_a_broken_end_raises_before_any_row(responding, monkeypatch):
    stream(monkeypatch, 100)
    body = json.dumps({"data": numbered(1, 200)}, indent=1)[:-3] + ",]}"
    line = body.count("\n") + 1
    with responding(body) as connection, pytest.raises(ParseError, match=f"line {line:,}, col"):
        next(connection.records())


def test_a_row_wider_than_its_header_is_numbered_in_the_whole_array(read, monkeypatch):
    stream(monkeypatch, 100)
    with pytest.raises(ParseError, match="Row 91 has 3 values"):
        read([["a", "b"], *[[1, 2]] * 90, [1, 2, 3]])


@pytest.mark.parametrize(
    "paging",
    [
        {},
        {"pagination": "next_link", "next_link_path": "next"},
        {"pagination": "cursor", "cursor_path": "data[-1].n", "cursor_param": "after"},
        {"pagination": "keyset", "cursor_path": "n", "cursor_param": "after"},
        {"pagination": "offset", "page_param": "after"},
    ],
)
def test_large_pages_are_followed(serve, monkeypatch, paging):
    def script(call):
        after = call.integer("after")
        link = f"/items?after={after + 100}" if after < 200 else None
        return {"data": numbered(after + 1, min(after + 100, 250)), "next": link, "total": 250}

    stream(monkeypatch, 100)
    with serve(script).connection(**paging) as connection:
        assert [row["n"] for row in connection.records()] == list(range(1, 251))


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_memory_stays_far_below_the_size(serve, monkeypatch, is_wrapped, indent):
    rows = [{"id": n, "text": "x" * 2_000} for n in range(20_000)]
    value = {"result": {"data": rows, "total": len(rows)}} if is_wrapped else rows
    body = json.dumps(value, indent=indent).encode()
    monkeypatch.setattr(large_array, "BLOCK", 200_000)
    with serve(Reply(body, JSON)).connection() as connection:
        tracemalloc.start()
        try:
            assert sum(1 for _ in connection.records()) == len(rows)
            assert tracemalloc.get_traced_memory()[1] < len(body) / 2
        finally:
            tracemalloc.stop()


def test_a_large_array_labelled_as_csv_is_json(responding):
    rows = [{"id": n, "text": "x" * 1_000} for n in range(9_000)]
    with responding(rows, CSV) as connection:
        assert list(connection.records()) == rows


def test_a_large_file_that_may_be_one_record_is_not_sent(serve, monkeypatch, tmp_path):
    stream(monkeypatch, 100)
    server, file = serve({}), tmp_path / "order.json"
    file.write_text(json.dumps({"customer": "Ann", "items": numbered(1, 200)}))
    result = run("write", str(file), server.url)
    assert result.exit_code != 0
    assert "It could be one record" in result.stderr
    assert not server.calls
