"""Tells a server's echo of a row from its report, where the row has a column such as `error`."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from rest_connector.detect.failures import FAILED_STATUS, Fields, Sign, sign_of
from rest_connector.detect.vocabulary import RESULT_LISTS, RESULT_WRAPPERS, folded
from rest_connector.write.serialize import text_of


@lru_cache(maxsize=4096)
def is_named_like_a_sign(column: str) -> bool:
    steps = column.split(".")
    return any(map(sign_of, steps)) or folded(steps[-1]) in RESULT_WRAPPERS | RESULT_LISTS


def could_seem_a_failure(column: str, values: list[Any]) -> bool:
    """Whether an echo of these values could pass for a failure. That of most statuses can't."""
    if not {list, dict}.isdisjoint(map(type, values)):
        return True
    signs = set(filter(None, map(sign_of, column.split("."))))
    if signs == {Sign.STATUS}:
        return FAILED_STATUS.search("\n".join(map(str, set(values)))) is not None
    return bool(signs)


def is_echo(name: str, fields: Fields, sent: Fields) -> bool:
    """Whether the field `name` of a result only repeats the row that was `sent`."""
    others = {folded(column.partition(".")[0]) for column in sent if sent[column] is not None}
    others = {column for column in others if not sign_of(column)}
    is_bare = all(map(sign_of, fields)) and others and others.isdisjoint(map(folded, fields))
    if is_bare and sent.get(name) is not None:
        return False  # An echo would have the rest of the row too.
    own = list(_values_under(folded(name), dict(sent)))
    return bool(own) and set(_leaves(fields[name])) <= set(_leaves(own))


def _values_under(key: str, node: Any) -> Iterator[Any]:
    if isinstance(node, dict):
        for name, item in node.items():
            yield from [item] if key in map(folded, name.split(".")) else _values_under(key, item)
    elif isinstance(node, list):
        for item in node:
            yield from _values_under(key, item)


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield text_of(value).lower()
