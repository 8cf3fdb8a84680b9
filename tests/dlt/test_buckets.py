"""Delta tables at s3:// URLs, on moto and on a loopback server that answers with S3's errors."""

from decimal import Decimal

import boto3
import pytest
from deltalake import DeltaTable

from rest_connector import ConfigError, RestConnectorError
from rest_connector.sync import table_statuses
from tests.aws import isolate
from tests.interop.servers import moto
from tests.loopback import XML, Reply

KEYS = {"AWS_ACCESS_KEY_ID": "LAKEKEYID", "AWS_SECRET_ACCESS_KEY": "lake-Rt55-s3cret"}
KEYS |= {"AWS_SESSION_TOKEN": "lake-t0ken-Bn29"}
OWN = "DESTINATION__FILESYSTEM__CREDENTIALS__"
TARGET = "dlt://filesystem/shop"


def point_at(monkeypatch, endpoint, prefix=OWN):
    for name, value in {
        # Delta's own client doesn't read AWS_EC2_METADATA_DISABLED.
        "AWS_METADATA_ENDPOINT": endpoint,
        "AWS_ALLOW_HTTP": "true",
        "DESTINATION__FILESYSTEM__BUCKET_URL": "s3://lake/raw",
        f"{OWN}ENDPOINT_URL": endpoint,
        f"{OWN}REGION_NAME": "us-east-1",
        **{prefix + name: value for name, value in KEYS.items()},
    }.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def lake(tmp_path):
    """Gives a function that reads a table's rows without dlt."""
    with (
        moto.start(tmp_path, AWS_DEFAULT_REGION="us-east-1") as url,
        pytest.MonkeyPatch.context() as monkeypatch,
    ):
        point_at(monkeypatch, url)
        boto3.client("s3", endpoint_url=url).create_bucket(Bucket="lake")
        options = KEYS | {"AWS_ENDPOINT_URL": url, "AWS_REGION": "us-east-1"}

        def rows(table, *columns):
            found = DeltaTable(f"s3://lake/raw/shop/{table}", storage_options=options)
            cells = found.to_pyarrow_dataset().to_table().to_pydict()
            return sorted(zip(*(cells[name] for name in columns), strict=True))

        yield rows


def test_a_second_sync_merges_and_deletes_from_the_buckets_watermark(
    serve, lake, monkeypatch, tmp_path
):
    price = "99999999999999.99"
    api = serve([{"id": n, "v": n, "price": price, "lines": [{"q": n}]} for n in (1, 2, 3)])
    how = {"table": "items", "primary_key": "id", "children": "lines", "deleted_field": "gone"}
    how |= {"incremental_field": "v", "incremental_param": "since", "dtypes": {"price": "decimal"}}
    assert api.connection().sync(TARGET, **how).inserted == 3

    monkeypatch.setenv("DLT_DATA_DIR", str(tmp_path / "another machine"))
    api.calls.clear()
    api.script = [
        {"id": 1, "v": 4, "gone": True},
        {"id": 2, "v": 5, "price": "0.01", "lines": [{"q": 7}, {"q": 8}]},
        {"id": 4, "v": 6, "price": "4", "lines": []},
    ]
    result = api.connection().sync(TARGET, **how)
    assert {call.params["since"] for call in api.calls} == {"3"}
    assert (result.inserted, result.updated, result.deleted) == (1, 1, 1)
    assert lake("items", "id", "price") == [(2, Decimal("0.01")), (3, Decimal(price)), (4, 4)]
    assert lake("items__lines", "_parent_id", "q") == [(2, 7), (2, 8), (3, 3)]
    facts = table_statuses(TARGET)["items"]
    assert (facts["mark"], facts["rows"]) == ("6", 3)


@pytest.mark.parametrize("prefix", [OWN, ""])
@pytest.mark.parametrize(
    ("status", "code", "error", "message"),
    [
        (404, "NoSuchBucket", ConfigError, "s3://lake/raw .*bucket doesn't exist"),
        (403, "InvalidAccessKeyId", ConfigError, r"s3://lake/raw .*refused \(InvalidAccessKeyId"),
        (400, "ExpiredToken", ConfigError, r"s3://lake/raw .*refused \(ExpiredToken"),
        (400, "InvalidRequest", RestConnectorError, "InvalidRequest"),
    ],
)
def test_a_stores_refusal_is_told_first_and_without_secrets(
    serve, monkeypatch, tmp_path, capfd, caplog, prefix, status, code, error, message
):
    echo = f"<Error><Code>{code}</Code><Message>{' '.join(KEYS.values())}</Message></Error>"
    store, api = serve(Reply(echo, XML, status=status)), serve([{"id": 1}])
    isolate(monkeypatch, tmp_path, store.url)
    point_at(monkeypatch, store.url, prefix)
    with pytest.raises(error, match=message) as caught:
        api.connection().sync(TARGET, table="items")
    assert "LAKEKEYID" in store.calls[0].headers["Authorization"]
    assert not api.calls
    shown = f"{caught.value} {caught.value.hint} {capfd.readouterr()} {caplog.text}"
    assert not [value for value in KEYS.values() if value in shown]
