"""A connection that is being edited by someone who sees only markers for its secrets."""

from collections.abc import Mapping
from typing import Any

from rest_connector.config import FIELDS, validate
from rest_connector.config.secret_fields import WHOLE, hide, normalised, reveal, slots_in
from rest_connector.errors import ConfigError
from rest_connector.saved import connections as saved
from rest_connector.saved.credentials import Credential, credentials_of
from rest_connector.saved.entries import Entry, problem_with, readable_fields, with_old_secrets
from rest_connector.saved.keyring_store import servers_of
from rest_connector.saved.secrets import Saved


class Draft:
    """Valid settings, not yet saved. `fields` keeps a marker for each secret that wasn't typed.

    A marker's secret comes from the saved connection `opened_from`, or from `imported`, the
    fields of a curl line.
    """

    def __init__(
        self,
        fields: Mapping[str, Any],
        opened_from: str | None = None,
        imported: Mapping[str, Any] | None = None,
    ) -> None:
        self.saved = saved.show(opened_from) if opened_from else None
        imported_fields, self._imported_secrets = hide(normalised(imported or {}))
        self._imported_fields = imported_fields
        # A secret field's marker is dropped, and put back only if the secret is still of use.
        entry = {
            name: value
            for name, value in fields.items()
            if not (value == WHOLE and name in FIELDS and FIELDS[name].secret)
        }
        for earlier in (imported_fields, self.saved.fields if self.saved else {}):
            entry = with_old_secrets(readable_fields(entry), earlier) | entry
        self.settings = validate(entry)
        self.fields = self.settings.plain()
        known = [*self._imported_secrets, *(self.saved.secrets if self.saved else ())]
        for slot in slots_in(self.fields):
            if slot not in known:
                hint = "Type it in the marker's place."
                raise problem_with(slot, f"No secret is stored for {slot}.", hint)

    def changes(self) -> Entry:
        """The changes to the saved connection, or all fields if there is none.

        Imported secrets are filled in. Saved ones stay markers, for `load` to fill.
        """
        return self._reset_saved() | self._with_imported_secrets()

    def hidden_secrets(self) -> list[str]:
        """The secrets that the editor has only markers for."""
        return [*self._imported_secrets.values(), *self._saved_secrets().values()]

    def credentials(self) -> list[Credential]:
        """Those that the draft would send. A stored secret never goes to a changed server."""
        old = self.saved.fields if self.saved else {}
        kept = {
            slot: secret
            for slot, secret in self._saved_secrets().items()
            if servers_of(slot, old) == servers_of(slot, self.fields)
        }
        return credentials_of(self.fields, kept | self._imported_secrets)

    def earlier_credentials(self) -> list[Credential]:
        """Those of the saved connection and of the curl line, with the servers named there."""
        old = credentials_of(self.saved.fields, self._saved_secrets()) if self.saved else []
        return old + credentials_of(self._imported_fields, self._imported_secrets)

    def save(self, name: str, revision: str | None = None) -> str:
        """Saves the draft and gives its name. A saved connection must keep its name.

        With a `revision`, raises an error of kind "conflict" if it was changed since then.
        """
        old = self.saved
        if old is None:
            self._add(name := saved.check_free(name))
            return name
        if name != old.name:
            raise problem_with("name", f"Saving can't rename {old.name}.", "Rename it first.")
        if revision not in (None, old.revision):
            raise ConfigError(
                f"{old.name} was changed elsewhere after you opened it.", kind="conflict"
            )
        secrets = self._kept_secrets(old) | self._imported_secrets
        saved.edit(old.name, self._reset_saved() | self.fields, secrets)
        return name

    def _add(self, name: str) -> None:
        saved.save(name, self.fields, new=True)
        if slots_in(self.fields):
            # Stored by slot, so that an imported secret stays secret in a header renamed since.
            try:
                saved.edit(name, {}, self._imported_secrets)
            except ConfigError:
                saved.remove(name)
                raise

    def _kept_secrets(self, old: Saved) -> dict[str, str]:
        """The saved secrets still in use, so that saving also hides copies of them elsewhere."""
        kept = {}
        for slot, secret in self._saved_secrets().items():
            if slot in self._imported_secrets or slot not in slots_in(self.fields):
                continue
            if servers_of(slot, old.fields) != servers_of(slot, self.fields):
                # This raises and asks for the secret, where saving would quietly drop it.
                saved.with_secrets(old.name, self._with_imported_secrets())
            elif slot != "refresh_token":  # A running read may be rotating it.
                kept[slot] = secret
        return kept

    def _reset_saved(self) -> Entry:
        return dict.fromkeys(self.saved.fields if self.saved else ())

    def _saved_secrets(self) -> dict[str, str]:
        return saved.secrets_of(self.saved) if self.saved else {}

    def _with_imported_secrets(self) -> Entry:
        if not self._imported_secrets:
            return self.fields
        return reveal(self.fields, lambda slot: self._imported_secrets.get(slot, WHOLE))
