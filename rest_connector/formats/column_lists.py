"""Records from an object that has a list for each column."""

from collections.abc import Iterator
from typing import Any

from rest_connector.detect.records import misplaced_records
from rest_connector.detect.vocabulary import NEVER_RECORDS, folded
from rest_connector.errors import ParseError, marked
from rest_connector.exact_json import MAX_DEPTH, too_deep
from rest_connector.messages import listed, printable
from rest_connector.paths.json_path import child, opener_of, plain


def rows_of(node: Any, path: str) -> list[dict[str, Any]]:
    """A record for each position in the lists. What else the object holds is no column."""
    if node in (None, {}, []):
        return []
    place = printable(f"at {path}" if path.strip(".") else "at the top")
    columns = dict(_columns(node)) if isinstance(node, dict) else {}
    if not columns:
        detail = f"There is no object with a list for each column {place}."
        raise misplaced_records(detail, hint="Check `records_path` and `records_orient`.")
    lengths = {len(cells): keys for keys, cells in reversed(columns.items())}
    if len(lengths) > 1:
        # One of each length comes first, so that a shortened list still shows the difference.
        names = dict.fromkeys([*(keys for keys in columns if keys in lengths.values()), *columns])
        sizes = listed([f"{'.'.join(k)} has {len(columns[k]):,}" for k in names], "and", 12)
        detail = printable(f"The lists {place} are of unequal length: {sizes}.")
        raise ParseError(detail, hint="Check `records_path` and `records_orient`.")
    rows: list[dict[str, Any]] = [{} for _ in range(next(iter(lengths)))]
    # In an object that also has single values, only a list of the right length is a column.
    columns = {k: cells for k, cells in _columns(node, mixed=True) if len(cells) == len(rows)}
    for (*outer, name), cells in columns.items():
        for row, cell in zip(rows, cells, strict=True):
            for key in outer:
                row = row.setdefault(key, {})
            row[name] = cell
    return rows


def beside_columns(node: dict[str, Any]) -> dict[str, Any]:
    """The object's other fields, such as a status or a cursor, as plain data."""
    taken = {keys[0] for keys, _ in _columns(node)}
    return {name: plain(value) for name, value in node.items() if name not in taken}


def needs_json(found: str) -> ParseError:
    detail = marked("The content is {}, and `records_orient` is for JSON.", found)
    hint = "Leave `records_orient` out."
    return ParseError(detail, hint=hint, suggested={"records_orient": None}, kind="records_orient")


def has_columns(node: Any) -> bool:
    return isinstance(node, dict) and any(_columns(node))


def _columns(
    node: dict[str, Any], keys: tuple[str, ...] = (), *, mixed: bool = False
) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    if len(keys) > MAX_DEPTH:
        raise too_deep()
    for name in node:
        value = child(node, name) if opener_of(node[name]) else None
        if isinstance(value, list) and (value or folded(name) not in NEVER_RECORDS):
            yield (*keys, name), value
        elif isinstance(value, dict) and (mixed or all(map(opener_of, value.values()))):
            yield from _columns(value, (*keys, name), mixed=mixed)
