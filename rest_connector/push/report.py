"""A push's result or plan, for a person to read and as JSON."""

import textwrap
from collections.abc import Iterator
from typing import Any

from rest_connector.messages import shortened
from rest_connector.params import format_value
from rest_connector.push.result import PLANNED, PushResult
from rest_connector.write.row_batch import ACCEPTED

_PLAN = {"created": "to create", "updated": "to update", "deleted": "to delete"}
_FAILED = ("rejected", "unknown", "not_sent")
_MOST_FAILURES_SHOWN, _LONGEST_LINE = 10, 2000


def plan_text(result: PushResult) -> str:
    words = _PLAN | {"unchanged": "unchanged"}
    words |= {name: name.replace("_", " ") for name in _FAILED if getattr(result, name)}
    return ", ".join(f"{getattr(result, name):,} {word}" for name, word in words.items())


def result_lines(name: str, result: PushResult) -> Iterator[str]:
    yield f"{name}: {plan_text(result) if result.dry_run else result}"
    failures = _failures(result)
    for one in failures[:_MOST_FAILURES_SHOWN]:
        key = " ".join(f"{column}={value}" for column, value in one["key"].items())
        yield f"  {one['outcome']} {one['action']}: {key}  {one['error'] or ''}".rstrip()
    if more := len(failures[_MOST_FAILURES_SHOWN:]):
        yield f"  And {more:,} more; --json lists them all."
    for kind, requests in result.requests.items():
        if requests:
            yield f"  The first {kind} requests:"
        for request in requests:
            lines = (shortened(line, _LONGEST_LINE) for line in str(request).splitlines())
            yield textwrap.indent("\n".join(lines), "    ") + "\n"


def as_dict(result: PushResult) -> dict[str, Any]:
    facts = {
        name: getattr(result, name) for name in (*_PLAN, "unchanged", *_FAILED, "ok", "dry_run")
    }
    requests = {kind: list(map(str, some)) for kind, some in result.requests.items()}
    return facts | {"failed": _failures(result), "requests": requests}


def _failures(result: PushResult) -> list[dict[str, Any]]:
    """Keys are given as text."""
    if result.ok:
        return []
    table = result.outcomes
    failed = table[~table["outcome"].isin([ACCEPTED, PLANNED])].fillna({"error": ""})
    names = table.columns[:-4]
    return [
        {"key": dict(zip(names, map(format_value, key), strict=True))}
        | {"action": action, "outcome": outcome, "error": error or None}
        for *key, action, outcome, _, error in failed.itertuples(index=False)
    ]
