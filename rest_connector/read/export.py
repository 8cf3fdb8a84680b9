"""Reads into a file or a stream. Nothing is written until the read is known to be complete."""

import contextlib
import io
import os
from collections import deque
from collections.abc import Iterator
from pathlib import PurePath
from typing import IO, Any, cast

import pyarrow as pa

from rest_connector.errors import ConfigError, RestConnectorError
from rest_connector.exact_json import encode
from rest_connector.files import write, xlsx
from rest_connector.files.atomic import whole_file
from rest_connector.files.objects import public
from rest_connector.files.parquet_columns import portable
from rest_connector.messages import listed, nearest, printable
from rest_connector.read import Reader, read_spooled
from rest_connector.read.findings import shape_of
from rest_connector.table import Lists, Spooled
from rest_connector.table.frame import REPORT

_WRITERS = {
    "csv": write.write_csv,
    "jsonl": write.write_jsonl,
    "parquet": write.write_parquet,
    "xlsx": xlsx.write_xlsx,
}
_ALIASES = {"ndjson": "jsonl"}
_LISTS: dict[str, Lists] = {"parquet": "arrow", "jsonl": "jsonl"}
_BINARY = ("parquet", "xlsx")

Target = str | os.PathLike[str] | IO[bytes]


def export(reader: Reader, target: Target, format: str | None) -> dict[str, Any]:
    """Gives the read's report, with the number of `rows` and the names of the `columns`."""
    chosen = _choose_format(target, format)
    with _open_target(target) as file:
        if chosen in _BINARY and file.isatty():
            raise ConfigError(f"A terminal can't show {chosen}.", hint="Write it to a file.")
        with read_spooled(reader, lists=_LISTS.get(chosen, "json")) as spooled:
            if chosen == "xlsx":
                xlsx.check_size(spooled.rows, len(spooled.schema))
            schema, batches = spooled.schema, spooled.batches(is_sparse=chosen == "parquet")
            if chosen == "parquet":
                schema, batches = portable(_with_origin(reader, spooled), batches)
            _WRITERS[chosen](file, schema, batches)
            return {**spooled.report, "rows": spooled.rows, "columns": spooled.schema.names}


def _with_origin(reader: Reader, spooled: Spooled) -> pa.Schema:
    """The schema, with what a write needs to send the file's rows as they came."""
    if "mixed_kinds" in spooled.report:
        # Converting finds the text that looks like a number.
        deque(spooled.batches(is_sparse=True), maxlen=0)
    return spooled.schema.with_metadata({REPORT: encode(shape_of(reader, spooled.types))})


def _choose_format(target: Target, format: str | None) -> str:
    """Without `format`, a stream gets CSV, unless its name has a known extension."""
    path = public(target) if isinstance(target, str | os.PathLike) else None
    name = str(path or getattr(target, "name", ""))
    word = (str(format).strip() if format else PurePath(name).suffix).lower().removeprefix(".")
    if (word := _ALIASES.get(word, word)) in _WRITERS:
        return word
    if format:
        hint = nearest(word, _WRITERS).strip()
        raise ConfigError(f"format must be {listed(_WRITERS)}.", hint=hint)
    if path is not None:
        extensions = listed(f".{known}" for known in _WRITERS)
        raise ConfigError(f"{printable(name)} must end in {extensions}, unless a format is given.")
    return "csv"


class _Unbuffered(io.BufferedIOBase):
    """A raw stream, as stdout is under PYTHONUNBUFFERED, may take only a part of each write."""

    def __init__(self, raw: io.RawIOBase) -> None:
        self._raw = raw

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        while rest:
            taken = self._raw.write(rest)
            if taken is None:
                raise BlockingIOError("the stream doesn't wait for its reader")
            rest = rest[taken:]
        return len(whole)

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self._raw.isatty()


@contextlib.contextmanager
def _open_target(target: Target) -> Iterator[IO[bytes]]:
    if isinstance(target, str | os.PathLike):
        with whole_file(target) as file:
            yield file
        return
    try:
        usable = not isinstance(target, io.TextIOBase) and target.write(b"") == 0
    except (AttributeError, TypeError, ValueError, io.UnsupportedOperation):
        usable = False
    if not usable:
        raise ConfigError("The target must be a path, or a file that is open for writing bytes.")
    try:
        yield cast(IO[bytes], _Unbuffered(target)) if isinstance(target, io.RawIOBase) else target
        target.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise RestConnectorError(f"The rows weren't written: {error.strerror or error}.") from None
