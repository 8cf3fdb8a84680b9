"""The facade: holds validated settings and one HTTP client, and calls an operation.

Operations are imported where they are called, so that making a connection costs no pandas.
"""

from __future__ import annotations

import inspect
import logging
import os
import threading
from collections.abc import Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self, Unpack

from rest_connector.config import FIELDS, Settings, validate
from rest_connector.config.keywords import Fields
from rest_connector.config.secret_fields import hide
from rest_connector.errors import ConfigError
from rest_connector.progress import OnProgress
from rest_connector.urls import Origin, origin

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from rest_connector.diagnose import TestReport
    from rest_connector.http import Session
    from rest_connector.read import ReadArguments, Reader
    from rest_connector.request import Response
    from rest_connector.saved import SavedAs
    from rest_connector.sync import SyncResult
    from rest_connector.write import WriteResult

log = logging.getLogger(__name__)


class Connection:
    """One API resource and how to reach it: validated at once, immutable and thread-safe.

    Fields are keywords, and read back as attributes (but for secrets). See docs/fields.md.
    """

    _settings: Settings
    _saved_as: SavedAs | None
    _loaded = False
    _lock: threading.Lock
    _http: Session | None

    def __init__(self, **fields: Unpack[Fields]) -> None:
        self._start(validate(fields), None)
        for warning in self._settings.warnings.values():
            log.warning("%s", warning)

    def replace(self, **fields: Unpack[Fields]) -> Self:
        """A copy with these fields changed. None puts a field back to its default."""
        own, changed = self._settings, self._settings.replace(**fields)
        if self._loaded and _servers(changed) != _servers(own):
            changed = _without_stored_secrets(changed, own, fields.keys())
        copy = type(self)(**changed.plain())
        vars(copy)["_loaded"] = self._loaded and _servers(changed) == _servers(own)
        # A copy that spends the saved refresh token must also store the next one.
        if changed.oauth.refresh_token == own.oauth.refresh_token:
            vars(copy)["_saved_as"] = self._saved_as
        return copy

    def read(self, **arguments: Unpack[ReadArguments]) -> pd.DataFrame:
        """Every row of every page, or an error. `limit` is the way to ask for a sample."""
        from rest_connector.read import read_frame

        return read_frame(self._reading(arguments))

    def read_arrow(self, **arguments: Unpack[ReadArguments]) -> pa.Table:
        """`read`, as an Arrow table."""
        from rest_connector.read import read_table

        return read_table(self._reading(arguments))

    def read_chunks(self, **arguments: Unpack[ReadArguments]) -> Iterator[pd.DataFrame]:
        """`read` in bounded memory. A later chunk may add columns or widen a type."""
        from rest_connector.read import read_chunks

        return read_chunks(self._reading(arguments))

    def read_to(
        self,
        target: str | os.PathLike[str] | IO[bytes],
        *,
        format: str | None = None,
        **arguments: Unpack[ReadArguments],
    ) -> dict[str, Any]:
        """`read` into a .csv, .jsonl, .parquet or .xlsx file in bounded memory. Gives a report."""
        from rest_connector.read.export import export

        return export(self._reading(arguments), target, format)

    def write(
        self,
        rows: Any,
        *,
        on_error: str = "raise",
        dry_run: bool = False,
        journal: str | os.PathLike[str] | None = None,
        progress: OnProgress | None = None,
    ) -> WriteResult:
        """Sends a table, or an iterable of mappings or tables, and reports each row's outcome."""
        from rest_connector.write import write

        return write(
            self._settings, self._client, rows,
            on_error=on_error, dry_run=dry_run, journal=journal, progress=progress,
        )  # fmt: skip

    def test(self, *, mode: str | None = None, rows: Any = None) -> TestReport:
        """Checks each stage and suggests settings. Changes nothing on the server."""
        from rest_connector.diagnose import diagnose

        return diagnose(self._settings, self._client, mode=mode, rows=rows)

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
        """One request, with this connection's sign-in, retries and limits."""
        from rest_connector.request import request

        return request(
            self._settings, self._client, method, path,
            params=params, headers=headers, body=body, body_type=body_type,
            if_none_match=if_none_match, if_modified_since=if_modified_since,
        )  # fmt: skip

    def download(
        self,
        path: str | os.PathLike[str],
        *,
        overwrite: bool = True,
        progress: OnProgress | None = None,
    ) -> Path:
        """Saves the response as the file `path`, or into that folder, and gives the file's path."""
        from rest_connector.download import download

        return download(self._settings, self._client, path, overwrite=overwrite, progress=progress)

    def sync(
        self,
        target: str,
        *,
        table: str,
        mode: str | None = None,
        primary_key: str | Sequence[str] | None = None,
        incremental_field: str | None = None,
        incremental_param: str | None = None,
        start: Any = None,
        lookback: Any = None,
        full_refresh: bool = False,
        **arguments: Unpack[ReadArguments],
    ) -> SyncResult:
        """Loads a database table, never by halves, and goes on where a failed run stopped."""
        from rest_connector.sync import sync

        return sync(
            self._settings, self._client, target, arguments,
            table=table, mode=mode, primary_key=primary_key, incremental_field=incremental_field,
            incremental_param=incremental_param, start=start, lookback=lookback,
            full_refresh=full_refresh,
        )  # fmt: skip

    def save(self, name: str) -> None:
        """Keeps the fields in connections.toml, and secrets in the system's keyring."""
        from rest_connector import saved

        vars(self)["_saved_as"] = saved.save(name, self._current_fields())

    @classmethod
    def load(cls, name: str, **changes: Unpack[Fields]) -> Self:
        """The connection saved under this name, with any changes for this use only."""
        from rest_connector import saved

        fields, saved_as = saved.load(name, changes)
        connection = cls(**fields)
        vars(connection).update(_saved_as=saved_as, _loaded=True)
        return connection

    def close(self) -> None:
        """Closes open sockets. The connection can still be used."""
        if self._http is not None:
            self._http.close()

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
        from rest_connector.config.masked import masked_fields

        fields = masked_fields(self._settings, _secrets(self._settings).values())
        shown = (f"{name}={value!r}" for name, value in fields.items())
        return f"Connection({', '.join(shown)})"

    def __getstate__(self) -> dict[str, Any]:
        return {
            "fields": self._current_fields(),
            "saved_as": self._saved_as,
            "loaded": self._loaded,
        }

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self._start(validate(state["fields"]), state["saved_as"])
        vars(self)["_loaded"] = state["loaded"]

    def _start(self, settings: Settings, saved_as: SavedAs | None) -> None:
        vars(self).update(
            _settings=settings, _saved_as=saved_as, _lock=threading.Lock(), _http=None
        )

    @property
    def _client(self) -> Session:
        from rest_connector.http import Session

        with self._lock:
            if self._http is None:
                s = self._settings
                client = Session(
                    s.endpoint, s.auth, s.oauth, s.network, s.pace,
                    on_refresh_token=self._keep_refresh_token,
                )  # fmt: skip
                # Whatever a save would keep out of its file stays out of messages too.
                for secret in _secrets(s).values():
                    client.redactor.add(secret)
                vars(self)["_http"] = client
            assert self._http is not None
            return self._http

    def _current_fields(self) -> dict[str, Any]:
        """The given fields, with the refresh token that is valid now."""
        fields = self._settings.plain()
        if "refresh_token" in fields:
            fields["refresh_token"] = self._client.refresh_token or fields["refresh_token"]
        return fields

    def _keep_refresh_token(self, token: str) -> None:
        if self._saved_as is not None:
            self._saved_as.keep_refresh_token(token)

    def _reading(self, arguments: ReadArguments) -> Reader:
        from rest_connector.read import Reader

        return Reader(self._settings, self._client, arguments)


def _secrets(settings: Settings) -> dict[str, str]:
    return hide(settings.plain())[1]


def _servers(settings: Settings) -> tuple[Origin, Origin]:
    return origin(settings.endpoint.base_url), origin(settings.oauth.token_url or "")


def _without_stored_secrets(changed: Settings, loaded: Settings, given: Set[str]) -> Settings:
    """A secret from the keyring belongs to its server, and nobody who moves it has seen it."""
    for slot in _secrets(changed).keys() & _secrets(loaded).keys():
        if slot == "secret" and slot not in given:
            changed = changed.replace(secret="")
        elif slot != "proxy" and slot.partition(".")[0] not in given:
            raise ConfigError(f"The stored {slot} isn't sent to another server. Give it again.")
    return changed


# Notebooks complete from the signature, as editors do from `Fields`.
Connection.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.plain_default)
        for name, field in FIELDS.items()
    ]
)
