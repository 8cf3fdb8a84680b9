"""Reads a pipeline's file: its outline, its target, and each key by itself."""

import datetime
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rest_connector.config import FIELDS
from rest_connector.config.kinds import FILE, PEM
from rest_connector.config.push_arguments import CHANGES
from rest_connector.config.secret_fields import env_secret, hide, shown_reference
from rest_connector.config.validation import is_blank
from rest_connector.errors import ConfigError, RestConnectorError
from rest_connector.files.atomic import read_text
from rest_connector.files.objects import has_credentials, is_object
from rest_connector.messages import listed, nearest, printable
from rest_connector.params import parse_field
from rest_connector.pipeline.keys import (
    FORMAT_VERSION,
    FROM_ENV,
    PUSH_KEYS,
    PYTHON_ARGUMENTS,
    TABLE_ARGUMENTS,
    TOP_KEYS,
)
from rest_connector.secrets.detect import credentials_in
from rest_connector.secrets.redact import MASK, Redactor
from rest_connector.sync.destinations import parse_target
from rest_connector.templates import ENV, PLACEHOLDER

Keys = dict[str, Any]
# What each section takes beside fields, and what a message calls that.
_TAKEN: dict[str, tuple[Mapping[str, Any], str]] = {
    "tables": (TABLE_ARGUMENTS, ", or an argument of sync"),
    "pushes": (PUSH_KEYS, ", or an argument of push"),
    "defaults": (TABLE_ARGUMENTS | PUSH_KEYS, ", or an argument of sync or push"),
    "changes": ({}, ""),
}
_REFERENCES = ("secret_env", "secret_file", "refresh_token_file")
_SECRET_HINTS = {
    "secret": "Use `secret_env` or `secret_file`.",
    "refresh_token": "Use `refresh_token_file`.",
    "proxy": "Set HTTPS_PROXY, or use a saved `connection`.",
    **dict.fromkeys(("client_key", "client_cert", "ca_bundle"), "Give the path of a file."),
    **dict.fromkeys(_REFERENCES, "Give the name of the variable or file that holds it."),
}


def has_password(target: str) -> bool:
    typed = PLACEHOLDER.sub("", target)
    return bool(re.search(r"://(?!/)[^:/]*:[^@].*@|[?&]\w*password=[^&]", typed))


class Mistakes:
    """Collects what is wrong, by place and key, as in tables.orders.mode."""

    def __init__(self, source: str) -> None:
        self._source = source
        self.problems: dict[str, str] = {}

    def add(self, place: str, detail: str, hint: str | None = None) -> None:
        self.problems.setdefault(place, str(ConfigError(detail, hint=hint and hint.strip())))

    @contextmanager
    def at(self, place: str, key: str = "") -> Iterator[None]:
        """Notes an error of the block, and goes on after it."""
        try:
            yield
        except RestConnectorError as error:
            by_key = error.marked_problems() if isinstance(error, ConfigError) and not key else {}
            for name, problem in (by_key or {key: error.marked_message()}).items():
                self.problems.setdefault(".".join(filter(None, [place, name])), problem)

    def raise_any(self, verdict: str | None = None) -> None:
        """`verdict` replaces the count of mistakes, where the fault may not be the file's."""
        if self.problems:
            # A default's mistake shows in every table, and is told once.
            places: dict[str, list[str]] = {}
            for place, text in self.problems.items():
                places.setdefault(text, []).append(place)
            count = len(places)
            verdict = verdict or ("has a mistake" if count == 1 else f"has {count} mistakes")
            heading = f"{self._source} {verdict}:"
            lines = [printable(f"{listed(at, 'and', 6)}: {text}") for text, at in places.items()]
            raise ConfigError("\n  ".join([heading, *lines]), problems=self.problems)


class Document:
    """`path` is None for a mapping, which may hold secrets and needs no format_version."""

    def __init__(self, content: Mapping[str, Any], path: Path | None = None) -> None:
        if not isinstance(content, Mapping):
            raise ConfigError("A pipeline is a mapping.", hint="For a file, use Pipeline.load().")
        self._content, self._is_file = content, path is not None
        self._folder = path.absolute().parent if path else Path.cwd()
        self.source = printable(str(path)) if path else "The pipeline"
        self.mistakes = Mistakes(self.source)
        # The places of keys whose values were refused.
        self.refused: set[str] = set()
        self._check_outline()
        self.target = ""
        with self.mistakes.at("target"):
            self.target = self._target(content.get("target"))
        self.defaults = self._keys("defaults", "defaults", content.get("defaults", {}))
        self.tables = self._steps("tables")
        self.pushes = self._steps("pushes")
        for key in ("table", "name"):
            if self.defaults.pop(key, None):
                self.mistakes.add(f"defaults.{key}", f"{key} can't be a default.")
        if not content.get("tables") and not content.get("pushes"):
            self.mistakes.add("tables", "There are no tables.", "Add one, as [tables.orders].")

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Document":
        try:
            return cls(tomllib.loads(read_text(path)), Path(path).expanduser())
        except tomllib.TOMLDecodeError as problem:
            detail = f"{printable(os.fspath(path))} isn't TOML: {problem}."
        raise ConfigError(detail)

    def table_of(self, name: str) -> str:
        """What the target calls this table."""
        return str(self.tables[name].get("table") or name).strip()

    def state_of(self, name: str) -> tuple[str, str]:
        """The database that has this push's state, and what it calls the push."""
        keys = self.defaults | self.pushes[name]
        return keys.get("state") or self.target, keys.get("name") or name

    def _check_outline(self) -> None:
        version = self._content.get("format_version", None if self._is_file else FORMAT_VERSION)
        if type(version) is int and version > FORMAT_VERSION:
            # Its other keys may mean something else, so nothing is said of them.
            raise ConfigError(
                f"{self.source} has format_version {version}, and this version of rest-connector "
                f"reads {FORMAT_VERSION}.",
                hint="Upgrade rest-connector.",
            )
        if type(version) is not int or version != FORMAT_VERSION:
            self.mistakes.add("format_version", f"format_version must be {FORMAT_VERSION}.")
        for key in map(str, self._content):
            if key not in TOP_KEYS:
                is_default = key != "table" and (key in FIELDS or key in TABLE_ARGUMENTS)
                hint = "Put it under [defaults]." if is_default else nearest(key, TOP_KEYS)
                self.mistakes.add(key, f"The top level takes {listed(TOP_KEYS, 'and')}.", hint)

    def _target(self, given: Any, key: str = "target") -> str:
        if not isinstance(given, str):
            raise ConfigError(f"{key} must be a database's URL, such as sqlite:///shop.db.")
        if self._is_file and has_password(given):
            hint = "Write {{env:NAME}} in its place."
            raise ConfigError(f"{key} holds a password, which mustn't be in the file.", hint=hint)

        def fill(found: re.Match[str]) -> str:
            if not found[1].startswith(ENV):
                raise ConfigError(key + " takes no placeholder but {{env:NAME}}.")
            value, before = env_secret(found[1], Redactor()), given[: found.start()]
            is_password = re.search(r"://[^:/@]*:$", before) and given.startswith("@", found.end())
            return quote(value, safe="") if is_password or before.endswith("password=") else value

        scheme, location = parse_target(target := PLACEHOLDER.sub(fill, given))
        if scheme in ("sqlite", "duckdb") and re.fullmatch("/(?!:memory:).+", location):
            return f"{scheme}:///{self._path(location[1:])}"
        return target

    def _steps(self, section: str) -> dict[str, Keys]:
        steps = self._content.get(section, {})
        if not isinstance(steps, Mapping):
            self.mistakes.add(section, f"{section} must be sections, as [{section}.orders].")
            return {}
        return {str(n): self._keys(section, f"{section}.{n}", keys) for n, keys in steps.items()}

    def _keys(self, section: str, place: str, given: Any) -> Keys:
        """Each usable key in its plain form. None stands for one that is switched off."""
        if not isinstance(given, Mapping):
            self.mistakes.add(place, f"{place} must be a section of keys, as [{place}].")
            return {}
        keys: Keys = {}
        for key, value in given.items():
            with self.mistakes.at(place, str(key)):
                keys[key] = self._value(section, str(key), value)
            if key in CHANGES and keys.get(key):
                count = len(self.refused)
                keys[key] = self._keys("changes", f"{place}.{key}", keys[key])
                if len(self.refused) > count:
                    del keys[key]
            if key not in keys:
                self.refused.add(f"{place}.{key}")
        if self._is_file:
            typed = {key: keys[key] for key in keys if not variable_in(key, given[key])}
            for key in _keys_with_secrets(typed):
                hint = _SECRET_HINTS.get(key, "Write {{env:NAME}} in its place.")
                detail = f"{key} holds what looks like a secret, which mustn't be in the file."
                self.mistakes.add(f"{place}.{key}", detail, hint)
                self.refused.add(f"{place}.{key}")
                del keys[key]
        for key, value in keys.items():
            is_path = key in ("for_each", "file") or (
                key in FIELDS and FIELDS[key].kind in (FILE, PEM)
            )
            if is_path and isinstance(value, str | os.PathLike) and "-----BEGIN" not in str(value):
                keys[key] = self._path(value)
        return keys

    def _value(self, section: str, key: str, value: Any) -> Any:
        arguments, called = _TAKEN[section]
        is_taken = section in ("tables", "defaults") or (section, key) == ("pushes", "progress")
        if key in PYTHON_ARGUMENTS and is_taken and not self._is_file:
            return value
        if (declared := FIELDS.get(key) or arguments.get(key)) is None:
            hint = nearest(key.lower(), [*FIELDS, *arguments]).strip()
            if key in TOP_KEYS:
                hint = "Put it at the top, above the first section."
            elif key == "primary_key" and section == "pushes":
                hint = "Use `key`."
            elif key in PYTHON_ARGUMENTS and is_taken:
                hint = "It takes a function, so give it in Pipeline(mapping)."
            elif isinstance(value, Mapping) and "resource_path" in value:
                hint = 'For a name with a dot, set table = "schema.name".'
            raise ConfigError(f"{key} isn't a field{called}.", hint=hint)
        if is_blank(key, value):
            return None
        if key == "state":
            return self._target(value, key)
        if key in ("for_each", "file") and self._is_file and has_credentials(value):
            hint = "Keep them in the environment, as in AWS_SECRET_ACCESS_KEY."
            raise ConfigError(f"{key} holds credentials, which mustn't be in the file.", hint=hint)
        if key == "file" and isinstance(value, os.PathLike):
            return value
        if variable_in(key, value):
            # It is read when its table runs.
            return value
        if key in ("start", "until") and isinstance(value, datetime.date):
            return value
        parsed = parse_field(key, declared.kind.parse, value)
        return parsed if key == "for_each" else declared.kind.plain(parsed)

    def _path(self, path: str | os.PathLike[str]) -> str:
        return str(path if is_object(path) else self._folder / os.path.expanduser(path))


def variable_in(key: str, value: Any) -> str | None:
    found = PLACEHOLDER.fullmatch(str(value).strip()) if key in FROM_ENV else None
    return found[1] if found and found[1].startswith(ENV) else None


def _typed_in(fields: Keys) -> list[str]:
    """A filter such as {key = "status"} is let through, since nothing else could hold it."""
    return [
        slot.partition(".")[0]
        for slot, value in hide(fields)[1].items()
        if not re.fullmatch(r"\w+\.key(\.\d+)?=[A-Za-z_.]{1,12}", f"{slot}={value}")
    ]


def _keys_with_secrets(keys: Keys) -> list[str]:
    """Goes by what a saved connection would keep out of its file."""
    fields = {key: value for key, value in keys.items() if key in FIELDS and value is not None}
    found = [key for key in _REFERENCES if shown_reference(key, fields.get(key, "A")) == MASK]
    # A body that JSON can't hold is reported where it is checked.
    with suppress(ConfigError):
        found += _typed_in(fields)
    if keys.get("params") and _typed_in({"query_params": keys["params"]}):
        found.append("params")
    rows = keys.get("for_each")
    urls = [row for row in rows if isinstance(row, str)] if isinstance(rows, list) else []
    if any("://" in url and credentials_in(url, [], path=True) for url in urls):
        found.append("for_each")
    return list(dict.fromkeys(found))
