"""Recognises a list inside a record that says it is cut short."""

import functools
import re
from typing import Any

from rest_connector.detect.envelope import Envelope
from rest_connector.detect.facts import whole_number
from rest_connector.detect.paging import Signs
from rest_connector.detect.vocabulary import folded, has_own_id, is_envelope_name
from rest_connector.errors import IncompleteReadError
from rest_connector.paths.json_path import plain

_MAY_BE_SIGN = re.compile("next|more|total|count|pag|done|last|truncated|links|meta|cursor")
_AMOUNT = re.compile("price|amount|cost|total|value|qty|quantity")


def check_whole(holder: dict[str, Any], key: str, items: list[Any], place: str) -> None:
    """`holder` has `items` under `key`. `place` is the list's path within a record."""
    names = _possible_signs(tuple(holder), key, place == key)
    if not names:
        return
    facts = {short: plain(holder[name]) for name, short in names}
    signs = Signs(Envelope(facts | {key: []}, (key,)), {}, "", len(items))
    flag, token, total = signs.flag, signs.token, signs.total
    if flag and not flag.value:
        return
    is_next = token and token.name.startswith(("next", "odatanext"))
    sign = flag or signs.link or (token if is_next else None)
    is_larger = total and total.value > len(items)
    if not sign and total and is_larger and _counts_items(total.name, holder, key, items):
        sign = total
    if sign:
        raise IncompleteReadError(
            f"A record's list {place} is cut short, as its {sign.path('json')} shows.",
            hint="Read those items from their own endpoint, with `for_each`.",
        )


@functools.lru_cache(maxsize=256)
def _possible_signs(names: tuple[str, ...], key: str, in_record: bool) -> list[tuple[str, str]]:
    """The fields that may speak of the list, each with the name to judge it by."""
    annotations = [(n, n.removeprefix(key)) for n in names if n.startswith(f"{key}@")]
    others = [n for n in names if n != key and "@" not in n[1:] and _MAY_BE_SIGN.search(folded(n))]
    if in_record or has_own_id(names):
        # A record's own `total` or `next` is a field like any other.
        own = {"hasmore", f"hasmore{folded(key)}", f"{folded(key)}hasmore"}
        return annotations + [(name, "hasMore") for name in others if folded(name) in own]
    return annotations + [(name, name) for name in others]


def _counts_items(name: str, holder: dict[str, Any], key: str, items: list[Any]) -> bool:
    """A bare `total` may be a sum, as a cart's is."""
    if name not in ("total", "count"):
        return True
    if not all(is_envelope_name(other) for other in holder if other != key):
        return False
    first = plain(items[0]) if items else {}
    if not isinstance(first, dict):
        return whole_number(first) is None
    return name == "count" or not any(_AMOUNT.search(folded(field)) for field in first)
