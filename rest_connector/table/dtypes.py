"""Columns whose type the user names in `dtypes`.

The user decides the type, and the values decide only its details: a decimal's scale, and a time's
unit and zone. Every value converts, or raises an error that names its column and row.
"""

import contextlib
import dataclasses
import datetime
import email.utils
import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from rest_connector.errors import ConfigError, ParseError
from rest_connector.exact_json import INFINITY
from rest_connector.formats import RecordFormat
from rest_connector.messages import listed, nearest
from rest_connector.table.batch import JSON, RowNumber, as_json, encode_cells, texts_of, values_of
from rest_connector.table.cast import (
    CAST_ERRORS,
    Cast,
    Numbers,
    cast_numbers,
    convert_numbers,
    first_misfit,
)
from rest_connector.table.globs import ColumnName, best_match
from rest_connector.table.infer_json import check_json_depth, spell_infinity
from rest_connector.table.infer_text import GROUPED, notations_for, trimmed
from rest_connector.table.times import EPOCH_UNITS, epoch_to_iso, is_pattern, pattern_to_iso

_ALIASES = {
    "string": "str text object utf8",
    "integer": "int int64 long bigint",
    "float": "float64 double number",
    "decimal": "numeric",
    "boolean": "bool",
    "datetime": "timestamp datetime64",
    "date": "date32",
    "json": "dict",
}
TYPE_NAMES = tuple(_ALIASES)
_FIXED_TYPES = {"string": pa.string(), "json": JSON, "boolean": pa.bool_(), "date": pa.date32()}
_MAIL_DATE = r"(\w{3}, )?\d{1,2} [A-Za-z]{3} \d{4} [\d:]+ ([-+]\d{4}|GMT|UTC?|Z|[ECMP][SD]T)"
_ZONE = r"[T ].*(?:[Zz]|[-+]\d\d(?::?\d\d)?)$"
_ANY_JSON = msgspec.json.Decoder(msgspec.Raw)
_TRUE = pa.array(["true", "1", "yes", "y", "t"])
_FALSE = pa.array(["false", "0", "no", "n", "f"])


def parse_dtypes(given: Any) -> dict[str, str]:
    """Gives each column its type's main name, from an alias, a Python type or a pandas dtype."""
    if not isinstance(given, Mapping):
        raise ConfigError('dtypes must be a mapping, such as {"created": "datetime"}.')
    known = {word: name for name, others in _ALIASES.items() for word in (name, *others.split())}
    parsed = {}
    for column, dtype in given.items():
        text = str(getattr(dtype, "__name__", dtype)).strip()
        word, colon, form = ("", "", "") if re.match(r"\w+\[", text) else text.partition(":")
        word = (word or text).lower().partition("[")[0]
        if word not in known:
            detail = f"dtypes gives {column} the type {word!r}, which isn't {listed(_ALIASES)}."
            raise ConfigError(detail, hint=nearest(word, _ALIASES).strip())
        is_epoch = known[word] == "datetime" and form in EPOCH_UNITS
        if colon and not (is_epoch or (known[word] in ("date", "datetime") and is_pattern(form))):
            raise ConfigError(
                f"dtypes gives {column} the type {text!r}, which has no valid unit or pattern.",
                hint="Write it as datetime:s, datetime:ms or date:%d.%m.%Y.",
            )
        name = column if isinstance(column, ColumnName) else str(column)
        parsed[name] = known[word] + colon + form
    return parsed


# Takes a column's own name, and gives the type that a sink has for it, if any.
SinkDtype = Callable[[str], str | None]


class WholeObjects:
    """Holds the names that `dtypes` gives the type json, by name or by glob, and any `others`."""

    def __init__(
        self,
        dtypes: Mapping[str, str],
        sink_dtype: SinkDtype | None = None,
        others: Callable[[str], bool] | None = None,
    ) -> None:
        self._dtypes, self._sink_dtype, self._others = dtypes, sink_dtype, others

    def __contains__(self, name: Any) -> bool:
        if self._others and self._others(name):
            return True
        given = name if name in self._dtypes else best_match(name, self._dtypes)
        if given is None:
            return self._sink_dtype is not None and self._sink_dtype(name) == "json"
        return self._dtypes[given] == "json"


class DtypeColumn:
    """A column of the type string, and the base of the other types."""

    is_empty = False
    hint = "Fix the value, or `dtypes`."
    fixed_by = "dtypes"

    def __init__(self, name: str, dtype: str, source: RecordFormat) -> None:
        self.name, self.dtype, self.source = name, dtype, source

    @property
    def type(self) -> pa.DataType:
        return _FIXED_TYPES[self.dtype]

    def observe(self, cells: pa.Array, first_row: RowNumber = None) -> None:
        if cells.type == JSON:
            check_json_depth(cells.storage, self.name.count(".") + 1)

    def convert(self, cells: pa.Array, to: pa.DataType, first_row: RowNumber = None) -> pa.Array:
        return spell_infinity(texts_of(cells)) if cells.type == JSON else texts_of(cells)

    def _refuse(self, texts: pa.Array, position: int, first_row: RowNumber, hint: str) -> NoReturn:
        value = texts[position].as_py()
        shown = repr(value) if len(value) <= 2000 else f"a text of {len(value):,} characters"
        row = "" if first_row is None else f" in row {first_row + position + 1:,}"
        detail = f"Column {self.name} has {shown}{row}, which is no {self.dtype}."
        raise ParseError(detail, hint=hint or self.hint, kind="dtypes" if hint else self.fixed_by)

    def _require(
        self, fits: pa.Array, texts: pa.Array, first_row: RowNumber, hint: str = ""
    ) -> None:
        if fits.false_count:
            self._refuse(texts, pc.index(fits, False).as_py(), first_row, hint)

    def _cast(self, texts: pa.Array, cast: Cast, first_row: RowNumber, hint: str = "") -> Any:
        try:
            return cast(texts)
        except CAST_ERRORS:
            self._refuse(texts, first_misfit(texts, cast), first_row, hint)

    def _parse_each(self, texts: pa.Array, read: Callable[[str], Any], first_row: RowNumber) -> Any:
        return self._cast(texts, lambda part: [t and read(t) for t in part.to_pylist()], first_row)


class _Json(DtypeColumn):
    def observe(self, cells: pa.Array, first_row: RowNumber = None) -> None:
        super().observe(cells)
        if self.source in ("csv", "regional"):
            self._parse_each(texts_of(cells), _ANY_JSON.decode, first_row)

    def convert(self, cells: pa.Array, to: pa.DataType, first_row: RowNumber = None) -> pa.Array:
        is_csv = self.source in ("csv", "regional")
        return encode_cells(values_of(as_json(texts_of(cells)) if is_csv else cells))


class _Boolean(DtypeColumn):
    def observe(self, cells: pa.Array, first_row: RowNumber = None) -> None:
        words = pc.utf8_lower(texts := trimmed(texts_of(cells)))
        fits = pc.or_(pc.is_in(words, pa.concat_arrays([_TRUE, _FALSE])), words.is_null())
        self._require(fits, texts, first_row)

    def convert(self, cells: pa.Array, to: pa.DataType, first_row: RowNumber = None) -> pa.Array:
        words = pc.utf8_lower(trimmed(texts_of(cells)))
        return pc.if_else(words.is_valid(), pc.is_in(words, _TRUE), pa.scalar(None, to))


class _Number(DtypeColumn):
    hint = "For a decimal comma or grouped digits, set `decimal`."
    fixed_by = "decimal"

    def __init__(self, name: str, dtype: str, source: RecordFormat, decimal: str) -> None:
        super().__init__(name, dtype, source)
        decimal = "auto" if source == "json" else decimal
        notations = notations_for(decimal, source == "regional", lenient=True)
        self._notations = {notation: Numbers() for notation in notations}
        self._ambiguous: str | None = None
        self._may_group = decimal == "auto" and source in ("csv", "regional")

    @property
    def type(self) -> pa.DataType:
        if len(self._notations) > 1 and self._ambiguous:
            detail = f"Column {self.name} has {self._ambiguous!r}, which reads two ways."
            raise ParseError(detail, hint="Set `decimal` to point or comma.", kind="decimal")
        if self.dtype == "decimal":
            return next(iter(self._notations.values())).decimal_type(fractional=True)
        return pa.int64() if self.dtype == "integer" else pa.float64()

    def observe(self, cells: pa.Array, first_row: RowNumber = None) -> None:
        texts = trimmed(texts_of(cells))
        fits = {notation: notation.fits(texts) for notation in self._notations}
        if self._may_group and all(fitting.false_count for fitting in fits.values()):
            self._allow_groups(texts)
            fits = {notation: notation.fits(texts) for notation in self._notations}
        if all(fitting.false_count for fitting in fits.values()):
            self._require(min(fits.values(), key=lambda fit: fit.false_count), texts, first_row)
        for notation, fitting in fits.items():
            if fitting.false_count:
                del self._notations[notation]
            else:
                self._notations[notation].observe(notation.as_json(texts))
        if len(self._notations) == 1:
            self.convert(cells, self.type, first_row)
        elif len(separated := texts.filter(pc.match_substring_regex(texts, "[.,]"))):
            self._ambiguous = separated[0].as_py()

    def _allow_groups(self, texts: pa.Array) -> None:
        """A value with both groups and decimals shows the notation, as it does without dtypes."""
        for grouped in GROUPED.values():
            for notation, numbers in self._notations.items():
                # Earlier values must keep their meaning, as whole numbers do under any mark.
                is_whole = not numbers.fractional and not notation.grouping
                if (notation.mark == grouped.mark or is_whole) and grouped.has_groups_and_decimals(
                    texts
                ):
                    self._notations = {dataclasses.replace(grouped, lenient=True): numbers}
                    return

    def convert(self, cells: pa.Array, to: pa.DataType, first_row: RowNumber = None) -> pa.Array:
        notation = next(iter(self._notations))
        numbers = notation.as_json(trimmed(texts_of(cells)))
        if to == pa.int64():
            with contextlib.suppress(pa.ArrowInvalid):
                return numbers.cast(to)
            hint = "It must be whole, and fit 64 bits."
            return self._cast(numbers, lambda part: cast_numbers(part, to), first_row, hint)
        result = convert_numbers(numbers, to)
        if to == pa.float64():
            fits = pc.or_(pc.is_finite(result), pc.ends_with(numbers, INFINITY))
            self._require(fits, numbers, first_row, "It is too large.")
        return result


class _Datetime(DtypeColumn):
    """Times with a zone become UTC, and those without stay so. The two can't share a column."""

    hint = "It must be ISO 8601, such as 2031-03-09 or 2031-03-09T08:15:00+05:30."
    _zoned: bool | None = None
    _unit = "us"

    def __init__(self, name: str, dtype: str, source: RecordFormat) -> None:
        dtype, _, self._form = dtype.partition(":")
        super().__init__(name, dtype, source)
        if self._form in EPOCH_UNITS:
            self._zoned = True
            self.hint = f"It must be a Unix time in {self._form}. Check the unit in `dtypes`."
        elif self._form:
            self._zoned = "%z" in self._form.lower()
            self.hint = "It must fit the pattern in `dtypes`."

    @property
    def type(self) -> pa.DataType:
        zone = "UTC" if self._zoned else None
        return super().type if self.dtype == "date" else pa.timestamp(self._unit, zone)

    def observe(self, cells: pa.Array, first_row: RowNumber = None) -> None:
        texts = self._normalize(cells, first_row)
        if self.dtype == "datetime" and texts.null_count < len(texts):
            zoned = pc.match_substring_regex(texts, _ZONE)
            self._zoned = zoned.drop_null()[0].as_py() if self._zoned is None else self._zoned
            hint = "Some of its times have a zone and some have none."
            self._require(pc.equal(zoned, self._zoned), texts, first_row, hint)
            if self._unit == "us" and pc.match_substring_regex(texts, r"\.\d{7}").true_count:
                self._unit = "ns"
                self.hint += " Beside nanoseconds, years must be from 1678 to 2261."
        self.convert(cells, self.type, first_row)

    def convert(self, cells: pa.Array, to: pa.DataType, first_row: RowNumber = None) -> pa.Array:
        return self._cast(self._normalize(cells, first_row), lambda part: part.cast(to), first_row)

    def _normalize(self, cells: pa.Array, first_row: RowNumber) -> pa.Array:
        """Rewrites times in the form of ISO 8601 that Arrow reads."""
        texts = trimmed(texts_of(cells))
        if self._form:
            read = epoch_to_iso if self._form in EPOCH_UNITS else pattern_to_iso
            to_iso = functools.cache(lambda text: read(text, self._form))
            texts = pa.array(self._parse_each(texts, to_iso, first_row), pa.string())
        elif pc.match_substring_regex(texts, r"^\d{4}-\d\d-\d\d").false_count:
            texts = pa.array(self._parse_each(texts, _to_iso, first_row), pa.string())
        if self.dtype == "date":
            return pc.replace_substring_regex(texts, r"[T ]00:00(:00(\.0+)?)?Z?$", "")
        texts = pc.replace_substring_regex(texts, r" ?(UTC|z)$", "Z")
        spare_zeros_or_space = r"(\.\d{6})0+(\D|$)|(:\d\d(?:\.\d+)?) ([-+])"
        return pc.replace_substring_regex(texts, spare_zeros_or_space, r"\1\2\3\4")


class GlobColumn(DtypeColumn):
    """A glob also fits the name of an object that is sometimes null, which is then no column."""

    def __init__(self, typed: DtypeColumn) -> None:
        super().__init__(typed.name, typed.dtype, typed.source)
        self._typed, self.is_empty = typed, True

    @property
    def type(self) -> pa.DataType:
        return self._typed.type

    def observe(self, cells: pa.Array, first_row: RowNumber = None) -> None:
        self._typed.observe(cells, first_row)
        if self.is_empty and cells.null_count < len(cells):
            self.is_empty = cells.type == JSON and pc.all(pc.equal(cells.storage, "{}")).as_py()

    def convert(self, cells: pa.Array, to: pa.DataType, first_row: RowNumber = None) -> pa.Array:
        return self._typed.convert(cells, to, first_row)


def dtype_column(name: str, dtype: str, source: RecordFormat, decimal: str) -> DtypeColumn:
    if dtype in ("integer", "float", "decimal"):
        return _Number(name, dtype, source, decimal)
    kinds = {"string": DtypeColumn, "json": _Json, "boolean": _Boolean}
    return kinds.get(dtype, _Datetime)(name, dtype, source)


def _to_iso(text: str) -> str:
    """Also reads the dates of mail and RSS, and ISO 8601 without dashes."""
    if re.match(r"\d{4}-\d\d-\d\d", text):
        return text
    if re.fullmatch(_MAIL_DATE, text):
        moment = email.utils.parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).isoformat()
    if not re.match(r"\d{8}(T|$)", text):
        raise ValueError(text)
    return datetime.datetime.fromisoformat(text).isoformat()
