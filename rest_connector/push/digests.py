"""The canonical text of values, keys and rows. States store it, so the rule must never change.

A value is the plain data that a write sends, as compact JSON. A number has no exponent and no
needless zeros. An object's members are sorted by name, and those that are null are left out. A key
is a list of its values, in the order of their columns' names. A row's digest is of `,"name":value`
for each column that has a value, in that order too.

`canonical` is the rule. `canonical_array` gives the same for a whole column at once.
"""

import contextlib
import hashlib
import json
from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from rest_connector.table.to_text import TEXT, join_rows
from rest_connector.write.serialize.flat_rows import read_upload
from rest_connector.write.serialize.values import Unsendable, Upload, plain_values

_quoted = json.JSONEncoder(ensure_ascii=False).encode
_JSON = msgspec.json.Decoder(float_hook=Decimal)
# Beyond this a number keeps its exponent, or 1e999999999 would fill the memory.
_MOST_DIGITS = 4000
# Objects with more names than this between them are too sparse to take as columns.
_MOST_FIELDS = 50
_TYPES = {str: TEXT, int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


def canonical(value: Any) -> str:
    if isinstance(value, float | Decimal):
        return _number(Decimal(str(value)))
    if isinstance(value, list):
        return f"[{','.join(map(canonical, value))}]"
    if isinstance(value, dict):
        names = sorted(name for name in value if value[name] is not None)
        return "{" + ",".join(f"{_quoted(name)}:{canonical(value[name])}" for name in names) + "}"
    if isinstance(value, Upload):
        content = read_upload(value.content) if isinstance(value.content, Path) else value.content
        return canonical([value.filename, value.content_type, hashlib.sha256(content).hexdigest()])
    return _quoted(value)


def from_canonical(text: str) -> Any:
    return _JSON.decode(text)


def canonical_list(values: list[Any]) -> pa.Array:
    """For plain data. Nulls stay null."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {list}:
        items = canonical_list(list(chain.from_iterable(filter(None, values))))
        return _lists(items, pa.array([None if v is None else len(v) for v in values], pa.int64()))
    names = set(chain.from_iterable(filter(None, values))) if kinds == {dict} else ()
    if 0 < len(names) <= _MOST_FIELDS:
        fields = {key: canonical_list([v.get(key) if v else None for v in values]) for key in names}
        return _objects(fields, pa.array([value is not None for value in values]))
    if len(kinds) == 1 and (kind := _TYPES.get(kinds.pop())):
        with contextlib.suppress(OverflowError):
            return canonical_array("", pa.array(values, kind))
    return _one_by_one(values)


def canonical_array(name: str, array: pa.Array) -> pa.Array:
    """Nulls and NaN become null. Raises Unsendable for a value that a write would refuse."""
    kind = array.type
    if types.is_integer(kind) or types.is_boolean(kind) or types.is_null(kind):
        return array.cast(TEXT)
    if kind in (pa.string(), TEXT):
        texts = join_rows('"', array.cast(TEXT), '"')
        odd = pc.match_substring_regex(array, r'["\\\x00-\x1f]')
    elif types.is_float64(kind) or types.is_decimal(kind):
        texts = array.cast(TEXT)
        if types.is_decimal(kind) and kind.scale > 0:
            texts = pc.replace_substring_regex(texts, r"^([-\d]+)(?:(\.\d*[1-9])0*|\.0*)$", r"\1\2")
        odd = pc.match_substring_regex(texts, "[a-zA-Z]|^-0$")
    elif isinstance(kind, pa.ListType | pa.LargeListType):
        try:
            items = canonical_array(name, array.flatten())
        except Unsendable as problem:
            raise problem.at(pc.list_parent_indices(array)[problem.row].as_py()) from None
        return _lists(items, array.value_lengths().cast(pa.int64()))
    elif types.is_struct(kind) and kind.num_fields:
        fields = zip(kind.names, array.flatten(), strict=True)
        return _objects({key: canonical_array(name, a) for key, a in fields}, array.is_valid())
    else:
        return canonical_list(plain_values(name, array, False))
    if not odd.true_count:
        return texts
    odd = odd.fill_null(False)
    try:
        values = plain_values(name, array.filter(odd), False)
    except Unsendable as problem:
        raise problem.at(pc.indices_nonzero(odd)[problem.row].as_py()) from None
    return pc.replace_with_mask(texts, odd, _one_by_one(values))


def key_texts(parts: Sequence[pa.Array]) -> pa.Array:
    """`parts` are canonical. A key that lacks one is null."""
    return join_rows("[", join_rows(*parts, separator=","), "]")


def row_digests(columns: Mapping[str, pa.Array]) -> pa.Array:
    """`columns` are canonical."""
    texts = _members(columns).cast(pa.large_binary()).to_numpy(zero_copy_only=False)
    return pa.array([hashlib.blake2b(text, digest_size=16).hexdigest() for text in texts], TEXT)


def _members(columns: Mapping[str, pa.Array]) -> pa.Array:
    members = (join_rows(f",{_quoted(name)}:", columns[name]) for name in sorted(columns))
    return join_rows(*(member.fill_null("") for member in members))


def _lists(items: pa.Array, lengths: pa.Array) -> pa.Array:
    """A null length gives a null."""
    offsets = pa.concat_arrays([pa.array([0]), pc.cumulative_sum(lengths.fill_null(0))])
    lists = pa.LargeListArray.from_arrays(offsets, items.fill_null("null"), mask=lengths.is_null())
    return join_rows("[", pc.binary_join(lists, pa.scalar(",", TEXT)), "]")


def _objects(fields: Mapping[str, pa.Array], is_valid: pa.Array) -> pa.Array:
    return pc.if_else(is_valid, join_rows("{", pc.ascii_ltrim(_members(fields), ","), "}"), None)


def _one_by_one(values: list[Any]) -> pa.Array:
    return pa.array([None if value is None else canonical(value) for value in values], TEXT)


def _number(number: Decimal) -> str:
    if not number:
        return "0"
    is_long = abs(number.adjusted()) > _MOST_DIGITS
    digits, e, exponent = format(number, "e" if is_long else "f").partition("e")
    return (digits.rstrip("0").rstrip(".") if "." in digits else digits) + e + exponent
