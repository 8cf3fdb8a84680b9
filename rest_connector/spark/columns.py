"""One schema for all partitions: the user's, or the one that a sample gave.

What Spark's types can't say travels from a read to a write in the columns' metadata, so that rows
go back in the shape that they came in, as with `write(read())`.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.config import ResponseFields
from rest_connector.errors import ConfigError, ParseError
from rest_connector.read import ReadArguments, Reader, new_reader
from rest_connector.read.findings import check_names, log_warnings, report_of, shape_of
from rest_connector.read.proved_paging import ProvedPaging
from rest_connector.read.steps import Steps
from rest_connector.spark.cast import (
    NestedBuilder,
    TypeMismatch,
    cast_column,
    check_case,
    check_not_null,
)
from rest_connector.spark.job import SparkJob
from rest_connector.table import JSON, Batch, Schema
from rest_connector.table.batch import texts_of, values_of
from rest_connector.table.columns import usual_name
from rest_connector.table.frame import REPORT

_SAMPLE_HINT = (
    "The schema came from a sample: name the column in `dtypes`, raise `sample_rows`, "
    "or give a schema."
)
_TYPE_HINT = "Give it another type in the schema; string holds any value."
_IGNORE_HINT = "To leave it out, set `other_columns` to ignore."

# Metadata by column: `json` if its text is JSON, its `keys`, and XML's `namespaces`.
ColumnMetadata = Mapping[str, Mapping[str, Any]]


class Sampled(NamedTuple):
    """`settled`: the sample went far enough to find any paging, which is then `proved`."""

    types: Schema
    metadata: ColumnMetadata
    proved: ProvedPaging | None
    settled: bool


def sampled(job: SparkJob, arguments: ReadArguments, rows: int) -> Sampled:
    """The types of the first rows. Each partition starts from a copy, so all agree."""
    if not job.has_secret_here():
        raise ConfigError(
            "The driver reads a sample to find the schema, and lacks the secret that secret_env, "
            "secret_file or refresh_token_file names, or the variable of an {{env:NAME}}.",
            hint="Set it there too, before Spark starts, or give a schema.",
        )
    with job.session() as session:
        limit = Reader(job.settings, session, arguments).options.limit
        reader = new_reader(job.settings, session, {**arguments, "limit": min(rows, limit or rows)})
        with reader:
            batches = [batch for step in Steps(reader) for batch in step.batches]
            types = _observe_all(reader.schema("arrow"), batches)
            check_names(reader, types)
            log_warnings(reader, types)
            report = report_of(reader, types)
            # Text that is still untyped, or too long for Spark's decimals, is kept as it came.
            is_text = any(batch.source != "json" for batch in batches)
            as_text = {
                field.name: "string"
                for field in types.arrow
                if pa.types.is_decimal256(field.type) or (is_text and field.type == pa.null())
            }
            if as_text:
                types = _observe_all(types.with_text(as_text), batches)
            # This pins the names, should a later column clash with one.
            types.table(batches)
    settled = report["ended"] != "limit" or report["pages"] > 1
    return Sampled(types, metadata_of(types.arrow, shape_of(reader, types)), reader.proved, settled)


def _observe_all(types: Schema, batches: list[Batch]) -> Schema:
    for batch in batches:
        types.observe(batch)
    return types


@dataclass(frozen=True)
class BatchConverter:
    """Turns one partition's batches into `schema`. `types` is this partition's own copy."""

    schema: pa.Schema
    types: Schema
    metadata: ColumnMetadata
    parsing: ResponseFields
    is_sampled: bool
    ignore_others: bool

    def convert(self, batch: Batch) -> pa.RecordBatch:
        try:
            self.types.observe(batch, count_rows=False)
            typed = self.types.convert(batch, first_row=None)
            found = dict(zip(typed.schema.names, typed.columns, strict=True))
            self._check_names(found, batch)
            if not self.schema:
                return typed.select([])
            columns = [self._convert_column(f, found.get(f.name), batch) for f in self.schema]
        except TypeMismatch as error:
            fix = "Add it to the schema." if error.is_new else _TYPE_HINT
            hints = [error.hint, _SAMPLE_HINT if self.is_sampled else fix]
            hints += [_IGNORE_HINT] if error.is_new else []
            raise ParseError(error.detail, hint=" ".join(hints).strip(), kind="dtypes") from None
        except ParseError as error:
            if self.is_sampled:
                raise
            hint = f"{error.hint_template or ''} {_TYPE_HINT}".strip()
            raise ParseError(error.detail, hint=hint, kind=error.kind) from None
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)

    def _check_names(self, found: Mapping[str, pa.Array], batch: Batch) -> None:
        names = set(self.schema.names)
        parents = {usual_name(name, batch.source) for name in batch.parents}
        own = names - parents
        objects = {outer for name in own for outer in _outer_names(name)}
        for name, cells in found.items():
            # An object that is null or empty here has its fields in other partitions.
            if name in names or (name in objects and _is_null_or_empty(cells)):
                continue
            if batch.source in ("json", "xml") and name not in parents:
                _check_shape(name, cells, own - objects, objects, is_xml=batch.source == "xml")
            if not self.ignore_others:
                raise TypeMismatch.of_name(name, self.types.unseen_dtypes)
            check_case(name, self.types.unseen_dtypes)

    def _convert_column(self, field: pa.Field, cells: pa.Array | None, batch: Batch) -> pa.Array:
        cells = pa.nulls(batch.rows) if cells is None else cells
        if cells.type == JSON and pa.types.is_nested(field.type) and not self.is_sampled:
            builder = NestedBuilder(batch.source, self.parsing.decimal, self.ignore_others)
            cells = builder.build(field.name, values_of(cells), field)
        if cells.type == pa.string() and self.metadata.get(field.name, {}).get("json"):
            _check_is_json(field.name, cells)
        cells = cast_column(field.name, cells, field.type, ignore_others=self.ignore_others)
        return check_not_null(field.name, cells, field)


def _check_shape(
    name: str, cells: pa.Array, leaves: set[str], objects: set[str], *, is_xml: bool
) -> None:
    """Refuses an extra column that holds a schema column's value, which would become null."""
    if name in objects and (pa.types.is_list(cells.type) or not is_xml):
        raise TypeMismatch(
            f"The schema has columns inside {name}, which some records have as no object."
        )
    for outer in leaves.intersection(_outer_names(name)):
        if not (is_xml and name.startswith(f"{outer}.@")):
            raise TypeMismatch(
                f"The records have {name}, so {outer} is an object.",
                hint="To keep it in one column, give it the type json in `dtypes`.",
            )


def _check_is_json(name: str, cells: pa.Array) -> None:
    """One plain value turns a column of JSON to text, in which "12" and 12 look the same."""
    texts = cells.drop_null()
    if len(texts):
        plain = max(0, pc.index(pc.match_substring_regex(texts, r"^[\[{]"), False).as_py())
        raise TypeMismatch.of_value(name, texts[plain].as_py(), "JSON lists and objects")


def _outer_names(name: str) -> list[str]:
    return [name[:end] for end, character in enumerate(name) if character == "."]


def _is_null_or_empty(cells: pa.Array) -> bool:
    if cells.null_count == len(cells):
        return True
    return cells.type == JSON and not pc.not_equal(texts_of(cells), "{}").true_count


def metadata_of(schema: pa.Schema, shape: Mapping[str, Any]) -> ColumnMetadata:
    """The metadata for each column. `shape` comes from `shape_of`."""
    metadata = {}
    for field in schema:
        facts = {
            "json": field.type == JSON,
            "keys": shape["column_keys"].get(field.name),
            "namespaces": shape["namespaces"],
            "kinds": shape.get("mixed_kinds", {}).get(field.name, {}).get("kinds"),
            # As JSON, since Spark's metadata has no lists of lists.
            "null_objects": [
                json.dumps(path)
                for path in shape.get("null_objects", ())
                if field.name.startswith(".".join([*path, ""]))
            ],
        }
        if any(facts.values()):
            metadata[field.name] = {name: fact for name, fact in facts.items() if fact}
    return metadata


def restored(rows: pa.Table, metadata: ColumnMetadata) -> pa.Table:
    """Gives rows from Spark the JSON types and the origin that a read's table has."""
    if not metadata:
        return rows
    for place, field in enumerate(rows.schema):
        is_text = field.type in (pa.string(), pa.large_string())
        if is_text and metadata.get(field.name, {}).get("json"):
            rows = rows.set_column(place, field.name, rows[place].cast(pa.json_(field.type)))
    origin = {
        "column_keys": {name: m["keys"] for name, m in metadata.items() if "keys" in m},
        "namespaces": {p: u for m in metadata.values() for p, u in m.get("namespaces", {}).items()},
        "null_objects": [
            json.loads(path) for m in metadata.values() for path in m.get("null_objects", ())
        ],
        # A sample can't show that no text in the column looks like one of its other kinds.
        "mixed_kinds": {
            name: {"kinds": m["kinds"], "also_text": m["kinds"]}
            for name, m in metadata.items()
            if "kinds" in m
        },
    }
    return rows.replace_schema_metadata({REPORT: json.dumps(origin)})
