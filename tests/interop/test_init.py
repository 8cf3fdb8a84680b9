"""`init` on the OpenAPI document that drf-spectacular serves."""

import contextlib
import sqlite3

import pytest

from tests.cli.running import run
from tests.interop.servers import free_port, running
from tests.interop.servers.parts import PARTS, SHELVES, TOKEN


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("drf_openapi"), free_port()
    arguments = ["-m", "tests.interop.servers.drf_openapi", port, folder / "db"]
    with running(arguments, port, folder) as url:
        yield url


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_the_file_runs_unedited_and_loads_every_row(site, form, tmp_path, monkeypatch):
    file = tmp_path / "store.toml"
    drafted = run("init", f"{site}/api/schema/?format={form}", "-o", file)
    assert drafted.exit_code == 0 and "Set STORE_API_KEY" in drafted.stderr, drafted.stderr
    monkeypatch.setenv("STORE_API_KEY", TOKEN)
    ran = run("run", file)
    assert ran.exit_code == 0, ran.stderr

    with contextlib.closing(sqlite3.connect(tmp_path / "store.sqlite")) as database:

        def rows(table, columns):
            return database.execute(f"SELECT {', '.join(columns)} FROM {table} ORDER BY id")

        assert list(rows("shelves", SHELVES[0])) == [tuple(row.values()) for row in SHELVES]
        for table in ("by_page", "by_offset", "by_cursor", "shelves_parts"):
            assert list(rows(table, PARTS[0])) == [tuple(row.values()) for row in PARTS]
        assert list(rows("shelves_parts", ["_parent_id"])) == [(p["id"] % 3 + 1,) for p in PARTS]
