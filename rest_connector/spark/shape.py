"""Carries what Spark's types can't say from a read to a write, in the columns' metadata.

So rows go back in the shape that they came in, as with `write(read())`.
"""

import json
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from rest_connector.table import JSON
from rest_connector.table.frame import REPORT

# Metadata by column: `json` if its text is JSON, its `keys`, and XML's `namespaces`.
Marks = Mapping[str, Mapping[str, Any]]


def marks_of(schema: pa.Schema, shape: Mapping[str, Any]) -> Marks:
    """The metadata for each column. `shape` comes from `Reader.shape`."""
    marks = {}
    for field in schema:
        facts = {
            "json": field.type == JSON,
            "keys": shape["column_keys"].get(field.name),
            "namespaces": shape["namespaces"],
        }
        if any(facts.values()):
            marks[field.name] = {name: fact for name, fact in facts.items() if fact}
    return marks


def restored(rows: pa.Table, marks: Marks) -> pa.Table:
    """Gives rows from Spark the JSON types and the origin that a read's table has."""
    if not marks:
        return rows
    for place, field in enumerate(rows.schema):
        is_text = field.type in (pa.string(), pa.large_string())
        if is_text and marks.get(field.name, {}).get("json"):
            rows = rows.set_column(place, field.name, rows[place].cast(pa.json_(field.type)))
    origin = {
        "column_keys": {name: mark["keys"] for name, mark in marks.items() if "keys" in mark},
        "namespaces": {p: u for m in marks.values() for p, u in m.get("namespaces", {}).items()},
    }
    return rows.replace_schema_metadata({REPORT: json.dumps(origin)})
