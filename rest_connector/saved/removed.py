"""What is left under a name after its connection was removed or renamed."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rest_connector.errors import ConfigError
from rest_connector.messages import listed
from rest_connector.saved.keyring_store import SERVICE, KeyringStore
from rest_connector.saved.refresh_token import keyring_slots
from rest_connector.saved.toml_file import file_with


@dataclass(frozen=True)
class Removed:
    """`name` is no longer in `file`.

    `secrets_left` are the keyring entries that couldn't be removed. `still_in` is the other file,
    if it has a connection of this name.
    """

    name: str
    file: Path
    secrets_left: list[str]
    still_in: Path | None

    @property
    def warnings(self) -> list[str]:
        found = []
        if self.secrets_left:
            entries = listed([f'"{account}"' for account in self.secrets_left], "and")
            found.append(
                f"The keyring is locked or out of reach, so any secrets of {self.name} are still "
                f"in it. Remove {entries} there, under the service {SERVICE}."
            )
        if self.still_in:
            found.append(
                f"Another connection named {self.name} is saved in {self.still_in}. "
                "The name now stands for that one."
            )
        return found


def clear_name(
    file: Path, name: str, fields: Mapping[str, Any], *, incomplete: bool = False
) -> Removed:
    """Removes the secrets of a name that has just left `file`, where it had `fields`.

    `incomplete` fields may lack a marker, so the keyring is asked even if they show none.
    """
    store = KeyringStore(file, name)
    accounts = [store.account(slot, fields) for slot in keyring_slots(fields)]
    still_in = None
    with contextlib.suppress(ConfigError):
        still_in = file_with(name).path
    return Removed(name, file, store.clear(accounts) if accounts or incomplete else [], still_in)
