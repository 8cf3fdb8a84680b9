"""Reads a write's response, and finds each row's result in it.

Results are matched to rows by `result_key` if it is set, and otherwise by position in a list that
is as long as the batch. A failure that can't be placed on a row makes all the rows unknown.
A row may have a column such as `error` itself, so a server's echo of it is told from a report.
"""

import io
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, NamedTuple

from rest_connector import formats
from rest_connector.config import ResponseFields, SendingFields
from rest_connector.detect.failures import (
    FAILED_STATUS,
    Members,
    Sign,
    is_row_report,
    names_failures,
    says_something,
    shows_success,
    sign_of,
    write_failures,
)
from rest_connector.detect.vocabulary import (
    MESSAGES,
    NEVER_RECORDS,
    RESULT_LISTS,
    RESULT_WRAPPERS,
    ROW_HOLDERS,
    folded,
    has_own_id,
)
from rest_connector.errors import ParseError
from rest_connector.exact_json import check_depth, exact_values
from rest_connector.messages import shortened
from rest_connector.paths import header_name, json_path, xml_path
from rest_connector.paths.xml_path import local_name
from rest_connector.write.row_batch import ACCEPTED, REJECTED, UNKNOWN
from rest_connector.write.serialize.values import text_of

_SEARCHED_BYTES = 1 << 20
_LOGIN_PAGE = re.compile(rb"<input[^>]{0,200}type=.?password|<title>[^<]{0,80}(log|sign) ?in", re.I)
_SPEAKS_OF_FAILURE = re.compile(rb"\s*([\[{]|<\?xml).*?(error|fault\b|false)", re.I | re.S)
_INTEGER_OR_FLAG = re.compile(r"0|-?[1-9][0-9]{0,17}|true|false")
_DEEPEST = 5
_MATCHING_HINT = "`results_path`, `result_error_path` and `result_key` say how results match rows."


@dataclass(frozen=True)
class ResponseBody:
    """`data` is None if there was no content, or none that could be read."""

    data: Any = None
    is_xml: bool = False
    # Set if content that couldn't be read may report a failure.
    suspicion: ParseError | None = None
    headers: Mapping[str, str] | None = None

    def at(self, node: Any, path: str) -> Any:
        """What `path` reaches from `node`, a part of this response; None if it isn't there."""
        if (name := header_name(path)) is not None:
            return self.headers.get(name) if self.headers and node is self.data else None
        if self.is_xml:
            return xml_path.lookup(node, path, may_name_root=True)
        return json_path.lookup(node, path)


def read_body(content: bytes, content_type: str, parsing: ResponseFields) -> ResponseBody:
    if not content:
        return ResponseBody()
    try:
        return _parse(content, content_type, parsing)
    except ParseError as problem:
        if _LOGIN_PAGE.search(content[:_SEARCHED_BYTES]):
            hint = "Check `auth` and `base_url`."
            return ResponseBody(suspicion=ParseError("That is a login page.", hint=hint))
        if _SPEAKS_OF_FAILURE.match(content[:_SEARCHED_BYTES]):
            detail = f"It may report a failure, and can't be read: {problem.detail}"
            return ResponseBody(suspicion=ParseError(detail, hint=problem.hint_template))
        return ResponseBody()


def _parse(content: bytes, content_type: str, parsing: ResponseFields) -> ResponseBody:
    if content[:1] in b"{[" and content.isascii() and content.count(b"\n") < 2:
        # A fast path for one line of JSON, which matters when each row is a request.
        try:
            values = exact_values(content)
        except ParseError:
            values = []
        if len(values) == 1:
            if content.count(b"{") + content.count(b"[") > 200:
                check_depth(values[0])
            return ResponseBody(values[0])
    document = formats.parse(io.BytesIO(content), content_type, parsing)
    if document.may_be_prose:
        return ResponseBody()
    check_depth(data := document.value())
    data = data if document.has_types else _add_types(data)
    return ResponseBody({"error": data} if document.is_error else data, document.format == "xml")


def _add_types(node: Any) -> Any:
    """Drops XML prefixes, and converts the texts that are exactly an integer or a boolean."""
    if isinstance(node, str) and _INTEGER_OR_FLAG.fullmatch(node):
        return exact_values(node.encode())[0]
    if isinstance(node, dict):
        names = [local_name(key) for key in node]
        distinct = names if len(set(names)) == len(names) else node
        return dict(zip(distinct, map(_add_types, node.values()), strict=True))
    return list(map(_add_types, node)) if isinstance(node, list) else node


class Result(NamedTuple):
    outcome: str
    error: str | None
    fields: Any
    hint: str | None = None


class Matcher:
    """One response against the rows of its request. `sent` holds each row's watched values."""

    def __init__(
        self, sending: SendingFields, status: int, body: ResponseBody, sent: Sequence[Members]
    ):
        self._sending, self._body, self._sent = sending, body, sent
        self._multi_status = status == 207
        self._is_one_row = len(sent) == 1
        # The row that the response as a whole may echo.
        self._only_row = sent[0] if self._is_one_row else {}
        self._in_batch = sending.send_mode == "batch"
        self._overall = self._overall_failure()
        self._strict = self._multi_status or self._overall is not None

    def results(self) -> list[Result]:
        """One for each row, or one for all."""
        path, data = self._sending.results_path, self._body.data
        if suspicion := self._body.suspicion:
            return [Result(UNKNOWN, suspicion.detail, None, suspicion.hint_template)]
        if path is None:
            lists = list(self._find_lists(data, "", 0))
        elif (found := self._body.at(data, path)) is not None:
            name = path.replace("/", ".").rpartition(".")[2]
            lists = [(name, self._as_list(found))]
        elif names_failures(path) and data is not None:
            lists = [(path, [])]
        else:
            self._overall = self._overall or self._named_error()
            return [self._unmatched(f"The response has nothing at results_path {path!r}")]
        matched = self._match_by_key(lists) if self._sending.result_key else None
        matched = matched or self._match_by_position(lists)
        if matched is None:
            return [self._result_for_all(lists)]
        if all(result.outcome == ACCEPTED for result in matched):
            if self._overall is not None:
                return [self._unmatched("No row's result shows the error")]
            shown = (any(map(shows_success, _unwrap(result.fields))) for result in matched)
            if self._multi_status and path is None and not all(shown):
                return [self._unmatched("The response is a 207 that doesn't say which rows failed")]
        if not self._in_batch and path is None and isinstance(data, dict):
            return [matched[0]._replace(fields=data)]
        return matched

    def _result_for_all(self, lists: list[tuple[str, list[Any]]]) -> Result:
        """The one result of a response that has none for each row."""
        self._overall = self._overall or self._named_error()
        for name, items in lists:
            if self._sending.results_path and (items or not names_failures(name)):
                return self._unmatched(f"There are {len(items)} results for {len(self._sent)} rows")
        if self._has_errors(lists):
            return self._unmatched("Some results show errors")
        if self._multi_status or self._overall is not None:
            return self._unmatched("The response doesn't say which rows failed")
        return Result(ACCEPTED, None, self._body.data)

    def _has_errors(self, lists: list[tuple[str, list[Any]]]) -> bool:
        # A list named for failures is left to _overall_failure, which recognises an echo.
        results = (item for name, items in lists if not names_failures(name) for item in items)
        return any(self._error(item, self._only_row) for item in results)

    def _unmatched(self, why: str) -> Result:
        data = self._body.data
        if self._overall is not None and self._is_one_row and not _made_a_change(data):
            return Result(REJECTED, self._overall, data)
        said = "" if self._overall is None else f" ({shortened(self._overall, 200)})"
        return Result(UNKNOWN, f"{why}{said}.", data, _MATCHING_HINT)

    def _overall_failure(self) -> str | None:
        data, path = self._body.data, self._sending.result_error_path
        by_path = path is not None and not self._in_batch and not self._sending.results_path
        if (by_path or header_name(path)) and (said := self._named_error()):
            return said
        found = (
            _describe_failure(level, self._only_row, only_flags=by_path, strict=self._in_batch)
            for level in self._levels(data, 0)
        )
        return next(filter(None, found), None)

    def _named_error(self) -> str | None:
        """What result_error_path reaches in the response as a whole."""
        path = self._sending.result_error_path
        said = path and self._body.at(self._body.data, path)
        return text_of(said) if says_something(said) else None

    def _levels(self, node: Any, depth: int, free: bool = False) -> Iterator[dict[str, Any]]:
        """The response and the wrappers inside it, such as SOAP's Body or a GraphQL mutation."""
        if not isinstance(node, dict) or depth > _DEEPEST:
            return
        yield node
        if self._may_wrap(node):
            for name, inner in node.items():
                # Results under their rows' keys, or GraphQL's under the name of the mutation.
                keyed = (self._in_batch and name == "results") or (name == "data" and not depth)
                if free or keyed or self._body.is_xml or folded(name) in RESULT_WRAPPERS:
                    yield from self._levels(inner, depth + 1, keyed)

    def _find_lists(self, node: Any, name: str, depth: int) -> Iterator[tuple[str, list[Any]]]:
        if isinstance(node, list):
            usual = not depth or folded(name) in RESULT_LISTS or names_failures(name)
            of_flags = self._in_batch and name in ("", "results") and False in node
            if of_flags or ((usual or self._in_batch) and dict in map(type, node)):
                yield name, node
        elif isinstance(node, dict) and depth < _DEEPEST and self._may_wrap(node):
            for key, inner in node.items():
                if names_failures(key) or folded(key) not in NEVER_RECORDS:
                    inner_name = name if names_failures(name) else key
                    yield from self._find_lists(inner, inner_name, depth + 1)

    def _may_wrap(self, node: dict[str, Any]) -> bool:
        return self._in_batch or not has_own_id(node)

    def _as_list(self, found: Any) -> list[Any]:
        if self._body.is_xml and isinstance(found, dict) and len(found) == 1:
            (inner,) = found.values()  # The path names the element around the results.
            found = inner if isinstance(inner, list) else found
        return found if isinstance(found, list) else [found]

    def _match_by_position(self, lists: list[tuple[str, list[Any]]]) -> list[Result] | None:
        named = self._sending.results_path is not None
        if self._sending.result_key and not self._is_one_row:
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

    def _match_by_key(self, lists: list[tuple[str, list[Any]]]) -> list[Result] | None:
        column = self._sending.result_key or ""
        found: dict[str, list[tuple[Any, bool]]] = defaultdict(list)
        lists_successes = has_unplaced_failure = False
        for name, items in lists:
            for item in items:
                levels = _unwrap(item)
                levels += [v for f in levels for n, v in f.items() if folded(n) in ROW_HOLDERS]
                echoes = (self._body.at(fields, column) for fields in levels)
                key = next((echo for echo in echoes if echo is not None), None)
                if key is None:
                    has_unplaced_failure |= names_failures(name) or bool(self._error(item, {}))
                else:
                    found[_normalise_key(key)].append((item, names_failures(name)))
                    lists_successes = lists_successes or not names_failures(name)
        if not found:
            return None
        rows: dict[str, list[int]] = defaultdict(list)
        for row, values in enumerate(self._sent):
            rows[_normalise_key(values[column])].append(row)
        # Where only failures are listed, and each has its row, the other rows succeeded.
        unlisted_are_accepted = not (
            lists_successes or has_unplaced_failure or found.keys() - rows.keys()
        )
        unclear = Result(UNKNOWN, f"The response has no single result with this {column}.", None)
        results = [unclear] * len(self._sent)
        for key, places in rows.items():
            items = found.get(key, [])
            if len(places) == 1 and len(items) > 1:
                failures = [pair for pair in items if pair[1] or self._error(pair[0], {})]
                items = (failures or items)[:1]
            if len(items) == len(places):
                for row, (item, failed) in zip(places, items, strict=True):
                    results[row] = self._result(item, self._sent[row], failed)
            elif not items and unlisted_are_accepted:
                for row in places:
                    results[row] = Result(ACCEPTED, None, None)
        return results

    def _result(self, item: Any, sent: Members, listed_as_failure: bool = False) -> Result:
        error = self._error(item, sent) or (text_of(item) if listed_as_failure else None)
        return Result(ACCEPTED if error is None else REJECTED, error, item)

    def _error(self, item: Any, sent: Members) -> str | None:
        path = self._sending.result_error_path
        if path and says_something(said := self._body.at(item, path)):
            return text_of(said)
        describe = partial(_describe_failure, sent=sent, only_flags=bool(path))
        for fields in _unwrap(item):
            is_report = self._in_batch and is_row_report(fields)
            if said := describe(fields, strict=self._strict or is_report):
                return said
            for level in (fields.get("response"), fields.get("result")) if is_report else ():
                if isinstance(level, dict) and (said := describe(level)):
                    return said
        return None


def _describe_failure(
    fields: Members, sent: Members, *, only_flags: bool, strict: bool = False
) -> str | None:
    """What `fields` says went wrong, unless it only repeats the row that was `sent`."""
    found = []
    for name in write_failures(fields, only_flags=only_flags, strict=strict):
        if not is_echo(name, fields, sent):
            text = text_of(fields[name])
            is_message = sign_of(name) is Sign.ERROR and fields[name] is not True
            found.append((not is_message, text if is_message else f"{name}: {text}"))
    if not found:
        return None
    messages = [text for text in map(fields.get, MESSAGES) if text and isinstance(text, str)]
    return "; ".join([min(found)[1], *messages])


def _unwrap(item: Any) -> list[dict[str, Any]]:
    """A result, and the object under its only key, as in {"index": {"error": ...}}."""
    if not isinstance(item, dict):
        return []
    inner = next(iter(item.values())) if len(item) == 1 else None
    return [item, inner] if isinstance(inner, dict) else [item]


def _made_a_change(data: Any) -> bool:
    """GraphQL can report errors beside a change that it made."""
    changes = data.get("data") if isinstance(data, dict) and data.get("errors") else None
    return isinstance(changes, dict) and any(isinstance(item, dict) for item in changes.values())


def _normalise_key(value: Any) -> str:
    """7, 7.0 and "7" are one key."""
    text = text_of(value)
    return re.sub(r"\.0+$", "", text) if isinstance(value, float | Decimal) else text


@lru_cache(maxsize=4096)
def is_named_like_a_sign(column: str) -> bool:
    steps = column.split(".")
    return any(map(sign_of, steps)) or folded(steps[-1]) in RESULT_WRAPPERS | RESULT_LISTS


def could_seem_a_failure(column: str, values: list[Any]) -> bool:
    """Whether an echo of these values could pass for a failure. That of most statuses can't."""
    if not {list, dict}.isdisjoint(map(type, values)):
        return True
    signs = set(filter(None, map(sign_of, column.split("."))))
    if signs == {Sign.STATUS}:
        return FAILED_STATUS.search("\n".join(map(str, set(values)))) is not None
    return bool(signs)


def is_echo(name: str, fields: Members, sent: Members) -> bool:
    """Whether the field `name` of a result only repeats the row that was `sent`."""
    others = {folded(column.partition(".")[0]) for column in sent if sent[column] is not None}
    others = {column for column in others if not sign_of(column)}
    is_bare = all(map(sign_of, fields)) and others and others.isdisjoint(map(folded, fields))
    if is_bare and sent.get(name) is not None:
        return False  # An echo would have the rest of the row too.
    own = list(_values_under(folded(name), dict(sent)))
    return bool(own) and set(_leaves(fields[name])) <= set(_leaves(own))


def _values_under(key: str, node: Any) -> Iterator[Any]:
    if isinstance(node, dict):
        for name, item in node.items():
            yield from [item] if key in map(folded, name.split(".")) else _values_under(key, item)
    elif isinstance(node, list):
        for item in node:
            yield from _values_under(key, item)


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield text_of(value).lower()
