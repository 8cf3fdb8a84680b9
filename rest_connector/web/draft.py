"""An edited form, joined on this side with the secrets that the browser never sees."""

import contextlib
from collections.abc import Iterator
from typing import Any

from rest_connector import saved
from rest_connector.config import FIELDS, validate
from rest_connector.config.curl import from_curl
from rest_connector.config.secret_fields import WHOLE, hide, normalised, reveal, slots_in
from rest_connector.connection import Connection
from rest_connector.diagnose import is_read
from rest_connector.errors import ConfigError, RestConnectorError
from rest_connector.saved.connections import entry_in
from rest_connector.saved.entry import with_old_secrets
from rest_connector.saved.keyring_store import KeyringStore
from rest_connector.saved.toml_file import holding
from rest_connector.secrets.redact import Redactor
from rest_connector.web import calls, rows
from rest_connector.web.form import from_form


class Draft:
    """Valid settings. `fields` has markers for the secrets that are stored or in `pasted`."""

    def __init__(self, call: calls.Form) -> None:
        self.mode, self._rows = call.mode, call.rows
        self.saved = saved.show(call.saved) if call.saved else None
        imported, self.pasted = hide(normalised(from_curl(call.curl).fields if call.curl else {}))
        fields = {
            name: value
            for name, value in from_form(call.fields).items()
            if not (value == WHOLE and name in FIELDS and FIELDS[name].secret)
        }
        for earlier in (imported, self.saved.fields if self.saved else {}):
            fields = with_old_secrets(_readable(fields), earlier) | fields
        self.settings = validate(fields)
        self.fields = self.settings.plain()
        self.redactor = Redactor()
        for slot in slots_in(self.fields):
            if slot not in self.pasted and not (self.saved and slot in self.saved.secrets):
                problem = f"No secret is stored for {slot}. Type it in the marker's place."
                raise ConfigError(problem, problems={slot.partition(".")[0]: problem})

    @property
    def reads(self) -> bool:
        """As Test sees it, so that a POST which might change something isn't sent on a guess."""
        return is_read(self.settings, self.mode, self._rows)

    @property
    def changes(self) -> dict[str, Any]:
        """What turns the saved connection into this one."""
        return dict.fromkeys(self.saved.fields if self.saved else ()) | self.fields

    def with_pasted(self) -> dict[str, Any]:
        """The fields, with the curl line's secrets in their places."""
        if not self.pasted:
            return self.fields
        return reveal(self.fields, lambda slot: self.pasted.get(slot, WHOLE))

    @contextlib.contextmanager
    def connection(self) -> Iterator[Connection]:
        """Inside, `redactor` knows each secret, and errors are masked by it.

        A connection tells secrets by their names, and a marker may stand under any name.
        """
        fields = self.with_pasted()
        for secret in (*hide(fields)[1].values(), *self.unseen()):
            self.redactor.add(secret)
        try:
            with (
                Connection.load(self.saved.name, **self.changes | fields)
                if self.saved
                else Connection(**fields)
            ) as connection:
                yield connection
        except RestConnectorError as error:
            problems = getattr(error, "problems", {})
            raise ConfigError(
                self.redactor.text(str(error)),
                problems={name: self.redactor.text(text) for name, text in problems.items()},
            ) from None

    def rows(self, *, to_write: bool = False) -> Any:
        """Those of a connection that reads fill its placeholders."""
        if self._rows is None:
            return None
        if self.reads and not to_write:
            return rows.to_read_for(self._rows)
        return rows.to_write(self._rows, self.settings)

    def stored(self) -> dict[str, str]:
        """The saved connection's secrets by slot, from the keyring or typed into its file."""
        if self.saved is None:
            return {}
        name = self.saved.name
        found = KeyringStore(self.saved.file, name).secrets(self.saved.fields)
        return found | hide(entry_in(holding(name), name))[1]

    def unseen(self) -> list[str]:
        """The secrets that the browser has only markers for."""
        return [*self.pasted.values(), *self.stored().values()]


def _readable(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields that make sense alone, in plain form. `validate` reports the others."""
    found: dict[str, Any] = {}
    for name, value in fields.items():
        with contextlib.suppress(ConfigError):
            found |= normalised({name: value})
    return found
