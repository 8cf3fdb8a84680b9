"""Turns a list of name and value pairs into an object, whose fields then become columns."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rest_connector.errors import ParseError
from rest_connector.formats.xml_values import TEXT
from rest_connector.paths.xml_path import local_name
from rest_connector.table.batch import value_as_text

# These only order the guesses. Keys of any name are found by what they hold.
_NAME_WORDS = ("name", "key", "field", "fieldname", "attribute", "property", "label")
_VALUE_WORDS = ("value", "values", "val", TEXT)
_TYPE_WORDS = ("type", "datatype", "kind")
_NAME_KEY_HINT = 'If another key holds the names, give it in `pivot`, as in {"fields": "code"}.'

# The object that has the list, and the list's key there.
_Place = tuple[dict[str, Any], str]


class Pivoter:
    """`name_keys` gives each list's path the key that holds its names, once that is known."""

    def __init__(
        self, name_keys: Mapping[str, str | None], is_excluded: Callable[[str], bool]
    ) -> None:
        self._is_excluded = is_excluded
        self.name_keys = dict(name_keys)
        self.unseen = set(name_keys)

    def pivot(self, rows: list[Any], is_xml: bool, before: int, noun: str) -> None:
        """Changes the rows in place. `before` counts the earlier ones, and errors say `noun`."""
        for path in self.name_keys:
            lists = [
                (number, holder, key, _items(holder[key], is_xml))
                for number, row in enumerate(rows, before + 1)
                for holder, key in _places(row, path, is_xml)
            ]
            if lists:
                self.unseen.discard(path)
            name_key = self.name_keys[path] or _find_name_key([items for *_, items in lists])
            self.name_keys[path] = name_key
            for number, holder, key, items in lists:
                try:
                    holder[key] = _as_object(items, name_key, path, self._is_excluded) or None
                except ParseError as problem:
                    raise problem.at(f"{noun} {number:,}") from None


def _places(node: Any, path: str, is_xml: bool) -> Iterator[_Place]:
    if type(node) is list:
        for item in node:
            yield from _places(item, path.removeprefix("*."), is_xml)
    for key in node if type(node) is dict else ():
        for shown in {key, local_name(key)} if is_xml else (key,):
            if path == shown:
                yield node, key
            elif path.startswith(f"{shown}."):
                yield from _places(node[key], path[len(shown) + 1 :], is_xml)
            elif path.startswith("*."):
                yield from _places(node[key], path[2:], is_xml)


def _items(value: Any, is_xml: bool) -> list[Any]:
    if is_xml and type(value) is dict and len(value) == 1:
        # An element that only wraps the pairs.
        [inner] = value.values()
        value = inner if type(inner) in (list, dict) else value
    if type(value) is list:
        return [item for item in value if item is not None]
    if value in (None, {}, ""):
        return []
    # XML doesn't mark a list of one item. In JSON, what isn't a list is refused as no pair.
    return [value if is_xml else None]


def _word(key: str) -> str:
    return local_name(key).lstrip("@").lower().replace("_", "")


def _find_name_key(lists: list[list[Any]]) -> str | None:
    """Names are text or ids that every pair has, and that come again in record after record."""
    groups = [[item for item in items if type(item) is dict] for items in lists]
    pairs = [pair for group in groups for pair in group]
    keys = list(dict.fromkeys(key for pair in pairs for key in pair))

    def rank(key: str) -> tuple[Any, ...]:
        word, kinds = _word(key), {type(pair.get(key)) for pair in pairs}
        each = [{value_as_text(pair.get(key)) for pair in group} for group in groups]
        recurring = sum(map(len, each)) - len(set().union(*each))
        return (
            word in _VALUE_WORDS,
            _NAME_WORDS.index(word) if word in _NAME_WORDS else len(_NAME_WORDS),
            not kinds <= {str, int},
            "value" in word,
            word in _TYPE_WORDS,
            -recurring,
            kinds != {str},
        )

    return min(keys, key=rank, default=None)


def _as_object(
    items: list[Any], name_key: str | None, path: str, is_excluded: Callable[[str], bool]
) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for position, item in enumerate(items, 1):
        if type(item) is list and len(item) == 2:
            name, rest = item[0], {"value": item[1]}
        elif type(item) is dict:
            name, rest = item.get(name_key), {k: v for k, v in item.items() if k != name_key}
        else:
            raise ParseError(f"{path} is no list of name and value pairs.", hint="Check `pivot`.")
        if type(name) not in (str, int) or name == "":
            detail = f"Item {position:,} of {path} has no name in {name_key or 'first place'}."
            raise ParseError(detail, hint=_NAME_KEY_HINT)
        value_key = _find_value_key(rest)
        named: dict[str, Any] = {str(name): rest.pop(value_key) if value_key else None}
        if not value_key and rest:
            named[str(name)] = rest
        else:
            # What else a pair holds, such as a unit, gets a column beside the value's.
            named |= {f"{name}.{key}": value for key, value in rest.items() if value is not None}
        # A repeat loses nothing if its column is left out, and an error would show the name.
        if not fields.keys().isdisjoint(named) and not is_excluded(f"{path}.{name}"):
            raise ParseError(
                f"Item {position:,} of {path} repeats the name {name!r}.",
                hint=f"To keep both, give each item a row with `explode`. {_NAME_KEY_HINT}",
            )
        fields |= named
    return fields


def _find_value_key(rest: dict[str, Any]) -> str | None:
    """None if several keys could be it. Then each of them becomes a column."""
    plain = [key for key in rest if _word(key) in _VALUE_WORDS]
    # Such as stringValue and intValue, of which one is filled.
    typed = [key for key in rest if "value" in _word(key)]
    filled = [key for key in typed if rest[key] is not None] or typed[:1]
    others = [key for key in rest if _word(key) not in _TYPE_WORDS]
    but_ids = [key for key in others if _word(key) != "id"]
    return next((keys[0] for keys in (plain, filled, others, but_ids) if len(keys) == 1), None)
