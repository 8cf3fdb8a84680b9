"""Recognises a failure that a 2xx response reports in its body, for reads and writes alike.

A field's name gives its `Sign`, and `is_failure` says whether its value reports a failure. Reads
and writes differ only in which signs they count:

    Sign        Example              In a read              In a write
    ERROR       errors, hasErrors    counts                 counts
    SUCCESS     ok: false            counts                 counts
    CODE        errcode, timed_out   counts                 counts, unless it is a record's field
    STATUS      status: "error"      if it has no records   counts, unless it is a record's field
    COUNT       failed: 2            is data                counts, unless it is a record's field
    UNFINISHED  incomplete_results   counts                 says nothing of what was stored

write/signs.py adds the signs that only a write's response has.
"""

import enum
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from rest_connector.detect import vocabulary
from rest_connector.detect.vocabulary import folded, has_own_id, is_envelope_name
from rest_connector.errors import ParseError

FAILED_STATUS = re.compile(
    r"^(error|fail|failed|failure|rejected|[45]\d\d( [a-z ]+)?)$", re.I | re.M
)
_GOOD_STATUS = re.compile(r"2\d\d|ok|success|created", re.I)
# A page without records is suspect already, so a part of a word is enough there.
_SUSPECT_STATUS = re.compile(
    r"error|fail|denied|limit|invalid|unauthor|forbid|throttl|^[45]\d\d+$", re.I
)
_NO_RESULTS = re.compile(r"zero|empty|not.?found|no.?(more|data|results?|records?)|^[24]04$", re.I)

Members = Mapping[str, Any]
Sign = enum.Enum("Sign", "ERROR SUCCESS CODE STATUS COUNT UNFINISHED")


class ReportedFailure(ParseError):
    """The response itself says that it failed. A read turns this into a RequestError."""


@lru_cache(maxsize=4096)
def sign_of(name: str) -> Sign | None:
    key = folded(name)
    matches = {
        Sign.ERROR: vocabulary.ERRORS.fullmatch(key),
        Sign.SUCCESS: key in vocabulary.SUCCESS_FLAGS,
        Sign.CODE: key in vocabulary.ERROR_CODES,
        Sign.STATUS: key in vocabulary.STATUSES | vocabulary.VAGUE_STATUSES,
        Sign.COUNT: vocabulary.FAILURE_COUNTS.fullmatch(key),
        Sign.UNFINISHED: key in vocabulary.PARTIAL_FLAGS | vocabulary.COMPLETE_FLAGS
        or name == "_shards",
    }
    return next((sign for sign, match in matches.items() if match), None)


def names_failures(name: str) -> bool:
    return sign_of(name) in (Sign.ERROR, Sign.CODE, Sign.COUNT)


def is_failure(name: str, fields: Members) -> bool:
    """Whether this field reports a failure."""
    sign, key, value = sign_of(name), folded(name), fields[name]
    if sign is Sign.ERROR:
        return says_something(value) and not _is_success_message(key, fields)
    if sign is Sign.SUCCESS or key in vocabulary.COMPLETE_FLAGS:
        return is_false(value)
    if sign is Sign.STATUS:
        is_failed = isinstance(value, str | int) and FAILED_STATUS.fullmatch(str(value))
        return bool(is_failed) and _can_be_a_status(key, value, fields)
    if name == "_shards":
        return isinstance(value, dict) and bool(value.get("failed"))
    if sign is Sign.UNFINISHED:
        return is_true(value)
    is_fine = is_false(value) or (key.endswith("code") and str(value) == "200")
    return sign is not None and says_something(value) and not is_fine


def check_success(envelope: Members) -> None:
    """Raises if the fields around the records of a read report a failure."""
    for name, value in envelope.items():
        if sign_of(name) not in (None, Sign.STATUS, Sign.COUNT) and is_failure(name, envelope):
            raise _reported_in(name)
        if isinstance(value, dict) and vocabulary.holds_paging(name):
            check_success(value)


def statuses(envelope: Members) -> dict[str, str]:
    found = {name: value for name, value in envelope.items() if folded(name) in vocabulary.STATUSES}
    return {name: str(value) for name, value in found.items() if isinstance(value, str | int)}


def check_status(envelope: Members, usual: Mapping[str, str]) -> None:
    """For a response without records. `usual` has the statuses of the pages that had some."""
    for name, status in statuses(envelope).items():
        is_odd = _SUSPECT_STATUS.search(status) or status != usual.get(name, status)
        if is_odd and not _NO_RESULTS.search(status):
            raise _reported_in(name)


def shows_success(result: Members) -> bool:
    return has_own_id(result) or any(
        (sign_of(name) is Sign.SUCCESS and is_true(value))
        or (sign_of(name) is Sign.ERROR and not says_something(value))
        or (sign_of(name) is Sign.STATUS and _GOOD_STATUS.fullmatch(str(value)))
        for name, value in result.items()
    )


def result_lists(node: Any) -> Iterator[list[dict[str, Any]]]:
    """The lists of objects in a write's response, other than of errors."""
    if isinstance(node, list):
        yield [item for item in node if isinstance(item, dict)]
    elif isinstance(node, dict):
        for name, value in node.items():
            if not names_failures(name):
                yield from result_lists(value)


def _reports_failure(result: Members) -> bool:
    return any(is_failure(name, result) for name in result if sign_of(name))


def shows_partial_success(body: Any, fails: Callable[[Members], bool] = _reports_failure) -> bool:
    """Whether a list of results has a success for one row and a failure for another."""
    for results in result_lists(body):
        failed = list(map(fails, results))
        others = (r for r, is_failed in zip(results, failed, strict=True) if not is_failed)
        if any(failed) and any(map(shows_success, others)):
            return True
    return False


def is_row_report(result: Members) -> bool:
    """Whether a result has nothing of a record but its identifier: {"id": 2, "status": 409}."""
    return all(map(_belongs_in_row_report, result))


def is_only_a_report(value: Any) -> bool:
    """Whether an object says how a request went, and holds no record's fields."""
    if not isinstance(value, dict) or has_own_id(value):
        return False
    return all(
        is_envelope_name(name)
        or folded(name) in vocabulary.EXPLANATIONS
        or sign_of(name) in (Sign.ERROR, Sign.CODE)
        for name in filter(value.get, value)
    )


def explains_absence(envelope: Members) -> bool:
    """Whether a response without records carries a message, and no sign of success."""
    fields = {folded(name): value for name, value in envelope.items()}
    flags = vocabulary.SUCCESS_FLAGS | vocabulary.COMPLETE_FLAGS
    is_ok = str(fields.get("status")).lower() in ("ok", "success", "200")
    is_fine = is_ok or any(is_true(fields.get(name)) for name in flags)
    return not is_fine and any(says_something(fields.get(n)) for n in vocabulary.EXPLANATIONS)


def is_true(value: Any) -> bool:
    return str(value).strip().lower() in ("true", "1", "yes", "y")


def is_false(value: Any) -> bool:
    return str(value).strip().lower() in ("false", "0", "no", "n")


def says_something(value: Any) -> bool:
    """Whether an error field holds an error, and not an empty value or a word such as "none"."""
    if isinstance(value, dict):
        return any(map(says_something, value.values()))
    if isinstance(value, list):
        return any(item not in (None, "", {}, []) for item in value)
    text = str(value).strip() if value else ""
    return bool(text) and folded(text) not in vocabulary.NO_ERROR


def _reported_in(name: str) -> ReportedFailure:
    detail = f"The content reports a failure or a partial result in {name!r}."
    hint = 'If that is the data, set `records_path="."` to read it as one row.'
    return ReportedFailure(detail, hint=hint)


def _is_success_message(key: str, fields: Members) -> bool:
    """Beside an error code of 0, an errorMessage says what was done."""
    codes = (value for name, value in fields.items() if folded(name) == "errorcode")
    return key == "errormessage" and any(str(code) == "0" for code in codes)


def _can_be_a_status(key: str, value: Any, fields: Members) -> bool:
    """A number under `code` or `result` may as well be a room number or a sum."""
    if (key != "code" and key not in vocabulary.VAGUE_STATUSES) or str(value).isalpha():
        return True
    return key == "code" and not {*vocabulary.MESSAGES, "body"}.isdisjoint(map(folded, fields))


def is_a_record(fields: Members) -> bool:
    ids = (n for n, v in fields.items() if v is not None and vocabulary.IDENTIFIER.fullmatch(n))
    return any(not vocabulary.REQUEST_IDENTIFIER.match(folded(name)) for name in ids)


@lru_cache(maxsize=4096)
def _belongs_in_row_report(name: str) -> bool:
    is_identifier = vocabulary.IDENTIFIER.fullmatch(name)
    return bool(sign_of(name) or is_identifier or vocabulary.REPORT_FIELDS.fullmatch(folded(name)))
