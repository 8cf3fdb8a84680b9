"""Recognises an object that holds records under their ids or dates."""

import itertools
import re
from typing import Any

from rest_connector.detect.choice import are_alike
from rest_connector.detect.vocabulary import IDENTIFIER
from rest_connector.paths.json_path import child, opener_of, plain

_SAMPLE = 50
_NUMBER_OR_DATE = re.compile(r"-?\d[-\d/.:+ TZWQ]*")
_DATE = re.compile(r"\d{4}-\d\d")
# Letters and digits as no field's name has them: `address2` and `last30days` are names.
_OPAQUE = re.compile(r"(?![A-Za-z_-]*\d{1,3}[A-Za-z_-]*$)(?=.*\d)[\w.:/|@-]{4,}")
# Too many capitals among the small letters for a name in camel case.
_RANDOM = re.compile(r"(?=(?:[^a-z]*[a-z]){4})(?=(?:[^A-Z]*[A-Z]){6})[\w-]{16,22}")
_CODE = re.compile(r"[A-Z][A-Z\d.:/_-]+")


def is_keyed(node: dict[str, Any]) -> bool:
    """Whether the values are like objects, or lists of them, under ids or dates."""
    if len(node) > 1 and all(is_dated_list(key, value) for key, value in node.items()):
        items = [item for key in node for item in child(node, key)[:_SAMPLE]]
        return bool(items) and all(opener_of(item) == b"{" for item in items)
    node = without_index(node)
    if any(opener_of(value) != b"{" for value in node.values()):
        return False
    # Words are ids only if the objects say so. Asking the first spares parsing an ordinary one.
    first = next(iter(node), None)
    if first is None or not (any(map(_may_be_id, node)) or _has_as_id(child(node, first), first)):
        return False
    if len(node) == 1:
        fields = child(node, first)
        return bool(fields) and _is_id(first, fields, has_others=False)
    sample = {key: plain(node[key]) for key in itertools.islice(node, _SAMPLE)}
    ids = sum(_is_id(key, fields, has_others=True) for key, fields in sample.items())
    return 2 * ids > min(len(node), _SAMPLE) and are_alike(list(map(set, sample.values())))


def is_dated_list(key: str, value: Any) -> bool:
    return opener_of(value) == b"[" and _DATE.match(key) is not None


def without_index(node: dict[str, Any]) -> dict[str, Any]:
    """Leaves out a list that only repeats the other keys, as PubMed's `uids` does."""
    others = list(itertools.islice((k for k, v in node.items() if opener_of(v) != b"{"), 2))
    if len(others) != 1 or opener_of(node[others[0]]) != b"[":
        return node
    rest = {key: value for key, value in node.items() if key != others[0]}
    # Objects under ordinary names have no index, and the list may be a long one of records.
    if not rest or not all(map(_may_be_id, rest)) or len(child(node, others[0])) != len(rest):
        return node
    return rest if set(map(str, plain(node[others[0]]))) == set(rest) else node


def _may_be_id(key: str) -> bool:
    return not re.fullmatch(r"[A-Z]?[a-z_]+([A-Z][a-z]+)*", key)


def _has_as_id(fields: dict[str, Any], key: str) -> bool:
    ids = (value for name, value in fields.items() if IDENTIFIER.fullmatch(name))
    return any(not opener_of(value) and plain(value) == key for value in ids)


def _is_id(key: str, fields: dict[str, Any], has_others: bool) -> bool:
    if _NUMBER_OR_DATE.fullmatch(key) or _OPAQUE.fullmatch(key):
        return True
    if has_others and _RANDOM.fullmatch(key):
        return True
    if _has_as_id(fields, key):
        return True
    # Capitals make a code, such as a currency's, unless this API writes every name so.
    return has_others and bool(_CODE.fullmatch(key)) and not all(map(str.isupper, fields))
