"""Finds the records in a JSON or XML response."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from rest_connector.detect import vocabulary
from rest_connector.detect.vocabulary import TOTALS, folded, has_own_id, is_envelope_name
from rest_connector.errors import ParseError
from rest_connector.messages import listed
from rest_connector.paths.json_path import child, opener, plain
from rest_connector.paths.xml_path import Element, local_name

_DEEPEST_ENVELOPE = 32
# How likely a JSON list is to be the records, the likeliest first.
_USUAL, _LIKELY, _USUAL_BUT_EMPTY, _OTHER, _EMPTY, _SCALARS = range(6)
# How likely a group of XML elements is to be the records, the likeliest first.
_REPEATED, _NAMED, _IDENTIFIED, _TEXTS = range(4)
_PLURAL = re.compile("[^su]s$")
_SDMX = "./DataSet/Series/Obs"
_ATOM = "{http://www.w3.org/2005/Atom}"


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


def find_json_records(top: Any) -> str | None:
    """The records' path: empty for the top array, `.` for one row, None when there are none."""
    if isinstance(top, list):
        return "1" if _is_paging_then_records(top) else ""
    if not isinstance(top, dict):
        return None if top is None else "."
    found = sorted(_lists_in(top), key=lambda candidate: candidate.rank)
    if _has_zero_total(top) and not (found and found[0].rank <= _LIKELY):
        # Then a list that has items is something else: filters, or side-loaded records.
        found = [c for c in found if c.rank in (_USUAL_BUT_EMPTY, _EMPTY)] or found
        if not found or found[0].rank == _SCALARS:
            return "." if has_own_id(top) and top.keys().isdisjoint(vocabulary.LINKS) else None
    best = [candidate.path for candidate in found if candidate.rank == found[0].rank]
    if len(best) > 1 and found[0].rank < _EMPTY:
        raise ambiguous_records(best)
    return best[0] if best else None if _is_bare_envelope(top) else "."


def _lists_in(node: dict[str, Any], keys: tuple[str, ...] = ()) -> Iterator[Candidate]:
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
            inner = list(_lists_in(value, (*keys, name)))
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
    found = _lists_in(top) if isinstance(top, dict) else ()
    return [c.path for c in found if c.rank not in (_USUAL_BUT_EMPTY, _EMPTY)]


def _rank(name: str, items: list[Any], has_fields: bool, alone: bool) -> int | None:
    """`has_fields`: a record's fields are beside the list. `alone`: only an envelope's are."""
    usual, likely = folded(name) in vocabulary.RECORD_LISTS, folded(name) in vocabulary.LIKELY_LISTS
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
    has_list_name = not vocabulary.LIKELY_LISTS.isdisjoint(map(folded, content))
    has_empty_list = has_list_name or {} in content.values()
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


class Group(NamedTuple):
    """The XML elements of one name at one path."""

    path: str
    members: list[Element]

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def structured(self) -> bool:
        return any(len(member) or member.keys() for member in self.members)

    def children(self) -> list["Group"]:
        by_name = defaultdict(list)
        for member in self.members:
            for element in member:
                by_name[local_name(element.tag)].append(element)
        return [Group(f"{self.path}/{name}", found) for name, found in by_name.items()]


def find_xml_records(root: Element) -> str | None:
    """The records' path: `.` for one row, None when there are none."""
    root_name = local_name(root.tag)
    path = vocabulary.KNOWN_XML_ROOTS.get(root_name, _SDMX)
    if root.find(path.replace("/", "/{*}")) is not None:
        return path
    if root_name == "ListBucketResult" and root.find("{*}CommonPrefixes") is not None:
        raise ambiguous_records(["./Contents", "./CommonPrefixes"])
    if root_name in ("rss", "ListBucketResult") or root.tag == f"{_ATOM}feed":
        return None
    return "." if root.tag == f"{_ATOM}entry" else _find_likeliest(root)


def is_one_xml_record(root: Element) -> bool:
    """Whether a root without a group of records is surely data, and no empty envelope."""
    top = Group(".", [root])
    return _has_own_id(top) or any(len(group.members) > 1 for group in top.children())


def _find_likeliest(root: Element) -> str | None:
    top = Group(".", [root])
    found = sorted(_groups_in(top, local_name(root.tag)), key=lambda c: (c[0], -len(c[1].members)))
    if not found:
        return _find_single_record(top)
    # An `item` or `row` is the record even beside a larger group of something else.
    usual = [(r, g) for r, g in found if r < _TEXTS and folded(g.name) in vocabulary.XML_RECORDS]
    found = usual or found
    rank, best = found[0]
    equal = [g.path for r, g in found if r == rank and len(g.members) == len(best.members)]
    if rank == _IDENTIFIED and _is_beside_empty_list(best):
        return None
    # A lone element, such as an order's customer, is a field of a record that has an id or a name.
    in_identified = folded(best.name) not in vocabulary.XML_RECORDS and _has_own_id(top)
    in_named = rank == _IDENTIFIED and _has_named_parent(best)
    is_field = len(best.members) == 1 and (in_identified or in_named)
    if is_field or (rank == _TEXTS and _has_other_fields(best)):
        return _find_single_record(top)
    if len(equal) > 1:
        raise ambiguous_records(equal)
    return _innermost(best).path


def _groups_in(parent: Group, parent_name: str) -> Iterator[tuple[int, Group]]:
    """The outermost groups that repeat, or whose names say that they would."""
    for group in parent.children():
        is_listed = _is_plural(parent_name, group.name) or parent_name == "ListIdentifiers"
        if folded(group.name) in vocabulary.NEVER_XML_RECORDS and not is_listed:
            continue
        named = is_listed or folded(group.name) in vocabulary.XML_RECORDS
        if not group.structured:
            if len(group.members) > 1 or _is_plural(parent_name, group.name):
                yield _TEXTS, group
        elif len(group.members) > 1:
            yield _REPEATED, group
        elif named or (_has_own_id(group) and not _holds_usual(group)):
            yield _NAMED if named else _IDENTIFIED, group
        elif group.path.count("/") < _DEEPEST_ENVELOPE:
            yield from _groups_in(group, group.name)


def _innermost(group: Group) -> Group:
    """Steps into elements that only bundle the real records, as ECB's days bundle currencies."""
    while len(children := group.children()) == 1 and (inner := children[0]).structured:
        # In a large response, the last member may be only half parsed.
        bundles = len(inner.members) > len(group.members) and all(map(len, group.members[:-1]))
        if not bundles or _has_own_id(group):
            break
        group = inner
    return group


def _find_single_record(group: Group) -> str | None:
    """Steps through wrappers to the one element with fields of its own."""
    while True:
        children = [
            g for g in group.children() if folded(g.name) not in vocabulary.NEVER_XML_RECORDS
        ]
        content = [g for g in children if g.structured or not is_envelope_name(g.name)]
        if vocabulary.is_paged(g.name for g in children):
            content = [g for g in content if g.structured]
        if len(content) != 1 or not content[0].structured or _has_own_id(group):
            break
        if group.path != "." and any(not is_envelope_name(k) for k in _attributes(group)):
            break
        group = content[0]
    element = group.members[0]
    fields = {folded(g.name): g.members[0].text for g in children}
    fields |= {folded(name): text for name, text in element.items()}
    has_zero_total = any((fields.get(name) or "").strip() == "0" for name in TOTALS)
    filled = [g for g in content if g.structured or (g.members[0].text or "").strip()]
    empty_list = any(_PLURAL.search(g.name) for g in content if g not in filled)
    is_empty = has_zero_total or (empty_list and all(g.structured for g in filled))
    if is_empty and not _has_own_id(group):
        return None
    own = [name for name in _attributes(group) if not is_envelope_name(name)]
    is_list = re.search(r"(s|Set|List|Collection)$", local_name(element.tag)) and not len(element)
    if vocabulary.is_paged(fields.keys() - TOTALS) and not content:
        return None
    if filled or (element.text or "").strip() or (own and not is_list):
        return group.path
    # Nothing but names such as `status` or `count`: one row, unless they speak of paging.
    paging = any(re.search("next|more|truncated|page", name) for name in fields)
    return group.path if children and not content and not paging else None


def _has_named_parent(group: Group) -> bool:
    """Whether the parent has a `name` field, which makes it a record and not a page."""
    siblings = [local_name(e.tag) for e in group.members[0].getparent()]
    return "name" in map(folded, siblings) and not vocabulary.is_paged(siblings)


def _is_beside_empty_list(group: Group) -> bool:
    """Whether the element is beside an empty list, as S3's <Owner> is beside <Buckets/>."""
    leaves = [e for e in group.members[0].getparent() if not len(e)]
    filled = [e for e in leaves if (e.text or "").strip()]
    has_fields = any(not is_envelope_name(local_name(e.tag)) for e in filled)
    return not has_fields and any(_PLURAL.search(e.tag) for e in leaves if e not in filled)


def _has_other_fields(group: Group) -> bool:
    """Whether repeated texts, such as phone numbers, are one field of a record among others."""
    for element in [group.members[0], *group.members[0].iterancestors()][:-1]:
        siblings = {local_name(e.tag) for e in element.getparent()}
        siblings.remove(local_name(element.tag))
        others = (name for name in siblings if folded(name) not in vocabulary.NEVER_XML_RECORDS)
        if not all(map(is_envelope_name, others)):
            return True
    return False


def _attributes(group: Group) -> list[str]:
    return [local_name(key) for key in group.members[0].attrib if "XMLSchema-instance" not in key]


def _has_own_id(group: Group) -> bool:
    leaves = [local_name(e.tag) for e in group.members[0] if not len(e)]
    return has_own_id(leaves + _attributes(group))


def _holds_usual(group: Group) -> bool:
    usual = vocabulary.XML_RECORDS | vocabulary.RECORD_LISTS
    return any(folded(inner.name) in usual for inner in group.children())


def _is_plural(parent: str, child: str) -> bool:
    parent, child = folded(parent), folded(child)
    endings = ("s", "es", "set", "list", "slist", "collection", "array")
    plurals = {child + ending for ending in endings} | {child[:-1] + "ies"}
    return parent in plurals | {f"arrayof{child}", f"list{child}s", f"listof{child}s"}
