"""Fixtures that the PostgreSQL suite shares, and the stored targets in fixtures/."""

import gzip
import os
import subprocess
from pathlib import Path

import pytest

from tests.sync.targets import Api

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture
def api(serve, target):
    """An `Api` on a server. `api.sync()` loads the table `items`, from `rows` if given."""
    api = Api()
    api.server = serve(api)

    def sync(rows=None, fields=None, **arguments):
        api.rows = api.rows if rows is None else list(rows)
        api.server.calls.clear()
        with api.server.connection(**{"max_retries": 0} | (fields or {})) as connection:
            return connection.sync(target.url, **{"table": "items"} | arguments)

    api.sync = sync
    api.pages = lambda: [call.integer("page", 1) for call in api.server.calls]
    return api


def restore(target, version, kind="sync"):
    if target.engine == "postgresql":
        target.execute((FIXTURES / f"{kind}-v{version}.postgresql.sql").read_text())
    else:
        packed = (FIXTURES / f"{kind}-v{version}.{target.engine}.gz").read_bytes()
        Path(target.path).write_bytes(gzip.decompress(packed))


def save_if_asked(target, version, kind="sync"):
    """With SAVE_FIXTURES=1, for a new format. Never for one that has been released."""
    if not os.environ.get("SAVE_FIXTURES"):
        return
    if target.engine == "postgresql":
        command = ["pg_dump", "--inserts", "--no-owner", target.url]
        lines = subprocess.check_output(command, text=True).splitlines(keepends=True)
        skipped = ("--", "SET ", "SELECT pg_catalog", "\\", "\n")
        sql = "".join(line for line in lines if not line.startswith(skipped))
        (FIXTURES / f"{kind}-v{version}.postgresql.sql").write_text(sql)
    else:
        packed = gzip.compress(Path(target.path).read_bytes(), mtime=0)
        (FIXTURES / f"{kind}-v{version}.{target.engine}.gz").write_bytes(packed)
