"""The arguments of a sync, checked before anything is opened or sent."""

import dataclasses
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from rest_connector.config import Settings
from rest_connector.errors import ConfigError
from rest_connector.http import Session
from rest_connector.messages import listed, nearest
from rest_connector.params import Pairs, override_params
from rest_connector.read import ReadArguments, Reader
from rest_connector.secrets.redact import MASK, names_credential
from rest_connector.sync.destinations.database import digest
from rest_connector.sync.watermark import Lookback, Watermark
from rest_connector.table import Schema
from rest_connector.templates.placeholders import names_in

_MODES = ("replace", "append", "merge")
_ONLY_THE_MARK = re.compile(r"\s*\{\{\s*mark(:[^{}]*)?\s*\}\}\s*")
# They decide whether a read is accepted, not what its pages hold.
_CHECKS = ("max_pages", "check_total")


class SyncJob:
    def __init__(
        self,
        settings: Settings,
        client: Session,
        arguments: ReadArguments,
        *,
        mode: Any,
        primary_key: Any,
        incremental_field: Any,
        incremental_param: Any,
        start: Any,
        lookback: Any,
        full_refresh: bool,
    ) -> None:
        self.key = _key(primary_key)
        self.field = _name("incremental_field", incremental_field)
        self.says_mode = _name("mode", mode) is not None
        self.mode = _mode(_name("mode", mode), self.key, self.field)
        self.full_refresh = bool(full_refresh)
        self.pages_by_key = settings.paging.pagination == "keyset"
        self.start = None if start in (None, "") else Watermark.given(start)
        self.lookback = None if lookback in (None, "") else Lookback.given(lookback)
        self._client, self._settings = client, settings
        self._arguments: ReadArguments = {**arguments, "params": None}
        self._param = _name("incremental_param", incremental_param)
        try:
            self._params = override_params(
                settings.endpoint.query_params, arguments.get("params") or ()
            )
        except ValueError as problem:
            raise ConfigError(f"params {problem}.") from None
        self._check_incremental()
        trial = self.reading(
            (self.start or Watermark("2000-01-01T00:00:00Z")) if self.field else None
        )
        self.options = trial.options
        if arguments.get("for_each") is not None:
            # It may be an iterator, and a read may have to start over.
            self._arguments["for_each"] = trial.parents

    @property
    def replaces(self) -> bool:
        return self.mode == "replace" or self.full_refresh

    @property
    def piles_up(self) -> bool:
        """Whether the same read, loaded twice, would be in the table twice."""
        return self.mode == "append" and not self.field and not self.replaces

    def reading(self, mark: Watermark | None, **how: Any) -> Reader:
        params = self._params
        if mark is not None and self._param:
            params = override_params(params, {self._param: "{{mark}}"})
        elif mark is None and self.field:
            params = tuple(pair for pair in params if not _ONLY_THE_MARK.fullmatch(pair[1] or ""))
            if self._has_placeholder(params):
                raise ConfigError("There is no mark yet to fill {{mark}}. Pass start.")
        address = dataclasses.replace(self._settings.endpoint, query_params=params)
        settings = dataclasses.replace(self._settings, endpoint=address)
        return Reader(settings, self._client, self._arguments, mark=mark, **how)

    def schema(self, dtypes: Mapping[str, str]) -> Schema:
        return Schema(self._settings.parsing, dtypes, "json")

    def source_digest(self) -> str:
        """Of what decides which rows there are. A mark holds as long as this does."""
        settings, address = self._settings, self._settings.endpoint
        sign_in = settings.auth
        # Without a secret beside it, the user's name is the key.
        has_secret = sign_in.secret or sign_in.secret_env or sign_in.secret_file
        return self._digest(
            [address.base_url, address.resource_path, address.method, address.body],
            [self._named(self._params), self._named(address.headers)],
            [sign_in.username if has_secret else None, settings.parsing.records_path],
            [self._arguments.get("for_each"), self.options.explode, self.field, self._param],
        )

    def position_digest(self, mark: Watermark | None) -> str:
        """Of all that the stored pages and their position depend on."""
        settings = self._settings
        names = {*vars(settings.paging), *vars(settings.parsing), "request_format"} - set(_CHECKS)
        # Only what was given, so that a field that a later version adds changes nothing.
        given = {name: value for name, value in settings.plain().items() if name in names}
        return self._digest(
            [self.source_digest(), mark and mark.text, given],
            [self.options.dtypes, self.options.limit],
            [self.mode, self.key, self.full_refresh],
        )

    def _digest(self, *facts: Any) -> str:
        return digest(json.dumps(self._without_secrets(facts), default=str))

    def _named(self, pairs: Pairs) -> list[dict[str, str | None]]:
        return [{name: value} for name, value in sorted(pairs, key=lambda pair: pair[0])]

    def _without_secrets(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {
                str(name): MASK
                if isinstance(item, str) and self._is_credential(str(name), item)
                else self._without_secrets(item)
                for name, item in sorted(value.items(), key=lambda pair: str(pair[0]))
            }
        if isinstance(value, list | tuple):
            return [self._without_secrets(item) for item in value]
        redactor = self._client.redactor
        return (
            redactor.text(value)
            if isinstance(value, str) and redactor.holds_secret(value)
            else value
        )

    def _is_credential(self, name: str, value: str) -> bool:
        """A short `key=ABC` is likelier to choose rows than to sign in."""
        return names_credential(name) and self._client.redactor.holds_secret(value)

    def _has_placeholder(self, params: Pairs) -> bool:
        address = self._settings.endpoint
        return "mark" in names_in([address.resource_path, address.headers, address.body, params])

    def _check_incremental(self) -> None:
        needing = {
            "incremental_param": self._param,
            "start": self.start,
            "lookback": self.lookback,
        }
        given = [name for name, value in needing.items() if value is not None]
        given += ["{{mark}}"] * self._has_placeholder(self._params)
        if given and not self.field:
            raise ConfigError(
                f"{given[0]} needs incremental_field, the column that tells when a row changed."
            )
        if self.field and not self._param and "{{mark}}" not in given:
            raise ConfigError(
                "incremental_field needs a place for the mark to go: "
                "set incremental_param, or put {{mark}} in a parameter or the body."
            )


def _name(argument: str, value: Any) -> str | None:
    if value is not None and not isinstance(value, str):
        raise ConfigError(f"{argument} must be text.")
    return (value or "").strip() or None


def _key(given: Any) -> list[str]:
    names = [given] if isinstance(given, str) and given else [] if given is None else given
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise ConfigError("primary_key must be a column's name, or a list of them.")
    return list(dict.fromkeys(names))


def _mode(given: str | None, key: list[str], field: str | None) -> str:
    mode = given.lower() if given else "merge" if key else "replace"
    if mode not in _MODES:
        raise ConfigError(f"mode must be {listed(_MODES)}, not {given!r}.{nearest(mode, _MODES)}")
    if mode == "merge" and not key:
        raise ConfigError("A merge needs primary_key.")
    if mode == "replace" and field:
        raise ConfigError(
            "An incremental sync reads only what changed, so it can't replace the table. "
            'Merge by primary_key, or set mode="append".'
        )
    return mode
