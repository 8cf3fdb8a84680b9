"""Changes the text of connections.toml and keeps what a person wrote around the values."""

import re
import tomllib
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

import tomlkit
from tomlkit.items import InlineTable

_INTRODUCTION = "# Saved connections of rest-connector. No secret is written here.\n"
_HEADER = r"[ \t]*\[[ \t]*connections\b.*\]"
_COMMENTS_ABOVE = re.compile(rf"(?<=\n)((?:[ \t]*(?:#.*)?\n)+)(?=({_HEADER})|\Z)")
_CONTROL = r"[\x00-\x1f\x7f]"

Same = Callable[[str, Any, Any], bool]


def with_entry(
    text: str, name: str, entry: Mapping[str, Any] | None, same: Same, version: int
) -> str:
    """The text with this connection set, or removed if None. Values that are `same` stay."""
    before = tomllib.loads(text)
    if "format_version" not in before:
        text = f"format_version = {version}\n{text}" if text.strip() else ""
        text = text or f"{_INTRODUCTION}format_version = {version}\n"
    bare, comments = _lift_comments(text if text.endswith("\n") else f"{text}\n")
    document = tomlkit.parse(bare)
    connections = document.setdefault("connections", tomlkit.table(is_super_table=True))
    old = before.get("connections", {}).get(name)
    if entry is None:
        del connections[name]
    elif old is None:
        table = tomlkit.inline_table() if isinstance(connections, InlineTable) else tomlkit.table()
        _update(table, {}, entry, same)
        connections[name] = table
    else:
        _update(connections[name], old, entry, same)
    return _restore_comments(tomlkit.dumps(document), comments)


def _update(
    table: MutableMapping[str, Any], old: Mapping[str, Any], new: Mapping[str, Any], same: Same
) -> None:
    for key in old.keys() - new.keys():
        del table[key]
    for key, value in new.items():
        if isinstance(old.get(key), dict) and isinstance(value, dict):
            if isinstance(table[key], InlineTable) and list(old[key]) != list(value):
                table[key] = _item(value)  # It holds no comments, so it can take the new order.
            elif not same(key, old[key], value):
                _update(table[key], old[key], value, lambda _, a, b: bool(a == b))
        elif key not in old or not same(key, old[key], value):
            table[key] = _item(value)


def _item(value: Any) -> Any:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _item(item) for key, item in value.items()})
        return table
    if isinstance(value, list):
        return [_item(item) for item in value]
    if not isinstance(value, str):
        return value
    if "\n" in value and not re.search(r"'''|'\Z|[\x00-\x08\x0b-\x1f\x7f]|^\n", value):
        return tomlkit.value(f"'''\n{value}'''")
    # tomlkit writes escapes that only TOML 1.1 has.
    escaped = re.sub(r'["\\]', r"\\\g<0>", value)
    return tomlkit.value(f'"{re.sub(_CONTROL, _spell_control, escaped)}"')


def _spell_control(found: re.Match[str]) -> str:
    return {"\n": r"\n", "\t": r"\t", "\r": r"\r"}.get(found[0], f"\\u{ord(found[0]):04x}")


def _lift_comments(text: str) -> tuple[str, list[tuple[str, str]]]:
    """tomlkit counts the comments above a table to the table before, and removes them with it."""
    comments: list[tuple[str, str]] = []

    def lift(found: re.Match[str]) -> str:
        try:
            tomllib.loads(text[: found.start()])
        except tomllib.TOMLDecodeError:
            return found[0]  # Inside a string of several lines.
        if not found[2] and found[1].partition("\n")[0].strip():
            return found[0]  # The last table's own closing remark.
        comments.append((found[2] or "", found[1]))
        return ""

    return _COMMENTS_ABOVE.sub(lift, text), comments


def _restore_comments(text: str, comments: list[tuple[str, str]]) -> str:
    carried = ""
    for header, block in comments:
        place = re.search(rf"(?<=\n)\n*(?={re.escape(header)})", text) if header else None
        if place:
            text = text[: place.start()] + carried + block + text[place.end() :]
            carried = ""
        elif header:
            # What stood directly above a removed table was about it, and goes with it.
            apart = re.match(r"(?s).*\S[^\n]*\n(?=[ \t]*\n)", block)
            carried += apart[0] if apart else ""
        else:
            carried += block
    return text + carried
