"""records() gives what the server sent, and write() sends that on."""

import json
import random
from decimal import Decimal

import pytest

from rest_connector import ConfigError, IncompleteReadError
from tests.loopback import CSV, XML, Reply, numbered

KEYS = ["a", "b", "a.b", "a.b.c", "", ".", '"a.b"', '"a"', "value", "é\n", "@x.y", "k8s.io/name"]
SCALARS = [
    "null", "true", "false", "0", "-7", "1.10", "1e-400", "2.5E+400", "9" * 60, "1e22",
    "0.1234567890123456789012345", '""', '"007"', '"null"', '"{}"', '"\\ud83d\\ude00\\u0000"',
]  # fmt: skip


def any_json(rng, depth):
    kind = rng.choice(["scalar", "list", "object", "object"]) if depth else "scalar"
    if kind == "scalar":
        return rng.choice(SCALARS)
    items = {key: any_json(rng, depth - 1) for key in rng.sample(KEYS, rng.randrange(5))}
    if kind == "list":
        return f"[{', '.join(items.values())}]"
    return "{" + ",\n".join(f"{json.dumps(key)}: {item}" for key, item in items.items()) + "}"


def exact(text):
    """Numbers are tagged, since Python takes true for 1."""

    def number(digits):
        return "number", Decimal(digits)

    return json.loads(text, parse_float=number, parse_int=number)


@pytest.mark.parametrize("seed", range(30))
def test_a_write_sends_what_was_read(serve, seed):
    rng = random.Random(seed)
    text = f"[{','.join(any_json(rng, 3) for _ in range(rng.randrange(1, 25)))}]"
    source = serve(Reply(f'{{"data": {text}}}')).connection(records_path="data", pagination="none")
    sink, in_batches = serve({}), seed % 2
    fields = {"send_mode": "batch", "batch_size": 7} if in_batches else {}
    target = sink.connection(method=rng.choice(["POST", "PUT", "PATCH"]), concurrency=1, **fields)
    target.write(source.records() if seed % 3 else list(source.records()))
    bodies = [exact(call.body) for call in sink.calls]
    assert ([row for body in bodies for row in body] if in_batches else bodies) == exact(text)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (
            Reply('[{"a": {"b": 0.10000000000000000001}}]'),
            [{"a": {"b": Decimal("0.1" + "0" * 18 + "1")}}],
        ),
        (Reply("[1, null]"), [{"value": 1}, {"value": None}]),
        (Reply("id,a.b\n007,1.50\n", CSV), [{"id": "007", "a.b": "1.50"}]),
        (
            Reply('<r><p id="1"><q>2</q></p><p id="3"/></r>', XML),
            [{"@id": "1", "q": "2"}, {"@id": "3"}],
        ),
    ],
)
def test_each_format(serve, reply, expected):
    assert list(serve(reply).connection().records()) == expected


def test_paging_is_found_and_read_as_needed(serve):
    def script(call):
        page = max(1, call.integer("page", 1))
        return {"total": 400, "items": numbered(1, 400)[(page - 1) * 10 :][:10]}

    server = serve(script)
    connection = server.connection(concurrency=1)
    records = connection.records()
    assert next(records) == {"n": 1}
    assert len(server.calls) < 20
    assert list(records) == numbered(2, 400)
    assert list(connection.records(limit=13)) == numbered(1, 13)


def test_an_incomplete_read_raises_after_its_records(serve):
    connection = serve({"total": 5, "items": numbered(1, 2)}).connection(pagination="link_header")
    seen = []
    with pytest.raises(IncompleteReadError):
        seen.extend(connection.records())
    assert seen == numbered(1, 2)


def test_for_each_adds_no_keys(serve):
    child = serve(lambda call: [{"path": call.path}]).connection(resource_path="/{{n}}")
    parents = serve(numbered(1, 2)).connection()
    for for_each in (parents, parents.records()):
        assert list(child.records(for_each=for_each)) == [{"path": "/1"}, {"path": "/2"}]


@pytest.mark.parametrize("name", ["dtypes", "explode", "select", "limt"])
def test_arguments_for_columns_are_refused_at_once(serve, name):
    with pytest.raises(ConfigError, match=name):
        serve([]).connection().records(**{name: "a"})


def test_transform_and_windows_with_a_position(serve):
    server = serve(lambda call: [call.params] if call.path == "/1" else [])
    days = {"from": "{{mark}}", "to": "{{until}}"}
    records = server.connection(resource_path="/{{page}}", query_params=days).records(
        start="2024-02-28", until="2024-03-01", window="1d", transform=lambda r: {"on": r["from"]}
    )
    assert list(records) == [{"on": "2024-02-28"}, {"on": "2024-02-29"}]


def test_a_bare_value_fills_its_column_in_windows(serve):
    server = serve(lambda call: [{"path": call.path}])
    connection = server.connection(resource_path="/{{page}}/{{mark}}/{{until}}")
    records = connection.records(
        for_each=["home"], start="2024-02-28", until="2024-02-29", window=1
    )
    assert list(records) == [{"path": "/home/2024-02-28/2024-02-29"}]
