"""A keyring and a config folder of the test's own."""

import os
from dataclasses import dataclass
from pathlib import Path

import keyring.backend
import keyring.core
import keyring.errors
import platformdirs


class MemoryKeyring(keyring.backend.KeyringBackend):
    priority = -1

    def __init__(self):
        super().__init__()
        self.entries, self.uses = {}, 0

    def get_password(self, service, username):
        self.uses += 1
        return self.entries.get((service, username))

    def set_password(self, service, username, password):
        self.uses += 1
        self.entries[service, username] = password

    def delete_password(self, service, username):
        if self.entries.pop((service, username), None) is None:
            raise keyring.errors.PasswordDeleteError


@dataclass
class Home:
    """The working folder is `project`, which has an empty connections.toml."""

    root: Path
    keyring: MemoryKeyring

    @property
    def project(self):
        return self.root / "project"

    @property
    def file(self):
        return self.project / "connections.toml"

    @property
    def text(self):
        return self.file.read_text("utf-8")

    @property
    def secrets(self):
        entries = self.keyring.entries.items()
        return sorted(value for (_, name), value in entries if "list of entries" not in name)

    def move_to(self, name, with_file=True):
        folder = self.root / name
        folder.mkdir(exist_ok=True)
        if with_file:
            (folder / "connections.toml").touch()
        os.chdir(folder)
        return folder


def new_home(folder, monkeypatch):
    made = Home(folder.resolve(), MemoryKeyring())
    monkeypatch.setattr(keyring.core, "_keyring_backend", made.keyring)
    monkeypatch.setattr(platformdirs, "user_config_path", lambda *_, **__: made.root / "config")
    monkeypatch.chdir(folder)
    made.move_to("project")
    return made
