"""Finds the records in an XML response."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from rest_connector.detect import choice, vocabulary
from rest_connector.detect.facts import whole_number
from rest_connector.detect.records import ambiguous_records
from rest_connector.detect.vocabulary import TOTALS, folded, has_own_id, is_envelope_name
from rest_connector.paths.xml_path import Element, local_name

_DEEPEST_ENVELOPE = 32
_SAMPLE = 100
# How likely a group of XML elements is to be the records, the likeliest first.
_REPEATED, _NAMED, _IDENTIFIED, _TEXTS = range(4)
_PLURAL = re.compile("[^su]s$")
_SDMX = "./DataSet/Series/Obs"
_ATOM = "{http://www.w3.org/2005/Atom}"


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
