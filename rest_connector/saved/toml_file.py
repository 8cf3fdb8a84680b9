"""Finds, reads, locks and edits connections.toml, keeping the comments and layout in it."""

import contextlib
import hashlib
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import platformdirs
import tomlkit
from tomlkit.items import InlineTable

from rest_connector.config import FIELDS
from rest_connector.config.secret_fields import as_json, from_json
from rest_connector.errors import ConfigError
from rest_connector.files.atomic import whole_file
from rest_connector.messages import nearest, printable

FILE_NAME = "connections.toml"
FORMAT_VERSION = 1
# TOML has no null and no exact decimals, so a body of mappings and lists is kept as JSON text.
_BODY_AS_DATA = "body_json"
_LOCK_SECONDS = 60
_INTRODUCTION = "# Saved connections of rest-connector. No secret is written here.\n"
_HEADER = r"[ \t]*\[[ \t]*connections\b.*\]"
_COMMENTS_ABOVE = re.compile(rf"(?<=\n)((?:[ \t]*(?:#.*)?\n)+)(?=({_HEADER})|\Z)")
_CONTROL = r"[\x00-\x1f\x7f]"


@dataclass(frozen=True)
class ConnectionsFile:
    path: Path

    def entries(self) -> dict[str, Any]:
        return self._parse(self._text())

    def entry(self, name: str) -> dict[str, Any] | None:
        found: dict[str, Any] | None = self.entries().get(name)
        if found and _BODY_AS_DATA in found:
            if "body" in found:
                raise ConfigError(f"{name} in {self.path} has both body and {_BODY_AS_DATA}.")
            try:
                found["body"] = from_json(str(found.pop(_BODY_AS_DATA)))
            except ConfigError:
                raise ConfigError(f"{_BODY_AS_DATA} of {name} in {self.path} isn't JSON.") from None
        return found

    def put(self, name: str, fields: Mapping[str, Any] | None) -> None:
        """Sets a connection, or removes it if None. Call it while `locked`."""
        text = self._text()
        others = {key: value for key, value in self._parse(text).items() if key != name}
        entry = None if fields is None else dict(map(_as_stored, fields, fields.values()))
        try:
            changed = _with_entry(text.replace("\r\n", "\n"), name, entry)
            written = tomllib.loads(changed).get("connections", {})
            content = (changed.replace("\n", "\r\n") if "\r\n" in text else changed).encode()
        except UnicodeError:
            raise ConfigError(f"{name} holds text that isn't valid Unicode.") from None
        except (ValueError, LookupError, TypeError):
            written = None
        if written is None or not _all_same(written.pop(name, None), entry) or written != others:
            raise ConfigError(
                f"{self.path} can't be changed as it is laid out.",
                hint="Give each connection a table of its own, such as [connections.orders].",
            )
        with whole_file(self.path) as file:
            file.write(content)

    def lock_folder(self) -> Path:
        """Lock files are in the user's folder, so that a project gains no stray file."""
        folder = _user_folder() / "locks"
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError:
            return self.path.parent
        return folder

    @contextlib.contextmanager
    def locked(self) -> Iterator[Self]:
        import filelock

        folder = self.lock_folder()
        digest = hashlib.sha256(bytes(self.path)).hexdigest()[:16]
        with contextlib.ExitStack() as held:
            try:
                held.enter_context(filelock.FileLock(folder / f".{digest}.lock", _LOCK_SECONDS))
            except filelock.Timeout:
                raise ConfigError(f"Another process is still changing {self.path}.") from None
            except OSError as problem:
                raise ConfigError(f"{self.path} can't be locked: {problem.strerror}.") from None
            yield self

    def _text(self) -> str:
        try:
            return self.path.read_bytes().decode("utf-8-sig")
        except (FileNotFoundError, NotADirectoryError):
            return ""
        except UnicodeDecodeError:
            raise ConfigError(f"{self.path} isn't UTF-8.", hint="Save it as UTF-8.") from None
        except OSError as problem:
            raise ConfigError(f"{self.path} can't be read: {problem.strerror}.") from None

    def _parse(self, text: str) -> dict[str, Any]:
        try:
            document = tomllib.loads(text)
        except tomllib.TOMLDecodeError as problem:
            conflict = " It holds a merge conflict." if re.search("^<{7} ", text, re.M) else ""
            raise ConfigError(f"{self.path} isn't valid TOML: {problem}.{conflict}") from None
        version = document.pop("format_version", FORMAT_VERSION)
        if type(version) is not int or version < 1:
            raise ConfigError(f"format_version in {self.path} must be {FORMAT_VERSION}.")
        if version > FORMAT_VERSION:
            raise ConfigError(
                f"{self.path} has format version {version}, and this rest-connector reads up to "
                f"{FORMAT_VERSION}.",
                hint="Use a newer rest-connector.",
            )
        entries = document.pop("connections", {})
        if not isinstance(entries, dict):
            document["connections"], entries = entries, {}
        strays = [*document, *(name for name, e in entries.items() if not isinstance(e, dict))]
        if strays:
            raise ConfigError(
                f"{self.path} holds {printable(strays[0])}, which isn't a connection.",
                hint="Each one is a table such as [connections.orders].",
            )
        return entries


def files() -> list[ConnectionsFile]:
    """Where names are looked for, in order. The first is where they are saved."""
    paths = [_user_folder() / FILE_NAME]
    with contextlib.suppress(OSError):
        if Path(FILE_NAME).exists():
            paths.insert(0, Path(FILE_NAME))
    return [ConnectionsFile(path) for path in dict.fromkeys(path.resolve() for path in paths)]


def working_file() -> ConnectionsFile:
    return ConnectionsFile(Path(FILE_NAME).resolve())


def file_with(name: str) -> ConnectionsFile:
    searched = files()
    for file in searched:
        if name in file.entries():
            return file
    known = [known for file in searched for known in file.entries()]
    places = " or ".join(str(file.path) for file in searched)
    raise ConfigError(
        f"No connection named {name!r} is saved in {places}.", hint=nearest(name, known).strip()
    )


def _user_folder() -> Path:
    return platformdirs.user_config_path("rest-connector", appauthor=False)


def _as_stored(name: str, value: Any) -> tuple[str, Any]:
    is_data = name == "body" and not isinstance(value, str)
    return (_BODY_AS_DATA, as_json(value)) if is_data else (name, value)


def _same(name: str, written: Any, value: Any) -> bool:
    """Whether what a person wrote, such as "10/s", means this value."""
    if name not in FIELDS or written == value:
        return bool(written == value)
    kind = FIELDS[name].kind
    try:
        return bool(kind.plain(kind.parse(written)) == value)
    except ValueError:
        return False


def _all_same(written: Mapping[str, Any] | None, entry: Mapping[str, Any] | None) -> bool:
    if written is None or entry is None:
        return written is entry
    return written.keys() == entry.keys() and all(_same(k, written[k], entry[k]) for k in entry)


def _with_entry(text: str, name: str, entry: Mapping[str, Any] | None) -> str:
    """The text with this connection set, or removed if None. Equal values stay as written."""
    before = tomllib.loads(text)
    if "format_version" not in before:
        text = f"format_version = {FORMAT_VERSION}\n{text}" if text.strip() else ""
        text = text or f"{_INTRODUCTION}format_version = {FORMAT_VERSION}\n"
    bare, comments = _take_out_comments(text if text.endswith("\n") else f"{text}\n")
    document = tomlkit.parse(bare)
    connections = document.setdefault("connections", tomlkit.table(is_super_table=True))
    old = before.get("connections", {}).get(name)
    if entry is None:
        del connections[name]
    elif old is None:
        table = tomlkit.inline_table() if isinstance(connections, InlineTable) else tomlkit.table()
        _update_table(table, {}, entry)
        connections[name] = table
    else:
        _update_table(connections[name], old, entry)
    return _restore_comments(tomlkit.dumps(document), comments)


def _update_table(
    table: Any, old: Mapping[str, Any], new: Mapping[str, Any], nested: bool = False
) -> None:
    """The keys of a `nested` table, such as the headers, aren't fields."""
    for key in old.keys() - new.keys():
        del table[key]
    for key, value in new.items():
        same = key in old and (old[key] == value if nested else _same(key, old[key], value))
        if isinstance(old.get(key), dict) and isinstance(value, dict):
            if isinstance(table[key], InlineTable) and list(old[key]) != list(value):
                table[key] = _toml_value(value)  # Replaced whole, to take the new order.
            elif not same:
                _update_table(table[key], old[key], value, nested=True)
        elif not same:
            table[key] = _toml_value(value)


def _toml_value(value: Any) -> Any:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _toml_value(item) for key, item in value.items()})
        return table
    if isinstance(value, list):
        return [_toml_value(item) for item in value]
    if not isinstance(value, str):
        return value
    if "\n" in value and not re.search(r"'''|'\Z|[\x00-\x08\x0b-\x1f\x7f]|^\n", value):
        return tomlkit.value(f"'''\n{value}'''")
    # tomlkit writes escapes that only TOML 1.1 has.
    escaped = re.sub(r'["\\]', r"\\\g<0>", value)
    return tomlkit.value(f'"{re.sub(_CONTROL, _escape_control, escaped)}"')


def _escape_control(found: re.Match[str]) -> str:
    return {"\n": r"\n", "\t": r"\t", "\r": r"\r"}.get(found[0], f"\\u{ord(found[0]):04x}")


def _take_out_comments(text: str) -> tuple[str, list[tuple[str, str]]]:
    """Sets aside the comments above each table: tomlkit would remove them with the one before."""
    comments: list[tuple[str, str]] = []

    def take_out(found: re.Match[str]) -> str:
        try:
            tomllib.loads(text[: found.start()])
        except tomllib.TOMLDecodeError:
            return found[0]  # Inside a string of several lines.
        if not found[2] and found[1].partition("\n")[0].strip():
            return found[0]  # A comment that ends the last table belongs to it.
        comments.append((found[2] or "", found[1]))
        return ""

    return _COMMENTS_ABOVE.sub(take_out, text), comments


def _restore_comments(text: str, comments: list[tuple[str, str]]) -> str:
    carried = ""
    for header, block in comments:
        place = re.search(rf"(?<=\n)\n*(?={re.escape(header)})", text) if header else None
        if place:
            text = text[: place.start()] + carried + block + text[place.end() :]
            carried = ""
        elif header:
            # A comment directly above a removed table was about it, so it goes too.
            apart = re.match(r"(?s).*\S[^\n]*\n(?=[ \t]*\n)", block)
            carried += apart[0] if apart else ""
        else:
            carried += block
    return text + carried
