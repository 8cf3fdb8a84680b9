"""Delta tables at s3:// URLs, on a loopback server that answers with S3's errors."""

import pytest

from rest_connector import ConfigError, RestConnectorError
from tests.aws import isolate
from tests.loopback import XML, Reply

KEYS = {"AWS_ACCESS_KEY_ID": "LAKEKEYID", "AWS_SECRET_ACCESS_KEY": "lake-Rt55-s3cret"}
KEYS |= {"AWS_SESSION_TOKEN": "lake-t0ken-Bn29"}


@pytest.mark.parametrize("prefix", ["DESTINATION__FILESYSTEM__CREDENTIALS__", ""])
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
    for name, value in {
        # Delta's own client doesn't read AWS_EC2_METADATA_DISABLED.
        "AWS_METADATA_ENDPOINT": store.url,
        "AWS_ALLOW_HTTP": "true",
        "DESTINATION__FILESYSTEM__BUCKET_URL": "s3://lake/raw",
        "DESTINATION__FILESYSTEM__CREDENTIALS__ENDPOINT_URL": store.url,
        "DESTINATION__FILESYSTEM__CREDENTIALS__REGION_NAME": "us-east-1",
        **{prefix + name: value for name, value in KEYS.items()},
    }.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(error, match=message) as caught:
        api.connection().sync("dlt://filesystem/shop", table="items")
    assert "LAKEKEYID" in store.calls[0].headers["Authorization"]
    assert not api.calls
    shown = f"{caught.value} {caught.value.hint} {capfd.readouterr()} {caplog.text}"
    assert not [value for value in KEYS.values() if value in shown]
