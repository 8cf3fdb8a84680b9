"""Three of dlt's destinations, each read back without dlt."""

import duckdb
import pytest
from deltalake import DeltaTable
from dlt.load import Load

from tests.postgres.conftest import postgres  # noqa: F401
from tests.postgres.conftest import target as database  # noqa: F401
from tests.sync.fixtures import api  # noqa: F401
from tests.sync.targets import Target


class DltTarget(Target):
    """`select` leaves out dlt's own columns."""

    def __init__(self, engine, place):
        self.engine, self.place, self.url = engine, place, f"dlt://{engine}/shop"

    def connect(self):
        if self.engine == "postgres":
            connection = Target("postgresql", self.place).connect()
            connection.execute("SET search_path = shop")
        elif self.engine == "duckdb":
            connection = duckdb.connect(str(self.place))
            connection.execute("CREATE SCHEMA IF NOT EXISTS shop; USE shop")
        else:
            connection = duckdb.connect()
            for log in self.place.glob("shop/*/_delta_log"):
                rows = DeltaTable(log.parent).to_pyarrow_dataset().to_table()
                connection.from_arrow(rows).create(log.parent.name)
        return connection

    def select(self, sql):
        reader = Target("postgresql" if self.engine == "postgres" else "duckdb", "")
        reader.connect = self.connect
        found = reader.select(sql)
        return {name: values for name, values in found.items() if not name.startswith("_dlt")}

    def table(self, name="items"):
        first = next(iter(self.select(f"SELECT * FROM {name}")), 1)
        return self.select(f"SELECT * FROM {name} ORDER BY {first}")


@pytest.fixture(autouse=True)
def fresh_machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DLT_DATA_DIR", str(tmp_path / "dlt"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("RUNTIME__DLTHUB_TELEMETRY", "false")
    # dlt waits a whole second after each load into a folder.
    start = Load.__init__

    def without_waiting(self, *arguments, **named):
        start(self, *arguments, **named)
        self._run_loop_sleep_duration = 0.01

    monkeypatch.setattr(Load, "__init__", without_waiting)


@pytest.fixture(params=["duckdb", "postgres", "filesystem"])
def target(request, tmp_path, monkeypatch):
    engine, setting, place = request.param, "CREDENTIALS", tmp_path / "store.duckdb"
    if engine == "postgres":
        place = request.getfixturevalue("database").url
    elif engine == "filesystem":
        setting, place = "BUCKET_URL", tmp_path / "lake"
    monkeypatch.setenv(f"DESTINATION__{engine.upper()}__{setting}", str(place))
    return DltTarget(engine, place)
