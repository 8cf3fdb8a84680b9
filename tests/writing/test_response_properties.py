"""The fast paths for a write's response give the outcomes that the plain ones do."""

import json

from hypothesis import example, given
from hypothesis import strategies as st

from rest_connector.write import matching
from tests.loopback import CSV, JSON, XML, Reply, columns

ROWS = [{"ref": "r-al"}, {"ref": "r-bo"}, {"ref": "r-cy"}]
names = st.sampled_from(["id", "ref", "data", "ok", "error", "errors", "status", "code", "message"])
scalars = st.sampled_from(
    [None, True, False, 0, 1, 1.5, 201, 422, "", "r-al", "created", "failed", "E12", "é"]
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner, max_size=2),
    max_leaves=4,
)
results = st.dictionaries(names, values, max_size=3)


def outcomes(sink, response, rows, **fields):
    sink.script = response
    with sink.connection(method="POST", **fields) as connection:
        return columns(connection.write(rows, on_error="continue").outcomes)


@given(results | st.lists(results, max_size=2), st.sampled_from([JSON, XML, CSV, "text/plain"]))
def test_one_line_of_json_is_read_as_any_other_response(sink, body, label):
    line = json.dumps(body)
    # Two line breaks keep it from the fast path.
    expected = outcomes(sink, Reply(line + "\n\n", label), ROWS[:1])
    assert outcomes(sink, Reply(line, label), ROWS[:1]) == expected


@given(results, results, st.integers(0, 2))
@example({"ok": True}, {"ok": False}, 1)
@example({"id": 1}, {"data": [{"status": "failed"}]}, 2)
def test_results_checked_by_column_equal_those_searched_one_by_one(
    sink, monkeypatch, usual, odd, place
):
    response = Reply([odd if n == place else usual for n in range(3)])
    with monkeypatch.context() as patch:
        patch.setattr(matching, "are_plainly_fine", lambda items: False)
        expected = outcomes(sink, response, ROWS, send_mode="batch")
    assert outcomes(sink, response, ROWS, send_mode="batch") == expected
