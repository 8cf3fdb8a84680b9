"""Targets that are files, and URLs that are no target."""

import sys

import pytest

from rest_connector import ConfigError, RestConnectorError
from tests.cli.running import run
from tests.sync.targets import ids


@pytest.mark.parametrize(
    "url",
    [
        "shop.db", "mysql://me:s3cr3t@host/db", "sqlite://shop.db", "sqlite:///:memory:", None,
        "sqlite:///shop.db?key=s3cr3t",
    ],
)  # fmt: skip
def test_a_url_that_is_no_target(serve, url):
    with pytest.raises(ConfigError, match="target must") as caught:
        serve([]).connection().sync(url, table="items")
    assert "s3cr3t" not in str(caught.value)


def test_a_name_that_sqlite_reserves_is_refused_before_any_request(serve, tmp_path):
    server = serve(ids(1, 2))
    with pytest.raises(ConfigError, match="starts with sqlite_"):
        server.connection().sync(f"sqlite:///{tmp_path}/shop.db", table="SQLite_items")
    assert server.calls == []


def test_a_relative_path_in_a_new_folder_leaves_one_file(api, target, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    target.url = f"{target.engine}:///new folder/items.db"
    api.sync(ids(1, 3))
    assert [path.name for path in (tmp_path / "new folder").iterdir()] == ["items.db"]


def test_a_file_that_is_no_database_is_left_alone(api, target, tmp_path):
    (tmp_path / "store.db").write_text("notes " * 2000)
    with pytest.raises(RestConnectorError, match=r"not a (valid DuckDB )?database"):
        api.sync(ids(1, 3))
    assert (tmp_path / "store.db").read_text() == "notes " * 2000


def test_status_makes_no_file(target, tmp_path):
    assert "no database" in run("sync", "--status", target.url, "-t", "items").stderr
    assert list(tmp_path.iterdir()) == []


def test_the_demo_syncs_twice():
    shown = run("demo").stdout
    assert "250 rows read, 250 inserted" in shown
    assert "1 row read, 0 inserted, 1 updated" in shown


def test_a_missing_library_is_named(serve, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    monkeypatch.delitem(sys.modules, "rest_connector.sync.destinations.duckdb", raising=False)
    with pytest.raises(ConfigError, match=r"needs the library duckdb.*\[duckdb\]"):
        serve([]).connection().sync(f"duckdb:///{tmp_path}/x.duckdb", table="items")
