"""One saved connection's secrets in the system's keyring.

An entry's account name is derived from the file, the connection's name and the servers that the
secret goes to. A secret therefore can't be found for another project or another server.
"""

import contextlib
import hashlib
import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rest_connector.config.secret_fields import slots_in
from rest_connector.errors import ConfigError
from rest_connector.messages import listed
from rest_connector.urls import written_origin

log = logging.getLogger(__name__)

SERVICE = "rest-connector"


def has_keyring() -> bool:
    import keyring
    from keyring.backends import fail, null

    return not isinstance(keyring.get_keyring(), fail.Keyring | null.Keyring)


def servers_of(slot: str, fields: Mapping[str, Any]) -> list[str]:
    """Every server that can see this secret, or a token issued for it."""
    proxy = fields.get("proxy")
    if slot == "proxy":
        return [_origin_text(proxy or "")]
    servers = [_origin_text(fields[name]) for name in ("base_url", "token_url") if fields.get(name)]
    only_tunnels = (
        all(server.startswith("https:") for server in servers)
        and fields.get("verify_tls", True) is True
        and not fields.get("ca_bundle")
    )
    # A shared gateway picks the server by the Host header.
    servers += [host for name, host in fields.get("headers", {}).items() if name.lower() == "host"]
    return servers if not proxy or only_tunnels else [*servers, _origin_text(proxy)]


@dataclass(frozen=True)
class KeyringStore:
    file: Path
    name: str

    def account(self, slot: str, fields: Mapping[str, Any]) -> str:
        return f"{self.name}: {slot} ({self._digest(slot, *servers_of(slot, fields))})"

    def get(self, account: str) -> str | None:
        with _open_keyring(f"The secrets of {self.name} can't be read") as keyring:
            found: str | None = keyring.get_password(SERVICE, account)
            return found

    def secrets(self, fields: Mapping[str, Any], slots: Sequence[str] = ()) -> dict[str, str]:
        """What is stored for `slots`, or else for the markers. Without a keyring, nothing."""
        with contextlib.suppress(ConfigError):
            found = {
                slot: self.get(self.account(slot, fields)) for slot in slots or slots_in(fields)
            }
            return {slot: secret for slot, secret in found.items() if secret is not None}
        return {}

    def put(self, account: str, secret: str | None) -> None:
        """None removes the entry."""
        action = "removed" if secret is None else "stored"
        with _open_keyring(f"A secret of {self.name} can't be {action}") as keyring:
            if secret is None:
                if keyring.get_password(SERVICE, account) is not None:
                    keyring.delete_password(SERVICE, account)
            else:
                keyring.set_password(SERVICE, account, secret)
            # A disabled keyring accepts a change without making it.
            if keyring.get_password(SERVICE, account) != secret:
                raise LookupError

    @contextlib.contextmanager
    def storing(self, secrets: Mapping[str, str], accounts: Mapping[str, str]) -> Iterator[None]:
        """Stores each slot's secret under its account, and undoes that if the block fails."""
        if secrets:
            # Raises where there is no keyring, before anything is written.
            failure = f"{self.name} wasn't saved, since {listed(secrets, 'and')} must stay secret"
            with _open_keyring(failure) as keyring:
                keyring.get_password(SERVICE, self._index)
        before: dict[str, str | None] = {}
        try:
            for slot, secret in secrets.items():
                before[accounts[slot]] = self.get(accounts[slot])
                self.put(accounts[slot], secret)
            yield
        except BaseException:
            for account, earlier in before.items():
                with contextlib.suppress(ConfigError):
                    self.put(account, earlier)
            raise

    def keep_only(self, accounts: list[str]) -> None:
        try:
            self._keep_only(accounts)
        except ConfigError:
            log.warning(
                "No keyring could be opened, so any old secrets of %s stay in it.", self.name
            )

    def clear(self, accounts: list[str]) -> list[str]:
        """Removes `accounts` and all its other entries. Gives those that may still be there."""
        left = list(accounts)
        with contextlib.suppress(ConfigError):
            for account in accounts:
                self.put(account, None)
                left.remove(account)
            self._keep_only([])
        return left

    def _keep_only(self, accounts: list[str]) -> None:
        """A keyring can't list its entries, so one more entry lists this connection's."""
        for account in (self.get(self._index) or "").splitlines():
            if account not in accounts:
                self.put(account, None)
        self.put(self._index, "\n".join(accounts) or None)

    @property
    def _index(self) -> str:
        return f"{self.name}: list of entries ({self._digest()})"

    def _digest(self, *more: str) -> str:
        identity = json.dumps([str(self.file), self.name, *more])
        return hashlib.sha256(identity.encode()).hexdigest()[:32]


def _origin_text(url: str) -> str:
    # Stored entries are found by this text, so a Unicode host keeps its spelling.
    scheme, host, port = written_origin(url.strip())
    return f"{scheme}://{host}:{port}"


@contextlib.contextmanager
def _open_keyring(failure: str) -> Iterator[Any]:
    import keyring

    try:
        yield keyring
    # Backends raise their platform's own errors, whose text may quote the secret.
    except Exception as problem:
        absent = isinstance(problem, keyring.errors.NoKeyringError | LookupError)
        failed = f"the keyring failed ({type(problem).__name__})"
        raise ConfigError(
            f"{failure}: {'there is no keyring here' if absent else failed}.",
            hint="Keep the secret in a variable and give its name as `secret_env`, or in a file "
            "and give its path as `secret_file`. In a header, parameter, path or body, write "
            "{{secret}} where it belongs.",
        ) from None
