"""What a dataset of dlt keeps of one table's sync. A change here is a change of the format."""

import base64
import json
import zlib
from collections.abc import Iterable
from typing import Any

import msgspec
import pyarrow as pa

from rest_connector.errors import ConfigError
from rest_connector.sync.added_columns import DELETED_AT, LOADED_AT
from rest_connector.sync.destinations.database import lower_ascii
from rest_connector.sync.destinations.dlt_copy import Kinds
from rest_connector.sync.destinations.dlt_dataset import DELETED, ID, Row
from rest_connector.sync.destinations.sql import newer_format
from rest_connector.sync.state import State, StoredParent

FORMAT = 3
# Redshift's text holds 64 KB.
_PIECE = 60_000


class Stored(msgspec.Struct):
    """`name` is the table's as the user gave it. `loads` counts the complete ones."""

    name: str
    loads: int = 0
    # A load has begun, so some of `tables`, or some rows of a plain append, may be there or not.
    is_unfinished: bool = False
    state: State = msgspec.field(default_factory=State)
    tables: dict[str, Kinds] = msgspec.field(default_factory=dict)
    parents: list[StoredParent] = msgspec.field(default_factory=list)
    # The name that its runs are listed under, if that isn't the destination's name for the table.
    runs_key: str | None = None


def packed(stored: Stored) -> pa.Table:
    plain = json.dumps(msgspec.to_builtins(stored) | {"format": FORMAT})
    text = base64.b64encode(zlib.compress(plain.encode())).decode()
    pieces = [text[at : at + _PIECE] for at in range(0, len(text), _PIECE)]
    ids = list(map(str, range(len(pieces))))
    return pa.table({ID: ids, "content": pieces, DELETED: pa.nulls(len(ids), pa.bool_())})


def unpacked(rows: Iterable[Row], state_table: str, table: str) -> Stored | None:
    if not (pieces := {row[ID]: row["content"] for row in rows}):
        return None
    hint = f"Drop the tables {state_table} and {table} to start over."
    try:
        # Pieces of an older, longer state may follow, and are ignored.
        parts = (base64.b64decode(pieces[str(n)]) for n in range(len(pieces)))
        found = json.loads(b"".join(map(zlib.decompressobj().decompress, parts)))
        if found["format"] > FORMAT:
            raise newer_format(found["name"], found["format"], FORMAT)
        return msgspec.convert(_migrated(found, hint) if found["format"] == 2 else found, Stored)
    except (ValueError, KeyError, zlib.error):
        detail = f"The sync state in {state_table} is damaged."
        raise ConfigError(detail, hint=hint, kind="state") from None


def _migrated(found: dict[str, Any], hint: str) -> dict[str, Any]:
    """In format 2 the state has names of its own, and `tables` gives the destination's."""
    state, tables = found["state"], found["tables"]
    state["children"] = {n: c for n, c in state["children"].items() if c["table"] in tables}
    for one in [state | {"table": found["name"], "key": {}}, *state["children"].values()]:
        table = tables.get(one["table"], {"name": "", "columns": {}})
        names = {own: theirs for own, (theirs, _) in table["columns"].items()}
        if moved := next((n for n in (LOADED_AT, DELETED_AT) if names.get(n, n) != n), None):
            detail = f"In {table['name']}, a field of the records has taken the name {moved}."
            raise ConfigError(detail, hint=hint, kind="state")
        one["table"] = table["name"]
        for stored in (*one["key"].values(), *one["columns"].values()):
            stored["column"] = names[stored["column"]]
    kinds = {table["name"]: dict(table["columns"].values()) for table in tables.values()}
    return found | {"tables": kinds, "runs_key": lower_ascii(found["name"])}
