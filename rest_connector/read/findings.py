"""What a finished read has to tell: its report, warnings, and names that matched nothing."""

import logging
from collections.abc import Collection
from typing import Any

from rest_connector.errors import ConfigError, marked
from rest_connector.messages import listed, nearest
from rest_connector.read.reader import Reader
from rest_connector.table import Schema
from rest_connector.table.explode import explode_hint

log = logging.getLogger(__name__)


def check_names(reader: Reader, schema: Schema) -> None:
    """A column that an argument names and no record has is a mistake."""
    check_shaping(reader, schema)
    check_dtypes_and_explode(reader, schema)


def check_shaping(reader: Reader, schema: Schema, stored: Collection[str] = ()) -> None:
    """`stored` has the columns of a table that earlier reads filled, by their own names."""
    if reader.rows:
        reader.shaper.check_names(schema, reader.runs.ended == "limit", stored)


def check_dtypes_and_explode(reader: Reader, schema: Schema) -> None:
    if not reader.rows or reader.runs.ended == "limit":
        return
    columns = [name for name in schema.final_names if name not in schema.unseen_dtypes]
    # A list that is empty today gives no columns for its items, and in XML no element.
    in_lists = tuple(f"{name.removesuffix('.*')}." for name in reader.options.explode)
    is_xml = reader.layout.format == "xml"
    unexploded = sorted(set(reader.exploder.unseen) - reader.options.shaping.optional)
    unseen = {
        "dtypes": [name for name in schema.unseen_dtypes if not name.startswith(in_lists)],
        "explode": [name for name in unexploded if not is_xml or nearest(name, columns)],
    }
    for argument, names in unseen.items():
        if names:
            detail = f"{argument} names {names[0]}, and no record has that column."
            known = nearest(names[0], columns) or f" They have {listed(columns, 'and')}."
            raise ConfigError(detail + known, hint=explode_hint(names[0], columns))


def shape_of(reader: Reader, schema: Schema) -> dict[str, Any]:
    """What a write needs to send the rows in the shape that they came in."""
    namespaces = {prefix: uri for uri, prefix in reader.layout.prefixes.items() if prefix}
    names = {"column_keys": schema.unusual_keys(), "namespaces": namespaces}
    return names | schema.lost_in_table()


def report_of(reader: Reader, schema: Schema) -> dict[str, Any]:
    """Plain data about the finished read."""
    runs, layout, proved = reader.runs, reader.layout, reader.proved
    redactor = reader.session.redactor
    state = None if runs.has_parents else reader.state
    return {
        "rows": reader.rows,
        "pages": reader.page_count or int(runs.current is not None),
        "requests": runs.sender.requests,
        "retries": runs.sender.retries,
        "total": state.latest_total if state else None,
        "ended": runs.ended,
        "paging": proved.masked_changes(reader.settings, redactor) if proved else {},
        "unproved_full_page": reader.unproved_full_page and not proved,
        "format": layout.format,
        "encoding": layout.encoding,
        "records_path": layout.records_path or None,
        "csv_delimiter": layout.delimiter,
        "skipped_lines": _skipped_lines(reader),
        "ambiguous_columns": schema.ambiguous,
        "accepted_statuses": runs.accepted,
        **({"windows": reader.windows.count} if reader.windows else {}),
    } | shape_of(reader, schema)


def log_warnings(reader: Reader, schema: Schema) -> None:
    """Tells of the lines that a finished read skipped, and the numbers that it left as text."""
    if skipped := _skipped_lines(reader):
        log.warning("Skipped above the CSV header: %s", listed(map(repr, skipped), "and"))
    if schema.ambiguous:
        log.warning(
            marked(
                "Left as text, since the numbers read two ways: {}. "
                "Set `decimal` to point or comma.",
                listed(map(repr, schema.ambiguous), "and"),
            )
        )


def _skipped_lines(reader: Reader) -> list[str]:
    return list(map(reader.session.redactor.text, reader.layout.skipped_lines))
