"""Finds each row's result in a response whose status says that all went well."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from rest_connector.config import SendingFields
from rest_connector.detect.vocabulary import NEVER_RECORDS, folded, has_own_id, words
from rest_connector.write.echoes import (
    RESULT_LISTS,
    WRAPPERS,
    Values,
    failure_in,
    is_a_report,
    names_failures,
    says_something,
    shows_success,
)
from rest_connector.write.response_body import ResponseBody, is_header
from rest_connector.write.row_batch import ACCEPTED, REJECTED, UNKNOWN
from rest_connector.write.serialize import text_of

_DEEPEST = 5
_HOLDS_THE_ROW = words("properties fields attributes data record row item input")
_HOW = "results_path, result_error_path and result_key say how results match rows."


class Result(NamedTuple):
    outcome: str
    error: str | None
    fields: Any


class Matcher:
    """One response against the rows of its request. `sent` holds each row's watched values."""

    def __init__(
        self, sending: SendingFields, status: int, answer: ResponseBody, sent: Sequence[Values]
    ):
        self._sending, self._answer, self._sent = sending, answer, sent
        self._multi_status = status == 207
        self._alone = len(sent) == 1
        self._in_batch = sending.send_mode == "batch"
        self._overall = self._overall_failure()
        self._wary = self._multi_status or self._overall is not None

    def results(self) -> list[Result]:
        """One for each row, or one for all."""
        path, data = self._sending.results_path, self._answer.data
        if self._answer.suspicion:
            return [Result(UNKNOWN, self._answer.suspicion, None)]
        if path is None:
            lists = list(self._lists(data, "", 0))
        elif (found := self._answer.at(data, path)) is not None:
            name = path.replace("/", ".").rpartition(".")[2]
            lists = [(name, self._as_list(found))]
        elif names_failures(path) and data is not None:
            lists = [(path, [])]
        else:
            self._overall = self._overall or self._named_error()
            return [self._unmatched(f"The response has nothing at results_path {path!r}")]
        matched = self._by_key(lists) if self._sending.result_key else None
        matched = matched or self._by_position(lists)
        if matched is None:
            return [self._whole(lists)]
        if all(result.outcome == ACCEPTED for result in matched):
            if self._overall is not None:
                return [self._unmatched("No row's result shows the error")]
            shown = (any(map(shows_success, _inside(result.fields))) for result in matched)
            if self._multi_status and path is None and not all(shown):
                return [self._unmatched("The response is a 207 that doesn't say which rows failed")]
        if not self._in_batch and path is None and isinstance(data, dict):
            return [matched[0]._replace(fields=data)]
        return matched

    def _whole(self, lists: list[tuple[str, list[Any]]]) -> Result:
        """The one result of a response that has none for each row."""
        self._overall = self._overall or self._named_error()
        for name, items in lists:
            if self._sending.results_path and (items or not names_failures(name)):
                return self._unmatched(f"There are {len(items)} results for {len(self._sent)} rows")
        if self._has_errors(lists):
            return self._unmatched("Some results show errors")
        if self._multi_status or self._overall is not None:
            return self._unmatched("The response doesn't say which rows failed")
        return Result(ACCEPTED, None, self._answer.data)

    def _has_errors(self, lists: list[tuple[str, list[Any]]]) -> bool:
        # A list that is named for failures is left to the overall sign, which knows an echo.
        results = (item for name, items in lists if not names_failures(name) for item in items)
        return any(self._error(item, self._sent[0] if self._alone else {}) for item in results)

    def _unmatched(self, why: str) -> Result:
        data = self._answer.data
        if self._overall is not None and self._alone and not _did_something(data):
            return Result(REJECTED, self._overall, data)
        said = "" if self._overall is None else f" ({self._overall[:200]})"
        return Result(UNKNOWN, f"{why}{said}. {_HOW}", data)

    def _overall_failure(self) -> str | None:
        sent = self._sent[0] if self._alone else {}
        data, path = self._answer.data, self._sending.result_error_path
        by_path = path is not None and not self._in_batch and not self._sending.results_path
        if (by_path or is_header(path)) and (said := self._named_error()):
            return said
        found = (
            failure_in(level, sent, errors=not by_path, wary=self._in_batch)
            for level in self._levels(data, 0)
        )
        return next(filter(None, found), None)

    def _named_error(self) -> str | None:
        """What result_error_path reaches in the response as a whole."""
        path = self._sending.result_error_path
        said = path and self._answer.at(self._answer.data, path)
        return text_of(said) if says_something(said) else None

    def _levels(self, node: Any, depth: int, free: bool = False) -> Iterator[dict[str, Any]]:
        """The response and the wrappers inside it, such as SOAP's Body or a GraphQL mutation."""
        if not isinstance(node, dict) or depth > _DEEPEST:
            return
        yield node
        if self._in_batch or not has_own_id(node):
            for name, inner in node.items():
                # Results under their rows' keys, or GraphQL's under the name of the mutation.
                keyed = (self._in_batch and name == "results") or (name == "data" and not depth)
                if free or keyed or self._answer.is_xml or folded(name) in WRAPPERS:
                    yield from self._levels(inner, depth + 1, keyed)

    def _lists(self, node: Any, name: str, depth: int) -> Iterator[tuple[str, list[Any]]]:
        if isinstance(node, list):
            usual = not depth or folded(name) in RESULT_LISTS or names_failures(name)
            of_flags = self._in_batch and name in ("", "results") and False in node
            if of_flags or ((usual or self._in_batch) and dict in map(type, node)):
                yield name, node
        elif (
            isinstance(node, dict) and depth < _DEEPEST and (self._in_batch or not has_own_id(node))
        ):
            for key, inner in node.items():
                if names_failures(key) or folded(key) not in NEVER_RECORDS:
                    yield from self._lists(inner, name if names_failures(name) else key, depth + 1)

    def _as_list(self, found: Any) -> list[Any]:
        if self._answer.is_xml and isinstance(found, dict) and len(found) == 1:
            (inner,) = found.values()  # The path names the element around the results.
            found = inner if isinstance(inner, list) else found
        return found if isinstance(found, list) else [found]

    def _by_position(self, lists: list[tuple[str, list[Any]]]) -> list[Result] | None:
        named = self._sending.results_path is not None
        if self._sending.result_key and not self._alone:
            return None
        fitting = [
            (name, list(map(self._result, items, self._sent, (item is False for item in items))))
            for name, items in lists
            if len(items) == len(self._sent) and not names_failures(name)
        ]
        if named and not fitting and len(lists[0][1]) == len(self._sent):
            # A list of errors with a place for each row, which is empty where all went well.
            pairs = zip(lists[0][1], self._sent, strict=True)
            return [self._result(item, sent, says_something(item)) for item, sent in pairs]
        for _, results in fitting:
            if any(result.outcome != ACCEPTED for result in results):
                return results
        if self._has_errors([pair for pair in lists if len(pair[1]) != len(self._sent)]):
            return None
        for name, results in fitting:
            if len(lists) == 1 or folded(name) in RESULT_LISTS or name == self._sending.batch_key:
                return results
        return None

    def _by_key(self, lists: list[tuple[str, list[Any]]]) -> list[Result] | None:
        column = self._sending.result_key or ""
        found: dict[str, list[tuple[Any, bool]]] = defaultdict(list)
        lists_successes = stray = False
        for name, items in lists:
            for item in items:
                levels = _inside(item)
                levels += [v for f in levels for n, v in f.items() if folded(n) in _HOLDS_THE_ROW]
                echoes = (self._answer.at(fields, column) for fields in levels)
                key = next((echo for echo in echoes if echo is not None), None)
                if key is None:
                    stray = stray or names_failures(name) or self._error(item, {}) is not None
                else:
                    found[_key(key)].append((item, names_failures(name)))
                    lists_successes = lists_successes or not names_failures(name)
        if not found:
            return None
        rows: dict[str, list[int]] = defaultdict(list)
        for row, values in enumerate(self._sent):
            rows[_key(values[column])].append(row)
        # Where only failures are listed, and all of them are placed, silence means success.
        silence_is_fine = not (lists_successes or stray or found.keys() - rows.keys())
        unclear = Result(UNKNOWN, f"The response has no single result with this {column}.", None)
        results = [unclear] * len(self._sent)
        for key, places in rows.items():
            items = found.get(key, [])
            if len(places) == 1 and len(items) > 1:
                items = [next((pair for pair in items if self._failed(*pair)), items[0])]
            if len(items) == len(places):
                for row, (item, failed) in zip(places, items, strict=True):
                    results[row] = self._result(item, self._sent[row], failed)
            elif not items and silence_is_fine:
                for row in places:
                    results[row] = Result(ACCEPTED, None, None)
        return results

    def _failed(self, item: Any, listed_as_failure: bool) -> bool:
        return listed_as_failure or self._error(item, {}) is not None

    def _result(self, item: Any, sent: Values, listed_as_failure: bool = False) -> Result:
        error = self._error(item, sent) or (text_of(item) if listed_as_failure else None)
        return Result(ACCEPTED if error is None else REJECTED, error, item)

    def _error(self, item: Any, sent: Values) -> str | None:
        path = self._sending.result_error_path
        if path and says_something(said := self._answer.at(item, path)):
            return text_of(said)
        for fields in _inside(item):
            is_report = self._in_batch and is_a_report(fields)
            if said := failure_in(fields, sent, errors=not path, wary=self._wary or is_report):
                return said
            for level in (fields.get("response"), fields.get("result")) if is_report else ():
                if isinstance(level, dict) and (said := failure_in(level, sent, errors=not path)):
                    return said
        return None


def _inside(item: Any) -> list[dict[str, Any]]:
    """A result, and the object under its only key, as in {"index": {"error": ...}}."""
    if not isinstance(item, dict):
        return []
    inner = next(iter(item.values())) if len(item) == 1 else None
    return [item, inner] if isinstance(inner, dict) else [item]


def _did_something(data: Any) -> bool:
    """GraphQL can report errors beside a change that it made."""
    changes = data.get("data") if isinstance(data, dict) and data.get("errors") else None
    return isinstance(changes, dict) and any(isinstance(item, dict) for item in changes.values())


def _key(value: Any) -> str:
    """7, 7.0 and "7" are one key."""
    text = text_of(value)
    return re.sub(r"\.0+$", "", text) if isinstance(value, float | Decimal) else text
