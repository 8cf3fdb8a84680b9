"""Recognises a response that reports a failure although its status is 200."""

import re
from collections.abc import Mapping
from typing import Any

from rest_connector.detect.vocabulary import (
    folded,
    has_own_id,
    holds_paging,
    is_envelope_name,
    words,
)
from rest_connector.errors import ParseError

_ERRORS = words("error errors errormessage errormessages fault errcode")
_SUCCESS = words("ok success issuccess succeeded jobcomplete")
_PARTIAL = words("timedout incompleteresults partialresults incompletesearch terminatedearly")
_NOTHING = words("0 false none null ok success noerror")
_EXPLANATIONS = words("message detail errorcode errordescription exception reason msg errmsg")
_STATUSES = words("status stat code statuscode resultcode")
_FAILED = re.compile(r"error|fail|denied|limit|invalid|unauthor|forbid|throttl|^[45]\d\d+$", re.I)
_NO_RESULTS = re.compile(r"zero|empty|not.?found|no.?(more|data|results?|records?)|^[24]04$", re.I)


class ReportedFailure(ParseError):
    """The response itself says that it failed. Operations turn this into a RequestError."""


def is_true(value: Any) -> bool:
    return str(value).strip().lower() in ("true", "1", "yes", "y")


def is_false(value: Any) -> bool:
    return str(value).strip().lower() in ("false", "0", "no", "n")


def check_success(envelope: Mapping[str, Any]) -> None:
    for name, value in envelope.items():
        key = folded(name)
        if (
            (key in _ERRORS and _says_something(value))
            or (key in _SUCCESS and is_false(value))
            or (key in _PARTIAL and is_true(value))
            or (name == "_shards" and isinstance(value, dict) and value.get("failed"))
        ):
            raise _reported(name)
        if isinstance(value, dict) and holds_paging(name):
            check_success(value)


def statuses(envelope: Mapping[str, Any]) -> dict[str, str]:
    found = {name: value for name, value in envelope.items() if folded(name) in _STATUSES}
    return {name: str(value) for name, value in found.items() if isinstance(value, str | int)}


def check_status(envelope: Mapping[str, Any], usual: Mapping[str, str]) -> None:
    """For a response without records. `usual` has the statuses of the pages that had some."""
    for name, status in statuses(envelope).items():
        is_odd = _FAILED.search(status) or status != usual.get(name, status)
        if is_odd and not _NO_RESULTS.search(status):
            raise _reported(name)


def is_only_a_report(value: Any) -> bool:
    """Whether an object says how a request went, and holds no record's fields."""
    return (
        isinstance(value, dict)
        and not has_own_id(value)
        and all(
            is_envelope_name(name) or folded(name) in _EXPLANATIONS | _ERRORS or not inner
            for name, inner in value.items()
        )
    )


def _reported(name: str) -> ReportedFailure:
    return ReportedFailure(
        f"The content reports a failure or a partial result in {name!r}.",
        hint='If that is the data, set `records_path="."` to read it as one row.',
    )


def explains_absence(envelope: Mapping[str, Any]) -> bool:
    """Whether a response without records carries a message, and no sign of success."""
    facts = {folded(name): value for name, value in envelope.items()}
    fine = any(is_true(facts.get(name)) for name in _SUCCESS) or (
        str(facts.get("status")).lower() in ("ok", "success", "200")
    )
    return not fine and any(_says_something(facts.get(name)) for name in _EXPLANATIONS)


def _says_something(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_says_something, value.values()))
    if isinstance(value, list):
        return bool(value)
    return bool(value) and bool(text := str(value).strip()) and folded(text) not in _NOTHING
