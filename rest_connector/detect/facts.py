"""Gathers the values of a response that stand outside its records and may be about them.

The Link header is parsed by hand, because requests' `Response.links` misreads quoted parameters.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from rest_connector.detect import vocabulary
from rest_connector.detect.envelope import Envelope
from rest_connector.detect.key_meanings import (
    PAGING_WORDS,
    SIZE_NAMES,
    Meaning,
    Role,
    key_words,
    meaning_of,
    meaning_of_header,
    subject_of,
)
from rest_connector.detect.vocabulary import folded, has_own_id, words
from rest_connector.paths.xml_path import local_name

_PARAMETER = r"""\s*;\s*([^\s=;,]*)\s*(?:=\s*(?:"((?:[^"\\]|\\.)*)"|([^;,]*)))?"""
_LINK = re.compile(rf"<([^>]*)>((?:{_PARAMETER})*)")
_HEADER_PREFIX = re.compile(r"^(x-)?(wp-|pagination-)?", re.I)
_DEEPEST = 4
# A larger object is a lookup table.
_MOST_KEYS = 100
_POSITIONS = words("page currentpage pagenumber offset start startindex skip")
# Objects that count or describe something other than the rows.
_OTHER_TOPICS = words(
    "facet facets aggregations aggs shards clusters usage quota rate ratelimit throttle credits "
    "cost timing timings schema cache"
)
_MONEY = words("currency currencycode subtotal tax vat discount shipping")


class Fact(NamedTuple):
    """A value of the envelope or a header. `near` ones stand where paging facts usually do.

    An `own` one stands among the fields of a record, such as an order whose lines are the rows.
    """

    name: str
    value: Any
    keys: tuple[str | int, ...]
    near: bool = True
    header: bool = False
    meaning: Meaning = Meaning()
    own: bool = False

    def path(self, format: str) -> str:
        """The path that a setting would need to reach this value."""
        if self.header:
            return f"header:{self.keys[0]}"
        if format != "xml":
            return ".".join(map(str, self.keys))
        steps = "/".join(local_name(str(key)) for key in self.keys if key != "#text")
        return f"./{steps}".replace("/@", "@")


def next_link(header: str) -> str | None:
    """The next URL in a Link header."""
    for link in _LINK.finditer(header):
        # Sentry always has a next link, and says beside it whether that holds anything.
        if 'results="false"' in link[2]:
            continue
        relations = [
            quoted or bare
            for name, quoted, bare in re.findall(_PARAMETER, link[2])
            if name.lower() == "rel"
        ]
        # Only the first rel counts, and it may name several relations.
        if relations and "next" in relations[0].lower().replace("'", "").split():
            return link[1].strip()
    return None


def whole_number(value: Any) -> int | None:
    found = re.fullmatch(r"\s*(\d{1,18}|\d{1,3}(?:,\d{3}){1,5})(\.0*)?\s*", str(value))
    return int(found[1].replace(",", "")) if found else None


def header_facts(headers: Mapping[str, str]) -> Iterator[Fact]:
    for name, value in headers.items():
        if name.lower() == "content-range" and not value.startswith("bytes"):
            yield Fact("total", value.rpartition("/")[2], (name,), True, True, meaning_of("total"))
        elif name.lower() in ("x-pagination", "pagination"):
            # ASP.NET puts the paging facts in one header, as JSON.
            for key, inner in re.findall(r'"(\w+)"\s*:\s*(\d+|true|false)', value):
                yield Fact(folded(key), inner, (name,), True, True, meaning_of(key))
        elif (meaning := meaning_of_header(name)).role is not Role.NONE:
            short = "".join(key_words(name)[-len(meaning.words) :])
            is_vendors = meaning.role is not Role.CONTINUATION
            key = short if is_vendors else folded(_HEADER_PREFIX.sub("", name))
            yield Fact(key, value, (name,), True, True, meaning)


def envelope_facts(envelope: Envelope) -> Iterator[Fact]:
    """Those nearest the records first. What belongs to another list is left out."""
    for keys, level in envelope.places():
        below = envelope.trail[len(keys) : len(keys) + 1]
        beside = {name: value for name, value in level.items() if (name,) != below}
        of_results = {*map(folded, (*below, *level))} & (vocabulary.RECORD_LISTS - {"items"})
        own = has_own_id(level) and not of_results and not vocabulary.is_paged(level)
        yield from _Walk(envelope, beside).facts(beside, keys, True, own, 0)


class _Walk:
    """Goes through one of the objects around the records."""

    def __init__(self, envelope: Envelope, level: dict[str, Any]) -> None:
        self._trail, self._is_record = envelope.trail, envelope.is_record
        lists = [] if self._is_record else [n for n, v in level.items() if _is_list_of_rows(n, v)]
        self._other_lists = set(map(subject_of, lists)) - {
            frozenset(),
            *map(subject_of, self._trail),
        }

    def facts(
        self, node: dict[str, Any], keys: tuple[str | int, ...], near: bool, own: bool, depth: int
    ) -> Iterator[Fact]:
        for name, value in node.items():
            if name == "#text" or self._names_another_list(name):
                continue
            if folded(name) in _MONEY or (folded(name) == "total" and _has_money(node)):
                continue
            path = (*keys, name)
            text = value.get("#text", value) if isinstance(value, dict) else value
            yield Fact(folded(name), text, path, near, False, meaning_of(name), own)
            if isinstance(value, dict | list) and depth < _DEEPEST:
                yield from self._inside(name, value, path, near, own, depth)

    def _inside(
        self, name: str, value: Any, path: tuple[str | int, ...], near: bool, own: bool, depth: int
    ) -> Iterator[Fact]:
        key, said = folded(name), meaning_of(name)
        if said.words & _OTHER_TOPICS:
            return
        is_holder = vocabulary.holds_paging(name) or bool(said.words & PAGING_WORDS)
        is_holder = is_holder or (depth > 0 and key in vocabulary.LIKELY_LISTS)
        most = None if key in ("link", "links") else 20
        items = enumerate(value[:most]) if isinstance(value, list) else [(None, value)]
        for position, item in items:
            if not isinstance(item, dict) or len(item) > _MOST_KEYS:
                continue
            inner = path if position is None else (*path, position)
            if link := _related_next(item):
                yield Fact("next", link[1], (*inner, link[0]), near, False, meaning_of("next"), own)
            elif is_holder:
                is_paging = bool(said.words & PAGING_WORDS)
                yield from self.facts(item, inner, near, own and not is_paging, depth + 1)
            elif position is None and not has_own_id(item) and not self._is_another_list(item):
                is_near = near and _describes_a_page(item)
                yield from self.facts(item, inner, is_near, own, depth + 1)

    def _names_another_list(self, name: str) -> bool:
        """As `total_users` does beside `users`, and OData's `Users@odata.count`."""
        owner, annotates, _ = name.partition("@odata.")
        if annotates and owner and self._trail:
            return owner not in self._trail
        return subject_of(name) in self._other_lists

    def _is_another_list(self, node: dict[str, Any]) -> bool:
        # Where the response is taken for one row, a list in it that goes on is still rows unread.
        return not self._is_record and any(_is_list_of_rows(*pair) for pair in node.items())


def _is_list_of_rows(name: str, value: Any) -> bool:
    if not isinstance(value, list) or folded(name) in vocabulary.NEVER_RECORDS:
        return False
    if folded(name) in vocabulary.LIKELY_LISTS:
        return True
    return bool(value) and isinstance(value[0], dict) and not re.search("filter|sort", folded(name))


def _has_money(node: dict[str, Any]) -> bool:
    """Beside a currency or a tax, `total` is an amount, unless a page is described there too."""
    names = set(map(folded, node))
    return bool(names & _MONEY) and not names & (_POSITIONS | SIZE_NAMES)


def _describes_a_page(node: dict[str, Any]) -> bool:
    """Whether an object holds two kinds of paging facts, whatever its own name."""
    roles = {meaning_of(name).role for name in node} - {Role.NONE, Role.COUNT, Role.CURSOR}
    return len(roles) + any(folded(name) in _POSITIONS for name in node) > 1


def _related_next(item: dict[str, Any]) -> tuple[str, Any] | None:
    """The URL in an entry such as {"rel": "next", "href": ...}."""
    facts = {
        # FHIR's XML has each value in an attribute.
        folded(name): (name, value.get("@value") if isinstance(value, dict) else value)
        for name, value in item.items()
    }
    relation = facts.get("rel") or facts.get("relation")
    if relation and "next" in re.findall(r"[\w-]+", str(relation[1]).lower()):
        return next((facts[name] for name in ("href", "url", "uri", "text") if name in facts), None)
    return None
