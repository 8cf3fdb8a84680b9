"""Finds the records in a JSON response."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from rest_connector.detect import vocabulary
from rest_connector.detect.vocabulary import (
    LIKELY_LISTS,
    TOTALS,
    folded,
    has_own_id,
    is_envelope_name,
)
from rest_connector.errors import ParseError
from rest_connector.messages import listed
from rest_connector.paths.json_path import child, opener, plain

_DEEPEST_ENVELOPE = 32
# How likely a list is to be the records, the likeliest first.
_USUAL, _LIKELY, _USUAL_BUT_EMPTY, _OTHER, _EMPTY, _SCALARS = range(6)


class Candidate(NamedTuple):
    rank: int  # lower is better
    path: str
    name: str  # the last step of the path


def ambiguous_records(paths: Iterable[str]) -> ParseError:
    detail = f"The records could be at {listed(paths)}."
    return ParseError(detail, hint="Set `records_path` to one.", kind="records_path")


def misplaced_records(
    detail: str, found: Sequence[str] = (), hint: str = "Check `records_path`."
) -> ParseError:
    """`found` has the paths that do hold records."""
    suggested = {"records_path": found[0]} if len(found) == 1 else {}
    return ParseError(detail, hint=hint, suggested=suggested, kind="records_path")


def find_records(top: Any) -> str | None:
    """The records' path: empty for the top array, `.` for one row, None when there are none."""
    if isinstance(top, list):
        return "1" if _is_paging_then_records(top) else ""
    if not isinstance(top, dict):
        return None if top is None else "."
    found = sorted(_candidates(top), key=lambda candidate: candidate.rank)
    if _has_zero_total(top) and not (found and found[0].rank <= _LIKELY):
        # Then a list that has items is something else: filters, or side-loaded records.
        found = [c for c in found if c.rank in (_USUAL_BUT_EMPTY, _EMPTY)] or found
        if not found or found[0].rank == _SCALARS:
            return "." if has_own_id(top) and top.keys().isdisjoint(vocabulary.LINKS) else None
    best = [candidate.path for candidate in found if candidate.rank == found[0].rank]
    if len(best) > 1 and found[0].rank < _EMPTY:
        raise ambiguous_records(best)
    return best[0] if best else None if _is_bare_envelope(top) else "."


def _candidates(node: dict[str, Any], keys: tuple[str, ...] = ()) -> Iterator[Candidate]:
    """Every list that could be the records, however deep."""
    is_record = has_own_id(node) and not _is_envelope_with_id(node)
    has_fields = _is_record(node)
    alone = sum(not is_envelope_name(name) for name in node) <= 1
    for name in node:
        if folded(name) in vocabulary.NEVER_RECORDS or not _is_container(node[name]):
            continue
        value = child(node, name)
        if isinstance(value, list):
            rank = _rank(name, value, has_fields, alone)
            inner = [] if rank is None else [Candidate(rank, ".".join((*keys, name)), name)]
        elif len(keys) < _DEEPEST_ENVELOPE:
            inner = list(_candidates(value, (*keys, name)))
        else:
            continue
        yield from (c for c in inner if not is_record or _is_named_for_records(name, c))


def _is_envelope_with_id(node: dict[str, Any]) -> bool:
    is_collection = "features" in node and plain(node.get("type")) == "FeatureCollection"
    return is_collection or "jsonrpc" in node or vocabulary.is_paged(node)


def _is_named_for_records(name: str, candidate: Candidate) -> bool:
    """Whether a list in a record holds records, and is no field. `name` is its first key."""
    last = folded(candidate.name)
    wraps = folded(name) in ("result", "response") and last in vocabulary.RECORD_LISTS
    return wraps or folded(name) in vocabulary.RECORD_LISTS or last in ("nodes", "edges")


def holds_records(top: Any) -> list[str]:
    """The paths of lists that do hold records."""
    found = _candidates(top) if isinstance(top, dict) else ()
    return [c.path for c in found if c.rank not in (_USUAL_BUT_EMPTY, _EMPTY)]


def _rank(name: str, items: list[Any], has_fields: bool, alone: bool) -> int | None:
    """`has_fields`: a record's fields are beside the list. `alone`: only an envelope's are."""
    usual, likely = folded(name) in vocabulary.RECORD_LISTS, folded(name) in LIKELY_LISTS
    if not items:
        if not usual and has_fields:
            return None
        return _USUAL_BUT_EMPTY if likely else _EMPTY
    if any(_opener_of(item) == b"{" for item in items[:100]):
        return _USUAL if usual else _LIKELY if likely else _OTHER
    if usual or (likely and _opener_of(items[0]) == b"["):
        return _LIKELY
    return _SCALARS if alone and not is_envelope_name(name) else None


def _is_record(holder: dict[str, Any]) -> bool:
    """Whether an object has too many fields of its own to be the envelope of an empty list."""
    if vocabulary.is_paged(holder) or any(folded(name) in TOTALS for name in holder):
        return False
    own = [n for n, v in holder.items() if not is_envelope_name(n) and not _is_container(v)]
    return len(own) > 1 or any(folded(name) in vocabulary.IDENTIFYING for name in own)


def _has_zero_total(top: dict[str, Any]) -> bool:
    inner = (child(top, name) for name in top if vocabulary.holds_paging(name))
    for holder in [top, *(node for node in inner if isinstance(node, dict))]:
        for name, value in holder.items():
            is_total = folded(name) in TOTALS or name == "resultSizeEstimate"
            if is_total and not _is_container(value) and plain(value) in (0, "0"):
                could_be_a_field = folded(name) in vocabulary.PAGE_OR_ALL | {"total"}
                return not (could_be_a_field and _has_fields(top))
    return False


def _has_fields(top: dict[str, Any]) -> bool:
    """Whether this is a record such as a cart, whose `total` of 0 is an amount."""
    lists = [name for name in top if _opener_of(top[name]) == b"["]
    scalars = [name for name in top if not _is_container(top[name]) and not is_envelope_name(name)]
    return bool(scalars) and not lists and top.keys().isdisjoint(vocabulary.LINKS)


def _is_bare_envelope(top: dict[str, Any]) -> bool:
    """`{}`, `{"data": null}`, or a page that leaves its list out when it is empty."""
    keys = set(map(folded, top))
    content = {name: plain(value) for name, value in top.items() if not is_envelope_name(name)}
    if has_own_id(top) or any(value not in (None, {}, []) for value in content.values()):
        return not has_own_id(top) and bool(keys & vocabulary.NEXT_TOKENS)
    has_empty_list = any(folded(n) in LIKELY_LISTS or v == {} for n, v in content.items())
    # A response that holds only a count is one row.
    is_page = vocabulary.is_paged(keys - TOTALS)
    return not top or has_empty_list or is_page or {"kind", "etag"} <= keys


def _is_paging_then_records(top: list[Any]) -> bool:
    """The World Bank sends [{paging fields}, [records]]."""
    if len(top) != 2 or _opener_of(top[0]) != b"{" or _opener_of(top[1]) == b"{":
        return False
    return any(folded(name) in TOTALS or "page" in folded(name) for name in child(top, 0))


def _opener_of(value: Any) -> bytes:
    """`{` for an object and `[` for a list, parsed or not. Empty for a scalar."""
    if type(value) is msgspec.Raw:
        return opener(value)
    return b"{" if isinstance(value, dict) else b"[" if isinstance(value, list) else b""


def _is_container(value: Any) -> bool:
    return bool(_opener_of(value))
