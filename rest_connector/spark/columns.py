"""One schema for all partitions: the user's, or the one that a sample gave."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.config import ResponseFields
from rest_connector.errors import ConfigError, ParseError
from rest_connector.messages import nearest
from rest_connector.read import ReadArguments, Reader
from rest_connector.spark.cast import TypeMismatch, check_case, fitted, storable
from rest_connector.spark.link import SparkJob
from rest_connector.spark.nested import Builder, dtype_for, required
from rest_connector.spark.shape import Marks, marks_of
from rest_connector.table import JSON, Batch, Schema
from rest_connector.table.column_names import usual_name
from rest_connector.table.json_column import text_of, values_of

SAMPLE_ROWS = 1000

_AFTER_A_SAMPLE = "The schema came from a sample: name the column in dtypes, raise sample_rows, or"
# By whether the schema was sampled, and whether the column is new to it.
_MENDS = {
    (True, True): f"{_AFTER_A_SAMPLE} give a schema. To leave it out, set other_columns to ignore.",
    (True, False): f"{_AFTER_A_SAMPLE} give a schema.",
    (False, True): "Add it to the schema. To leave it out, set other_columns to ignore.",
    (False, False): "Give it another type in the schema; string holds any value.",
}


def sampled(job: SparkJob, arguments: ReadArguments, rows: int) -> tuple[Schema, Marks]:
    """The types of the first rows. Every partition goes on from a copy, so all type alike."""
    if not job.has_secret_here():
        raise ConfigError(
            "The driver reads a sample to find the schema, and lacks the secret that secret_env or "
            "secret_file names. Set it there too, before Spark starts, or give a schema."
        )
    with job.client() as client:
        limit = Reader(job.settings, client, arguments).options.limit
        reading = Reader(job.settings, client, {**arguments, "limit": min(rows, limit or rows)})
        with reading:
            batches = [batch for step in reading.steps() for batch in step.batches]
            types = _observed(reading.schema("arrow"), batches)
            reading.check_names(types)
            reading.report(types)
            # Text that is still untyped, or too long for Spark's decimals, is kept as it came.
            is_text = any(batch.source != "json" for batch in batches)
            as_text = {
                field.name: "string"
                for field in types.arrow
                if pa.types.is_decimal256(field.type) or (is_text and field.type == pa.null())
            }
            dtypes = reading.options.dtypes | as_text
            types = _observed(Schema(job.settings.parsing, dtypes), batches) if as_text else types
            # This pins the names, should a later column clash with one.
            types.table(batches)
    return types, marks_of(types.arrow, reading.shape(types))


def promised(types: Schema) -> pa.Schema:
    return pa.schema({field.name: storable(field.type) for field in types.arrow})


def dtypes_for(schema: pa.Schema) -> dict[str, str]:
    return {field.name: dtype_for(field.name, field.type) for field in schema}


def _observed(types: Schema, batches: list[Batch]) -> Schema:
    for batch in batches:
        types.observe(batch)
    return types


@dataclass(frozen=True)
class BatchConverter:
    """Turns one partition's batches into `schema`. `types` is its own, and takes note of them."""

    schema: pa.Schema
    types: Schema
    marks: Marks
    parsing: ResponseFields
    is_sampled: bool
    ignore_others: bool

    def convert(self, batch: Batch) -> pa.RecordBatch:
        try:
            self.types.observe(batch)
            typed = self.types.convert(batch)
            found = dict(zip(typed.schema.names, typed.columns, strict=True))
            self._check_names(found, batch)
            if not self.schema:
                return typed.select([])
            columns = [self._column(field, found.get(field.name), batch) for field in self.schema]
        except TypeMismatch as misfit:
            raise ParseError(f"{misfit} {_MENDS[self.is_sampled, misfit.is_new]}") from None
        except ParseError as problem:
            # A partition doesn't know its rows' numbers in the whole read.
            message = re.sub(r" in row [\d,]+(?=, which is no )", "", str(problem))
            mend = "" if self.is_sampled else f" {_MENDS[False, False]}"
            raise ParseError(message + mend) from None
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)

    def _check_names(self, found: Mapping[str, pa.Array], batch: Batch) -> None:
        names = set(self.schema.names)
        parents = {usual_name(name, batch.source) for name in batch.parents}
        own = names - parents
        objects = {outer for name in own for outer in _outer_names(name)}
        for name, cells in found.items():
            # An object that is null or empty here has its fields in other partitions.
            if name in names or (name in objects and _is_hollow(cells)):
                continue
            if batch.source in ("json", "xml") and name not in parents:
                _check_shape(name, cells, own - objects, objects, is_xml=batch.source == "xml")
            if not self.ignore_others:
                unseen = nearest(name, self.types.unseen_dtypes)
                raise TypeMismatch(f"{TypeMismatch.of_name(name)}{unseen}", is_new=True)
            check_case(name, self.types.unseen_dtypes)

    def _column(self, field: pa.Field, cells: pa.Array | None, batch: Batch) -> pa.Array:
        cells = pa.nulls(batch.rows) if cells is None else cells
        if cells.type == JSON and pa.types.is_nested(field.type) and not self.is_sampled:
            builder = Builder(batch.source, self.parsing.decimal, self.ignore_others)
            cells = builder.build(field.name, values_of(cells), field)
        if cells.type == pa.string() and self.marks.get(field.name, {}).get("json"):
            _check_is_json(field.name, cells)
        cells = fitted(field.name, cells, field.type, ignore_others=self.ignore_others)
        return required(field.name, cells, field)


def _check_shape(
    name: str, cells: pa.Array, leaves: set[str], objects: set[str], *, is_xml: bool
) -> None:
    """An other column that holds the value of a known one can't be left out: that would null it."""
    if name in objects and (pa.types.is_list(cells.type) or not is_xml):
        raise TypeMismatch(
            f"The schema has columns inside {name}, which some records have as no object."
        )
    for outer in leaves.intersection(_outer_names(name)):
        if not (is_xml and name.startswith(f"{outer}.@")):
            raise TypeMismatch(
                f"The records have {name}, so {outer} is an object. "
                f'To keep it in one column, set dtypes to {{"{outer}": "json"}}.'
            )


def _check_is_json(name: str, cells: pa.Array) -> None:
    """One plain value turns a column of JSON to text, in which "12" and 12 look the same."""
    texts = cells.drop_null()
    if len(texts):
        plain = max(0, pc.index(pc.match_substring_regex(texts, r"^[\[{]"), False).as_py())
        raise TypeMismatch.of_value(name, texts[plain].as_py(), "JSON lists and objects")


def _outer_names(name: str) -> list[str]:
    return [name[:end] for end, character in enumerate(name) if character == "."]


def _is_hollow(cells: pa.Array) -> bool:
    if cells.null_count == len(cells):
        return True
    return cells.type == JSON and not pc.not_equal(text_of(cells), "{}").true_count
