"""Parquet and xlsx responses. Their rows become JSON records, and are typed as any others are."""

import math
import zipfile
from abc import abstractmethod
from collections.abc import Iterator
from typing import IO, Any

import msgspec
import pyarrow as pa

from rest_connector.config import ResponseFields
from rest_connector.detect.envelope import Envelope
from rest_connector.errors import ParseError, marked
from rest_connector.exact_json import Infinite, Text, encode, exact_values
from rest_connector.files import xlsx
from rest_connector.files.parquet_columns import as_exported
from rest_connector.files.read import binary_kind, read_parquet
from rest_connector.formats import Document, JsonRecords, Layout, Page
from rest_connector.formats.column_lists import needs_json
from rest_connector.formats.document import Content
from rest_connector.formats.encoding import IN_MEMORY
from rest_connector.table.frame import with_named_index

_PIECE = 10_000


def binary_document(file: IO[bytes], parsing: ResponseFields, limit: int) -> Document | None:
    """None for a response that is neither Parquet nor a workbook."""
    kind = binary_kind(file)
    file.seek(0)
    if kind is None:
        return None
    content = Content(file, "utf-8", "", kind, b"")
    return (_Parquet if kind == "parquet" else _Workbook)(content, parsing, limit)


class _Table(Document):
    _names: list[str]

    @classmethod
    def recognises(cls, content: Content) -> bool:
        return content.label == cls.format

    def value(self) -> Any:
        return [row for piece in self._pieces() for row in exact_values(piece.text)]

    def get(self, path: str, default: Any = None) -> Any:
        return default

    def page(self, layout: Layout) -> Page:
        if self.parsing.records_path not in (None, "."):
            raise ParseError(
                marked("The content is {}, which has no `records_path`.", self.format),
                hint="Leave `records_path` out.",
                suggested={"records_path": None},
                kind="records_path",
            )
        if self.parsing.records_orient == "columns":
            raise needs_json(self.format)
        if not layout.decided:
            layout.header = self._names
        return Page(self, self._pieces(), Envelope)

    @abstractmethod
    def _pieces(self) -> Iterator[JsonRecords]:
        """The rows, as JSON records."""


class _Parquet(_Table):
    format = "parquet"

    def __init__(self, content: Content, parsing: ResponseFields, limit: int) -> None:
        super().__init__(content, parsing)
        table = read_parquet(self.file, lambda size: _check_size(size, limit))
        self._table = as_exported(with_named_index(table))
        self._names = list(self._table.column_names)
        if len(set(self._names)) < len(self._names):
            raise ParseError("Two columns of the Parquet have one name.", hint="Use download().")
        self.large = self._table.nbytes > IN_MEMORY

    def _pieces(self) -> Iterator[JsonRecords]:
        for batch in self._table.to_batches(_PIECE):
            yield _records(self._names, list(map(_values, batch.columns)))


class _Workbook(_Table):
    format = "xlsx"

    def __init__(self, content: Content, parsing: ResponseFields, limit: int) -> None:
        super().__init__(content, parsing)
        with zipfile.ZipFile(self.file) as archive:
            _check_size(sum(entry.file_size for entry in archive.infolist()), limit)
        try:
            self._frame = xlsx.read_sheet(self.file, None, parsing, to_send=False)
        except ParseError as problem:
            if problem.kind != "sheet":
                raise
            raise ParseError(problem.detail, hint="Use download().") from None
        self._names = list(self._frame.columns)

    def _pieces(self) -> Iterator[JsonRecords]:
        yield _records(self._names, [cells.tolist() for _, cells in self._frame.items()])


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        detail = marked("The content unpacks to more than `max_response_bytes` ({:,}).", limit)
        raise ParseError(detail, hint="Raise `max_response_bytes`.", kind="max_response_bytes")


def _records(names: list[str], columns: list[list[Any]]) -> JsonRecords:
    rows = (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))
    items: list[Text] = list(map(encode, rows))
    return JsonRecords(items)


def _values(column: pa.Array) -> list[Any]:
    kind = column.type
    try:
        # By way of text, a 32-bit 0.1 stays 0.1, and a time keeps its nanoseconds.
        if (as_text := _widened(kind, pa.string())) != kind:
            column = column.cast(as_text).cast(_widened(kind, pa.float64()))
        values: list[Any] = column.to_pylist(maps_as_pydicts="strict")
    except (pa.ArrowException, KeyError, OverflowError, ValueError) as problem:
        raise ParseError(f"A Parquet value of the type {kind} can't be read: {problem}") from None
    if isinstance(kind, pa.JsonType):
        return [text and msgspec.Raw(text) for text in values]
    may_be_infinite = pa.types.is_floating(kind) or pa.types.is_nested(kind)
    return list(map(_keep_infinity, values)) if may_be_infinite else values


def _widened(kind: pa.DataType, single: pa.DataType) -> pa.DataType:
    """The type with `single` for 32-bit floats, and text for times in nanoseconds."""
    if pa.types.is_struct(kind):
        return pa.struct([part.with_type(_widened(part.type, single)) for part in kind])
    if pa.types.is_map(kind):
        return pa.map_(kind.key_field, kind.item_field.with_type(_widened(kind.item_type, single)))
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        item = _widened(kind.value_type, single)
        return kind if item == kind.value_type else pa.large_list(item)
    if kind == pa.time64("ns"):
        return pa.string()
    return single if kind == pa.float32() else kind


def _keep_infinity(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _keep_infinity(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_keep_infinity, value))
    return Infinite(value) if isinstance(value, float) and math.isinf(value) else value
