"""Tells a plain list of values, such as `101, 102, 103`, from a table, and splits it."""

import itertools
import re
from collections.abc import Iterable, Iterator

from rest_connector.detect.vocabulary import folded

_SAMPLED_LINES = 100
_QUOTED = r""""((?:[^"]|"")*)"|'([^']*)'|[“‘]([^“”‘’]*)[”’]"""
_ITEM = re.compile(rf"\s*(?:(?:{_QUOTED})(?=[\s,;]|$)|([^,;\t]+))")
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?(uu)?ids?)|.*[a-z]I[Dd]s?")
_ID = re.compile(r"(?=.*\d)[\w-]+")


def values_in(lines: Iterable[str], column: str, *, by_line: bool = False) -> Iterator[str] | None:
    """The values for `column`, less a header. None if the lines are a table, JSON or XML.

    `by_line` takes each of several lines whole, whatever it holds.
    """
    rest = filter(None, map(str.strip, lines))
    head = list(itertools.islice(rest, _SAMPLED_LINES))
    if by_line:
        head = head[1:] if head[:1] == [column] and head[1:] else head
        values = _split(head[0], at_spaces=True) if len(head) == 1 else []
        is_list = len(values) > 1 and all(map(_ID.fullmatch, values))
        return iter(values) if is_list else itertools.chain(head, rest)
    if not head or head[0].startswith(("{", "[", "<", "sep=")):
        return None
    first, *others = _split(head[0], at_spaces=len(head) == 1) or [""]
    has_header = _is_header(first.removesuffix(":"), column)
    if has_header and others:
        # As in "id, 101, 102". Other words would be the names of more columns.
        is_list = len(head) == 1 and all(map(_ID.fullmatch, others))
        return iter(others) if is_list else None
    body = head[1:] if has_header else head
    rows = [_split(line) for line in body]
    if not has_header and _is_table(body, rows, column):
        return None
    if has_header and not (rows and (first != column or _has_lists(body, column))):
        return None
    # Under another name, "SW1A 1AA" is one value.
    at_spaces = not has_header or bool(_ID_NAME.fullmatch(column))
    are_words = len(body) == 1 and len(rows[0]) == 1 and bool(_ID_NAME.fullmatch(column))
    if at_spaces and not (are_words and not has_header):
        words = (word for line in body for word in _split(line, at_spaces=True))
        at_spaces = all(map(_ID.fullmatch, words)) or body[0][0] in "\"'“‘"
    return (value for line in itertools.chain(body, rest) for value in _split(line, at_spaces))


def bracketed_values(text: str) -> list[str] | None:
    """Those of a list that isn't JSON, as [007, 008], ['a', 'b'] and (1, 2) aren't."""
    found = re.fullmatch(r"\[([^\[\]{}]*)\]", text.strip())
    # Without a comma, parentheses may be part of a value.
    found = found or re.fullmatch(r"\((?=[^()]*,)([^()]*)\)", text.strip())
    return [v for line in found[1].splitlines() for v in _split(line, True)] if found else None


def _is_header(text: str, column: str) -> bool:
    is_named = folded(text) in (folded(column), f"{folded(column)}s")
    return text == column or bool(folded(text) and is_named) or _names_ids(text, column)


def _names_ids(text: str, column: str) -> bool:
    """Only `id` is so general that "Order ID" stands for it, or it for `order_id`."""
    are_ids = _ID_NAME.fullmatch(text) and _ID_NAME.fullmatch(column) and not re.search(r"\d", text)
    return bool(are_ids) and not {folded(text), folded(column)}.isdisjoint(("id", "ids"))


def _has_lists(lines: list[str], column: str) -> bool:
    """Below its own name, a line is a cell of CSV, such as 1,5 or "a; b", unless it lists ids."""
    if len(lines) == 1 and _ID_NAME.fullmatch(column):
        return True
    values = (value for line in lines for value in _split(line))
    return any(re.search(r"[,;](\s|$)", line) for line in lines) and all(map(_ID.fullmatch, values))


def _is_table(lines: list[str], rows: list[list[str]], column: str) -> bool:
    """A doubtful one counts, so that no name or other column is requested as a value."""
    cells = (cell.strip('" ') for row in rows for value in row for cell in value.split("|"))
    if column in cells or any(map(_ID_NAME.fullmatch, rows[0])):
        return True
    if len(rows) == 1:
        return False
    has_digits = [bool(re.search(r"\d", line)) for line in lines]
    if not has_digits[0] and all(has_digits[1:]):
        return True
    if lines[0].endswith((",", ";")) and not lines[-1].endswith((",", ";")):
        return False
    are_ids = all(_ID.fullmatch(value) for row in rows for value in row)
    return len(rows[0]) > 1 and (not are_ids or len(set(map(len, rows))) == 1)


def _split(line: str, at_spaces: bool = False) -> list[str]:
    values, at = [], 0
    while found := _ITEM.search(line, at):
        at, (double, single, curly, bare) = found.end(), found.groups()
        if bare is None:
            values.append(double.replace('""', '"') if double else single or curly)
        else:
            values += bare.split() if at_spaces else [bare.strip()]
    return list(filter(None, values))
