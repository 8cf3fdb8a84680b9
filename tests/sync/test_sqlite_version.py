"""An old SQLite is named before anything is read."""

import sqlite3

import pytest

from rest_connector import ConfigError
from tests.sync.targets import ids, on_one_target


@on_one_target
@pytest.mark.parametrize(
    ("minor", "arguments", "needed"),
    [(32, {"primary_key": "id"}, "3.33"), (24, {"primary_key": "id", "mode": "replace"}, "3.25")],
)
def test_an_old_sqlite_is_refused_before_the_read(api, monkeypatch, minor, arguments, needed):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, minor, 1))
    with pytest.raises(ConfigError, match=f"needs SQLite {needed}"):
        api.sync(ids(1, 3), **arguments)
    assert api.pages() == []
    assert api.sync().inserted == 3
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, minor + 1, 0))
    assert api.sync(**arguments).read == 3
