"""Settings of dlt, and limits of its destinations, that could lose rows or alter values."""

import datetime

import dlt
import pytest

from rest_connector import ConfigError
from tests.sync.targets import ids

pytestmark = pytest.mark.parametrize("target", ["duckdb"], indirect=True)


def limit_duckdb(monkeypatch, **limits):
    """Lets DuckDB stand in for a destination that can do less."""
    usual = dlt.destinations.duckdb._raw_capabilities

    def limited(self):
        capabilities = usual(self)
        capabilities.update(limits)
        return capabilities

    monkeypatch.setattr(dlt.destinations.duckdb, "_raw_capabilities", limited)


@pytest.mark.parametrize("setting", ["DEV_MODE", "FULL_REFRESH"])
def test_dlts_dev_mode_moves_no_rows_to_another_dataset(api, target, monkeypatch, setting):
    monkeypatch.setenv(setting, "true")
    api.sync(ids(1, 2), primary_key="id")
    assert target.column("id") == [1, 2]


@pytest.mark.parametrize(
    ("kind", "setting"), [("duckdb", "CREDENTIALS"), ("filesystem", "BUCKET_URL")]
)
def test_a_place_in_the_pipelines_folder_is_refused(api, target, monkeypatch, kind, setting):
    monkeypatch.setenv(f"DESTINATION__{kind.upper()}__{setting}", ":pipeline:")
    target.url = f"dlt://{kind}/shop"
    with pytest.raises(ConfigError, match="temporary"):
        api.sync(ids(1, 2))
    assert not api.server.calls


def test_a_time_that_the_destination_would_cut_raises(api, target, monkeypatch):
    limit_duckdb(monkeypatch, timestamp_precision=3, max_timestamp_precision=3)
    how = {"primary_key": "id", "dtypes": {"at": "datetime"}, "loaded_at": True}
    api.sync(ids(1, 1, at="2021-03-04T05:06:07.123"), **how)
    with pytest.raises(ConfigError, match="123456"):
        api.sync(ids(2, 2, at="2021-03-04T05:06:07.123456"), **how)
    assert target.column("at") == [datetime.datetime(2021, 3, 4, 5, 6, 7, 123000)]
    with pytest.raises(ConfigError, match="dtypes to string"):
        api.sync(ids(1, 1, at="2021-03-04T05:06:07.0001Z"), table="new", **how)


def test_a_destination_that_cannot_merge_is_refused_before_the_read(api, target, monkeypatch):
    limit_duckdb(monkeypatch, merge_strategies_selector=lambda known, table_schema: [])
    with pytest.raises(ConfigError, match="can't merge"):
        api.sync(ids(1, 2))
    assert not api.server.calls
