"""Finds the key columns that must be text, since as numbers 1.1 and 1.10 would be one row."""

from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.errors import ConfigError
from rest_connector.messages import printable
from rest_connector.sync.arguments import SyncJob
from rest_connector.sync.column_types import NUMBERS, as_text, kind_of
from rest_connector.sync.schema_changes import SchemaPlan
from rest_connector.table import Batch, Schema

Batches = Callable[[], Iterator[Batch]]


def keys_to_spell(job: SyncJob, schema: Schema, batches: Batches, plan: SchemaPlan) -> list[str]:
    """A key of plain whole numbers stays a number, and so does one that the table holds as such."""
    names = []
    for name in job.key:
        kind = kind_of(schema.arrow.field(name).type)
        if schema.dtype_of(name) or name in plan.was_text or kind.family not in NUMBERS:
            continue
        if name in plan.stays_number:
            if kind.family != "integer":
                _check_distinct(name, _spellings(job, schema, batches, name))
        elif kind.family != "integer" or next(batches()).source != "json":
            pairs = _spellings(job, schema, batches, name)
            if not all(_are_plain_integers(*pair) for pair in pairs):
                names.append(name)
    return names


def _spellings(
    job: SyncJob, schema: Schema, batches: Batches, name: str
) -> Iterator[tuple[pa.Array, pa.Array]]:
    """Each batch's keys as they were sent, and as numbers."""
    texts = job.schema({job.namer.own_name(name): "string"})
    for batch in batches():
        part = schema.only(batch, name)
        if part.columns or part.parents:
            texts.observe(part)
            sent = pc.utf8_trim_whitespace(texts.convert(part).column(0).cast(pa.string()))
            if batch.source == "json":
                # Many encoders write every number with a fraction.
                sent = pc.replace_substring_regex(sent, r"\.0$", "")
            yield sent, schema.convert(part).column(name)


def _are_plain_integers(sent: pa.Array, numbers: pa.Array) -> bool:
    if numbers.type == pa.int64():
        return not pc.equal(sent, as_text(numbers)).false_count
    return not pc.match_substring_regex(sent, r"^(0|-?[1-9]\d*)$").false_count


def _check_distinct(name: str, spellings: Iterator[tuple[pa.Array, pa.Array]]) -> None:
    pairs = pa.concat_tables(pa.table({"sent": s, "number": n}) for s, n in spellings)
    extremes = pairs.group_by("number").aggregate([("sent", "min"), ("sent", "max")])
    for clash in extremes.filter(pc.field("sent_min") != pc.field("sent_max"))[:1].to_pylist():
        raise ConfigError(
            f"The key {printable(name)} has {clash['sent_min']} and {clash['sent_max']}, which "
            "are one value in the table's column of numbers. The table is as it was.",
            hint="Pass `full_refresh` once, or make a column of your own text. If they are the "
            "same key, set its `dtypes` to decimal.",
            kind="value",
        )
