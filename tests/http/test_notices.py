"""retry_when and renew_when."""

import subprocess
import sys

import pytest

from rest_connector import AuthError, ConfigError, Connection, RequestError
from tests.loopback import CSV, JSONL, XML, Reply, columns

SLOW = "Easy now, café"
ROWS = [{"t": SLOW}, {"t": "b"}]
XML_ROWS = f"<r><item><t>{SLOW}</t></item><item><t>b</t></item></r>"
CSV_ROWS = Reply(f'n,t\n1,"{SLOW}"\n2,b\n', CSV)
QUICK = {"pagination": "none", "retry_delay": 0.001, "max_retries": 2}
SHAPES = [
    ({"Note": SLOW}, {"data": ROWS}, {}),
    ({"anything": SLOW.upper()}, ROWS, {}),
    ({"Note": SLOW}, {"a": {"b": ROWS}}, {"records_path": "a.b"}),
    ({"data": [], "meta": {"why": SLOW}}, {"data": ROWS}, {}),
    ({"data": ROWS[1:], "warning": SLOW}, {"data": ROWS}, {"records_path": "data"}),
    ({"warnings": [SLOW]}, {"data": ROWS}, {}),
    ({"id": 1, "error": {"message": SLOW}}, {"data": ROWS}, {}),
    ({"errors": [{"id": "x", "detail": SLOW}]}, {"data": ROWS}, {}),
    ({"Note": SLOW}, {"id": 1, "t": SLOW}, {}),
    ({"Note": SLOW}, {"t": SLOW}, {"records_path": "."}),
    (Reply([{"message": SLOW}], status=409), ROWS, {}),
    (Reply(SLOW, "text/plain", 501), ROWS, {}),
    (Reply(f"<html><body>{SLOW}</body></html>", "text/html"), ROWS, {}),
    (Reply(f"<r><note>{SLOW}</note></r>", XML), Reply(XML_ROWS, XML), {}),
    (Reply(f'<r why="{SLOW}"/>', XML), Reply(XML_ROWS, XML), {"records_path": "./item"}),
    ({"Note": SLOW}, Reply(f"<r><item><t>{SLOW}</t></item></r>", XML), {}),
    ({"Note": SLOW}, Reply(f"<items><item><t>{SLOW}</t><u>1</u></item></items>", XML), {}),
    ({"Note": SLOW}, {"data": {"t": SLOW}}, {"records_path": "data"}),
    ({"Note": SLOW}, {"data": {"a": ROWS[0], "b": ROWS[1]}}, {"records_path": "data.*"}),
    ({"Note": SLOW}, {"t": [SLOW, "b"]}, {"records_orient": "columns"}),
    ({"Note": SLOW}, {"data": ROWS * 30_000}, {}),
    (Reply(f"<r><meta><why>{SLOW}</why></meta></r>", XML), Reply(XML_ROWS, XML), {}),
    (Reply(f"<r><status><a>1</a><b>{SLOW}</b></status></r>", XML), Reply(XML_ROWS, XML), {}),
    (Reply(f"<r><Note><text>{SLOW}</text></Note></r>", XML), Reply(XML_ROWS, XML), {}),
    ({"messages": [{"text": SLOW}]}, {"data": ROWS}, {}),
    ({"Note": SLOW}, {"notices": ROWS[:1]}, {"resource_path": "/notices"}),
    (Reply(f"<error>{SLOW}</error>", XML), Reply(XML_ROWS, XML), {}),
    (Reply(SLOW, "text/plain"), CSV_ROWS, {}),
    (Reply(SLOW, CSV), CSV_ROWS, {}),
    ({"Note": SLOW}, CSV_ROWS, {"response_format": "csv"}),
    (Reply(SLOW, "text/plain"), Reply(f't\n"{SLOW}"\n', "text/plain"), {"response_format": "csv"}),
    (Reply(f'{{"Note": "{SLOW}"}}\n', JSONL), Reply(f'{{"t": "{SLOW}"}}\n', JSONL), {}),
]


@pytest.mark.parametrize(("notice", "records", "fields"), SHAPES)
def test_a_notice_is_retried_and_a_record_is_not(serve, notice, records, fields):
    api = serve(lambda call: notice if call.number == 1 else records)
    connection = api.connection(retry_when=SLOW, **QUICK, **fields)
    assert columns(connection.read())["t"][0] == SLOW
    assert len(api.calls) == 2

    api.script = lambda call: notice
    with pytest.raises(RequestError, match="retry_when"):
        connection.read()
    assert len(api.calls) == 5


def test_a_last_page_of_one_record_is_no_notice(serve):
    pages = {1: XML_ROWS, 2: f"<r><item><t>{SLOW}!</t></item></r>"}
    api = serve(lambda call: Reply(pages.get(call.integer("page", 1), "<r/>"), XML))
    assert len(api.connection(retry_when=SLOW, **QUICK | {"pagination": "page"}).read()) == 3


def test_a_text_is_not_split_at_commas_and_a_number_is_matched_whole(serve):
    api = serve({"data": ROWS, "note": "Easy now", "trace": "a16029"})
    assert len(api.connection(retry_when=[SLOW, 602], **QUICK).read()) == 2
    assert len(api.connection(retry_when=SLOW, **QUICK).read()) == 2
    with pytest.raises(ConfigError, match="retry_when"):
        Connection(base_url=api.url, retry_when={"a": 1})


@pytest.mark.parametrize(
    ("text", "beside", "calls"),
    [
        ("602", {"took": 0.602}, 1),
        ("602", {"took": 602.5}, 1),
        ("602", {"why": "It failed with 602."}, 2),
        ('"code": 602', {"code": 6021}, 1),
        ('"code": 602', {"code": 602}, 2),
        ("60 calls", {"why": "160 calls are left"}, 1),
    ],
)
def test_a_number_is_not_found_inside_another(serve, text, beside, calls):
    api = serve(lambda call: {"data": ROWS} | (beside if call.number == 1 else {}))
    assert len(api.connection(retry_when=text, **QUICK).read()) == 2
    assert len(api.calls) == calls


@pytest.mark.parametrize(
    ("text", "first", "calls"),
    [
        ('"ready": false', {"ready": False, "data": []}, 2),
        ('"status":0', {"status": 0}, 2),
        ('"data": null', {"data": None}, 2),
        ('"ready": false', {"data": [{"ready": False}, {"ready": True}]}, 1),
        ("throttled", {"throttled": False, "data": ROWS}, 1),
        ("0", {"skipped": 0, "data": ROWS}, 1),
    ],
)
def test_false_zero_and_null_count_only_with_their_name(serve, text, first, calls):
    api = serve(lambda call: first if call.number == 1 else {"data": ROWS})
    assert len(api.connection(retry_when=text, **QUICK).read()) == 2
    assert len(api.calls) == calls


def test_a_lasting_notice_on_a_later_page_is_not_the_end(serve):
    def script(call):
        return {"data": ROWS} if call.integer("page", 1) == 1 else {"Note": SLOW}

    with pytest.raises(RequestError, match="retry_when"):
        serve(script).connection(retry_when=SLOW, **QUICK | {"pagination": "page"}).read()


def test_each_flag_is_one_text(serve):
    api = serve(lambda call: {"Note": SLOW} if call.number == 1 else {"data": ROWS, "m": "café"})
    flags = ["--retry-when", SLOW, "--retry-when", "other", "--pagination", "none"]
    command = [sys.executable, "-m", "rest_connector", "read", api.url, *flags]
    subprocess.run(command, check=True, capture_output=True)
    assert len(api.calls) == 2


def test_a_download_does_not_save_a_notice(serve, tmp_path):
    api = serve(lambda call: {"Note": SLOW} if call.number == 1 else CSV_ROWS)
    api.connection(retry_when=SLOW, **QUICK).download(tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text(encoding="utf-8") == CSV_ROWS.body


def with_tokens(serve, script, **fields):
    """`script` also gets the number of the token that was sent."""
    issued = []

    def route(call):
        if call.path == "/token":
            issued.append(f"marker-{len(issued) + 1}-7f3a9c1e")
            return {"access_token": issued[-1], "token_type": "Bearer"}
        return script(call, int(call.headers["Authorization"].split("-")[1]))

    api = serve(route)
    oauth = {"auth": "oauth2", "token_url": f"{api.url}/token", "client_id": "c", "secret": "s3c"}
    return api.connection(**oauth, **QUICK, renew_when="lapsed", **fields), issued


@pytest.mark.parametrize("status", [200, 400, 403, 500])
def test_threads_share_one_renewal(serve, status):
    def script(call, token):
        return Reply({"why": "It lapsed"}, status=status) if token == 1 else [{"t": "lapsed"}]

    connection, issued = with_tokens(serve, script, resource_path="/a/{{n}}", concurrency=8)
    assert len(connection.read(for_each=[{"n": n} for n in range(16)])) == 16
    assert len(issued) == 2


def test_a_lasting_refusal_raises_after_one_renewal_with_the_token_masked(serve):
    connection, issued = with_tokens(
        serve, lambda call, _: {"why": f"{call.headers['Authorization']} lapsed"}
    )
    with pytest.raises(AuthError, match="renew_when") as caught:
        connection.read()
    assert len(issued) == 2
    assert "7f3a9c1e" not in f"{caught.value} {caught.value.body}"


def results(call, error):
    rows = call.json
    return {"results": [{"error": error} if error and r["n"] == 2 else {"id": 9} for r in rows]}


BATCH = {"method": "POST", "send_mode": "batch"}
THREE = [{"n": 1}, {"n": 2}, {"n": 3}]


def test_a_write_sends_only_rejected_rows_again(serve):
    api = serve(lambda call: results(call, SLOW if call.number == 1 else None))
    assert api.connection(retry_when=SLOW, **BATCH).write(THREE).accepted == 3
    assert [call.json for call in api.calls] == [THREE, [{"n": 2}]]


@pytest.mark.parametrize(("good_from", "accepted"), [(2, 3), (9, 2)])
def test_a_write_renews_once_for_rejected_rows(serve, good_from, accepted):
    sent = []

    def script(call, token):
        sent.append(call.json)
        return results(call, "lapsed" if token < good_from else None)

    connection, issued = with_tokens(serve, script, **BATCH)
    assert connection.write(THREE, on_error="continue").accepted == accepted
    assert (sent, len(issued)) == ([THREE, [{"n": 2}]], 2)


@pytest.mark.parametrize("field", ["retry_when", "renew_when"])
@pytest.mark.parametrize("status", [200, 500])
def test_rows_that_may_be_stored_are_unknown_and_not_sent_again(serve, field, status):
    api = serve(Reply({"Note": SLOW}, status=status))
    result = api.connection(**{field: SLOW}, **BATCH).write(THREE, on_error="continue")
    assert (result.unknown, len(api.calls)) == (3, 1)


@pytest.mark.parametrize(
    ("reply", "fields"),
    [(Reply({"Note": SLOW}, status=409), {}), ({"Note": SLOW}, {"result_error_path": "Note"})],
)
def test_a_refused_write_goes_again(serve, reply, fields):
    api = serve(lambda call: reply if call.number == 1 else {})
    assert api.connection(retry_when=SLOW, **BATCH, **fields).write(THREE[:1]).accepted == 1
    assert len(api.calls) == 2


@pytest.mark.parametrize(
    ("body", "calls"),
    [
        ({"results": [{"id": 7, "success": True}, {"success": False, "error": SLOW}]}, 1),
        ([{"id": 7}, {"error": SLOW}], 1),
        ({"results": [{"id": 7, "error": SLOW}, {"id": 8, "error": SLOW}]}, 2),
        ({"errors": [{"id": "a", "detail": SLOW}, {"id": "b", "detail": "See the docs"}]}, 2),
    ],
)
def test_a_4xx_that_reports_a_stored_row_is_not_sent_again(serve, body, calls):
    api = serve(lambda call: Reply(body, status=400) if call.number == 1 else {})
    api.connection(retry_when=SLOW, **BATCH).write(THREE[:2], on_error="continue")
    assert len(api.calls) == calls


def test_an_echoed_row_is_no_notice(serve):
    api = serve(lambda call: call.json)
    assert api.connection(retry_when=SLOW, method="POST").write(ROWS).accepted == 2
    assert len(api.calls) == 2
