"""Finds the records in a JSON or XML response."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from rest_connector.detect import choice, vocabulary
from rest_connector.detect.keyed import is_keyed, without_index
from rest_connector.detect.paging import whole_number
from rest_connector.detect.vocabulary import TOTALS, folded, has_own_id, is_envelope_name
from rest_connector.errors import ParseError
from rest_connector.exact_json import encode
from rest_connector.messages import listed
from rest_connector.paths.json_path import child, descend, open_text, opener_of, plain
from rest_connector.paths.xml_path import Element, local_name

_DEEPEST_ENVELOPE = 32
# How likely a JSON list is to be the records, the likeliest first.
_USUAL, _LIKELY, _USUAL_BUT_EMPTY, _OTHER, _KEYED, _EMPTY, _SCALARS = range(7)
_SAMPLE = 100
_MANY_FIELDS = 5
# How likely a group of XML elements is to be the records, the likeliest first.
_REPEATED, _NAMED, _IDENTIFIED, _TEXTS = range(4)
_PLURAL = re.compile("[^su]s$")
_SDMX = "./DataSet/Series/Obs"
_ATOM = "{http://www.w3.org/2005/Atom}"


class Candidate(NamedTuple):
    rank: int  # lower is better
    keys: tuple[str, ...]
    items: list[Any]
    is_named: bool = False  # like the request's path
    is_table: bool = False  # a list of its columns stands beside it

    @property
    def path(self) -> str:
        return ".".join((*self.keys, "*") if self.rank == _KEYED else self.keys)


def ambiguous_records(paths: Iterable[str]) -> ParseError:
    detail = f"The records could be at {listed(paths)}."
    return ParseError(detail, hint="Set `records_path` to one.", kind="records_path")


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


def _choose(found: list[Candidate], top: dict[str, Any]) -> str:
    """Among the lists of the best rank: by the announced total, and failing that by size."""
    best = [c for c in found if c.rank == found[0].rank]
    if best[0].rank == _KEYED:
        best = [c for c in best if c.keys and folded(c.keys[0]) in vocabulary.LIKELY_LISTS] or best
    empty = [c for c in found if c.rank == _EMPTY and found[0].rank >= _OTHER]
    empty = [c for c in empty if not vocabulary.NOTICES.fullmatch(folded(c.keys[-1]))]
    # A name such as `values` is weak evidence for a small list deep in the response.
    for rival in (c for c in found if c.rank == _OTHER and best[0].rank == _LIKELY):
        if all(len(rival.keys) < len(c.keys) for c in best):
            sizes = {c.path: _count_cells(c.items) for c in (*best, rival)}
            if choice.much_the_largest(sizes) == rival.path:
                raise ambiguous_records(sizes)
    # A few notes in a list, such as MediaWiki's `redirects`, may stand beside keyed records.
    keyed = [c for c in found if c.rank == _KEYED and best[0].rank == _OTHER]
    for rival in (c for c in keyed if c.keys[:-1] == best[0].keys[:-1]):
        if all(_count_cells(rival.items) > _count_cells(c.items) for c in best):
            raise ambiguous_records(c.path for c in (*best, rival))
    if len(best) == 1 and not empty:
        return best[0].path
    # Lists of one kind, such as `open` and `closed`, are each only a part of the records.
    shapes = {c.path: _field_names(c.items) for c in best}
    totals = {c.path: _totals_around(top, c.keys) for c in best}
    counted = [c for c in best if c.items and len(c.items) in totals[c.path]]
    cells = {c.path: _count_cells(c.items) for c in best}
    path = counted[0].path if len(counted) == 1 else choice.much_the_largest(cells)
    if path is None or any(
        choice.are_alike([shapes[path], shapes[p]]) for p in shapes if p != path
    ):
        raise ambiguous_records(cells)
    if len(counted) == 1:
        return path
    # The empty list may be the records, of which there are none today, unless a total denies it.
    keys = next(c.keys for c in best if c.path == path)
    beside = [c.path for c in empty if c.keys[:-1] == keys[:-1]]
    if beside and not any(totals[path]):
        raise ambiguous_records([*cells, *beside])
    if len(best) > 1:
        in_record = any(_is_detailed_record(descend(top, keys[:n])) for n in range(len(keys)))
        # A list is one cell however much it holds, so the text must be the longest too.
        if in_record or max(best, key=lambda c: len(encode(c.items))).path != path:
            raise ambiguous_records(cells)
        choice.warn_of_guess(path, cells)
    return path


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
    values = (v for level in levels + inner for n, v in level.items() if folded(n) in TOTALS)
    numbers = (whole_number(plain(value)) for value in values if not _is_container(value))
    return {number for number in numbers if number is not None}


def _lists_in(
    node: dict[str, Any], resource: str = "", keys: tuple[str, ...] = ()
) -> Iterator[Candidate]:
    """Every list or keyed object that could be the records, however deep."""
    is_named = bool(keys) and choice.is_named_for(resource, keys)
    could_be_keyed = is_keyed(node)
    if could_be_keyed and len(without_index(node)) > 1:
        yield Candidate(_KEYED, keys, list(node.values()), is_named)
        return
    found = list(_lists_below(node, resource, keys))
    # A lone key may just as well wrap a list of records.
    if could_be_keyed and (len(node) > 1 or not any(c.rank <= _KEYED for c in found)):
        found = [Candidate(_KEYED, keys, list(node.values()), is_named)]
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
    return is_collection or "jsonrpc" in node or vocabulary.is_paged(node)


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


def find_xml_records(root: Element, resource_path: str = "", warn: bool = False) -> str | None:
    """The records' path: `.` for one row, None when there are none. `warn` logs a guess."""
    root_name = local_name(root.tag)
    path = vocabulary.KNOWN_XML_ROOTS.get(root_name, _SDMX)
    if root.find(path.replace("/", "/{*}")) is not None:
        return path
    if root_name == "ListBucketResult" and root.find("{*}CommonPrefixes") is not None:
        raise ambiguous_records(["./Contents", "./CommonPrefixes"])
    if root_name in ("rss", "ListBucketResult") or root.tag == f"{_ATOM}feed":
        return None
    if root.tag == f"{_ATOM}entry":
        return "."
    return _find_likeliest(root, choice.resource_name(resource_path), warn)


def is_one_xml_record(root: Element) -> bool:
    """Whether a root without a group of records is surely data, and no empty envelope."""
    top = Group(".", [root])
    return _has_own_id(top) or any(len(group.members) > 1 for group in top.children())


def _find_likeliest(root: Element, resource: str, warn: bool) -> str | None:
    top = Group(".", [root])
    found = sorted(_groups_in(top, local_name(root.tag)), key=lambda c: (c[0], -len(c[1].members)))
    if not found:
        return _find_single_record(top)
    lists = [(rank, group) for rank, group in found if rank < _IDENTIFIED]
    named = [(r, g) for r, g in lists if choice.is_named_for(resource, g.path.split("/"))]
    # An `item` or `row` is the record even beside a larger group of something else.
    usual = [(r, g) for r, g in found if r < _TEXTS and folded(g.name) in vocabulary.XML_RECORDS]
    counted = [(r, g) for r, g in lists if len(g.members) in _xml_totals(g)]
    if not named and not _has_own_id(top) and _has_empty_list_named(top, resource):
        return None
    found = named or usual or (counted if len(counted) == 1 else found)
    rivals = {group.path: group for rank, group in found if rank == found[0][0]}
    cells = {path: _count_xml_cells(g) for path, g in rivals.items()} if len(rivals) > 1 else {}
    if cells and found[0][0] == _REPEATED and (largest := choice.much_the_largest(cells)):
        found = [(_REPEATED, rivals[largest])]
    rank, best = found[0]
    equal = [g.path for r, g in found if r == rank and len(g.members) == len(best.members)]
    if rank == _IDENTIFIED and _is_beside_empty_list(best):
        return None
    # A lone element, such as an order's customer, is a field of a record that has an id or a name.
    in_identified = folded(best.name) not in vocabulary.XML_RECORDS and _has_own_id(top)
    in_named = rank == _IDENTIFIED and _has_named_parent(best)
    is_field = len(best.members) == 1 and (in_identified or in_named)
    if is_field or (rank == _TEXTS and _has_other_fields(best) and not _is_counted_list(best)):
        return _find_single_record(top)
    if len(equal) > 1:
        raise ambiguous_records(equal)
    if warn and cells:
        choice.warn_of_guess(best.path, cells)
    return _innermost(best).path


def _xml_totals(group: Group) -> set[int]:
    """The totals that the elements around the group announce."""
    texts = []
    for holder in group.members[0].iterancestors():
        inner = [e for e in holder if len(e) and vocabulary.holds_paging(local_name(e.tag))]
        for level in (holder, *inner):
            fields = [*level.items(), *((e.tag, e.text) for e in level if not len(e))]
            texts += [text for name, text in fields if folded(name) in TOTALS]
    return {number for number in map(whole_number, texts) if number is not None}


def _count_xml_cells(group: Group) -> float:
    sample = group.members[:_SAMPLE]
    cells = sum(len(e.attrib) + (not len(e)) for member in sample for e in member.iter())
    return cells * len(group.members) / len(sample)


def _is_counted_list(group: Group) -> bool:
    """Whether texts are in a wrapper of their own, and a total that could count them is near."""
    wrapper = group.members[0].getparent()
    if not _is_plural(local_name(wrapper.tag), group.name) or wrapper.getparent() is None:
        return False
    in_record = _has_own_id(Group("", [wrapper.getparent()])) or _has_named_parent(
        Group("", [wrapper])
    )
    return not in_record and max(_xml_totals(group), default=0) >= len(group.members)


def _has_empty_list_named(top: Group, resource: str) -> bool:
    """Whether the list that the request asked for is there, as <orders/>."""
    empty = (
        g for g in top.children() if not g.structured and not (g.members[0].text or "").strip()
    )
    return any(_PLURAL.search(g.name) and choice.is_named_for(resource, [g.name]) for g in empty)


def _are_xml_links(group: Group) -> bool:
    members = group.members[:_SAMPLE]
    return all(choice.is_link([*m.attrib, *(e.tag for e in m)]) for m in members)


def _groups_in(parent: Group, parent_name: str) -> Iterator[tuple[int, Group]]:
    """The outermost groups that repeat, or whose names say that they would."""
    for group in parent.children():
        is_listed = _is_plural(parent_name, group.name) or parent_name == "ListIdentifiers"
        if folded(group.name) in vocabulary.NEVER_XML_RECORDS and not is_listed:
            continue
        if _are_xml_links(group):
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
    # <IdList> holds the ids of others.
    is_list_of_ids = _is_plural(local_name(group.members[0].tag), "id")
    return not is_list_of_ids and has_own_id(leaves + _attributes(group))


def _holds_usual(group: Group) -> bool:
    usual = vocabulary.XML_RECORDS | vocabulary.RECORD_LISTS
    return any(folded(inner.name) in usual for inner in group.children())


def _is_plural(parent: str, child: str) -> bool:
    parent, child = folded(parent), folded(child)
    endings = ("s", "es", "set", "list", "slist", "collection", "array")
    plurals = {child + ending for ending in endings} | {child[:-1] + "ies"}
    return parent in plurals | {f"arrayof{child}", f"list{child}s", f"listof{child}s"}
