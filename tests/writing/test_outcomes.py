"""Every row's outcome, and no row sent twice."""

import pickle
import socket

import pandas as pd
import pyarrow as pa
import pytest

from rest_connector import WriteError
from tests.loopback import XML, Reply, columns, hang_up, numbered

LETTERS = {"accepted": "A", "rejected": "R", "unknown": "U", "not_sent": "N"}


def letters(result):
    return "".join(LETTERS[outcome] for outcome in result.outcomes["outcome"])


@pytest.mark.parametrize(
    ("response", "fields", "letter", "attempts"),
    [
        (Reply(status=204), {}, "A", 1),
        (Reply(status=303, headers={"Location": "/done"}), {}, "A", 1),
        (Reply({"error": "exists"}, status=409), {"success_codes": "2xx;409"}, "A", 1),
        (Reply("<html>Thanks</html>", "text/html"), {}, "U", 1),
        (Reply("<html>Thanks</html>", "text/html"), {"request_format": "form"}, "A", 1),
        (Reply("<html><input name=p type=password>", "text/html"), {}, "U", 1),
        (Reply(b'{"error": "caf\xe9"}'), {}, "U", 1),
        (Reply(b'{"name": "caf\xe9"}'), {}, "A", 1),
        (Reply(status=302, headers={"Location": "/login"}), {}, "U", 1),
        (Reply(status=302, headers={"Location": "/items/7"}), {"success_codes": "302"}, "A", 1),
        (Reply(status=401), {}, "R", 1),
        (Reply(status=413), {}, "R", 1),
        (Reply(status=503), {}, "U", 1),
        (Reply(status=503), {"method": "PUT"}, "U", 2),
        (Reply(status=503, headers={"Retry-After": "0"}), {}, "R", 2),
        (Reply(status=500), {}, "U", 1),
        (Reply(status=502), {"method": "PATCH"}, "U", 1),
        (Reply(status=502), {"method": "PUT"}, "U", 2),
        (hang_up, {}, "U", 1),
        (hang_up, {"idempotent": True}, "U", 2),
        (hang_up, {"idempotency_header": "Idempotency-Key"}, "U", 2),
    ],
)
def test_by_status(serve, response, fields, letter, attempts):
    server = serve(lambda call: response)
    connection = server.connection(**{"method": "POST", "max_retries": 1} | fields)
    result = connection.write(numbered(1, 1), on_error="continue")
    assert (letters(result), len(server.calls)) == (letter, attempts)
    assert len(result.failed_rows) == (letter == "R")


def test_a_server_that_is_down_gets_nothing(sink):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(WriteError, match=r"Row 1 .* wasn't sent") as caught:
            sink.connection(method="POST", base_url=url).write(numbered(1, 2))
    assert letters(caught.value.result) == "NN"


def test_a_refusal_after_a_doubtful_attempt_proves_nothing(serve):
    server = serve(lambda call: hang_up if call.number == 1 else Reply(status=404))
    result = server.connection(method="DELETE").write(numbered(1, 1), on_error="continue")
    assert letters(result) == "U"


def test_the_report_keeps_the_index_the_types_and_the_responses(serve):
    responses = [Reply({"id": 2**62 + 1, "at": {"v": 1}}), Reply({"why": "no"}, status=422)]
    server = serve(lambda call: responses[call.number - 1])
    frame = pd.DataFrame({"n": pd.array([1, 2**60 + 1, None], "Int64")}, index=["x", "y", "x"])
    with pytest.raises(
        WriteError, match=r"Row 2 \(index 'y'\) was rejected.*POST.*422.*why"
    ) as caught:
        server.connection(method="POST").write(frame)
    result = pickle.loads(pickle.dumps(caught.value)).result
    assert (result.accepted, result.rejected, result.unknown, result.not_sent) == (1, 1, 0, 1)
    assert list(result.outcomes.index) == ["x", "y", "x"]
    assert columns(result.outcomes.drop(columns="error")) == {
        "outcome": ["accepted", "rejected", "not_sent"],
        "status": [200, 422, None],
        "response.id": [2**62 + 1, None, None],
        "response.at.v": [1, None, None],
        "response.why": [None, "no", None],
    }
    pd.testing.assert_frame_equal(result.failed_rows, frame.iloc[1:])


@pytest.mark.parametrize(
    "given", [list, iter, lambda rows: [pa.Table.from_pylist([row]) for row in rows]]
)
def test_failed_rows_are_sent_again_as_they_were(serve, bodies, given):
    rows = [{"n": 2**62 + 1, "t": [{"k": 1}], "s": "007"}, {"n": None, "t": [], "s": None}]
    refusing = serve(Reply(status=400))
    result = refusing.connection(method="POST").write(given(rows), on_error="continue")
    assert bodies(result.failed_rows) == [call.body.decode() for call in refusing.calls]


def test_failed_rows_of_a_polars_table_can_be_edited(serve, bodies):
    polars = pytest.importorskip("polars")
    table = polars.DataFrame({"s": ["a", "b"], "l": [["x"], []], "o": [{"k": "v"}, None]})
    table = table.with_columns(c=polars.col("s").cast(polars.Categorical))
    result = serve(Reply(status=400)).connection(method="POST").write(table, on_error="continue")
    assert bodies(result.failed_rows.iloc[[0]]) == ['{"s":"a","l":["x"],"o":{"k":"v"},"c":"a"}']


@pytest.mark.parametrize("rows", [[], iter([]), pd.DataFrame({"a": []}), pa.table({"a": []})])
def test_no_rows_no_requests(sink, rows):
    result = sink.connection(method="POST", send_mode="batch").write(rows)
    assert (sink.calls, result.ok, len(result.failed_rows)) == ([], True, 0)
    assert list(result.outcomes.columns) == ["outcome", "status", "error"]


FINE, BAD = {"id": 1}, {"error": "no"}
BY_KEY = {"result_key": "n"}
XML_RESULTS = "<r><x><ok>true</ok></x><x><ok>false</ok><why c='7'/></x><x><ok>true</ok></x></r>"


@pytest.mark.parametrize(
    ("response", "fields", "expected"),
    [
        ({"count": 3, "errors": [], "ok": True}, {}, "AAA"),
        ({"errors": 0, "error": None, "failed": 0}, {}, "AAA"),
        ([FINE, BAD, FINE], {}, "ARA"),
        ({"d": {"out": [{"success": False}, {"errors": []}, {"errors": ["x"]}]}}, {}, "RAR"),
        ({"errors": True, "items": [{"index": FINE}, {"index": BAD}, {"index": FINE}]}, {}, "ARA"),
        (Reply([{"status": 201}, {"status": 409}, {"status": 200}], status=207), {}, "ARA"),
        (Reply([FINE] * 3, status=207), {}, "AAA"),
        (Reply(XML_RESULTS, XML), {}, "ARA"),
        (Reply('{"id":1}\n{"error":"no"}\n{"id":2}\n', "application/x-ndjson"), {}, "ARA"),
        (Reply("id,error\n1,\n,no\n2,\n", "text/csv"), {}, "ARA"),
        (Reply({"done": 2}, status=207), {}, "UUU"),
        (Reply("partly", "text/plain", status=207), {}, "UUU"),
        ({"errors": [{"message": "one row is bad"}]}, {}, "UUU"),
        ({"errors": [BAD] * 3}, {}, "UUU"),
        ({"success": False}, {}, "UUU"),
        ({"id": "job", "summary": {"inserted": 2, "failed": 1}}, {}, "UUU"),
        ({"errors": True, "items": [FINE] * 3}, {}, "UUU"),
        ([FINE, BAD], {}, "UUU"),
        ({"a": [{}, {"w": "x"}, {}]}, {"results_path": "a", "result_error_path": "w"}, "ARA"),
        (Reply(XML_RESULTS, XML), {"results_path": ".//x", "result_error_path": "why@c"}, "ARA"),
        ({"errors": [None, "no", None]}, {"results_path": "errors"}, "ARA"),
        ({"errors": []}, {"results_path": "errors"}, "AAA"),
        ({"a": [FINE]}, {"results_path": "a"}, "UUU"),
        ({"b": []}, {"results_path": "a"}, "UUU"),
        ([{"n": "3"} | BAD, {"n": 1.0}, {"n": 2}], BY_KEY, "AAR"),
        ([{"n": 3} | BAD, {"n": 1}], BY_KEY, "AUR"),
        ({"errors": [{"n": 2, "message": "no"}]}, BY_KEY, "ARA"),
        ({"errors": [{"n": 2}, {"message": "which?"}]}, BY_KEY, "URU"),
        ([FINE, BAD, FINE], BY_KEY, "UUU"),
        ([{"id": 8, "properties": {"n": "3"}}, {"id": 9, "properties": {"n": "1"}}], BY_KEY, "AUA"),
        ({"all": [FINE, {"body": [], "httpStatusCode": 400, "referenceId": "b"}, FINE]}, {}, "ARA"),
        ({"responses": [FINE, {"id": "2", "status": 409, "body": {}}, FINE]}, {}, "ARA"),
        ([FINE, {"id": 2, "status": "error", "message": "no"}, FINE], {}, "ARA"),
        ([FINE, {"id": 2, "status": "failed", "amount": 5}, {"id": 3, "code": 404}], {}, "AAA"),
        ([{"code": 200, "body": ""}, {"code": 400, "body": ""}, {"result": 404}], {}, "ARA"),
        ([{"ErrorCode": 0}, {"ErrorCode": 406}, {"ErrorCode": "200"}], {}, "ARA"),
        ({"entry": [FINE, {"response": {"status": "400 Bad Request"}}, FINE]}, {}, "ARA"),
        ([FINE, {"id": 2, "result": {"errors": ["no"]}}, FINE], {}, "ARA"),
        ([FINE, {"id": 2, "sum": 1, "ValidationErrors": ["no"]}, FINE], {}, "ARA"),
        ({"results": [True, False, True]}, {}, "ARA"),
        ({"errors": [False, "no", False]}, {"results_path": "errors"}, "ARA"),
        ({"results": {"1": {"ok": True}, "2": {"ok": False}}}, {}, "UUU"),
        ({"ok": 1, "writeErrors": [{"index": 1}]}, {}, "ARA"),
        ({"results": [FINE, {}, FINE], "partialFailureError": {"code": 3}}, {}, "UUU"),
        ({"why": "no"}, {"result_error_path": "why"}, "UUU"),
        ({"why": "done", "results": [FINE] * 3}, {"result_error_path": "why"}, "AAA"),
    ],
)
def test_failures_inside_a_batch_with_status_2xx(serve, response, fields, expected):
    connection = serve(response).connection(method="POST", send_mode="batch", **fields)
    assert letters(connection.write(numbered(1, 3), on_error="continue")) == expected


@pytest.mark.parametrize(
    ("response", "fields", "expected"),
    [
        ({"ok": False}, {}, "R"),
        ({"status": "error", "message": "no"}, {}, "R"),
        ({"results": [BAD]}, {}, "R"),
        ({"data": {"add": {"userErrors": [{"message": "no"}]}}}, {}, "R"),
        ({"data": None, "errors": [{"message": "no"}]}, {}, "R"),
        ({"data": {"add": {"id": 1}}, "errors": [{"message": "partly"}]}, {}, "U"),
        (Reply("<Envelope><Body><Fault><s>no</s></Fault></Body></Envelope>", XML), {}, "R"),
        (Reply("<error>no</error>", XML), {}, "R"),
        ({"why": {"code": 7}}, {"result_error_path": "why.code"}, "R"),
        ({"id": 1, "status": "failed", "checks": [{"ok": False}]}, {}, "A"),
        ({"jobId": 1, "errorCount": 3}, {}, "A"),
        ({"id": 1, "error": "of the record"}, {"result_error_path": "problem"}, "A"),
        (Reply({}, status=207), {}, "U"),
        ({"errcode": 40001, "errmsg": "no"}, {}, "R"),
        ({"errcode": 0, "errmsg": "created"}, {}, "A"),
        ({"errorCode": 0, "errorMessage": "Saved"}, {}, "A"),
        ({"code": 400, "message": "no"}, {}, "R"),
        ({"code": 404, "floor": 4}, {}, "A"),
        ({"id": None, "status": "error"}, {}, "R"),
        ({"data": {"add": {"customerUserErrors": [{"message": "no"}]}}}, {}, "R"),
        ({"why": "done", "r": [FINE]}, {"results_path": "r", "result_error_path": "why"}, "A"),
        (Reply({}, headers={"X-Why": "no"}), {"result_error_path": "header:X-Why"}, "R"),
        (Reply({}), {"result_error_path": "header:X-Why"}, "A"),
    ],
)
def test_failures_inside_a_row_with_status_2xx(serve, response, fields, expected):
    connection = serve(response).connection(method="POST", **fields)
    assert letters(connection.write(numbered(1, 1), on_error="continue")) == expected


@pytest.mark.parametrize("send_mode", ["row", "batch"])
def test_an_echo_of_the_row_is_no_failure(serve, send_mode):
    rows = [{"error": "disk full", "success": False}, {"errors.code": 28, "status": 500}]
    rows += [{"data": {"error": "x"}}, {"items": [{"ok": False}, {"ok": True}]}]
    connection = serve(lambda call: call.json).connection(method="POST", send_mode=send_mode)
    assert connection.write(rows).accepted == 4


def test_an_echo_may_change_the_case(serve):
    connection = serve([{"id": 1, "status": "FAILED"}]).connection(method="POST", send_mode="batch")
    assert connection.write([{"job": "a", "status": "failed"}]).ok


def test_a_refusal_is_no_echo_just_because_the_row_says_the_same(serve):
    connection = serve({"ok": False}).connection(method="POST")
    assert letters(connection.write([{"probe": "a", "ok": False}], on_error="continue")) == "R"


@pytest.mark.parametrize("method", ["POST", "PATCH"])
def test_failed_mappings_keep_absent_keys_and_nulls_apart(serve, bodies, method):
    rows = [{"n": 1, "note": None}, {"n": 2, "kg": 2**62 + 1}, {"kg": float("nan"), "n": 3}]
    result = serve(Reply(status=400)).connection(method=method).write(rows, on_error="continue")
    assert bodies(result.failed_rows.assign(n=7), method=method) == [
        '{"n":7,"note":null}',
        f'{{"n":7,"kg":{2**62 + 1}}}',
        '{"n":7,"kg":null}',
    ]


def test_each_row_of_a_batch_gets_its_own_result_or_else_the_whole_response(serve):
    server = serve(lambda call: {"rows": [{"id": 8}, {"id": 9}]} if call.number == 1 else {"id": 5})
    result = server.connection(method="POST", send_mode="batch", batch_size=2).write(numbered(1, 4))
    assert columns(result.outcomes)["response.id"] == [8, 9, 5, 5]


def test_an_xml_response_has_typed_fields(serve):
    server = serve(Reply('<x:r xmlns:x="urn:x" n="007"><x:id>17</x:id></x:r>', XML))
    found = columns(server.connection(method="POST").write(numbered(1, 1)).outcomes)
    assert (found["response.id"], found["response.@n"]) == ([17], ["007"])


def test_413_halves_the_batch_and_each_half_has_its_own_key(serve):
    server = serve(lambda call: Reply(status=413 if len(call.json) > 2 else 201))
    connection = server.connection(method="POST", send_mode="batch", idempotency_header="K")
    assert connection.write(numbered(1, 7)).accepted == 7
    assert [row for call in server.calls if len(call.json) <= 2 for row in call.json] == numbered(
        1, 7
    )
    assert len({call.headers["K"] for call in server.calls}) == len(server.calls)


@pytest.mark.parametrize(("split", "expected"), [(True, "AARAAARA"), (False, "RRRRRRRR")])
def test_split_rejected_finds_the_bad_rows(serve, split, expected):
    server = serve(
        lambda call: Reply(status=422 if any(r["n"] % 4 == 3 for r in call.json) else 201)
    )
    connection = server.connection(method="POST", send_mode="batch", split_rejected=split)
    assert letters(connection.write(numbered(1, 8), on_error="continue")) == expected


@pytest.mark.parametrize("status", [200, 400])
def test_an_echoed_secret_is_in_no_report_or_journal(serve, tmp_path, status):
    server = serve(lambda call: Reply({"error": call.headers["Authorization"]}, status=status))
    connection = server.connection(method="POST", auth="bearer", secret="tiger-4711")
    with pytest.raises(WriteError) as caught:
        connection.write(numbered(1, 1), journal=tmp_path / "j")
    assert columns(caught.value.result.outcomes)["response.error"] == ["Bearer ***"]
    assert "tiger" not in f"{caught.value} {columns(caught.value.result.outcomes)}"
    assert b"tiger" not in (tmp_path / "j").read_bytes()


@pytest.mark.parametrize(
    ("response", "fields", "hint"),
    [
        (Reply("Set fire to it.", status=500), {}, "idempotency_header or idempotent"),
        (Reply("Set fire to it.", status=422), {"send_mode": "batch"}, "split_rejected finds"),
        ({"errors": ["Set fire to it."]}, {"send_mode": "batch"}, "results_path, result_error"),
    ],
)
def test_a_write_error_has_our_hint_and_the_servers_words_apart(serve, response, fields, hint):
    with pytest.raises(WriteError) as caught:
        serve(response).connection(method="POST", **fields).write(numbered(1, 2))
    error = caught.value
    assert error.hint.startswith(hint) and "fire" not in error.hint
    assert "fire" in error.detail and hint not in error.detail
    assert error.result.outcomes["error"].iloc[0].endswith(error.hint)


@pytest.mark.parametrize("path", ["./n[@kind='bad']", "n[2]", "n[last()]", "/r/n[2]", ".//x:n[2]"])
def test_an_xml_path_means_the_same_in_a_request_and_a_write(serve, path):
    body = '<r xmlns:x="urn:x"><x:n kind="fine">saved</x:n><x:n kind="bad">full</x:n></r>'
    connection = serve(Reply(body, XML)).connection(method="POST", result_error_path=path)
    assert connection.request().get(path) == "full"
    (error,) = connection.write(numbered(1, 1), on_error="continue").outcomes["error"]
    assert "full" in error and "saved" not in error
