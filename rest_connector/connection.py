"""The facade: holds validated settings and a session, and calls an operation.

Operations are imported where they are called, so that making a connection costs no pandas.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import os
from collections.abc import Iterator, Mapping, Sequence, Set
from inspect import Parameter, Signature
from typing import IO, TYPE_CHECKING, Any, Self, Unpack, cast

from rest_connector.config import FIELDS, Settings, validate
from rest_connector.config.fields import CONSENT_GRANTS, REFRESH_GRANTS
from rest_connector.config.keywords import Fields
from rest_connector.config.secret_fields import hide, own_secrets, with_copied_secrets
from rest_connector.errors import ConfigError, IncompleteReadError, RestConnectorError
from rest_connector.progress import OnProgress
from rest_connector.progress_bar import Reporter
from rest_connector.session_pool import SessionPool
from rest_connector.urls import Origin, origin

if TYPE_CHECKING:
    from pathlib import Path

    import pandas as pd
    import pyarrow as pa

    from rest_connector.diagnose import TestReport
    from rest_connector.http.auth.tokens import Rotation
    from rest_connector.http.session import Session
    from rest_connector.push import PushResult
    from rest_connector.read import ReadArguments, Reader, RecordArguments
    from rest_connector.request import Response
    from rest_connector.saved.secrets import SavedAs
    from rest_connector.sync import SyncResult
    from rest_connector.write import WriteResult

log = logging.getLogger(__name__)

StrPath = str | os.PathLike[str]


class Connection:
    """One API resource and how to reach it: validated at once, immutable and thread-safe.

    Fields are keywords, and read back as attributes (but for secrets). See docs/fields.md.
    """

    _settings: Settings
    _saved_as: SavedAs | None
    # Whether its secrets came from the keyring.
    _loaded: bool
    _pool: SessionPool

    def __init__(self, **fields: Unpack[Fields]) -> None:
        self._start(validate(fields))
        for warning in self._settings.warnings.values():
            log.warning("%s", warning)

    def replace(self, **fields: Unpack[Fields]) -> Self:
        """A copy with these fields changed. None puts a field back to its default.

        Copies share one token, socket pool, rate limit and breaker while their server and their
        auth, network and pace fields are the same.
        """
        own, changed = self._settings, self._settings.replace(**fields)
        changed = with_copied_secrets(changed, own_secrets(own) - own_secrets(changed))
        same_servers = _servers(changed) == _servers(own)
        if self._loaded and not same_servers:
            changed = _without_stored_secrets(changed, own, fields.keys())
        copy = type(self)(**changed.plain())
        vars(copy).update(_pool=self._pool, _loaded=self._loaded and same_servers)
        copy._note_secrets(changed.copied_secrets)
        # A copy that spends the saved refresh token must also store the next one.
        # A consent's token isn't in the fields, and stays with its servers.
        token = changed.oauth.refresh_token
        if token == own.oauth.refresh_token and (token or same_servers):
            copy._set_saved_as(self._saved_as)
        # From now on this connection keeps its session alive, for the copies that share it.
        session_of(self)
        return copy

    def read(self, **arguments: Unpack[ReadArguments]) -> pd.DataFrame:
        """Every row of every page, or an error. `limit` is the way to ask for a sample."""
        from rest_connector.read import read_frame

        return read_frame(self._reader(arguments))

    def read_arrow(self, **arguments: Unpack[ReadArguments]) -> pa.Table:
        """`read`, as an Arrow table."""
        from rest_connector.read import read_table

        return read_table(self._reader(arguments))

    def read_chunks(self, **arguments: Unpack[ReadArguments]) -> Iterator[pd.DataFrame]:
        """`read` in bounded memory. A later chunk may add columns or widen a type."""
        from rest_connector.read import read_chunks

        return read_chunks(self._reader(arguments))

    def records(self, **arguments: Unpack[RecordArguments]) -> Iterator[dict[str, Any]]:
        """Each record as it was sent, unflattened and with exact numbers. `write` takes them."""
        from rest_connector.read import read_records
        from rest_connector.read.arguments import check_record_arguments

        check_record_arguments(arguments)
        return read_records(self._reader(cast("ReadArguments", arguments)))

    def read_to(
        self,
        target: StrPath | IO[bytes],
        *,
        format: str | None = None,
        **arguments: Unpack[ReadArguments],
    ) -> dict[str, Any]:
        """`read` into a .csv, .jsonl, .parquet or .xlsx file in bounded memory. Gives a report."""
        from rest_connector.read.export import export

        return export(self._reader(arguments), target, format)

    def write(
        self,
        rows: Any,
        *,
        on_error: str = "raise",
        dry_run: bool = False,
        journal: StrPath | None = None,
        progress: OnProgress | bool | None = None,
    ) -> WriteResult:
        """Sends a table, or an iterable of mappings or tables, and reports each row's outcome."""
        from rest_connector.write import write

        with Reporter(progress, "Writing") as report:
            return write(
                self._settings, self._session, rows,
                on_error=on_error, dry_run=dry_run, journal=journal, progress=report,
            )  # fmt: skip

    def test(
        self, *, mode: str | None = None, rows: Any = None, **arguments: Unpack[ReadArguments]
    ) -> TestReport:
        """Checks each stage and suggests settings. Changes nothing on the server.

        A POST that may create records is sent only with `mode` "read" or "once".
        Of a read's arguments it takes those for windows, and those that shape the preview.
        """
        from rest_connector.diagnose import diagnose

        return diagnose(self._settings, self._session, mode=mode, rows=rows, given=arguments)

    def request(
        self,
        method: str | None = None,
        path: str | None = None,
        *,
        params: Any = None,
        headers: Any = None,
        body: Any = None,
        body_type: str | None = None,
        if_none_match: str | None = None,
        if_modified_since: Any = None,
    ) -> Response:
        """One request, with this connection's auth, retries and limits."""
        from rest_connector.request import request

        return request(
            self._settings, self._session, method, path,
            params=params, headers=headers, body=body, body_type=body_type,
            if_none_match=if_none_match, if_modified_since=if_modified_since,
        )  # fmt: skip

    def download(
        self, path: StrPath, *, overwrite: bool = True, progress: OnProgress | bool | None = None
    ) -> Path | str:
        """Saves the response as the file `path`, or into that folder.

        Gives the file's Path, or as text the URL of a file on object storage.
        """
        from rest_connector.download import download

        with Reporter(progress, "Downloading") as report:
            return download(
                self._settings, self._session, path, overwrite=overwrite, progress=report
            )

    def sync(
        self,
        target: str,
        *,
        table: str,
        mode: str | None = None,
        primary_key: str | Sequence[str] | None = None,
        incremental_field: str | None = None,
        incremental_param: str | None = None,
        lookback: Any = None,
        mark_path: str | None = None,
        full_refresh: bool = False,
        children: str | Sequence[str] | None = None,
        deleted_field: str | None = None,
        missing: str = "keep",
        full_read_every: Any = None,
        max_delete: float | None = None,
        partial_rows: bool = False,
        loaded_at: bool = False,
        on_type_change: str = "widen",
        parent: str | None = None,
        parents: str = "all",
        **arguments: Unpack[ReadArguments],
    ) -> SyncResult:
        """Loads a database table, never by halves, and goes on where a failed run stopped."""
        from rest_connector.sync import sync

        return sync(
            self._settings, self._session, target, _with_parents_read(arguments),
            table=table, mode=mode, primary_key=primary_key, incremental_field=incremental_field,
            incremental_param=incremental_param, lookback=lookback, mark_path=mark_path,
            full_refresh=full_refresh, children=children, deleted_field=deleted_field,
            missing=missing, full_read_every=full_read_every, max_delete=max_delete,
            partial_rows=partial_rows, loaded_at=loaded_at, on_type_change=on_type_change,
            parent=parent, parents=parents,
        )  # fmt: skip

    def push(
        self,
        rows: Any,
        *,
        key: str | Sequence[str],
        state: str,
        name: str,
        remote_id: str | None = None,
        update: Mapping[str, Any] | None = None,
        delete: Mapping[str, Any] | None = None,
        lookup: Mapping[str, Any] | None = None,
        max_delete: float | None = None,
        on_error: str = "raise",
        dry_run: bool = False,
        progress: OnProgress | bool | None = None,
    ) -> PushResult:
        """Keeps the API in step with the rows, sending only what changed since the last push."""
        from rest_connector.push import PushArguments, push

        arguments = PushArguments(
            self._settings, key=key, state=state, name=name, remote_id=remote_id, update=update,
            delete=delete, lookup=lookup, max_delete=max_delete, on_error=on_error,
        )  # fmt: skip
        with Reporter(progress, "Pushing") as report:
            return push(arguments, self._session, rows, dry_run=dry_run, progress=report)

    def login(self, *, timeout: float | None = None) -> None:
        """Asks a person for OAuth consent, and stores the refresh token for unattended runs.

        It waits `timeout` seconds: by default 300, or until a device code expires.
        """
        from rest_connector.http.auth.consent import log_in

        log_in(self._settings.oauth, self._session, timeout)

    def save(self, name: str) -> None:
        """Keeps the fields in connections.toml, and secrets in the system's keyring."""
        from rest_connector.saved import connections as saved

        copied = self._settings.copied_secrets
        # Another process may have rotated the saved token, which a spent one mustn't replace.
        in_keyring = self._saved_as and self._settings.oauth.refresh_token
        with self._rotation().paused() if in_keyring else contextlib.nullcontext():
            self._set_saved_as(saved.save(name, self._current_fields(), known=copied))

    @classmethod
    def load(cls, name: str, **changes: Unpack[Fields]) -> Self:
        """The connection saved under this name, with any changes for this use only."""
        from rest_connector.saved import connections as saved

        loaded = saved.load(name, changes)
        connection = cls(**loaded.fields)
        connection._note_secrets(loaded.secrets)
        vars(connection)["_loaded"] = True
        connection._set_saved_as(loaded.saved_as)
        return connection

    def close(self) -> None:
        """Closes idle sockets. The connection and its copies can still be used."""
        self._pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getattr__(self, name: str) -> Any:
        if name not in FIELDS or FIELDS[name].secret:
            raise AttributeError(f"'Connection' object has no attribute {name!r}")
        return self._settings.plain().get(name, FIELDS[name].plain_default)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A Connection can't be changed; use replace({name}=...).")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Connection) and self._settings.given == other._settings.given

    def __hash__(self) -> int:
        return hash((self._settings.endpoint.base_url, self._settings.endpoint.resource_path))

    def __repr__(self) -> str:
        from rest_connector.config.secret_fields import masked_fields

        shown = (f"{name}={value!r}" for name, value in masked_fields(self._settings).items())
        return f"Connection({', '.join(shown)})"

    def __getstate__(self) -> dict[str, Any]:
        """No session is pickled: the other side fetches its own token."""
        state = {"fields": self._current_fields(), "copied": self._settings.copied_secrets}
        return state | {"saved_as": self._saved_as, "loaded": self._loaded}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self._start(validate(state["fields"]), loaded=state["loaded"])
        self._note_secrets(state.get("copied", ()))
        self._set_saved_as(state["saved_as"])

    def _start(self, settings: Settings, *, loaded: bool = False) -> None:
        vars(self).update(_settings=settings, _saved_as=None, _loaded=loaded, _pool=SessionPool())

    def _note_secrets(self, secrets: Sequence[str]) -> None:
        """For a new connection, before it has a session."""
        vars(self)["_settings"] = with_copied_secrets(self._settings, secrets)

    @functools.cached_property
    def _session(self) -> Session:
        return self._pool.session_for(self._settings)

    def _set_saved_as(self, saved_as: SavedAs | None) -> None:
        """A rotated refresh token is then stored there, whichever connection receives it."""
        vars(self)["_saved_as"] = saved_as
        oauth = self._settings.oauth
        if saved_as and oauth.oauth_grant in CONSENT_GRANTS:
            self._rotation().saved_name = saved_as.name
        uses_keyring = oauth.oauth_grant in REFRESH_GRANTS and not oauth.refresh_token_file
        if saved_as and saved_as.token_store and uses_keyring:
            self._rotation().add_store(saved_as.token_store, oauth.refresh_token)

    def _current_fields(self) -> dict[str, Any]:
        """The given fields, with the refresh token that is valid now."""
        fields = self._settings.plain()
        if "refresh_token" in fields:
            fields["refresh_token"] = self._rotation().token or fields["refresh_token"]
        return fields

    def _rotation(self) -> Rotation:
        from rest_connector.http.auth.tokens import rotation_of

        oauth = self._settings.oauth
        # Before a consent there is no token to find the rotation by.
        if not oauth.refresh_token and (tokens := session_of(self).auth.tokens):
            return tokens.rotation
        return rotation_of(oauth)

    def _reader(self, arguments: ReadArguments) -> Reader:
        from rest_connector.read import new_reader

        return new_reader(self._settings, self._session, _with_parents_read(arguments))


def settings_of(connection: Connection) -> Settings:
    """For front ends. It is no attribute, since it holds the secrets."""
    return connection._settings


def session_of(connection: Connection) -> Session:
    return connection._session


def sharing_sessions(connections: Sequence[Connection]) -> list[Connection]:
    """Copies that share tokens, sockets and limits as those of `replace()` do, and start anew."""
    pool, copies = SessionPool(one_token=True), [object.__new__(type(one)) for one in connections]
    for copy, one in zip(copies, connections, strict=True):
        copy._start(one._settings, loaded=one._loaded)
        vars(copy)["_pool"] = pool
        copy._set_saved_as(one._saved_as)
    return copies


def _with_parents_read(arguments: ReadArguments) -> ReadArguments:
    """A connection in for_each stands for its rows."""
    if not isinstance(parents := arguments.get("for_each"), Connection):
        return arguments
    try:
        return {**arguments, "for_each": parents.read()}
    except RestConnectorError as problem:
        if isinstance(problem, IncompleteReadError) and problem.partial is not None:
            # Those rows are parents, and no part of the read that was asked for.
            problem.partial = problem.partial.iloc[:0, :0]
        problem.at("Reading for_each")
        raise


def _servers(settings: Settings) -> tuple[Origin, Origin]:
    return origin(settings.endpoint.base_url), origin(settings.oauth.token_url or "")


def _without_stored_secrets(changed: Settings, loaded: Settings, given: Set[str]) -> Settings:
    """A secret from the keyring goes only to the server that it was saved for."""
    after, before = (hide(one.plain(), one.copied_secrets)[1] for one in (changed, loaded))
    for slot in after.keys() & before.keys():
        if slot == "secret" and slot not in given:
            changed = changed.replace(secret="")
        elif slot != "proxy" and slot.partition(".")[0] not in given:
            detail = f"The stored {slot} isn't sent to another server."
            raise ConfigError(detail, hint="Give it again.")
    return changed


# Notebooks complete from the signature, as editors do from `Fields`.
Connection.__signature__ = Signature(  # type: ignore[attr-defined]
    [Parameter(n, Parameter.KEYWORD_ONLY, default=f.plain_default) for n, f in FIELDS.items()]
)
