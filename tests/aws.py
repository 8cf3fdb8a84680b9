"""Keeps botocore off the metadata service and away from the user's own AWS settings."""

import os


def isolate(monkeypatch, folder, endpoint):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": "AMBIENTKEYID",
        "AWS_SECRET_ACCESS_KEY": "ambient-Zq81-kx07",
        "AWS_DEFAULT_REGION": "eu-west-3",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_CONFIG_FILE": folder / "config",
        "AWS_SHARED_CREDENTIALS_FILE": folder / "credentials",
        "BOTO_CONFIG": folder / "boto",
    }.items():
        monkeypatch.setenv(name, str(value))
