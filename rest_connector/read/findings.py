"""What a finished read has to tell the user: names that matched nothing, and what it left alone."""

import logging
from collections.abc import Collection

from rest_connector.errors import ConfigError, marked
from rest_connector.formats import Layout
from rest_connector.messages import listed, nearest
from rest_connector.table import Schema
from rest_connector.table.explode import explode_hint

log = logging.getLogger(__name__)


def check_unseen_names(
    schema: Schema, explode: Collection[str], unseen_lists: Collection[str], layout: Layout
) -> None:
    """Raises for a name in dtypes or explode that no record of a whole read has."""
    columns = [name for name in schema.final_names if name not in schema.unseen_dtypes]
    # A list that is empty today gives no columns for its items, and in XML no element.
    in_lists = tuple(f"{name.removesuffix('.*')}." for name in explode)
    is_xml, unexploded = layout.format == "xml", sorted(unseen_lists)
    unseen = {
        "dtypes": [name for name in schema.unseen_dtypes if not name.startswith(in_lists)],
        "explode": [name for name in unexploded if not is_xml or nearest(name, columns)],
    }
    for argument, names in unseen.items():
        if names:
            detail = f"{argument} names {names[0]}, and no record has that column."
            known = nearest(names[0], columns) or f" They have {listed(columns, 'and')}."
            raise ConfigError(detail + known, hint=explode_hint(names[0], columns))


def log_warnings(schema: Schema, skipped: list[str]) -> None:
    if skipped:
        log.warning("Skipped above the CSV header: %s", listed(map(repr, skipped), "and"))
    if schema.ambiguous:
        log.warning(
            marked(
                "Left as text, since the numbers read two ways: {}. "
                "Set `decimal` to point or comma.",
                listed(map(repr, schema.ambiguous), "and"),
            )
        )
