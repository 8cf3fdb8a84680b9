"""Debian's Redmine under puma, on loopback and with a database of its own, for this suite alone."""

import json
import secrets
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import requests

from tests.interop.servers import free_port, running

PROGRAM = Path("/usr/share/redmine")


@dataclass
class Redmine:
    """`key` is the administrator's API key. Tests share the server, so each makes its projects."""

    url: str
    key: str

    def call(self, method, path, **body):
        """A request that doesn't go through the product. Gives the response's JSON, if any."""
        headers = {"X-Redmine-API-Key": self.key}
        response = requests.request(method, self.url + path, json=body or None, headers=headers)
        assert response.ok, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content.strip() else None

    def add(self, path, kind, **fields):
        """Creates a record, and gives its id."""
        return self.call("POST", path, **{kind: fields})[kind]["id"]


@pytest.fixture(scope="session")
def redmine(tmp_path_factory):
    """A Redmine with the default trackers, statuses and roles, one custom field and no project."""
    assert PROGRAM.exists() and shutil.which("puma"), (
        "This suite needs Redmine: apt-get install redmine-sqlite redmine puma"
    )
    folder, port, key = tmp_path_factory.mktemp("redmine"), free_port(), secrets.token_hex(20)
    for name in ("config", "log", "tmp", "files", "public"):
        (folder / name).mkdir()
    database = {"adapter": "sqlite3", "database": str(folder / "db"), "timeout": 30_000}
    (folder / "config/database.yml").write_text(json.dumps({"production": database}))
    (folder / "config/secret_key.txt").write_text(secrets.token_hex(32))
    # Debian's Gemfile takes the driver from the system's settings, and writes the system's lock.
    (folder / "Gemfile").write_text(
        f'eval_gemfile "{PROGRAM}/Gemfile"\n'
        'gem "sqlite3" if dependencies.none? { |one| one.name == "sqlite3" }\n'
        'gem "puma"\n'
    )
    arguments = [
        *["-C", PROGRAM, "RAILS_ENV=production", f"REDMINE_API_KEY={key}"],
        f"BUNDLE_GEMFILE={folder / 'Gemfile'}",
        # Debian keeps an instance's files in instances/NAME, so this name leads to our folder.
        f"X_DEBIAN_SITEID=../../../..{folder}",
        *["puma", "-C", "-", "-e", "production", "-t", "1:2", "-b", f"tcp://127.0.0.1:{port}"],
        Path(__file__).with_name("config.ru"),
    ]
    with running(arguments, port, folder, program="env") as url:
        yield Redmine(url, key)
