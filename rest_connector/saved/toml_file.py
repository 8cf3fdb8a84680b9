"""Finds, reads, locks and edits connections.toml, keeping the comments and layout in it."""

import codecs
import contextlib
import hashlib
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import platformdirs

from rest_connector.config import FIELDS
from rest_connector.config.secret_fields import as_json, from_json
from rest_connector.config.validation import DEFAULTS
from rest_connector.errors import ConfigError
from rest_connector.files.atomic import whole_file
from rest_connector.messages import nearest, printable
from rest_connector.saved.toml_edit import TomlText

FILE_NAME = "connections.toml"
FORMAT_VERSION = 1
# TOML has no null and no exact decimals, so a body of mappings and lists is kept as JSON text.
_BODY_AS_DATA = "body_json"
_LOCK_SECONDS = 60
_INTRODUCTION = "# Saved connections of rest-connector. No secret is written here.\n"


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

    def put(self, name: str, fields: Mapping[str, Any]) -> None:
        """Sets a connection. Call this, `rename` and `remove` while `locked`."""
        entries, path = self.entries(), ("connections", name)
        old = entries.get(name)
        entry = _as_written(fields, old or {})
        if repr(entry) == repr(old):
            return

        def change(toml: TomlText) -> None:
            if not toml.text.strip():
                toml.text = f"{_INTRODUCTION}format_version = {FORMAT_VERSION}\n"
            if "format_version" not in tomllib.loads(toml.text):
                toml.add_first("format_version", FORMAT_VERSION)
            if old is None:
                toml.add_table(path, entry)
            else:
                toml.update(path, old, entry)

        self._edit(name, change, entries | {name: entry})

    def rename(self, name: str, new_name: str) -> None:
        renamed = {new_name if key == name else key: e for key, e in self.entries().items()}
        self._edit(name, lambda toml: toml.rename(("connections", name), new_name), renamed)

    def remove(self, name: str) -> None:
        others = {key: entry for key, entry in self.entries().items() if key != name}
        self._edit(name, lambda toml: toml.remove_table(("connections", name)), others)

    def _edit(self, name: str, change: Callable[[TomlText], None], wanted: dict[str, Any]) -> None:
        """Writes the changed text only if it reads back as the `wanted` connections."""
        toml = TomlText(self._text())
        try:
            change(toml)
            content = toml.text.encode()
            written = tomllib.loads(toml.text).get("connections", {})
        except UnicodeError:
            raise ConfigError(f"{name} holds text that isn't valid Unicode.") from None
        except (ValueError, LookupError):
            written = None
        if written != wanted:
            raise ConfigError(
                f"{self.path} can't be changed as it is laid out.",
                hint="Give each connection a table of its own, such as [connections.orders].",
            )
        mark = codecs.BOM_UTF8 if self._bytes().startswith(codecs.BOM_UTF8) else b""
        with whole_file(self.path) as file:
            file.write(mark + content)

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

    def _bytes(self) -> bytes:
        try:
            return self.path.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return b""
        except OSError as problem:
            raise ConfigError(f"{self.path} can't be read: {problem.strerror}.") from None

    def _text(self) -> str:
        try:
            return self._bytes().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ConfigError(f"{self.path} isn't UTF-8.", hint="Save it as UTF-8.") from None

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


def _as_written(fields: Mapping[str, Any], old: Mapping[str, Any]) -> dict[str, Any]:
    """The fields as the file is to hold them. What still means the same stays as it was typed."""
    kept = {}
    for key, written in old.items():
        name = "body" if key == _BODY_AS_DATA else key
        if name in FIELDS and _means(key, written, fields.get(name, DEFAULTS[name])):
            kept[name] = key, written
    changed = {name: _as_stored(name, value) for name, value in fields.items() if name not in kept}
    return dict([*kept.values(), *changed.values()])


def _as_stored(name: str, value: Any) -> tuple[str, Any]:
    is_data = name == "body" and not isinstance(value, str)
    return (_BODY_AS_DATA, as_json(value)) if is_data else (name, value)


def _means(key: str, written: Any, value: Any) -> bool:
    """Whether what a person wrote, such as "10/s", means this value."""
    try:
        if key == _BODY_AS_DATA:
            meant = from_json(str(written))
        else:
            meant = FIELDS[key].kind.plain(FIELDS[key].kind.parse(written))
        if key in ("body", _BODY_AS_DATA):
            return as_json(meant) == as_json(value)  # To Python, 1, 1.0 and true are equal.
    except (ValueError, ConfigError):
        return False
    return bool(meant == value) and (not isinstance(value, dict) or list(meant) == list(value))
