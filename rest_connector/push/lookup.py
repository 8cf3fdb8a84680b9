"""Asks the API whether it has a record for a row. A lookup is an ordinary read."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from rest_connector.background import started
from rest_connector.config import Settings
from rest_connector.errors import AuthError, ConfigError, RequestError, RestConnectorError
from rest_connector.http import HttpRequest, Session
from rest_connector.http.endpoint import Endpoint
from rest_connector.paths import header_name, json_path, xml_path
from rest_connector.push.arguments import PushArguments, placeholders
from rest_connector.push.sending import as_remote_id
from rest_connector.push.state import Change
from rest_connector.read import new_reader, read_records
from rest_connector.templates import PLACEHOLDER, json_template, render_body
from rest_connector.write.prepare import column_at
from rest_connector.write.serialize.blocks import Cells
from rest_connector.write.serialize.values import text_of

_MOST_RESULTS = 100
_ABSENT = object()


class Match(NamedTuple):
    remote_id: Any
    in_other_case: bool


class UnclearLookup(RestConnectorError):
    """The results came, and don't show whether the row has a record."""


class Lookup:
    def __init__(self, arguments: PushArguments, settings: Settings, session: Session) -> None:
        self._settings, self.session = settings, session
        self._columns = placeholders(settings)
        self._id_path = "id" if header_name(arguments.remote_id) else arguments.remote_id
        # Where a record may hold the key: as the row has it, or as the create sent it.
        create, self._key_paths = arguments.create, {}
        holders = [*_paths_to("rows", create), create.sending.row_key]
        holders.append((self._id_path or "").rpartition(".")[0])
        for name in arguments.key:
            sent = _paths_to(name, create)
            inner = [f"{holder}.{name}" for holder in holders if holder]
            self._key_paths[name] = [*sent, *(p.partition(".")[2] for p in sent), name, *inner]

    def find_all(self, changes: Sequence[Change]) -> Iterator[Match | RestConnectorError | None]:
        """For each change its record, None if there is none, or why that isn't known."""
        if (concurrency := self._settings.pace.concurrency or 1) == 1:
            yield from map(self._try, changes)
            return
        # By rounds, so that little is under way when the caller stops.
        for start in range(0, len(changes), concurrency):
            lookups = [started(self._try, one) for one in changes[start : start + concurrency]]
            yield from (lookup.result() for lookup in lookups)

    def request(self, change: Change) -> HttpRequest:
        """For a dry run to show."""
        settings, row = self._settings, self._values(change)
        fields = settings.endpoint
        endpoint = Endpoint(fields, settings.parsing.response_format, self.session.secret)
        body = fields.body and render_body(
            fields.body, settings.sending.request_format, endpoint.values(row)
        )
        return HttpRequest(fields.method, endpoint.url(row), endpoint.headers(row), body)

    def _values(self, change: Change) -> dict[str, Any]:
        cells = Cells(1, mappings=[dict(change.row or change.key_values)])
        return {name: column_at(cells, name)[0] for name in self._columns}

    def _try(self, change: Change) -> Match | RestConnectorError | None:
        try:
            return self._match(change, self._read(change))
        except RestConnectorError as error:
            self.session.redactor.scrub(error)
            return error.at("The lookup")

    def _read(self, change: Change) -> list[dict[str, Any]]:
        arguments: Any = {"for_each": [self._values(change)], "limit": _MOST_RESULTS + 1}
        records: list[dict[str, Any]] = []
        try:
            records.extend(read_records(new_reader(self._settings, self.session, arguments)))
        except RequestError as error:
            if records or error.status != 404 or error.kind or isinstance(error, AuthError):
                raise
        return records

    def _match(self, change: Change, records: list[dict[str, Any]]) -> Match | None:
        if len(records) > _MOST_RESULTS:
            hint = "Give `lookup` a filter that the server applies."
            raise UnclearLookup(f"It gave over {_MOST_RESULTS} results.", hint=hint)
        wanted = folded_key(change.key_values)
        matches = [record for record in records if folded_key(self._key_of(record)) == wanted]
        if len(matches) > 1:
            hint = "Merge or delete them there."
            raise UnclearLookup(f"{len(matches)} records have this key.", hint=hint)
        if not matches:
            return None
        in_other_case = _key_texts(self._key_of(matches[0])) != _key_texts(change.key_values)
        if self._id_path is None:
            return Match(None, in_other_case)
        last = self._id_path.replace("/", ".").rpartition(".")[2] or "id"
        if (found := as_remote_id(_first(matches[0], [last, self._id_path]))) is None:
            raise UnclearLookup(f"The record has no id at {last!r}.", hint="Check `remote_id`.")
        return Match(found, in_other_case)

    def _key_of(self, record: dict[str, Any]) -> dict[str, Any]:
        key = {name: _first(record, paths) for name, paths in self._key_paths.items()}
        for name, value in key.items():
            if value is _ABSENT or isinstance(value, dict | list):
                hint = "Have `lookup` ask for that field, or set its `records_path`."
                raise UnclearLookup(f"A result has no field {name!r} to compare.", hint=hint)
        return key


def folded_key(key: Mapping[str, Any]) -> tuple[str, ...]:
    """The same in any letter case."""
    return tuple(map(str.casefold, _key_texts(key)))


def _key_texts(key: Mapping[str, Any]) -> list[str]:
    """The same for 7, 7.0 and "7"."""
    values = (key[name] for name in sorted(key))
    whole = (int(v) if isinstance(v, float | Decimal) and v % 1 == 0 else v for v in values)
    return list(map(text_of, whole))


def _first(record: dict[str, Any], paths: Sequence[str]) -> Any:
    """The value at the first of these paths that the record has."""
    for path in filter(None, paths):
        if (value := json_path.lookup(record, path, _ABSENT)) is not _ABSENT:
            return value
        with contextlib.suppress(ConfigError):  # Not every column's name is an XML path.
            if (value := xml_path.lookup(record, path)) is not None:
                return value
    return _ABSENT


def _paths_to(placeholder: str, create: Settings) -> list[str]:
    """Where the create's JSON body has this placeholder as a whole value."""

    def paths(node: Any, path: str) -> Iterator[str]:
        if isinstance(node, Mapping):
            for name, item in node.items():
                yield from paths(item, f"{path}.{name}" if path else name)
        elif isinstance(node, str) and (found := PLACEHOLDER.fullmatch(node)):
            yield from [path] if found[1] == placeholder else []

    is_json = create.sending.request_format == "json"
    return list(paths(json_template(create.endpoint.body), "")) if is_json else []
