"""Takes in a push's rows: reads them once, keeps them, and gives each a key and a digest."""

import contextlib
import pickle
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.errors import ConfigError, WriteError
from rest_connector.files.stored_rows import rows_in_a_piece
from rest_connector.messages import listed, nearest
from rest_connector.push import digests
from rest_connector.push.buckets import Buckets
from rest_connector.table.to_text import TEXT
from rest_connector.write.prepare import column_at
from rest_connector.write.serialize.blocks import Block, Cells, Names, blocks_of
from rest_connector.write.serialize.mixed_kinds import with_kinds
from rest_connector.write.serialize.values import Unsendable, plain_values

_INDEX = pa.schema({"key": TEXT, "digest": TEXT, "position": pa.int64()})
_MOST_ROWS, _MOST_CELLS = 20_000, 200_000
_FIRST_MAPPINGS, _MOST_MAPPINGS = 100, 2000


@dataclass
class KeptRows(Block):
    """Rows that `write` takes, and sends as it would have sent the originals.

    Columns that came as Arrow are in `arrays`, and all else is in `plain`.
    """

    size: int
    order: list[str]
    arrays: dict[str, pa.Array]
    plain: Cells

    @property
    def names(self) -> list[str]:
        return self.order

    def pick(self, offsets: Sequence[int]) -> "KeptRows":
        """Some of the rows."""
        plain, bare = self.plain, set(self.plain.bare)
        plain = replace(
            plain,
            size=len(offsets),
            columns=plain.columns
            and {k: [v[n] for n in offsets] for k, v in plain.columns.items()},
            mappings=plain.mappings and [plain.mappings[n] for n in offsets],
            bare=[place for place, n in enumerate(offsets) if n in bare],
        )
        arrays = {name: _picked(array, offsets) for name, array in self.arrays.items()}
        return KeptRows(len(offsets), self.order, arrays, plain)

    def cells(self, start: int, stop: int, uploads: bool, only: Names = None) -> Cells:
        plain = self.plain
        bare = [n - start for n in plain.bare if start <= n < stop]
        if plain.columns is None:
            rows = plain.mappings[start:stop]
            rows = [{k: v for k, v in row.items() if only is None or k in only} for row in rows]
            return replace(plain, size=stop - start, mappings=rows, bare=bare)
        columns = {
            name: plain_values(name, self.arrays[name][start:stop], uploads)
            if name in self.arrays
            else plain.columns[name][start:stop]
            for name in self.order
            if only is None or name in only
        }
        return replace(plain, size=stop - start, columns=columns)

    def take(self, offsets: Sequence[int]) -> list[Mapping[Any, Any]]:
        return list(self.pick(offsets).cells(0, len(offsets), False).rows())


class Part(NamedTuple):
    positions: Sequence[int]
    rows: KeptRows
    keys: pa.Array
    digests: pa.Array

    def pick(self, offsets: Sequence[int]) -> "Part":
        positions, rows = [self.positions[n] for n in offsets], self.rows.pick(offsets)
        return Part(positions, rows, self.keys.take(offsets), self.digests.take(offsets))


class Rows:
    """All rows of a push. A missing or repeated key is refused here.

    `rows` is whatever `write` takes, and `uploads` says whether a cell may be a file. Lazy rows go
    to a private temporary file, which `closing` removes. `names` are the columns of all rows.
    """

    def __init__(
        self, rows: Any, key: Sequence[str], closing: contextlib.ExitStack, *, uploads: bool = False
    ) -> None:
        self.key, self._uploads, self.size = list(key), uploads, 0
        self.names: list[str] = []
        # Each row's key, digest and position.
        self.index = Buckets(_INDEX, closing)
        # Each part, or where it starts in the file, after its positions.
        self._parts: list[tuple[slice, Part | int]] = []
        # How many lazy mappings are drawn next. It follows from the length of the last ones.
        self._at_once = _FIRST_MAPPINGS
        # A generator may close a row's file when it is asked for the next row.
        blocks = blocks_of(rows, lambda: 1 if uploads else self._at_once)
        is_lazy = not isinstance(blocks, list)
        self._file = closing.enter_context(tempfile.TemporaryFile()) if is_lazy else None  # noqa: SIM115
        for block in _drawn(iter(blocks)):
            self.names = list(dict.fromkeys(self.names + block.names))
            step = max(1, min(_MOST_ROWS, _MOST_CELLS // max(1, len(block.names))))
            for start in range(0, block.size, step):
                self._add(block, start, min(start + step, block.size))
        self._refuse_repeats()

    def pick(self, wanted: "np.typing.NDArray[np.bool_]", most: int) -> Iterator[Part]:
        """The rows whose position is true in `wanted`, at most `most` at a time."""
        for positions, part in self._parts:
            offsets = np.flatnonzero(wanted[positions]).tolist()
            for start in range(0, len(offsets), most):
                if isinstance(part, int):
                    assert self._file is not None
                    self._file.seek(part)
                    part = cast(Part, pickle.load(self._file))
                yield part.pick(offsets[start : start + most])

    def _add(self, block: Block, start: int, stop: int) -> None:
        try:
            rows = self._keep(block, start, stop)
            plain = with_kinds(rows.plain, strict=False)
            texts = {name: digests.canonical_list(plain.column(name)) for name in plain.names}
            texts |= {name: digests.canonical_array(name, a) for name, a in rows.arrays.items()}
            keys = self._keys(rows, texts)
        except Unsendable as refusal:
            column = "" if refusal.column is None else f", column {refusal.column!r},"
            raise refusal.to_error(f"Row {self.size + refusal.row + 1:,}{column}") from None
        first, self.size = self.size, self.size + rows.size
        part = Part(range(first, self.size), rows, keys, digests.row_digests(texts))
        self.index.add(keys, part.digests, pa.array(np.arange(first, self.size)))
        self._parts.append((slice(first, self.size), self._store(part)))

    def _store(self, part: Part) -> Part | int:
        """Lazy rows go to the file, and their place in it stands for them."""
        if not self._file:
            return part
        offset = self._file.tell()
        pickle.dump(part, self._file)
        fitting = rows_in_a_piece(part.rows.size, self._file.tell() - offset)
        self._at_once = min(fitting, _MOST_MAPPINGS)
        return offset

    def _keep(self, block: Block, start: int, stop: int) -> KeptRows:
        # Copies, since the source may use its memory again, and a slice is pickled with all of it.
        arrays = {name: _copied(array[start:stop]) for name, array in block.arrow_columns().items()}
        others = [name for name in block.names if name not in arrays] if arrays else None
        plain = block.cells(start, stop, self._uploads, others)
        return KeptRows(stop - start, block.names, arrays, plain)

    def _keys(self, rows: KeptRows, texts: Mapping[str, pa.Array]) -> pa.Array:
        parts = []
        for name in sorted(self.key):
            part = texts.get(name)
            if part is None:
                part = digests.canonical_list(column_at(rows.cells(0, rows.size, False), name))
            # Only beside another column does an empty text tell rows apart.
            empty = pc.equal(part, '""' if len(self.key) == 1 else "").fill_null(True)
            if empty.true_count:
                near = "" if name in rows.names else nearest(name, rows.names)
                raise Unsendable(
                    f"has no value for the key {name!r}.{near}",
                    pc.index(empty, True).as_py(),
                    hint="Leave out such rows, or choose a `key` that every row has.",
                )
            parts.append(part)
        return digests.key_texts(parts)

    def _refuse_repeats(self) -> None:
        for bucket in self.index:
            if len(pc.unique(keys := bucket["key"])) < len(keys):
                firsts = pc.index_in(keys, keys).to_numpy()
                again = np.flatnonzero(firsts != np.arange(len(keys)))[0]
                one, other = bucket["position"].to_numpy()[[firsts[again], again]] + 1
                raise ConfigError(
                    f"Rows {one:,} and {other:,} have the same {listed(self.key, 'and')}.",
                    hint="Keep one row for each key, or add a column to `key`.",
                )


def _drawn(blocks: Iterator[Block]) -> Iterator[Block]:
    try:
        yield from blocks
    except ConfigError:
        raise
    except Exception as problem:
        said = f"{type(problem).__name__}: {problem}"
        raise WriteError(f"The source of the rows failed with {said}") from problem


def _copied(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if column.type == pa.string_view():
        column = column.cast(TEXT)
    return pa.concat_arrays(column.chunks if isinstance(column, pa.ChunkedArray) else [column])


def _picked(array: pa.Array, offsets: Sequence[int]) -> pa.Array:
    try:
        return array.take(pa.array(offsets, pa.int64()))
    except pa.ArrowNotImplementedError:  # As for polars' strings inside a list.
        return pa.concat_arrays([array[:0], *(array[n : n + 1] for n in offsets)])
