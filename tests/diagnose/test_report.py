"""What a report holds, and what it never holds."""

import json
import pickle

import pytest

from rest_connector import ConfigError, TestReport
from tests.diagnose.apis import check_named, things
from tests.loopback import CSV, XML, Reply

SECRET = "s3cr3t/Value+42"


def every_form(report):
    parts = [repr(report), report._repr_html_(), json.dumps(report.to_dict())]
    return "\n".join([*parts, report.preview.to_csv(), repr(report.checks), repr(report.response)])


def test_every_check_is_there_in_order(serve):
    report = serve({"data": things(50)}).connection().test()
    assert isinstance(report, TestReport)
    assert [(check.name, check.status) for check in report.checks] == [
        ("settings", "ok"), ("dns", "ok"), ("connect", "ok"), ("tls", "skipped"), ("auth", "ok"),
        ("response", "ok"), ("format", "ok"), ("records", "ok"), ("paging", "ok"),
        ("write", "skipped"),
    ]  # fmt: skip
    assert check_named(report, "response").seconds > 0
    assert report.preview["n"].tolist() == list(range(1, 21))
    assert pickle.loads(pickle.dumps(report)).to_dict() == report.to_dict()


def test_plain_data_keeps_types_and_digits(serve):
    row = '{"i":1,"big":9007199254740993,"f":0.5,"d":99999999999999.99,"b":true,"s":"007","l":[1]}'
    data = serve(Reply(f'[{row},{{"i":null}}]')).connection().test().to_dict()
    assert json.loads(json.dumps(data, allow_nan=False)) == data
    assert [column["type"] for column in data["preview"]["columns"]] == [
        "integer", "integer", "float", "decimal", "boolean", "string", "list",
    ]  # fmt: skip
    assert data["preview"]["rows"] == [
        [1, "9007199254740993", 0.5, "99999999999999.99", True, "007", [1]],
        [None] * 7,
    ]


def test_a_field_without_effect_is_a_warning(serve):
    report = serve(things(2)).connection(batch_size=5).test()
    check = check_named(report, "settings")
    assert (report.ok, check.status, "batch_size" in check.detail) == (True, "warning", True)


@pytest.mark.parametrize("status", [200, 401, 500])
@pytest.mark.parametrize(
    "fields",
    [
        {"auth": "bearer", "secret": SECRET},
        {"auth": "api_key", "api_key_param": "k", "secret": SECRET},
        {"query_params": {"api_key": SECRET}},
        {"headers": {"X-Token": SECRET}},
    ],
)
def test_an_echoed_secret_is_masked(serve, fields, status):
    def echo(call):
        row = {"url": call.target, "said": f"hello {SECRET}", "all": [{"deep": SECRET}], SECRET: 1}
        label = f"application/json; note={SECRET}"
        return Reply({"data": [row, row], SECRET: [1, 2]}, label, status)

    shown = every_form(serve(echo).connection(**fields).test())
    assert "s3cr3t" not in shown
    assert "hello ***" in shown


def test_a_secret_that_reads_as_a_number_is_masked(serve):
    api = serve(Reply("n,echo\n1,48151623420\n", CSV))
    assert "48151623420" not in every_form(
        api.connection(auth="bearer", secret="48151623420").test()
    )


@pytest.mark.parametrize("status", [200, 500])
def test_server_text_is_never_obeyed(serve, status):
    text = "<script>alert(1)</script>\x1b[2J\x9b\u202e"
    report = serve(Reply({text: [{text: text}] * 2}, status=status)).connection().test()
    assert "<script>" not in report._repr_html_()
    assert "&lt;script&gt;" in report._repr_html_()
    assert str(report).replace("\n", "").isprintable()


def lists_of(report):
    return [(entry.path, entry.length) for entry in report.response.lists]


def test_the_lists_of_an_ambiguous_response_each_work_as_a_path(serve):
    body = {"cats": things(2), "zoo": {"dogs": things(3)}, "name": "x"}
    connection = serve(body).connection()
    report = connection.test()
    assert (report.response.status, report.response.content_type) == (200, "application/json")
    assert (json.loads(report.response.text), report.response.truncated) == (body, False)
    assert lists_of(report) == [("zoo.dogs", 3), ("cats", 2)]
    for path, length in lists_of(report):
        assert len(connection.replace(records_path=path).read()) == length


def test_the_lists_of_xml(serve):
    day = '<g:day><rate c="a"/><rate c="b"/></g:day>'
    connection = serve(Reply(f'<r xmlns:g="urn:g"><all>{day * 3}</all></r>', XML)).connection()
    found = lists_of(connection.test())
    assert found == [("./all/day/rate", 6), ("./all/day", 3)]
    for path, length in found:
        assert len(connection.replace(records_path=path).read()) == length


def test_a_refusal_can_be_looked_at(serve):
    response = serve(Reply("Nope", "text/plain", 403)).connection().test().response
    assert (response.status, response.text, response.lists) == (403, "Nope", [])


def test_a_huge_response_is_fetched_once_and_not_read_to_its_end(serve):
    lines = "".join(f"{n},{'x' * 40}\n" for n in range(400_000))
    api = serve(Reply(f"n,text\n{lines}1,2,3 is a broken line\n", CSV))
    report = api.connection().test()
    assert (report.ok, len(report.preview), len(api.calls)) == (True, 20, 1)
    assert report.response.truncated
    assert len(report.response.text) <= 32_768


@pytest.mark.parametrize(
    "response", [[], {}, {"data": []}, Reply(status=204), Reply("", CSV), Reply("<r/>", XML)]
)
def test_no_rows_is_a_warning(serve, response):
    report = serve(response).connection().test()
    assert (report.ok, check_named(report, "records").status) == (True, "warning")


@pytest.mark.parametrize(
    "response",
    [
        Reply(b"\x89PNG\0\0\xff", "image/png"),
        Reply("just words", "text/plain"),
        Reply('{"a": [1,'),
        Reply("<a><b></a>", XML),
        Reply('a,b\n"open', CSV),
        Reply("[" * 500 + "]" * 500),
        Reply('[{"a": ' + "[" * 300 + "]" * 300 + "}]"),
        Reply(b"\x1f\x8b\x08 no gzip", "application/gzip"),
        Reply(status=302, headers={"Location": "/items"}),
        Reply(status=202),
    ],
)
def test_an_unusable_response_fails_with_a_hint(serve, response):
    report = serve(response).connection().test()
    assert [bool(check.hint) for check in report.checks if check.status == "failed"] == [True]
    assert every_form(report)


def test_a_path_that_isnt_one(serve):
    connection = serve(Reply("<r><a>1</a><a>2</a></r>", XML)).connection(records_path="./a[")
    assert not connection.test().ok


def test_a_path_to_the_object_around_the_records(serve):
    report = serve({"data": {"items": things(4)}}).connection(records_path="data").test()
    assert check_named(report, "records").status == "warning"
    assert report.suggested["records_path"] == "data.items"


def test_numbers_that_read_two_ways(serve):
    report = serve(Reply("n;price\n1;12.500\n2;7.250\n", CSV)).connection().test()
    check = check_named(report, "format")
    assert (check.status, "price" in check.detail, "decimal" in check.hint) == (
        "warning",
        True,
        True,
    )


def test_a_status_that_is_accepted_for_no_rows(serve):
    report = serve(Reply(status=404)).connection(success_codes="200;404").test()
    assert (report.ok, check_named(report, "response").status) == (True, "warning")


def test_placeholders_take_the_first_row(serve):
    api = serve(things(2))
    connection = api.connection(resource_path="/shops/{{shop}}/items")
    assert (check_named(connection.test(), "response").status, api.calls) == ("warning", [])
    report = connection.test(rows=[{"shop": "a"}, {"shop": "b"}])
    assert report.preview["parent.shop"].tolist() == ["a", "a"]
    assert {call.path for call in api.calls} == {"/shops/a/items"}


def test_an_unknown_mode_is_refused(serve):
    with pytest.raises(ConfigError, match="read or write"):
        serve([]).connection().test(mode="both")


@pytest.mark.parametrize("status", [200, 400])
def test_a_servers_advice_is_detail_and_never_the_hint(serve, status):
    refusal = Reply({"ok": False, "error": "Bad query. Try the new endpoint."}, status=status)
    [check] = [c for c in serve(refusal).connection().test().checks if c.status == "failed"]
    assert "Try the new endpoint" in check.detail
    assert "new endpoint" not in check.hint


def test_a_front_end_can_format_the_settings_in_a_hint(serve):
    report = serve({"data": things(5)}).connection(records_path="nowhere").test()
    assert check_named(report, "records").hint == 'Set records_path="data".'
    assert 'Set records_path="data".' in [check["hint"] for check in report.to_dict()["checks"]]
    as_flags = report.to_dict(style=lambda name, value: f"--{name} {value}")
    assert "Set --records_path data." in [check["hint"] for check in as_flags["checks"]]
