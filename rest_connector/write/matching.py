"""Finds each row's result in the response to a write, and gives the row its outcome.

Results are matched to rows by `result_key` if it is set. Otherwise they go by what they echo or by
their index, and by position where nothing contradicts it. A failure that can't be placed makes the
rows unknown that it may belong to.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from rest_connector.config import SendingFields
from rest_connector.detect.failures import is_a_record, says_something, shows_success
from rest_connector.detect.vocabulary import (
    FAILURE_WORDS,
    NEVER_RECORDS,
    RESULT_LISTS,
    ROW_HOLDERS,
    folded,
    has_own_id,
)
from rest_connector.paths import header_name
from rest_connector.write.placing import DISPUTED, Placer, Places
from rest_connector.write.response_body import ResponseBody
from rest_connector.write.row_batch import ACCEPTED, REJECTED, UNKNOWN
from rest_connector.write.sent_rows import SentRows
from rest_connector.write.serialize.values import text_of
from rest_connector.write.signs import (
    Finding,
    Search,
    are_plainly_fine,
    describe,
    failing_message,
    is_null_result,
    leaves_doubt,
    names_failures,
    reports_on_write,
    stored_count,
)

_DEEPEST = 5
# Lists that have a result for each row whatever they hold, and even when they are empty.
_ALWAYS_RESULTS = ("", "results", "responses", "records", "ids", "insertedids")
_MATCHING_HINT = "`results_path`, `result_error_path` and `result_key` say how results match rows."
_EMPTY = "The row's result is empty."
_MAY_BE_STORED = "The row may have been stored all the same"

Lists = list[tuple[str, list[Any]]]


class Result(NamedTuple):
    outcome: str
    error: str | None
    fields: Any
    hint: str | None = None


class Matcher:
    """One response against the rows of its request."""

    def __init__(self, sending: SendingFields, status: int, body: ResponseBody, sent: SentRows):
        self._sending, self._body, self._sent, self._size = sending, body, sent, len(sent)
        self._status, self._multi_status = status, status == 207
        # The row that the response as a whole may echo.
        self._only_row = 0 if self._size == 1 else None
        self._in_batch = sending.send_mode == "batch"
        self._strict = self._multi_status
        # Failures in lists that no row could be found for.
        self._unplaced: list[str] = []
        self._lists: Lists = []

    def results(self) -> list[Result]:
        """One for each row, or one for all."""
        path, data = self._sending.results_path, self._body.data
        if suspicion := self._body.suspicion:
            return [Result(UNKNOWN, suspicion.detail, None, suspicion.hint_template)]
        if path is None:
            lists = list(self._find_lists(data, "", 0))
        elif (found := self._body.at(data, path)) is not None:
            lists = [(path.replace("/", ".").rpartition(".")[2], self._as_list(found))]
        elif names_failures(path) and data is not None:
            lists = []
        else:
            why = f"The response has nothing at results_path {path!r}"
            return [self._for_all(self._overall([], by_path=True), why)]
        self._lists = lists
        overall = self._overall(lists, by_path=not lists and not path)
        self._strict = self._strict or bool(overall)
        matched = self._match(lists) if lists else None
        if matched is None:
            return [self._without_results(lists, overall)]
        # An empty result doesn't account for an error that the response reports elsewhere.
        failed = sum(result.outcome != ACCEPTED and result.error != _EMPTY for result in matched)
        if max([len(self._unplaced), *(finding.rows for finding in overall)]) > failed:
            why = "No row's result shows the error"
            if not failed:
                return [self._for_all(overall, why)]
            unknown = self._for_all(overall, why)._replace(fields=None)
            matched = [unknown if result.outcome == ACCEPTED else result for result in matched]
        elif self._size > 1 and (few := self._too_few_stored(self._size - failed)):
            unknown = self._for_all([], few)._replace(fields=None)
            matched = [unknown if r.outcome == ACCEPTED and not r.fields else r for r in matched]
        shown = (any(map(shows_success, _unwrap(result.fields))) for result in matched)
        if self._multi_status and path is None and not failed and not all(shown):
            return [self._for_all([], "The response is a 207 that doesn't say which rows failed")]
        if not self._in_batch and path is None and isinstance(data, dict):
            return [matched[0]._replace(fields=data)]
        return matched

    def _without_results(self, lists: Lists, overall: list[Finding]) -> Result:
        """The one result of a response that has none for each row."""
        data, is_named = self._body.data, self._sending.results_path is not None
        if lists and not overall:
            overall = self._overall(lists, by_path=True)
        for name, items in lists:
            if names_failures(name):
                continue
            is_usual = not name or folded(name) in RESULT_LISTS or folded(name) in _ALWAYS_RESULTS
            is_usual = is_usual or _names(data) == [name]
            is_short = len(items) < self._size and (is_usual or name == self._sending.batch_key)
            if is_named or is_short:
                why = f"There are {len(items)} results for {self._size} rows"
                return self._for_all(overall, why)
        if self._unplaced:
            return self._for_all(overall, "Some results show errors")
        if self._multi_status or overall:
            return self._for_all(overall, "The response doesn't say which rows failed")
        if message := failing_message(data) or self._failure_by_key(data):
            return Result(UNKNOWN, message, data)
        if is_null_result(data):
            return Result(UNKNOWN, "The result is empty.", data)
        if few := self._too_few_stored(self._size):
            return Result(UNKNOWN, f"{few}.", data)
        return Result(ACCEPTED, None, data)

    def _failure_by_key(self, node: Any) -> str | None:
        """An error text under a name that is a row's value, as in {"A-7": "failed"}."""
        if not isinstance(node, dict) or self._size == 1:
            return None
        for name, value in node.items():
            if isinstance(value, str) and FAILURE_WORDS.match(value):
                if self._sent.holds(None, name):
                    return f"{name}: {value}"
            elif said := self._failure_by_key(value):
                return said
        return None

    def _too_few_stored(self, expected: int) -> str | None:
        count = None if self._status == 202 else stored_count(self._body.data)
        if count is None or count >= expected:
            return None
        if self._size == 1 and (self._sent.holds(0, count) or shows_success(self._body.data)):
            return None
        return f"The response counts {count} of {self._size} rows as stored"

    def _for_all(self, overall: list[Finding], why: str) -> Result:
        data = self._body.data
        if overall and self._size == 1:
            return self._judge(self._search(0), data, overall)
        # The error is masked before it is cut, so it stays whole here.
        said = describe(overall) if overall else next(iter(self._unplaced), None)
        return Result(UNKNOWN, f"{why} ({said})." if said else f"{why}.", data, _MATCHING_HINT)

    def _overall(self, lists: Lists, *, by_path: bool) -> list[Finding]:
        """The signs of failure outside the lists of results."""
        data, path = self._body.data, self._sending.result_error_path
        is_whole = path is not None and not self._in_batch and not self._sending.results_path
        applies = by_path or is_whole or header_name(path)
        if path and applies and says_something(said := self._body.at(data, path)):
            return [Finding(text_of(said), True, is_message=True, is_refusal=True)]
        # With one row, a list of errors needs no matching.
        skipped = {id(items) for name, items in lists if self._size > 1 or not names_failures(name)}
        strict = self._in_batch and (self._size > 1 or not has_own_id(_names(data)))
        search = Search(
            self._sent, self._only_row, strict=strict, only_flags=is_whole, skipped=skipped
        )
        return self._findings(search, data)

    def _findings(self, search: Search, result: Any) -> list[Finding]:
        found = search.findings(result)
        is_record = all(finding.may_be_record_state for finding in found)
        return [] if found and is_record and not self._statuses_are_reports else found

    @cached_property
    def _statuses_are_reports(self) -> bool:
        """Beside results that say "created", one that says "rejected" is no record's state."""
        items = (fields for _, items in self._lists for item in items for fields in _unwrap(item))
        return self._strict or any(map(reports_on_write, items))

    def _find_lists(self, node: Any, name: str, depth: int) -> Iterator[tuple[str, list[Any]]]:
        if isinstance(node, list):
            key = folded(name)
            if names_failures(name):
                if node and self._size > 1:
                    yield name, node
            elif (
                (self._in_batch and key in RESULT_LISTS and _names(self._body.data) == [name])
                or (key in _ALWAYS_RESULTS and (self._in_batch or key in ("", "results")))
                or (
                    (self._in_batch or key in RESULT_LISTS or not depth) and dict in map(type, node)
                )
                or (self._in_batch and key in RESULT_LISTS and len(node) == self._size)
            ):
                yield name, node
        elif isinstance(node, dict) and depth < _DEEPEST:
            if self._size == 1 and has_own_id(node) and not (self._in_batch and "results" in node):
                return
            for key, inner in node.items():
                # A job that has only been queued has no results yet.
                if not isinstance(inner, dict | list) or (not inner and has_own_id(node)):
                    continue
                if names_failures(key) or folded(key) not in NEVER_RECORDS:
                    inner_name = name if names_failures(name) else key
                    yield from self._find_lists(inner, inner_name, depth + 1)

    def _as_list(self, found: Any) -> list[Any]:
        if self._body.is_xml and isinstance(found, dict) and len(found) == 1:
            (inner,) = found.values()  # The path names the element around the results.
            found = inner if isinstance(inner, list) else found
        return found if isinstance(found, list) else [found]

    def _match(self, lists: Lists) -> list[Result] | None:
        """None if no list has results that can be given to rows."""
        placer = Placer(self._sent)
        by_row: list[Result | None] = [None] * self._size
        lists_successes = is_matched = False
        # Successes that say nothing of their rows.
        nameless = 0
        # A row's response comes from the first list that has it.
        for name, items in sorted(lists, key=lambda pair: not self._is_usual(pair[0])):
            is_failures = names_failures(name)
            places, by_position = self._places(placer, name, items)
            results = self._results(items, places, is_failures)
            all_fine = all(result.outcome == ACCEPTED for result in results)
            if by_position and all_fine and len(lists) > 1 and not self._is_usual(name):
                continue  # It may be as long as the batch by chance.
            loose = []
            for row, result in zip(places, results, strict=True):
                if row is None or row == DISPUTED:
                    loose.append(result)
                    continue
                is_matched = True
                lists_successes = lists_successes or result.outcome == ACCEPTED
                by_row[row] = _combine(by_row[row], result)
            self._unplaced += [result.error for result in loose if result.error]
            if loose and all_fine and len(items) == self._size and not self._sending.result_key:
                # Every row succeeded, though it isn't known which response is whose.
                is_matched = True
                by_row = [result or Result(ACCEPTED, None, None) for result in by_row]
            elif self._is_usual(name):
                nameless += sum(result.outcome == ACCEPTED for result in loose)
        if not is_matched:
            return None
        # Where only failures are listed, and each has its row, the other rows succeeded.
        rest = Result(ACCEPTED, None, None)
        is_short = nameless < by_row.count(None) and (lists_successes or nameless)
        if is_short or self._unplaced:
            said = f" ({self._unplaced[0]})" if self._unplaced else ""
            why = f"No result can be matched to this row{said}."
            rest = Result(UNKNOWN, why, None, _MATCHING_HINT)
        return [result or rest for result in by_row]

    @cached_property
    def _lists_statuses(self) -> bool:
        """Whether bare numbers are statuses. Unlike new ids, those repeat."""
        data = self._body.data
        repeats = isinstance(data, list) and max(map(data.count, (200, 201, 204))) > 1
        return self._multi_status or repeats

    def _is_usual(self, name: str) -> bool:
        key = folded(name)
        return key in RESULT_LISTS or key in _ALWAYS_RESULTS or name == self._sending.batch_key

    def _places(self, placer: Placer, name: str, items: list[Any]) -> tuple[Places, bool]:
        """Each item's row, and whether only its position says so."""
        is_failures, is_full = names_failures(name), len(items) == self._size
        if self._size == 1:
            return [0 if is_full or is_failures else None] * len(items), True
        if self._sending.result_key:
            return self._places_by_key(items), False
        places = placer.places(items, may_repeat=is_failures)
        if None not in places or not is_full:
            return places, False
        # A list of errors has a place for each row only if it is empty where all went well.
        has_places = self._sending.results_path or not all(map(says_something, items))
        in_order = all(place in (None, n) for n, place in enumerate(places))
        if (has_places or not is_failures) and in_order and not placer.contradicts_position(items):
            return list(range(self._size)), all(place is None for place in places)
        return places, False

    def _places_by_key(self, items: list[Any]) -> Places:
        column = self._sending.result_key or ""
        rows: dict[str, list[int]] = defaultdict(list)
        for row, values in enumerate(self._sent.watched):
            rows[_normalise_key(values[column])].append(row)
        found: dict[str, list[int]] = defaultdict(list)
        for index, item in enumerate(items):
            levels = _unwrap(item)
            levels += [v for f in levels for n, v in f.items() if folded(n) in ROW_HOLDERS]
            echoes = (self._body.at(fields, column) for fields in levels)
            if (key := next((echo for echo in echoes if echo is not None), None)) is not None:
                found[_normalise_key(key)].append(index)
        places: Places = [None] * len(items)
        for key, indexes in found.items():
            own = rows[key] * len(indexes) if len(rows[key]) == 1 else rows[key]
            if len(own) == len(indexes):
                for index, row in zip(indexes, own, strict=True):
                    places[index] = row
        return places

    def _search(self, row: int | None) -> Search:
        only_flags = bool(self._sending.result_error_path)
        return Search(self._sent, row, strict=self._strict, only_flags=only_flags)

    def _results(self, items: list[Any], places: Places, are_failures: bool) -> list[Result]:
        is_plain = not (are_failures or self._sending.result_error_path)
        if is_plain and set(map(type, items)) == {dict} and are_plainly_fine(items):
            results = [Result(ACCEPTED, None, item) for item in items]
        else:
            results = [
                self._result(item, None if row == DISPUTED else row, are_failures)
                for item, row in zip(items, places, strict=True)
            ]
        if not is_plain or self._size == 1:
            return results
        # Such a result has too little to be a record.
        small = [n for n, item in enumerate(items) if type(item) is dict and len(item) < 2]
        others_say_more = any(r.outcome == ACCEPTED and says_something(r.fields) for r in results)
        for n in small:
            item = items[n]
            if results[n].outcome != ACCEPTED:
                continue
            if not any(item.values()):
                is_null = set(map(type, item.values())) <= {type(None)}
                if is_null and others_say_more and not any(map(names_failures, item)):
                    results[n] = Result(UNKNOWN, _EMPTY, item)
            elif (said := failing_message(item)) and not self._sent.holds(None, said):
                results[n] = Result(UNKNOWN, said, item)
        return results

    def _result(self, item: Any, row: int | None, listed_as_failure: bool) -> Result:
        path, search = self._sending.result_error_path, self._search(row)
        if path and says_something(said := self._body.at(item, path)):
            return Result(UNKNOWN if leaves_doubt(text_of(said)) else REJECTED, text_of(said), item)
        found = self._findings(search, item)
        if listed_as_failure:
            if says_something(item) or type(item) is int or (isinstance(item, dict) and item):
                said = text_of(item)
                found.append(Finding(said, not leaves_doubt(said), is_refusal=True))
        elif item is None:
            return Result(UNKNOWN, "The row's result is null.", None)
        elif item is False:
            return Result(REJECTED, "false", item)
        elif isinstance(item, str) and FAILURE_WORDS.match(item):
            if not self._sent.holds(row, item):
                return Result(UNKNOWN, item, item)
        elif type(item) is int and 400 <= item < 600 and self._lists_statuses:
            return Result(UNKNOWN, str(item), item)
        return self._judge(search, item, found) if found else Result(ACCEPTED, None, item)

    def _judge(self, search: Search, item: Any, found: list[Finding]) -> Result:
        if search.proves_rejection(item, found):
            return Result(REJECTED, describe(found), item)
        return Result(UNKNOWN, f"{_MAY_BE_STORED}: {describe(found)}", item)


def _combine(earlier: Result | None, later: Result) -> Result:
    """The outcome of a row that has two results."""
    if earlier is None or earlier.outcome == later.outcome:
        return earlier or later
    failed, other = (later, earlier) if earlier.outcome == ACCEPTED else (earlier, later)
    is_stored = isinstance(other.fields, dict) and is_a_record(other.fields)
    if other.outcome == ACCEPTED and not is_stored:
        return failed
    return failed._replace(outcome=UNKNOWN)


def _names(node: Any) -> list[str]:
    return list(node) if isinstance(node, dict) else []


def _unwrap(item: Any) -> list[dict[str, Any]]:
    """A result, and the object under its only key, as in {"index": {"error": ...}}."""
    if not isinstance(item, dict):
        return []
    inner = next(iter(item.values())) if len(item) == 1 else None
    return [item, inner] if isinstance(inner, dict) else [item]


def _normalise_key(value: Any) -> str:
    """7, 7.0 and "7" are one key."""
    text = text_of(value)
    return re.sub(r"\.0+$", "", text) if isinstance(value, float | Decimal) else text
