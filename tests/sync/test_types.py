import datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rest_connector import ConfigError, ParseError
from tests.loopback import CSV, XML, Reply, columns
from tests.sync.targets import exact, ids, like


def assert_equals_read(api, target, **arguments):
    wanted = columns(api.server.connection().read(**arguments))
    stored = target.as_read()
    assert list(stored) == list(wanted)
    for name, values in wanted.items():
        assert [like(a, b) for a, b in zip(stored[name], values, strict=True)] == values, name


def runs(api, *spellings, **arguments):
    """A run for each JSON value, which adds one row."""
    for number, value in enumerate(spellings):
        api.sync([f'{{"id": {number}, "v": {value}}}'], primary_key="id", **arguments)


def test_the_table_equals_the_read_when_types_change_on_a_late_page(api, target):
    early = (
        '{"id": %d, "mixed": 1.50, "wide": 7, "money": 0.1, "late": null, "flag": true, '
        '"zip": "007", "tags": ["a", 1], "text": "a\\"b\\\\\\r\\n,\\\\.", '
        '"tiny": 1.5e-300, "blank": ""}'
    )
    late = (
        '{"id": 99, "mixed": "n/a", "wide": 123456789012345678901234567890, "late": 3, '
        '"money": 99999999999999.99, "new": {"a": -9223372036854775808}, '
        '"tiny": 0.30000000000000004}'
    )
    api.sync([*(early % number for number in range(13)), late])
    assert_equals_read(api, target)
    assert target.column("mixed")[0] == "1.50"
    assert target.column("zip")[0] == "007"


def test_chosen_types(api, target):
    row = {"id": 1, "at": "2031-03-09T08:15:00.25+05:30", "local": "2031-03-09 08:15:00"}
    row |= {"day": "2031-03-09", "price": "12.50", "meta": {"a": {"b": 1}}}
    dtypes = {"at": "datetime", "local": "datetime", "day": "date"}
    dtypes |= {"price": "decimal", "meta": "json"}
    api.sync([row, {"id": 2}], dtypes=dtypes)
    assert_equals_read(api, target, dtypes=dtypes)


def test_nanoseconds_are_kept_as_text(api, target):
    api.sync(ids(1, 1, at="2031-03-09T08:15:00.123456789Z"), dtypes={"at": "datetime"})
    assert target.column("at") == ["2031-03-09T08:15:00.123456789Z"]


def test_xml(api, target):
    body = '<r><o id="1"><t>a</t><t>b</t><p>1.5</p></o><o id="2"><t>c</t><p>007</p></o></r>'
    api.trouble = lambda call: Reply(body, XML)
    api.sync(primary_key="@id")
    assert_equals_read(api, target)


def test_an_xml_list_stays_a_list_in_a_run_that_has_single_items(api, target):
    first = '<o id="1"><t>a</t><t>b</t><l><n>1</n></l><l><n>2</n></l><p>007</p></o>'
    later = "".join(f'<o id="{n}"><t>c</t><l><n>{n}</n></l><p>1.50</p></o>' for n in (2, 3))
    api.trouble = lambda call: Reply(f"<r>{body}</r>", XML)
    for body in (first, later):  # noqa: B007
        api.sync(fields={"records_path": "./o"}, primary_key="@id")
    body = first + later
    assert_equals_read(api, target)


@pytest.mark.parametrize(
    "numbers",
    [
        ["null", "3", "0.30000000000000004", "4"],
        ["9007199254740993", "0.1", "7"],
        ["0.1", "9007199254740993", "1e-7"],
        ["1", "123456789012345678901234567890", "0.123456789012345678", "1e300"],
        ["99999999999999.99", "1e21", "0.001"],
    ],
    ids=" ".join,
)
def test_numbers_widen_across_runs_without_loss(api, target, numbers):
    runs(api, *numbers)
    assert exact(target.column("v")) == [None if n == "null" else Decimal(n) for n in numbers]


def test_a_column_of_whole_numbers_and_fractions_stays_a_number(api, target):
    runs(api, "null", "3", "0.5", "4")
    assert target.column("v") == [None, 3.0, 0.5, 4.0]


@pytest.mark.parametrize(
    "first", ["true", "12", "0.30000000000000004", "99999999999999.99", '["a",1]']
)
def test_mixed_kinds_across_runs_become_text_in_their_json_format(api, target, first):
    runs(api, first, '"007"', "1.50", "false")
    assert target.column("v") == [first, "007", "1.50", "false"]


def test_times_widen_across_runs(api, target):
    runs(api, '"2031-03-09"', dtypes={"v": "date"})
    api.sync([{"id": 1, "v": "2031-03-10 08:00"}], primary_key="id", dtypes={"v": "datetime"})
    wanted = [datetime.datetime(2031, 3, 9), datetime.datetime(2031, 3, 10, 8)]
    assert [like(value, wanted[0]) for value in target.column("v")] == wanted
    api.sync([{"id": 2, "v": "soon"}], primary_key="id")
    assert target.column("v") == [
        "2031-03-09T00:00:00.000000",
        "2031-03-10T08:00:00.000000",
        "soon",
    ]


def test_a_time_column_without_values_takes_a_zone_later(api, target):
    runs(api, "null", '"2031-03-09T08:00:00Z"', "null", dtypes={"v": "datetime"})
    moment = datetime.datetime(2031, 3, 9, 8, tzinfo=datetime.UTC)
    assert [like(value, moment) for value in target.column("v")] == [None, moment, None]
    api.sync([{"id": 3, "v": "soon"}], primary_key="id")
    assert target.column("v")[1] == "2031-03-09T08:00:00.000000Z"


def test_a_text_column_keeps_the_format_of_a_run_that_looks_numeric(api, target):
    for body in ("id,code\n1,007\n", "id,code\n2,12.50\n", "id,code\n3,True\n"):
        api.trouble = lambda call, body=body: Reply(body, CSV)
        api.sync(primary_key="id")
    assert target.column("code") == ["007", "12.50", "True"]


def test_keys_still_match_as_their_type_widens(api, target):
    for run, other in enumerate(["2", "2.5", "123456789012345678901", "0.125", '"x"', "3"]):
        rows = [f'{{"k": 10, "run": {run}}}', f'{{"k": {other}, "run": {run}}}']
        assert api.sync(rows, primary_key="k").updated == bool(run)
    assert dict(zip(*target.table().values(), strict=True)) == {
        "10": 5, "2": 0, "2.5": 1, "123456789012345678901": 2, "0.125": 3, "x": 4, "3": 5,
    }  # fmt: skip


def test_replace_takes_the_types_of_the_new_read(api, target):
    api.sync(ids(1, 1, v="x", gone=1))
    api.sync(ids(2, 2, v=5))
    assert target.table() == {"id": [2], "v": [5], "gone": [None]}


def test_a_number_longer_than_the_databases_decimals(api, target):
    api.sync(ids(1, 1, v=1))
    rows = [*ids(1, 2, v=2), {"id": 3, "v": 10**45 + 1}]
    is_limited = target.engine == "duckdb" or target.is_dlt
    if is_limited:
        with pytest.raises(ConfigError, match=r"Column v has '10+1' in row 3.*dtypes"):
            api.sync(rows)
        assert target.table() == {"id": [1], "v": [1]}
    api.sync(rows, dtypes={"v": "string"} if is_limited else None)
    assert exact(target.column("v")) == [2, 2, 10**45 + 1]
    api.sync(ids(1, 1, v=10**90), table="longer")
    assert exact(target.column("v", "longer")) == [10**90]


def test_nul_in_text(api, target):
    api.sync(ids(1, 1, v="a"))
    rows = [*ids(1, 4, v="b", added=1), {"id": 5, "v": "c\0d"}]
    if target.engine == "postgresql":
        with pytest.raises(ConfigError, match=r"Column v has 'c\\x00d' in row 5.*NUL"):
            api.sync(rows)
        assert target.table() == {"id": [1], "v": ["a"]}
    else:
        api.sync(rows)
        assert target.column("v")[-1] == "c\0d"


def test_a_stored_page_that_spoils_a_later_one_is_read_anew(api, target):
    rows = [*ids(1, 12, at="2031-03-09T08:00:00"), *ids(13, 14, at="2031-03-09T08:00:00Z")]
    with pytest.raises(ParseError, match="row 13"):
        api.sync(rows, dtypes={"at": "datetime"})
    assert api.sync(ids(1, 14, at="2031-03-09T08:00:00Z"), dtypes={"at": "datetime"}).read == 14


NUMBER = st.one_of(
    st.integers(-(10**25), 10**25),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(-1e15, 1e15).filter(lambda number: abs(number) > 1e-9),
    st.decimals(-(10**20), 10**20, places=9),
)


def test_any_numbers_survive_any_order_of_runs(api, target):
    tables = iter(range(10**6))

    @settings(max_examples=settings().max_examples // 6)
    @given(st.lists(NUMBER.map(str), min_size=2, max_size=3))
    def check(numbers):
        table = f"t{next(tables)}"
        runs(api, *numbers, table=table)
        assert exact(target.column("v", table)) == exact(numbers)

    check()


def test_a_text_column_whose_name_looks_like_a_glob_may_come_on_a_late_page(api, target):
    api.sync([{"id": 0, "q1": 5, "q?": "n/a"}], primary_key="id")
    api.size = 1
    api.sync([{"id": 1, "q1": 5}, {"id": 2, "q1": 6, "q?": 7}], primary_key="id")
    assert list(target.table().values()) == [[0, 1, 2], [5, 5, 6], ["n/a", None, "7"]]
