"""A write sends again only the rows that a rate limit rejected."""

import time

import pytest

from rest_connector import AuthError, WriteError
from rest_connector.write.outcomes import is_final
from tests.loopback import Reply, hang_up, numbered

LIMITED = {"error": "Rate limit exceeded"}
BATCH = {"method": "POST", "send_mode": "batch"}
KEYED = BATCH | {"idempotency_header": "Key"}


def limiting(*rows, calls=1):
    return lambda call: [
        LIMITED if row["n"] in rows and call.number <= calls else {"id": row["n"] * 10}
        for row in call.json
    ]


def sent(api):
    return [[row["n"] for row in call.json] for call in api.calls]


@pytest.mark.parametrize("method", ["POST", "PUT"])
def test_only_throttled_rows_go_again_with_a_new_key(serve, tmp_path, method):
    api = serve(limiting(2, 4))
    connection = api.connection(**KEYED | {"method": method})
    for _ in range(2):
        result = connection.write(numbered(1, 5), journal=tmp_path / "journal")
        assert result.outcomes["response.id"].tolist() == [10, 20, 30, 40, 50]
    assert sent(api) == [[1, 2, 3, 4, 5], [2, 4]]
    assert len({call.headers["Key"] for call in api.calls}) == 2


def test_resending_is_paced_and_bounded(serve):
    api, started = serve(limiting(2, calls=99)), time.monotonic()
    with pytest.raises(WriteError, match=r"(?s)Row 2.*Rate limit exceeded.*max_retries") as caught:
        api.connection(**BATCH, max_retries=2, retry_delay=0.03).write(numbered(1, 3))
    assert time.monotonic() - started >= 0.18
    assert sent(api) == [[1, 2, 3], [2], [2]]
    assert caught.value.result.failed_rows["n"].tolist() == [2]


def test_wait_beyond_max_retry_wait_leaves_rows_rejected(serve):
    api = serve(Reply([{"id": 1}, LIMITED], headers={"Retry-After": 7200}))
    result = api.connection(**BATCH).write(numbered(1, 2), on_error="continue")
    assert (result.accepted, result.rejected, len(api.calls)) == (1, 1, 1)


@pytest.mark.parametrize(("on_error", "again"), [("continue", [[1]]), ("raise", [])])
def test_invalid_rows_do_not_go_again(serve, on_error, again):
    first = [LIMITED, {"error": {"message": "Bad", "input": "rate limit exceeded"}}]
    api = serve(lambda call: first if call.number == 1 else [{"id": 1}])
    try:
        result = api.connection(**BATCH).write(numbered(1, 2), on_error=on_error)
    except WriteError as error:
        result = error.result
    assert sent(api) == [[1, 2], *again]
    assert (result.accepted, result.rejected) == (len(again), 2 - len(again))


def test_unknown_rows_do_not_go_again(serve):
    api = serve(LIMITED)
    result = api.connection(**KEYED).write(numbered(1, 2), on_error="continue")
    assert (result.unknown, len(api.calls)) == (2, 1)


def test_lost_resend_is_repeated_with_its_own_key(serve, tmp_path):
    api = serve(lambda call: hang_up if call.number in (2, 3) else limiting(1, 3)(call))
    connection, journal = api.connection(**KEYED, max_retries=1), tmp_path / "journal"
    assert connection.write(numbered(1, 3), journal=journal, on_error="continue").unknown == 2
    assert connection.write(numbered(1, 3), journal=journal).accepted == 3
    assert sent(api) == [[1, 2, 3], [1, 3], [1, 3], [1, 3]]
    assert len({call.headers["Key"] for call in api.calls[1:]}) == 1


@pytest.mark.parametrize("status", [200, 403])
@pytest.mark.parametrize("concurrency", [1, 3])
def test_throttled_post_of_one_row_goes_again(serve, status, concurrency):
    api = serve(lambda call: Reply(LIMITED, status=status) if call.number == 2 else {"id": 1})
    assert api.connection(method="POST", concurrency=concurrency).write(numbered(1, 4)).ok
    assert len(api.calls) == 5


@pytest.mark.parametrize(("status", "outcome"), [(201, "unknown"), (403, "rejected")])
def test_ignored_credentials_stop_a_write(serve, status, outcome):
    api = serve(Reply({}, status=status, headers={"X-Seraph-LoginReason": "AUTHENTICATED_FAILED"}))
    with pytest.raises(AuthError) as caught:
        api.connection(method="POST").write(numbered(1, 2))
    assert isinstance(caught.value, WriteError)
    assert caught.value.result.outcomes["outcome"].tolist() == [outcome, "not_sent"]


@pytest.mark.parametrize(
    ("reply", "final"),
    [
        (Reply([{"id": 1}, LIMITED]), False),
        (Reply(LIMITED, status=403), False),
        (Reply(LIMITED, status=400), False),
        (Reply([{"error": "Bad"}, LIMITED]), True),
        (Reply({"error": "Not yours"}, status=403), True),
    ],
)
def test_rows_that_stay_throttled_may_pass_in_a_rerun(serve, reply, final):
    api = serve(reply)
    with pytest.raises(WriteError) as caught:
        api.connection(**BATCH, max_retries=0, split_rejected=True).write(numbered(1, 2))
    assert (is_final(caught.value), len(api.calls)) == (final, 1)
