"""A saved connection's keyring entry, as the store of its refresh token."""

import contextlib
import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from rest_connector.config.fields import CONSENT_GRANTS
from rest_connector.config.secret_fields import normalised, slots_in
from rest_connector.errors import ConfigError
from rest_connector.http.auth.token_stores import file_lock
from rest_connector.saved.keyring_store import KeyringStore, has_keyring
from rest_connector.saved.toml_file import ConnectionsFile


def keyring_slots(fields: Mapping[str, Any]) -> list[str]:
    """The markers' slots, and that of a consent's token, which has no marker: it comes later."""
    slots = slots_in(fields)
    has_source = "refresh_token" in fields or "refresh_token_file" in fields
    by_consent = fields.get("oauth_grant") in CONSENT_GRANTS and not has_source
    return [*slots, "refresh_token"] if by_consent else slots


@dataclass(frozen=True)
class KeyringToken:
    """A `TokenStore`. It holds no secret, only the name of an entry."""

    keyring: KeyringStore
    account: str

    @contextlib.contextmanager
    def locked(self, check: Callable[[], None]) -> Iterator[None]:
        digest = hashlib.sha256(self.account.encode()).hexdigest()[:16]
        path = ConnectionsFile(self.keyring.file).lock_folder() / f".{digest}.lock"
        with contextlib.ExitStack() as held:
            try:
                held.enter_context(file_lock(path, check))
            except OSError as error:
                detail = f"The refresh token of {self.keyring.name} can't be locked"
                raise ConfigError(f"{detail}: {error.strerror}.") from None
            yield

    def read(self) -> str | None:
        # A pickled connection may run on a machine that has no keyring.
        return self.keyring.get(self.account) if has_keyring() else None

    def write(self, token: str) -> None:
        if self.keyring.get(self.account) is not None:
            self.keyring.put(self.account, token)
            return
        # The first token, unless the connection was removed since or moved to another server.
        if self.account in (accounts := self._saved_accounts()):
            self.keyring.put(self.account, token)
            self.keyring.keep_only(accounts)

    def check_writable(self) -> None:
        if not has_keyring():
            raise ConfigError(
                f"The refresh token of {self.keyring.name} can't be stored: there is no keyring.",
                hint="Set `refresh_token_file`.",
            )
        if self.read() is None and self.account not in self._saved_accounts():
            raise ConfigError(
                f"The refresh token can't be stored: {self.keyring.name} isn't saved "
                "with this server and grant.",
                hint="Save the connection first, or set `refresh_token_file`.",
            )

    def _saved_accounts(self) -> list[str]:
        fields = normalised(ConnectionsFile(self.keyring.file).entry(self.keyring.name) or {})
        return [self.keyring.account(slot, fields) for slot in keyring_slots(fields)]
