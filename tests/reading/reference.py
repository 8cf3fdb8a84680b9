"""What a table must hold, worked out in the plainest way, one value at a time."""

import json
from decimal import Decimal


class Number(str):
    """A JSON number, with its original digits."""

    @property
    def is_integer(self):
        return self.lstrip("-").isdigit()

    @property
    def survives_float(self):
        back = float(self) if self.is_integer else repr(float(self))
        return Decimal(back) == Decimal(self)


def to_json(value, space=""):
    if isinstance(value, Number):
        return str(value)
    if isinstance(value, list):
        return f"[{f',{space}'.join(to_json(item, space) for item in value)}]"
    if isinstance(value, dict):
        members = (f"{to_json(key)}:{space}{to_json(item, space)}" for key, item in value.items())
        return f"{{{f',{space}'.join(members)}}}"
    return json.dumps(value, ensure_ascii=bool(space))


def expected_columns(records):
    rows = [dict(_leaves(record, ())) for record in records]
    paths = {path for row in rows for path in row}
    table = {}
    for path in paths:
        values = [row.get(path) for row in rows]
        if any(other[: len(path)] == path and other != path for other in paths):
            values = [None if value == {} else value for value in values]
            if all(value is None for value in values):
                continue
        table[".".join(path)] = _typed(values)
    return table


def _leaves(record, path):
    for key, value in record.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, (*path, key))
        else:
            yield (*path, key), value


def _typed(values):
    present = [value for value in values if value is not None]
    kinds = {type(value) for value in present}
    if kinds == {Number}:
        convert = Decimal
        if all(number.is_integer for number in present):
            convert = int
        elif all(number.survives_float for number in present):
            convert = float
    elif kinds <= {list, dict} or kinds == {bool}:
        convert = _plain
    else:
        return [v if v is None or type(v) is str else to_json(v) for v in values]
    return [None if value is None else convert(value) for value in values]


def _plain(value):
    if isinstance(value, Number):
        return (
            int(value) if value.is_integer else (float if value.survives_float else Decimal)(value)
        )
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def expected_from_text(cells):
    """A column of CSV or XML, in which a comma is no decimal mark."""
    words = [cell.strip() for cell in cells]
    if not any(words):
        return [cell or None for cell in cells]
    if all(word in ("true", "false", "") for word in words):
        return [word == "true" if word else None for word in words]
    if all(_is_number(word) for word in words if word):
        return _typed([Number(word) if word else None for word in words])
    return [cell or None for cell in cells]


def _is_number(word):
    try:
        json.loads(word)
    except ValueError:
        return False
    is_code = (
        word.lower().replace("e", "", 1).lstrip("-").isdigit() and not word.lstrip("-").isdigit()
    )
    return word[-1].isdigit() and not is_code
