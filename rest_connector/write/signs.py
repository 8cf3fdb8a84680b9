"""Looks for signs of failure through a write's result, at any depth.

It passes over what echoes the row, and over the fields of a stored record: an object with an
identifier, unless it has nothing but that and a report. A declined payment has a status of its own.
A sign makes a row `rejected` only if nothing suggests that it was stored all the same.
"""

import re
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from rest_connector.detect import vocabulary
from rest_connector.detect.failures import (
    FAILED_STATUS,
    Members,
    Sign,
    is_a_record,
    is_failure,
    is_false,
    is_row_report,
    is_true,
    says_something,
    shows_success,
    sign_of,
)
from rest_connector.detect.vocabulary import MESSAGES, folded
from rest_connector.write.sent_rows import SentRows
from rest_connector.write.serialize.values import text_of

_FINE_CODE = re.compile(r"0+|2\d\d|20+")
_NUMBER = re.compile(r"-?\d+")
_BLANK_ID = re.compile(r"[0-]*|-1|False")
_NOT_A_RECORDS_ID = re.compile(r"ref|custom|client|transaction|tx|operation|batch|fbtrace|debug")
# An error in these words leaves open what the server did.
_LEAVES_DOUBT = re.compile(
    r"internal.?(server|service|error|fail)|\binternal\"|time.?out|timed.?out|deadline|partial|"
    r"(status|code)\"?: ?\"?5\d\d\b|(severity\w*|level)\":\"warn|bad gateway",
    re.I,
)
_REFUSAL = re.compile(r"4\d\d\b")
# A record can be in these states, as an application can. The others describe a request.
_RECORD_STATE = re.compile("rejected|refused|denied", re.I)
_WRITE_STATE = re.compile("ok|success|created|inserted|updated|accepted|saved|imported", re.I)
_MOST_COLUMNS = 300
_HISTORY = ("last", "prev")
# An upsert found the row there already.
_FOUND_STORED = re.compile(
    r"(n|num|total)?(rows?|records?|items?)?(unchanged|noops?|nochanges?|not(modified|changed)|"
    r"unmodified|identical|uptodate|replaced|merged|overwritten)(rows?|records?|items?)?(count)?"
)
_RESULT_HOLDERS = vocabulary.RESULT_WRAPPERS | vocabulary.RESULT_LISTS


class Finding(NamedTuple):
    text: str
    # Whether this alone shows that nothing was stored. None for a sign that shows nothing.
    is_proof: bool | None
    is_message: bool = False
    # A 4xx status, which an identifier beside it doesn't put in doubt.
    is_refusal: bool = False
    # How many failed rows it speaks of, at least.
    rows: int = 1
    # A state such as "rejected" in an echo of the whole row, with nothing that explains it.
    may_be_record_state: bool = False


@lru_cache(maxsize=4096)
def write_sign(name: str) -> Sign | None:
    key, sign = folded(name), sign_of(name)
    if sign is not None:
        return None if sign is Sign.UNFINISHED else sign
    if key in vocabulary.WRITE_FLAGS:
        return Sign.SUCCESS
    if key in vocabulary.WRITE_STATUSES or key in vocabulary.TYPE_NAMES:
        return Sign.STATUS
    if vocabulary.WRITE_ERRORS.fullmatch(key):
        return Sign.CODE
    return Sign.COUNT if vocabulary.UNSTORED_COUNTS.fullmatch(key) else None


def names_failures(name: str) -> bool:
    return write_sign(name) in (Sign.ERROR, Sign.CODE, Sign.COUNT)


@lru_cache(maxsize=32)
def _names_where(test: Callable[[str], Any], names: tuple[str, ...]) -> tuple[str, ...]:
    """Cached by all of an object's names at once, since a wide one overruns a cache of names."""
    return tuple(filter(test, names))


class Search:
    """In the result of one row, or with `row` None in a response to several.

    `strict` counts the fields of a record too. With `only_flags`, nothing counts but a false
    success flag. `skipped` has the id() of each list that is judged item by item elsewhere.
    """

    def __init__(
        self,
        sent: SentRows,
        row: int | None,
        *,
        strict: bool,
        only_flags: bool,
        skipped: Collection[int] = (),
    ) -> None:
        self._sent, self._row, self._skipped = sent, row, skipped
        self._strict, self._only_flags = strict, only_flags

    def findings(self, result: Any) -> list[Finding]:
        found: list[Finding] = []
        self._visit(result, found, strict=self._strict, aside=False)
        return found

    def proves_rejection(self, result: Any, found: list[Finding]) -> bool:
        proofs = {finding.is_proof for finding in found}
        if False in proofs or True not in proofs:
            return False
        return any(finding.is_refusal for finding in found) or not self._has_new_id(result)

    def _visit(self, node: Any, found: list[Finding], *, strict: bool, aside: bool) -> None:
        """`aside` says that the node is a side matter of something that succeeded."""
        if isinstance(node, list):
            for item in () if id(node) in self._skipped else node:
                self._visit(item, found, strict=strict, aside=aside)
            return
        if not isinstance(node, dict):
            return
        for name in _names_where(write_sign, tuple(node)):
            if (finding := self._finding(name, node, strict)) is not None:
                found.append(finding._replace(is_proof=False) if aside else finding)
        inner = [name for name, value in node.items() if isinstance(value, dict | list)]
        is_record = bool(inner) and is_a_record(node) and (self._row is not None or not strict)
        for name in inner:
            key = folded(name)
            if key in vocabulary.NEVER_REPORTS or names_failures(name):
                continue
            if is_record and key not in ("results", "responses") and not _is_wrapper(node, name):
                continue
            is_aside = aside or (key not in _RESULT_HOLDERS and _claims_success(node))
            count = len(found)
            self._visit(node[name], found, strict=strict and not is_record, aside=is_aside)
            if len(found) > count and self._sent.is_echo(self._row, name, node):
                del found[count:]
            elif len(found) > count and self._sent.is_whole_echo(self._row, node):
                # The stored record, perhaps, with an object of its own.
                if key.startswith(_HISTORY):
                    del found[count:]
                elif key not in _RESULT_HOLDERS:
                    found[count:] = [item._replace(is_proof=False) for item in found[count:]]

    def _finding(self, name: str, fields: Members, strict: bool) -> Finding | None:
        sign, value = write_sign(name), fields[name]
        if self._only_flags and sign is not Sign.SUCCESS:
            return None
        is_proof = _reports_failure(name, fields)
        if is_proof is None or self._holds_only_skipped(value):
            return None
        if sign_of(name) not in (Sign.ERROR, Sign.SUCCESS) and is_a_record(fields) and not strict:
            is_status = sign is Sign.STATUS or folded(name).endswith(("code", "msg"))
            if not ((is_status or len(self._sent) > 1) and is_row_report(fields)):
                return None
        if self._sent.is_echo(self._row, name, fields):
            return None
        is_message = sign is Sign.ERROR and value is not True
        said = text_of(value) if is_message else f"{name}: {text_of(value)}"
        messages = [text for text in map(fields.get, MESSAGES) if text and isinstance(text, str)]
        said = "; ".join([said, *messages])
        is_state = False
        if sign in (Sign.STATUS, Sign.COUNT) and self._sent.is_whole_echo(self._row, fields):
            # The stored record, perhaps, with no identifier to show it.
            if type(value) is int and sign is Sign.COUNT and not folded(name).endswith("code"):
                return None
            is_proof = is_proof and (bool(messages) or not str(value).isalpha())
            row = self._sent.rows[self._row or 0]
            added = (folded(n) for n in fields if fields[n] and n not in row)
            is_explained = any(map(vocabulary.REPORT_FIELDS.fullmatch, added))
            is_state = not is_explained and _RECORD_STATE.fullmatch(str(value)) is not None
        is_refusal = sign is Sign.STATUS and _REFUSAL.match(str(value)) is not None
        doubt = leaves_doubt(said) or _claims_success(fields) or _has_graphql_path(name, fields)
        doubt = doubt or (sign is Sign.STATUS and re.match(r"5\d\d\b", str(value)) is not None)
        is_count = sign in (Sign.ERROR, Sign.COUNT) and not folded(name).endswith("code")
        rows = value if is_count and type(value) is int else 1
        weight = False if doubt else is_proof or None
        return Finding(said, weight, is_message, is_refusal, rows, is_state)

    def _holds_only_skipped(self, value: Any) -> bool:
        if isinstance(value, dict) and self._skipped:
            return all(map(self._holds_only_skipped, filter(None, value.values())))
        return id(value) in self._skipped

    def _has_new_id(self, node: Any) -> bool:
        if isinstance(node, list):
            return any(map(self._has_new_id, node))
        if not isinstance(node, dict):
            return False
        for name, value in node.items():
            key = folded(name)
            if names_failures(name) or key in vocabulary.NEVER_RECORDS | vocabulary.NEVER_REPORTS:
                continue
            if isinstance(value, dict | list):
                if self._has_new_id(value):
                    return True
            elif value and vocabulary.IDENTIFIER.fullmatch(name) and "jsonrpc" not in node:
                is_other = vocabulary.REQUEST_IDENTIFIER.match(key) or _NOT_A_RECORDS_ID.match(key)
                is_blank = _BLANK_ID.fullmatch(str(value))
                if not (is_other or is_blank or self._sent.holds(self._row, value)):
                    return True
        return False


def are_plainly_fine(nodes: list[Any]) -> bool:
    """Whether no search could find a sign. Going a column at a time is much faster."""
    inner = [item for node in nodes if type(node) is list for item in node]
    if inner and not are_plainly_fine(inner):
        return False
    objects = [node for node in nodes if type(node) is dict]
    names = set(chain.from_iterable(objects))
    if len(names) > _MOST_COLUMNS:
        return False
    for name in names:
        values = [item.get(name) for item in objects]
        if not {dict, list}.isdisjoint(map(type, values)):
            if any(values) and (write_sign(name) or not are_plainly_fine(values)):
                return False
            values = [value for value in values if not isinstance(value, dict | list)]
        if write_sign(name):
            distinct = set(zip(map(type, values), values, strict=True))
            if any(_may_report_failure(name, value) for _, value in distinct):
                return False
    return True


def _may_report_failure(name: str, value: Any) -> bool:
    """Whatever stands beside it: the meaning of an API's own code depends on its message."""
    text = str(value)
    is_own_code = text[-1:].isdigit() or text[:1].isdigit()
    if write_sign(name) is Sign.STATUS and is_own_code and not _FINE_CODE.fullmatch(text):
        return True
    return _reports_failure(name, {name: value}) is not None


def reports_on_write(result: Members) -> bool:
    """Whether a result's status says how the write went, as "created" does."""
    statuses = (value for name, value in result.items() if write_sign(name) is Sign.STATUS)
    return any(_WRITE_STATE.fullmatch(str(value)) for value in statuses)


def describe(found: list[Finding]) -> str:
    return min(found, key=lambda finding: not finding.is_message).text


def leaves_doubt(error: str) -> bool:
    return _LEAVES_DOUBT.search(error) is not None


def is_null_result(data: Any) -> bool:
    """Whether a response has null where its result belongs, and no sign of success."""
    if not isinstance(data, dict):
        return data is False
    for name in ("data", "result"):
        value = data.get(name, True)
        if name == "data" and isinstance(value, dict) and value:
            is_graphql = data.keys() <= {"data", "errors", "extensions"}
            if is_graphql and all(item is None or item is False for item in value.values()):
                return True
        if value is None and not shows_success(data):
            texts = " ".join(item for item in data.values() if isinstance(item, str))
            codes = (str(data[n]) for n in data if write_sign(n) in (Sign.STATUS, Sign.CODE))
            if not (vocabulary.SUCCESS_WORDS.search(texts) or "0" in codes):
                return True
    # An object that holds only a wrapper is no record.
    inner = next(_wrapped(data), None) if len(data) == 1 else None
    return inner is not None and len(inner) == 1 and is_null_result(inner)


def failing_message(data: Any) -> str | None:
    """The message of a response that has nothing else, if it begins as an error does."""
    if not isinstance(data, dict) or not data.keys() <= set(MESSAGES):
        return None
    texts = (text for text in data.values() if isinstance(text, str))
    return next(filter(vocabulary.FAILURE_WORDS.match, texts), None)


def stored_count(node: Any) -> int | None:
    """How many rows the response says that it stored, if it says."""
    if not isinstance(node, dict) or is_a_record(node):
        return None
    names = tuple(node)
    states = (node[n] for n in _names_where(write_sign, names) if write_sign(n) is Sign.STATUS)
    if any(type(state) is str and _FOUND_STORED.fullmatch(folded(state)) for state in states):
        return None
    stored = (node[name] for name in _names_where(_counts_stored, names))
    counts = [len(v) if type(v) is list else v for v in stored if type(v) in (int, list)]
    if not counts and type(node.get("success")) is int and node["success"] > 1 and "total" in node:
        counts = [node["success"]]
    if counts:
        return sum(counts)
    return next((n for n in map(stored_count, _wrapped(node)) if n is not None), None)


def _wrapped(node: Members) -> Iterator[Members]:
    names = vocabulary.REPORT_HOLDERS | {"stats", "counts"}
    return (v for name, v in node.items() if isinstance(v, dict) and folded(name) in names)


@lru_cache(maxsize=4096)
def _counts_stored(name: str) -> bool:
    key = folded(name)
    return bool(vocabulary.STORED_COUNTS.fullmatch(key) or _FOUND_STORED.fullmatch(key))


def _reports_failure(name: str, fields: Members) -> bool | None:
    """True for a plain failure, False for what may be one, None for no sign."""
    sign, key, value = write_sign(name), folded(name), fields[name]
    if sign is Sign.STATUS:
        return _status_reports_failure(key, value, fields) if not _is_failed(name, fields) else True
    if sign_of(name):
        return is_failure(name, fields) or None
    if sign is Sign.SUCCESS:
        return str(value).lower() == "false" or None
    if not says_something(value) or is_false(value):
        return None
    # A row that was skipped or ignored may be there already.
    return sign is Sign.CODE or re.search("skipped|ignored", key) is None


def _is_failed(name: str, fields: Members) -> bool:
    return sign_of(name) is Sign.STATUS and is_failure(name, fields)


def _status_reports_failure(key: str, value: Any, fields: Members) -> bool | None:
    if value is False and key in ("status", "result"):
        return True
    if type(value) not in (str, int):
        return None
    text = str(value)
    text = re.sub(r"^HTTP/[\d.]+ ", "", text)
    if key in vocabulary.TYPE_NAMES:
        is_union = key == "typename" and text.endswith(("Error", "Errors", "Exception", "Failure"))
        return is_union or text.lower() == "error" or None
    if not _NUMBER.fullmatch(text):
        return _is_failed_state(text) or None
    if key in vocabulary.VAGUE_STATUSES or key == "state" or _FINE_CODE.fullmatch(text):
        return None
    if key != "code" and FAILED_STATUS.fullmatch(text):
        return True
    # An API's own code means nothing without the message beside it.
    names = (*MESSAGES, "retmsg", "statusmessage")
    said = " ".join(v for n, v in fields.items() if folded(n) in names and isinstance(v, str))
    if vocabulary.FAILURE_WORDS.search(said):
        return True
    is_fine = not said or key in ("status", "stat") or vocabulary.SUCCESS_WORDS.search(said)
    return None if is_fine and not text.startswith("-") else False


@lru_cache(maxsize=4096)
def _is_failed_state(text: str) -> bool:
    start = text[:200].partition(":")[0]
    key = re.sub(r"[^a-z0-9]", "", start.lower())
    # A code such as 404B may be a room.
    is_status_line = not key[:1].isdigit() or start[3:4] == " "
    return is_status_line and vocabulary.FAILED_STATES.fullmatch(key) is not None


def _claims_success(fields: Members) -> bool:
    return any(
        (sign_of(name) is Sign.SUCCESS and is_true(value))
        or (sign_of(name) is Sign.STATUS and str(value).lower() in ("201", "created"))
        for name, value in fields.items()
    )


def _is_wrapper(fields: Members, name: str) -> bool:
    """Whether an object with an identifier is an envelope around `name`, and no record."""
    rest = {other: None for other in fields if other != name}
    key = folded(name)
    holds_report = key in vocabulary.REPORT_HOLDERS and key != "data"
    return (holds_report or not vocabulary.has_own_id(fields)) and is_row_report(rest)


def _has_graphql_path(name: str, fields: Members) -> bool:
    """An error with a path arose while the mutation ran, or after it."""
    if name != "errors" or not isinstance(errors := fields[name], list):
        return False
    changes = fields.get("data")
    if isinstance(changes, dict) and any(isinstance(item, dict) for item in changes.values()):
        return True
    is_graphql = "data" in fields or fields.keys() <= {"errors", "extensions"}
    paths = (error.get("path") for error in errors if isinstance(error, dict))
    return is_graphql and any(path and isinstance(path, list) for path in paths)
