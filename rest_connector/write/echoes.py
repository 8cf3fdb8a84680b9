"""How a response with a 2xx status says that something failed."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from rest_connector.detect.failures import is_false, is_true
from rest_connector.detect.vocabulary import LIKELY_LISTS, folded, has_own_id, words
from rest_connector.write.serialize import text_of

WRAPPERS = words("data result response meta status summary body d")
RESULT_LISTS = LIKELY_LISTS | words("responses statuses")

_ERRORS = re.compile(r"(has|validation|.*user)?errors|error|errormessages?|fault")
_SUCCESS = words("ok success issuccess succeeded")
_STATUS = words("status statuscode httpstatus httpstatuscode stat code result outcome")
_TALLY = re.compile(
    r"(has|num|numberof|total|insert|write|validation|partialfailure)?"
    r"(errors?|failures?|failed|rejected|unprocessed)(records?|items|rows|entries|put)?(count)?"
    r"|err(or)?code|timedout"
)
_EXPLANATIONS = ("message", "msg", "errmsg", "reason", "detail")
# All that a report on a row needs besides an identifier and a sign.
_OF_A_REPORT = re.compile(
    r".*(message|msg|reason)s?|details?|body|response|headers|index|row|method|location"
)
_IDENTIFIER = re.compile(r"@?(?i:id|uuid|guid|sid|key|number|.*_id)|.*[a-z]I[dD]")
_OF_A_CALL = re.compile("req|trace|correlation|log|error")
_NOTHING = words("0 00 000 0000 false none null ok success noerror")
_FAILED = re.compile(r"^(error|fail|failed|failure|rejected|[45]\d\d( [a-z ]+)?)$", re.I | re.M)

Values = Mapping[str, Any]


@lru_cache(maxsize=4096)
def names_failures(name: str) -> bool:
    return bool(_names_errors(folded(name)) or _TALLY.fullmatch(folded(name)))


@lru_cache(maxsize=4096)
def is_named_like_a_sign(column: str) -> bool:
    steps = column.split(".")
    return any(map(_is_sign, steps)) or folded(steps[-1]) in WRAPPERS | RESULT_LISTS


def could_seem_a_failure(column: str, values: list[Any]) -> bool:
    """Of a column that is named like a sign. Most that are called status or data never could."""
    if not {list, dict}.isdisjoint(map(type, values)):
        return True
    signs = {folded(step) for step in column.split(".") if _is_sign(step)}
    return bool(signs - _STATUS or (signs and _FAILED.search("\n".join(map(str, set(values))))))


def failure_in(
    fields: Values, sent: Values, *, errors: bool = True, wary: bool = False
) -> str | None:
    """What `fields` says went wrong, unless it only repeats the row that was `sent`.

    A record's own status or tally, as a declined payment has, counts only for the `wary`.
    """
    said = []
    for name in filter(_is_sign, fields):
        key, value = folded(name), fields[name]
        if is_error := _names_errors(key):
            failed = errors and says_something(value) and not _is_remark(key, fields)
        elif key in _SUCCESS:
            failed = is_false(value)
        elif not errors or (not wary and _is_a_record(fields)):
            failed = False
        elif key in _STATUS:
            failed = _is_failed_status(value) and _can_be_a_status(key, value, fields)
        else:
            failed = says_something(value) and not (key.endswith("code") and str(value) == "200")
        if failed and not _is_echo(name, fields, sent):
            is_message = is_error and value is not True
            said.append(
                (not is_message, text_of(value) if is_message else f"{name}: {text_of(value)}")
            )
    if not said:
        return None
    explained = (fields.get(name) for name in _EXPLANATIONS)
    return "; ".join(
        [min(said)[1], *(text for text in explained if text and isinstance(text, str))]
    )


def shows_success(fields: Values) -> bool:
    return has_own_id(fields) or any(
        (folded(name) in _SUCCESS and is_true(value))
        or (_names_errors(folded(name)) and not says_something(value))
        or (folded(name) in _STATUS and re.fullmatch(r"(?i)2\d\d|ok|success|created", str(value)))
        for name, value in fields.items()
    )


def is_a_report(fields: Values) -> bool:
    """As {"id": 2, "status": 409} is, which has nothing of a record but its identifier."""
    return all(map(_belongs_in_a_report, fields))


def says_something(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(says_something, value.values()))
    if isinstance(value, list):
        return any(item not in (None, "", {}, []) for item in value)
    return bool(value) and bool(text := str(value).strip()) and folded(text) not in _NOTHING


@lru_cache(maxsize=4096)
def _names_errors(key: str) -> bool:
    return _ERRORS.fullmatch(key) is not None


@lru_cache(maxsize=4096)
def _is_sign(name: str) -> bool:
    return folded(name) in _SUCCESS | _STATUS or names_failures(name)


@lru_cache(maxsize=4096)
def _belongs_in_a_report(name: str) -> bool:
    return bool(
        _is_sign(name) or _IDENTIFIER.fullmatch(name) or _OF_A_REPORT.fullmatch(folded(name))
    )


def _is_failed_status(value: Any) -> bool:
    return isinstance(value, str | int) and _FAILED.fullmatch(str(value)) is not None


def _is_remark(key: str, fields: Values) -> bool:
    """Beside an error code of 0, an errorMessage says what was done."""
    codes = (value for name, value in fields.items() if folded(name) == "errorcode")
    return key == "errormessage" and any(str(code) == "0" for code in codes)


def _can_be_a_status(key: str, value: Any, fields: Values) -> bool:
    """A number under `code` or `result` is as likely to be a room's or a sum's."""
    if key not in ("code", "result", "outcome") or str(value).isalpha():
        return True
    return key == "code" and not {*_EXPLANATIONS, "body"}.isdisjoint(map(folded, fields))


def _is_a_record(fields: Values) -> bool:
    return any(
        value is not None and _IDENTIFIER.fullmatch(name) and not _OF_A_CALL.match(folded(name))
        for name, value in fields.items()
    )


def _is_echo(name: str, fields: Values, sent: Values) -> bool:
    others = {folded(column.partition(".")[0]) for column in sent if sent[column] is not None}
    others = {column for column in others if not _is_sign(column)}
    is_bare = all(map(_is_sign, fields)) and others and others.isdisjoint(map(folded, fields))
    if is_bare and sent.get(name) is not None:
        return False  # An echo would have the rest of the row too.
    own = list(_under(folded(name), dict(sent)))
    return bool(own) and set(_leaves(fields[name])) <= set(_leaves(own))


def _under(key: str, node: Any) -> Iterator[Any]:
    if isinstance(node, dict):
        for name, item in node.items():
            yield from [item] if key in map(folded, name.split(".")) else _under(key, item)
    elif isinstance(node, list):
        for item in node:
            yield from _under(key, item)


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield text_of(value).lower()
