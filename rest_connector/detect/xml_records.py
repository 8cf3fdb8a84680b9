"""Finds the records in an XML response."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from rest_connector.detect import vocabulary
from rest_connector.detect.json_records import ambiguous_records
from rest_connector.detect.vocabulary import XML_RECORDS, folded, has_own_id, is_envelope_name
from rest_connector.paths.xml_path import Element, local_name

_DEEPEST_ENVELOPE = 32
_PLURAL = re.compile("[^su]s$")
_SDMX = "./DataSet/Series/Obs"
_ATOM = "{http://www.w3.org/2005/Atom}"
# How likely a group is to be the records, the likeliest first.
_REPEATED, _NAMED, _IDENTIFIED, _TEXTS = range(4)


class Group(NamedTuple):
    """The elements of one name at one path."""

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
            for child in member:
                by_name[local_name(child.tag)].append(child)
        return [Group(f"{self.path}/{name}", found) for name, found in by_name.items()]


def find_records(root: Element) -> str | None:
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


def is_one_record(root: Element) -> bool:
    """Whether a root without a group of records is surely data, and no empty envelope."""
    top = Group(".", [root])
    return _has_own_id(top) or any(len(group.members) > 1 for group in top.children())


def _find_likeliest(root: Element) -> str | None:
    top = Group(".", [root])
    found = sorted(_candidates(top, local_name(root.tag)), key=lambda c: (c[0], -len(c[1].members)))
    if not found:
        return _find_single_record(top)
    # An `item` or `row` is the record even beside a larger group of something else.
    found = [c for c in found if c[0] < _TEXTS and folded(c[1].name) in XML_RECORDS] or found
    rank, best = found[0]
    equal = [g.path for r, g in found if r == rank and len(g.members) == len(best.members)]
    if rank == _IDENTIFIED and _is_beside_empty_list(best):
        return None
    # A lone element, such as an order's customer, is a field of a record that has an id or a name.
    in_identified = folded(best.name) not in XML_RECORDS and _has_own_id(top)
    in_named = rank == _IDENTIFIED and _has_named_parent(best)
    is_field = len(best.members) == 1 and (in_identified or in_named)
    if is_field or (rank == _TEXTS and _has_other_fields(best)):
        return _find_single_record(top)
    if len(equal) > 1:
        raise ambiguous_records(equal)
    return _innermost(best).path


def _candidates(parent: Group, parent_name: str) -> Iterator[tuple[int, Group]]:
    """The outermost groups that repeat, or whose names say that they would."""
    for group in parent.children():
        is_listed = _is_plural(parent_name, group.name) or parent_name == "ListIdentifiers"
        if folded(group.name) in vocabulary.NEVER_XML_RECORDS and not is_listed:
            continue
        named = is_listed or folded(group.name) in XML_RECORDS
        if not group.structured:
            if len(group.members) > 1 or _is_plural(parent_name, group.name):
                yield _TEXTS, group
        elif len(group.members) > 1:
            yield _REPEATED, group
        elif named or (_has_own_id(group) and not _holds_usual(group)):
            yield _NAMED if named else _IDENTIFIED, group
        elif group.path.count("/") < _DEEPEST_ENVELOPE:
            yield from _candidates(group, group.name)


def _innermost(group: Group) -> Group:
    """Steps into elements that only bundle the real records, as ECB's days bundle currencies."""
    while len(children := group.children()) == 1 and children[0].structured:
        inner = children[0]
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
    has_zero_total = any((fields.get(name) or "").strip() == "0" for name in vocabulary.TOTALS)
    filled = [g for g in content if g.structured or (g.members[0].text or "").strip()]
    empty_list = any(_PLURAL.search(g.name) for g in content if g not in filled)
    is_empty = has_zero_total or (empty_list and all(g.structured for g in filled))
    if is_empty and not _has_own_id(group):
        return None
    own = [name for name in _attributes(group) if not is_envelope_name(name)]
    is_list = re.search(r"(s|Set|List|Collection)$", local_name(element.tag)) and not len(element)
    if vocabulary.is_paged(fields.keys() - vocabulary.TOTALS) and not content:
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
        siblings = {local_name(child.tag) for child in element.getparent()}
        siblings.remove(local_name(element.tag))
        others = (name for name in siblings if folded(name) not in vocabulary.NEVER_XML_RECORDS)
        if not all(map(is_envelope_name, others)):
            return True
    return False


def _attributes(group: Group) -> list[str]:
    return [local_name(key) for key in group.members[0].attrib if "XMLSchema-instance" not in key]


def _has_own_id(group: Group) -> bool:
    leaves = [local_name(child.tag) for child in group.members[0] if not len(child)]
    return has_own_id(leaves + _attributes(group))


def _holds_usual(group: Group) -> bool:
    usual = XML_RECORDS | vocabulary.RECORD_LISTS
    return any(folded(child.name) in usual for child in group.children())


def _is_plural(parent: str, child: str) -> bool:
    parent, child = folded(parent), folded(child)
    endings = ("s", "es", "set", "list", "slist", "collection", "array")
    plurals = {child + ending for ending in endings} | {child[:-1] + "ies"}
    return parent in plurals | {f"arrayof{child}", f"list{child}s", f"listof{child}s"}
