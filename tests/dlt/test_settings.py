"""Settings of dlt, and limits of its destinations, that could lose rows or alter values."""

import pytest

from rest_connector import ConfigError
from tests.sync.targets import ids

pytestmark = pytest.mark.parametrize("target", ["duckdb"], indirect=True)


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
