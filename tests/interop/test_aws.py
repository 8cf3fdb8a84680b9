"""Requests to moto with its signature checks on."""

import json

import pytest

from rest_connector import AuthError, Connection
from tests.interop.servers import moto

POLICY = {
    "Version": "2012-10-17",
    "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}],
}


def call(connection, action, **params):
    return connection.request("POST", "/", body={"Action": action, **params}, body_type="form")


@pytest.fixture(scope="module")
def iam(tmp_path_factory):
    """A connection with the keys of a user who may do anything."""
    with moto.start(tmp_path_factory.mktemp("moto"), INITIAL_NO_AUTH_ACTION_COUNT="3") as url:
        first = Connection(base_url=url, auth="aws", aws_service="iam", aws_region="us-east-1")
        call(first, "CreateUser", UserName="ada")
        policy = {"PolicyName": "all", "PolicyDocument": json.dumps(POLICY)}
        call(first, "PutUserPolicy", UserName="ada", **policy)
        key = call(first, "CreateAccessKey", UserName="ada")
        yield first.replace(
            username=key.get(".//AccessKeyId"), secret=key.get(".//SecretAccessKey")
        )


def test_a_form_is_signed_and_a_wrong_secret_fails(iam):
    assert call(iam, "ListUsers").get(".//UserName") == "ada"
    with pytest.raises(AuthError, match="SignatureDoesNotMatch") as caught:
        call(iam.replace(secret="not-the-secret"), "ListUsers")
    assert "secret access key" in caught.value.hint


def test_s3_objects_are_written_listed_and_read(iam):
    s3 = iam.replace(aws_service="s3")
    s3.request("PUT", "/shelf")
    keys = ["a b.json", "day=1/c.json", "plain.json"]
    for key in keys:
        s3.request("PUT", f"/shelf/{key}", body=[{"key": key}])
    listing = s3.replace(
        resource_path="/shelf", query_params={"list-type": 2}, records_path="Contents"
    )
    assert listing.read()["Key"].tolist() == keys
    objects = s3.replace(resource_path="/shelf/{{name}}", pagination="none")
    assert objects.read(for_each=[{"name": key} for key in keys])["key"].tolist() == keys
    with pytest.raises(AuthError, match="SignatureDoesNotMatch"):
        listing.replace(secret="not-the-secret").read()
