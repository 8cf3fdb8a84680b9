"""Finds the records in a JSON response."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from rest_connector.detect import choice, vocabulary
from rest_connector.detect.facts import whole_number
from rest_connector.detect.keyed import is_keyed, without_index
from rest_connector.detect.vocabulary import TOTALS, folded, has_own_id, is_envelope_name
from rest_connector.errors import ParseError
from rest_connector.exact_json import encode
from rest_connector.messages import listed
from rest_connector.paths.json_path import child, descend, open_text, opener_of, plain

_DEEPEST_ENVELOPE = 32
# How likely a JSON list is to be the records, the likeliest first.
_USUAL, _LIKELY, _USUAL_BUT_EMPTY, _OTHER, _KEYED, _EMPTY, _SCALARS = range(7)
_SAMPLE = 100
_MANY_FIELDS = 5
_MANY_ITEMS = 10
_SAME_KIND = 0.8  # the share of their fields that two lists have in common


class Candidate(NamedTuple):
    rank: int  # lower is better
    keys: tuple[str, ...]
    items: list[Any]
    is_named: bool = False  # like the request's path
    is_table: bool = False  # a list of its columns stands beside it
    item_keys: tuple[str, ...] = ()  # of a keyed object

    @property
    def path(self) -> str:
        return ".".join((*self.keys, "*") if self.rank == _KEYED else self.keys)


def ambiguous_records(paths: Iterable[str]) -> ParseError:
    paths = list(paths)
    detail, hint = f"The records could be at {listed(paths)}.", "Set `records_path` to one."
    outer, *others = {path.rpartition(".")[0] for path in paths}
    # So many lists side by side may be one table, keyed by name.
    if len(paths) >= _MANY_FIELDS and not others and "/" not in paths[0]:
        detail += f" All of them are at {f'{outer}.*'.lstrip('.')}."
        hint += " To read them all, with their names in #key, end it with *."
    return ParseError(detail, hint=hint, kind="records_path")


def misplaced_records(
    detail: str, found: Sequence[str] = (), hint: str = "Check `records_path`."
) -> ParseError:
    """`found` has the paths that do hold records."""
    suggested = {"records_path": found[0]} if len(found) == 1 else {}
    return ParseError(detail, hint=hint, suggested=suggested, kind="records_path")


def find_json_records(top: Any, resource_path: str = "") -> str | None:
    """The records' path: empty for the top array, `.` for one row, None when there are none."""
    if isinstance(top, list):
        return "1" if _is_paging_then_records(top) else ""
    if not isinstance(top, dict):
        return None if top is None else "."
    resource = choice.resource_name(resource_path)
    found = sorted(_lists_in(top, resource), key=lambda candidate: candidate.rank)
    found = _named_like_path(found) or found or _passed_over(top, resource)
    if all(c.rank == _EMPTY and not c.is_named for c in found):
        found = _sole_list(top, found[0].keys[:-1] if found else ()) or found
    if _has_zero_total(top) and not (found and found[0].rank <= _LIKELY):
        # Then a list that has items is something else: filters, or side-loaded records.
        found = [c for c in found if c.rank in (_USUAL_BUT_EMPTY, _EMPTY)] or found
        if not found or found[0].rank == _SCALARS:
            return "." if has_own_id(top) and top.keys().isdisjoint(vocabulary.LINKS) else None
    if not found:
        return None if _is_bare_envelope(top) else "."
    return found[0].path if found[0].rank >= _EMPTY else _choose(found, top)


def _named_like_path(found: list[Candidate]) -> list[Candidate]:
    """Below the level of a usual name, a list of the resource's name is side-loaded."""
    usual = [len(c.keys) for c in found if c.rank == _USUAL]
    return [c for c in found if c.is_named and len(c.keys) <= min(usual, default=len(c.keys))]


def _passed_over(top: dict[str, Any], resource: str) -> list[Candidate]:
    """A list such as `fields` holds the records after all, if the request asked for fields."""
    names = [n for n in top if choice.is_named_for(resource, [n]) and opener_of(top[n]) == b"["]
    if not names or has_own_id(top) or "error" in folded(names[0]):
        return []
    items = child(top, names[0])
    is_list = all(opener_of(item) == b"{" for item in items[:_SAMPLE]) and not _are_links(items)
    return [Candidate(_OTHER if items else _EMPTY, (names[0],), items)] if is_list else []


def _sole_list(top: dict[str, Any], keys: tuple[str, ...]) -> list[Candidate]:
    """The only list with items at `keys`, if it holds the records despite its name or kind."""
    node = descend(top, keys)
    names = [n for n in node if opener_of(node[n]) == b"[" and child(node, n)]
    if len(names) != 1 or has_own_id(node) or not vocabulary.IDENTIFYING.isdisjoint(node):
        return []
    path, items = (*keys, names[0]), child(node, names[0])
    totals = _totals_around(top, path)
    if not any(map(_is_container, items[:_SAMPLE])):
        is_records = len(items) in totals and not is_envelope_name(names[0])
    else:
        is_alone = 0 not in totals and all(map(is_envelope_name, node))
        is_records = (
            folded(names[0]) in vocabulary.SOMETIMES_RECORDS
            and (is_alone or len(items) in totals)
            and all(_is_object(item) and has_own_id(plain(item)) for item in items[:_SAMPLE])
            and not _are_links(items)
        )
    return [Candidate(_OTHER, path, items)] if is_records else []


def _choose(found: list[Candidate], top: dict[str, Any]) -> str:
    """Among the lists of the best rank: by the announced total, and failing that by size."""
    best = _finalists(found)
    empty = [c for c in found if c.rank == _EMPTY and found[0].rank >= _OTHER]
    empty = [c for c in empty if not vocabulary.NOTICES.fullmatch(folded(c.keys[-1]))]
    if len(best) == 1 and not empty:
        return best[0].path
    counted = [c for c in best if c.items and len(c.items) in _totals_around(top, c.keys)]
    if len(counted) == 1:
        return counted[0].path
    cells = {c.path: _count_cells(c.items) for c in best}
    chosen = _largest(best, cells, top)
    if chosen is None:
        raise ambiguous_records(cells)
    # The empty list may be the records, of which there are none today, unless a total denies it.
    beside = [c.path for c in empty if c.keys[:-1] == chosen.keys[:-1]]
    if beside and not any(_totals_around(top, chosen.keys)):
        raise ambiguous_records([*cells, *beside])
    if len(best) > 1:
        choice.warn_of_guess(chosen.path, cells)
    return chosen.path


def _finalists(found: list[Candidate]) -> list[Candidate]:
    """Those of the best rank, and any of a worse one that is too large to pass over."""
    best = [c for c in found if c.rank == found[0].rank]
    if best[0].rank == _KEYED:
        return [c for c in best if c.keys and folded(c.keys[0]) in vocabulary.LIKELY_LISTS] or best
    # A name such as `values` is weak evidence for a small list deep in the response.
    for rival in (c for c in found if c.rank == _OTHER and best[0].rank == _LIKELY):
        if all(len(rival.keys) < len(c.keys) for c in best):
            sizes = {c.path: _count_cells(c.items) for c in (*best, rival)}
            if choice.much_the_largest(sizes) == rival.path:
                raise ambiguous_records(sizes)
    if best[0].rank != _OTHER:
        return best
    # A few notes in a list, such as MediaWiki's `redirects`, may stand beside keyed records.
    most = max(_count_cells(c.items) for c in best)
    keyed = (c for c in found if c.rank == _KEYED and c.keys[:-1] == best[0].keys[:-1])
    larger = [c for c in keyed if _count_cells(c.items) > most]
    return best + [c for c in larger if not any(_looks_up(other, c) for other in best)]


def _looks_up(records: Candidate, keyed: Candidate) -> bool:
    """Whether a list's items have ids or name the keys, so that the keyed are side-loaded."""
    items = [plain(item) for item in records.items[:_SAMPLE] if _is_object(item)]
    values = {str(value) for item in items for value in item.values()}
    return all(map(has_own_id, items)) or not values.isdisjoint(keyed.item_keys)


def _largest(
    best: list[Candidate], cells: dict[str, float], top: dict[str, Any]
) -> Candidate | None:
    """The one that is much the largest, unless size is no evidence here."""
    path = choice.much_the_largest(cells)
    chosen = next((c for c in best if c.path == path), None)
    if chosen is None or len(best) == 1:
        return chosen
    # Lists of one kind, such as `open` and `closed`, are each only a part of the records.
    fields = _field_names(chosen.items)
    others = (_field_names(c.items) for c in best if c is not chosen)
    if fields and any(len(fields & other) >= _SAME_KIND * len(fields | other) for other in others):
        return None
    # A short list in a record, such as an order's lines, is one of its fields.
    holders = (descend(top, chosen.keys[:n]) for n in range(len(chosen.keys)))
    if len(chosen.items) < _MANY_ITEMS and any(map(_is_detailed_record, holders)):
        return None
    # A list is one cell however much it holds, so the text must be the longest too.
    return chosen if max(best, key=lambda c: len(encode(c.items))) is chosen else None


def _is_detailed_record(node: dict[str, Any]) -> bool:
    """Whether an object has an identifier and many fields, so that its lists are fields too."""
    own = [n for n, v in node.items() if not is_envelope_name(n) and not _is_container(v)]
    ids = (name for name in own if vocabulary.IDENTIFIER.fullmatch(name))
    has_id = any(not vocabulary.REQUEST_IDENTIFIER.match(folded(name)) for name in ids)
    return has_id and len(own) >= _MANY_FIELDS and not vocabulary.is_paged(node)


def _field_names(items: list[Any]) -> set[str]:
    return {name for item in items[:10] if opener_of(item) == b"{" for name in plain(item)}


def _count_cells(items: list[Any]) -> float:
    sample = [plain(item) for item in items[:_SAMPLE]]
    cells = sum(len(v) if isinstance(v, list) else choice.count_cells(v) for v in sample)
    return cells * len(items) / max(len(sample), 1)


def _totals_around(top: dict[str, Any], keys: tuple[str, ...]) -> set[int]:
    levels = [descend(top, keys[:depth]) for depth in range(len(keys))]
    inner = [
        child(v, n) for v in levels for n in v if vocabulary.holds_paging(n) and _is_object(v[n])
    ]
    fields = [field for level in levels + inner for field in level.items()]
    values = [v for n, v in fields if folded(n) in TOTALS]
    values = values or [v for n, v in fields if choice.is_total_of(n, keys)]
    numbers = (whole_number(plain(value)) for value in values if not _is_container(value))
    return {number for number in numbers if number is not None}


def _lists_in(
    node: dict[str, Any], resource: str = "", keys: tuple[str, ...] = ()
) -> Iterator[Candidate]:
    """Every list or keyed object that could be the records, however deep."""
    is_named = bool(keys) and choice.is_named_for(resource, keys)
    could_be_keyed = is_keyed(node)
    if could_be_keyed and len(without_index(node)) > 1:
        yield Candidate(_KEYED, keys, list(node.values()), is_named, item_keys=tuple(node))
        return
    found = list(_lists_below(node, resource, keys))
    # A lone key may just as well wrap a list of records.
    if could_be_keyed and (len(node) > 1 or not any(c.rank <= _KEYED for c in found)):
        found = [Candidate(_KEYED, keys, list(node.values()), is_named, item_keys=tuple(node))]
    yield from found


def _lists_below(node: dict[str, Any], resource: str, keys: tuple[str, ...]) -> Iterator[Candidate]:
    is_record = has_own_id(node) and not _is_envelope_with_id(node)
    has_fields = _is_record(node)
    has_name = has_fields and not vocabulary.IDENTIFYING.isdisjoint(map(folded, node))
    alone = sum(not is_envelope_name(name) for name in node) <= 1
    for name in node:
        if folded(name) in vocabulary.NEVER_RECORDS or not _is_container(node[name]):
            continue
        value, path = child(node, name), (*keys, name)
        if isinstance(value, list):
            is_named, is_table = choice.is_named_for(resource, path), _is_table(node, name)
            rank = _rank(name, value, has_fields and not (is_named or is_table), alone)
            inner = [] if rank is None else [Candidate(rank, path, value, is_named, is_table)]
        elif len(keys) < _DEEPEST_ENVELOPE:
            inner = list(_lists_in(value, resource, path))
        else:
            continue
        for candidate in inner:
            is_keyed_field = candidate.rank == _KEYED and (
                is_record or has_name or _is_detailed_record(node)
            )
            if not is_keyed_field and (not is_record or _is_named_for_records(name, candidate)):
                yield candidate


def _is_table(node: dict[str, Any], name: str) -> bool:
    """Whether the list under `name` has the rows for a list of columns beside it."""
    if folded(name) not in vocabulary.TABLE_ROWS:
        return False
    lists = {folded(other) for other, value in node.items() if opener_of(value) == b"["}
    has_arrays = any(opener_of(item) == b"[" for item in child(node, name)[:1])
    return "columns" in lists or (has_arrays and bool(lists & vocabulary.COLUMN_LISTS))


def _are_links(items: list[Any]) -> bool:
    fields = (item if isinstance(item, dict) else _names_in(item) for item in items[:_SAMPLE])
    return bool(items) and all(map(choice.is_link, fields))


def _names_in(item: Any) -> Iterable[str]:
    return open_text(item) if _is_object(item) else ()


def _is_envelope_with_id(node: dict[str, Any]) -> bool:
    is_collection = "features" in node and plain(node.get("type")) == "FeatureCollection"
    if is_collection or "jsonrpc" in node or vocabulary.is_paged(node):
        return True
    lists = [name for name in node if opener_of(node[name]) == b"[" and not is_envelope_name(name)]
    # In JSON-LD everything has an `@id`, a collection too.
    if "@id" in node and any(folded(name) in vocabulary.LINKED_DATA_LISTS for name in lists):
        kind = plain(node.get("@type"))
        return "@graph" in node or "Collection" in str(kind)
    # An id with nothing but a result, or a list and its count, is that of the request.
    content = [name for name in node if not is_envelope_name(name) and not has_own_id([name])]
    if len(lists) != 1 or content != lists:
        return False
    counts = (node[name] for name in node if folded(name) in vocabulary.PAGE_OR_ALL)
    return folded(lists[0]) == "result" or len(child(node, lists[0])) in map(plain, counts)


def _is_named_for_records(name: str, candidate: Candidate) -> bool:
    """Whether a list in a record holds records, and is no field. `name` is its first key."""
    if candidate.is_table:
        return True
    last = folded(candidate.keys[-1])
    wraps = folded(name) in ("result", "response") and last in vocabulary.RECORD_LISTS
    return wraps or folded(name) in vocabulary.RECORD_LISTS or last in ("nodes", "edges")


def holds_records(top: Any) -> list[str]:
    """The paths of lists that do hold records."""
    found = _lists_in(top) if isinstance(top, dict) else ()
    return [c.path for c in found if c.rank not in (_USUAL_BUT_EMPTY, _EMPTY)]


def _rank(name: str, items: list[Any], has_fields: bool, alone: bool) -> int | None:
    """`has_fields`: a record's fields are beside the list. `alone`: only an envelope's are."""
    usual, likely = folded(name) in vocabulary.RECORD_LISTS, folded(name) in vocabulary.LIKELY_LISTS
    if not items:
        if not usual and has_fields:
            return None
        return _USUAL_BUT_EMPTY if likely else _EMPTY
    if _are_links(items):
        return None
    if any(map(_is_object, items[:_SAMPLE])):
        return _USUAL if usual else _LIKELY if likely else _OTHER
    if usual or (likely and opener_of(items[0]) == b"["):
        return _LIKELY
    is_result = folded(name) == "result" and not has_fields
    return _SCALARS if is_result or (alone and not is_envelope_name(name)) else None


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
    lists = [name for name in top if opener_of(top[name]) == b"["]
    scalars = [name for name in top if not _is_container(top[name]) and not is_envelope_name(name)]
    return bool(scalars) and not lists and top.keys().isdisjoint(vocabulary.LINKS)


def _is_bare_envelope(top: dict[str, Any]) -> bool:
    """`{}`, `{"data": null}`, or a page that leaves its list out when it is empty."""
    keys = set(map(folded, top))
    content = {name: plain(value) for name, value in top.items() if not is_envelope_name(name)}
    if has_own_id(top) or any(value not in (None, {}, []) for value in content.values()):
        return not has_own_id(top) and bool(keys & vocabulary.NEXT_TOKENS)
    has_list_name = not vocabulary.LIKELY_LISTS.isdisjoint(map(folded, content))
    has_empty_list = has_list_name or {} in content.values()
    # A response that holds only a count is one row.
    is_page = vocabulary.is_paged(keys - TOTALS)
    return not top or has_empty_list or is_page or {"kind", "etag"} <= keys


def _is_paging_then_records(top: list[Any]) -> bool:
    """The World Bank sends [{paging fields}, [records]]."""
    if len(top) != 2 or opener_of(top[0]) != b"{" or opener_of(top[1]) == b"{":
        return False
    return any(folded(name) in TOTALS or "page" in folded(name) for name in child(top, 0))


def _is_object(value: Any) -> bool:
    return opener_of(value) == b"{"


def _is_container(value: Any) -> bool:
    return bool(opener_of(value))
