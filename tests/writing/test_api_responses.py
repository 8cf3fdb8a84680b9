"""Responses in the shapes that well-known APIs give, for good writes and for failed ones."""

import random

import pytest

from tests.loopback import XML, Reply, columns
from tests.writing.test_outcomes import letters

ROWS = [{"ref": f"r-{name}", "email": f"{name}@shop.test", "qty": 5} for name in ("al", "bo", "cy")]
AL, BO, CY = ROWS
BAD_FIELD = [{"errorCode": "REQUIRED_FIELD_MISSING", "message": "Name"}]


def composite(code, body):
    return {"body": body, "httpHeaders": {}, "httpStatusCode": code, "referenceId": "x"}


def saved(key):
    return {"id": key, "success": True, "errors": []}


def indexed(status, **more):
    shards = {"total": 2, "successful": 1, "failed": 0}
    return {"index": {"_index": "i", "_id": "Zq", "_shards": shards, "status": status} | more}


def contact(key, row):
    return {"id": key, "properties": row, "archived": False}


def soap(inner):
    return Reply(f'<s:Envelope xmlns:s="urn:s"><s:Body>{inner}</s:Body></s:Envelope>', XML)


def multipart(*statuses):
    parts = "".join(f"--b\r\n\r\nHTTP/1.1 {status} X\r\n\r\n{{}}\r\n" for status in statuses)
    return Reply(f"{parts}--b--", "multipart/mixed; boundary=b")


def redirect(status, location):
    return Reply(status=status, headers={"Location": location})


def text(body):
    return Reply(body, "text/plain")


SHARD = {"SequenceNumber": "49", "ShardId": "shard-0"}
QUEUED = [{"Id": row["ref"], "MessageId": f"m{n}"} for n, row in enumerate(ROWS)]
UNPROCESSED = {"t": [{"PutRequest": {"Item": {"email": {"S": CY["email"]}}}}]}
CREATED = {"id": 5, "status": "created"}
INVOICE = {"InvoiceID": "9f", "Status": "DRAFT", "HasErrors": False}
BAD_INVOICE = {"InvoiceID": "00-00", "HasErrors": True, "ValidationErrors": [{"Message": "m"}]}

GOOD_BATCHES = {
    "salesforce composite": {"compositeResponse": [composite(201, saved(k)) for k in "abc"]},
    "salesforce collection": [saved(key) for key in "abc"],
    "hubspot": {"status": "COMPLETE", "results": list(map(contact, "789", (CY, AL, BO)))},
    "elasticsearch": {"took": 3, "errors": False, "items": [indexed(201, result="created")] * 3},
    "bigquery": {"kind": "bigquery#tableDataInsertAllResponse"},
    "graph": {"responses": [{"id": str(n), "status": 204, "body": None} for n in (2, 1, 3)]},
    "marketo": {"requestId": "e4", "success": True, "result": [CREATED] * 3, "warnings": []},
    "xero": {"Id": "77", "Status": "OK", "Invoices": [INVOICE] * 3},
    "mailchimp": {"new_members": [AL, CY], "updated_members": [BO], "errors": [], "error_count": 0},
    "airtable": {"records": [{"id": f"rec{n}", "fields": row} for n, row in enumerate(ROWS)]},
    "dynamodb": {"UnprocessedItems": {}, "ConsumedCapacity": [{"TableName": "t"}]},
    "kinesis": {"FailedRecordCount": 0, "Records": [SHARD] * 3},
    "sqs": {"Successful": QUEUED, "Failed": []},
    "mongodb": {"acknowledged": True, "insertedIds": ["a", "b", "c"]},
    "upsert counts": {"created": 1, "updated": 2, "ignored": 0},
    "job": {"id": "750", "state": "UploadComplete", "numberRecordsProcessed": 0},
    "job in a wrapper": {"job_status": {"id": "8b", "status": "queued", "results": None}},
    "records with states": [row | {"id": 4, "status": "failed", "error_count": 2} for row in ROWS],
    "multipart": multipart(201, 204, 200),
    "text with counts": text("3 rows imported, 0 errors"),
    "queued job": {"id": "j", "status": "queued", "results": []},
    "splunk": {"text": "Success", "code": 0},
}
GOOD_ROWS = {
    "stripe": {"id": "pi_1", "object": "payment_intent", "last_payment_error": {"code": "failed"}},
    "declined payment": {"id": "ch_1", "amount": 5, "status": "failed", "outcome": {"type": "x"}},
    "shopify": {"data": {"customerCreate": {"customer": {"id": "gid"}, "userErrors": []}}},
    "graphql union": {"data": {"addUser": {"__typename": "User", "id": "u"}}},
    "twilio": {"sid": "SM1", "status": "queued", "error_code": None, "error_message": None},
    "slack": {"ok": True, "ts": "1.2", "message": {"text": "build failed", "type": "message"}},
    "soap": soap("<AddResponse><result><id>4</id><success>true</success></result></AddResponse>"),
    "own code": {"code": 1, "msg": "success", "data": None},
    "code zero": {"code": 0, "data": None},
    "json-rpc": {"jsonrpc": "2.0", "id": 1, "result": None},
    "wrapped record": {"hook": AL | {"id": 3, "status_code": 500, "last": {"error": "x"}}},
    "json:api": {"data": {"id": "1", "type": "jobs", "attributes": {"status": "failed"}}},
    "elasticsearch": {"_id": "a", "result": "created", "_shards": {"total": 2, "failed": 1}},
    "record with items": {"order": {"id": 1, "items": [{"ok": False}, {"sku": "a"}]}},
    "record with a summary": {"id": 9, "name": "run", "summary": {"failed": 2}},
    "record without an id": AL | {"error_count": 3},
    "see other": redirect(303, "/authors/4"),
    "text": text("Accepted"),
}
FAILED_BATCHES = {
    "salesforce composite": (
        {"compositeResponse": [composite(201, saved("a"))] * 2 + [composite(400, BAD_FIELD)]},
        "AAR",
    ),
    "salesforce collection": (
        [saved("a"), {"success": False, "errors": BAD_FIELD}, saved("c")],
        "ARA",
    ),
    "hubspot": (
        Reply(
            {"results": [contact("7", CY), contact("8", AL)], "errors": [{"status": "error"}]},
            status=207,
        ),
        "AUA",
    ),
    "elasticsearch": (
        {"errors": True, "items": [indexed(201), indexed(400, error={"type": "x"}), indexed(503)]},
        "ARU",
    ),
    "bigquery": ({"insertErrors": [{"index": 2, "errors": [{"reason": "invalid"}]}]}, "AAR"),
    "index out of range": ({"errors": [{"index": 3, "message": "no"}]}, "UUU"),
    "stopped at the first": ({"nInserted": 1, "writeErrors": [{"index": 1}]}, "URU"),
    "marketo": ({"success": True, "result": [CREATED, {"status": "skipped"}, CREATED]}, "ARA"),
    "xero": ({"Id": "77", "Status": "OK", "Invoices": [BAD_INVOICE, INVOICE, INVOICE]}, "RAA"),
    "mailchimp": (
        {
            "new_members": [CY, BO],
            "errors": [{"email_address": AL["email"], "error": "fake"}],
            "error_count": 1,
        },
        "RAA",
    ),
    "dynamodb": ({"UnprocessedItems": UNPROCESSED}, "AAR"),
    "kinesis": (
        {
            "FailedRecordCount": 2,
            "Records": [SHARD, {"ErrorCode": "InternalFailure"}, {"ErrorCode": "KMSDisabled"}],
        },
        "AUR",
    ),
    "sqs": ({"Successful": QUEUED[1:], "Failed": [{"Id": AL["ref"], "Code": "Bad"}]}, "RAA"),
    "more failures than shown": ({"failed": 2, "results": [{}, {"error": "no"}, {}]}, "URU"),
    "two lists": (
        {"writeResults": [{}] * 3, "status": [{}, {"code": 5, "message": "x"}, {}]},
        "AUA",
    ),
    "echoes that disagree": (
        [AL, BO | {"ref": CY["ref"], "error": "no"}, CY | {"ref": BO["ref"]}],
        "AUU",
    ),
    "two errors for one row": ([row | {"error": "no"} for row in (AL, AL, BO)], "UUU"),
    "one echo is missing": ({"records": [CY, AL]}, "AUA"),
    "fewer inserted": ({"inserted": [{"id": 7}, {"id": 8}]}, "UUU"),
    "bare statuses": ([201, 409, 201], "AUA"),
    "fewer ids": ({"ids": [7, 8]}, "UUU"),
    "nothing came back": ([], "UUU"),
    "null": ([{"id": 1}, None, {"id": 3}], "AUA"),
    "too few stored": ({"imported": 2}, "UUU"),
    "quarantined": ({"successful_rows": 2, "quarantined_rows": 1}, "UUU"),
    "deep count": ({"import": {"report": {"rows_failed": 1}}}, "UUU"),
    "multipart": (multipart(201, 409, 201), "UUU"),
}
FAILED_ROWS = {
    "shopify": ({"data": {"add": {"customer": None, "userErrors": [{"message": "no"}]}}}, "R"),
    "graphql union": ({"data": {"addUser": {"__typename": "EmailTakenError"}}}, "R"),
    "graphql null": ({"data": {"addUser": None}}, "U"),
    "graphql path": ({"data": None, "errors": [{"message": "x", "path": ["add"]}]}, "U"),
    "slack": ({"ok": False, "error": "channel_not_found"}, "R"),
    "zoho": ({"data": [{"code": "MANDATORY_NOT_FOUND", "status": "error"}]}, "R"),
    "soap": (soap("<AddResponse><result><success>false</success></result></AddResponse>"), "R"),
    "ebay": (Reply("<AddResponse><Ack>Failure</Ack></AddResponse>", XML), "R"),
    "json-rpc": ({"jsonrpc": "2.0", "id": 1, "error": {"code": -32602}}, "R"),
    "own code": ({"code": 1003, "msg": "invalid sign"}, "R"),
    "false status": ({"status": False, "message": "no"}, "R"),
    "new id in a wrapper": ({"data": {"id": 6}, "error": "mail not sent"}, "U"),
    "record or report": (AL | {"status": "failed"}, "U"),
    "only a message": ({"message": "Invalid API key"}, "U"),
    "side matter": ({"ok": True, "mail": {"error": "bounced"}}, "U"),
    "page": (Reply("<!DOCTYPE html><html><body>Hello</body></html>", "text/html"), "U"),
    "text": (text("Unable to save"), "U"),
    "sign-in": (redirect(303, "/users/sign_in"), "U"),
    "302 to a record": (redirect(302, "/items/4"), "U"),
    "302 to a slash": (redirect(302, "/items/"), "R"),
}
CASES = {
    **{f"good batch: {name}": (body, "AAA") for name, body in GOOD_BATCHES.items()},
    **{f"good row: {name}": (body, "A") for name, body in GOOD_ROWS.items()},
    **{f"failed batch: {name}": case for name, case in FAILED_BATCHES.items()},
    **{f"failed row: {name}": case for name, case in FAILED_ROWS.items()},
}


@pytest.mark.parametrize("name", CASES)
def test_outcome(serve, name):
    response, expected = CASES[name]
    server = serve(response)
    connection = server.connection(method="POST", send_mode="batch" if expected[1:] else "row")
    assert letters(connection.write(ROWS[: len(expected)], on_error="continue")) == expected
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (AL | {"status": "rejected"}, "A"),
        (AL | {"status": "rejected", "rejection_reason": "Too old"}, "U"),
        ([row | {"status": "rejected"} for row in ROWS], "AAA"),
        ([AL | {"status": "ok"}, BO | {"status": "rejected"}, CY | {"status": "ok"}], "AUA"),
        (AL | {"last_error": {"code": 500, "message": "Down"}}, "A"),
        (AL | {"build": {"status": "failed"}}, "U"),
        ({"updated": 0, "status": "unchanged"}, "A"),
        ({"inserted": 1, "replaced": 1, "no_change": 1}, "AAA"),
        ({"response": {"data": {"result": None}}}, "U"),
        ({"saved": "false"}, "R"),
        ({"success": 2, "total": 3}, "UUU"),
        (Reply("2 of 3 rows imported", "text/plain"), "UUU"),
        (Reply("3 of 3 rows imported", "text/plain"), "AAA"),
        ({"results": {AL["ref"]: "ok", BO["ref"]: "failed", CY["ref"]: "ok"}}, "UUU"),
        ({"contacts": [{"id": 1}, {"id": 2}]}, "UUU"),
        ({"data": []}, "UUU"),
        ([{"id": 1}, {"id": None}, {}], "AUU"),
        ([{"id": 1}, {"error": None}, {"message": "Invalid email"}], "AAU"),
    ],
    ids=str,
)
def test_records_reports_and_missing_results_are_told_apart(serve, response, expected):
    mode = "batch" if expected[1:] else "row"
    connection = serve(response).connection(method="POST", send_mode=mode)
    assert letters(connection.write(ROWS[: len(expected)], on_error="continue")) == expected


@pytest.mark.parametrize("request_format", ["json", "jsonl", "xml", "csv"])
def test_echoes_are_found_whatever_format_was_sent(serve, request_format):
    server = serve(
        [{"who": CY["email"], "error": "no"}, {"who": AL["email"]}, {"who": BO["email"]}]
    )
    connection = server.connection(method="POST", send_mode="batch", request_format=request_format)
    assert letters(connection.write(ROWS, on_error="continue")) == "AAR"


@pytest.mark.parametrize("seed", range(40))
def test_no_row_is_given_the_outcome_of_another(serve, seed):
    chance = random.Random(seed)
    size = 10_000 if seed < 2 else chance.randint(2, 30)
    numbers = chance.sample(range(2 * size), size)
    rows = [{"n": n, "sku": f"s{n}", "group": "g"} for n in numbers]
    failed = set(chance.sample(range(size), chance.randint(0, size)))
    marks = [
        lambda at: {"n": numbers[at]},
        lambda at: {"input": {"article": f"s{numbers[at]}"}},
        lambda at: {"index": at},
        # Only the successes say which row they are.
        lambda at: {} if at in failed else {"sku": f"s{numbers[at]}"},
    ]
    mark, only_failures = marks[seed % 4], seed % 3 == 1
    results = [
        mark(at) | ({"error": f"no {at}"} if at in failed else {"id": f"new {at}"})
        for at in range(size)
        if at in failed or not only_failures
    ]
    chance.shuffle(results)
    server = serve({"errors" if only_failures else "results": results})
    connection = server.connection(method="POST", send_mode="batch", batch_size=size)
    result = connection.write(rows, on_error="continue")
    found = columns(result.outcomes)
    for at, letter in enumerate(letters(result)):
        assert letter == "AR"[at in failed] or (letter == "U" and seed % 4 == 3)
        if letter == "A" and not only_failures:
            assert found["response.id"][at] == f"new {at}"
        if letter == "R" and seed % 4 != 3:
            assert found["response.error"][at] == f"no {at}"


def test_a_secret_is_masked_wherever_a_long_error_is_cut(serve):
    secret = "Qx7" * 90
    for status in (200, 400):
        server = serve(
            lambda call, status=status: Reply(
                {"error": "." * 45 * call.number + secret}, status=status
            )
        )
        connection = server.connection(
            method="POST", send_mode="batch", batch_size=2, auth="bearer", secret=secret
        )
        result = connection.write([{"n": n} for n in range(100)], on_error="continue")
        assert result.accepted == 0 and "Qx7" not in result.outcomes.to_csv()


def test_a_refusal_that_shows_a_stored_row_is_not_sent_again(serve):
    api = serve(Reply({"results": [{"id": 71}, {"error": "no name"}]}, status=400))
    connection = api.connection(method="POST", send_mode="batch", split_rejected=True)
    result = connection.write([{"name": "Ada"}, {"name": ""}], on_error="continue")
    assert (result.unknown, len(api.calls)) == (2, 1)
