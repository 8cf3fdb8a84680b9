"""Signature Version 4, checked by a server that follows AWS's description of it."""

import hashlib
import hmac
import logging
import re
import sys
import traceback
from urllib.parse import parse_qsl, quote, unquote

import pytest

from rest_connector import AuthError, ConfigError, Connection
from rest_connector.config.curl import from_curl
from tests.aws import isolate
from tests.loopback import XML, Reply

SECRET, TOKEN = "own/Vb52+mq19-Lp", "session/Hh73+tr44=="
KEYS = {"username": "OWNKEYID", "secret": SECRET}
SECRETS = {"OWNKEYID": SECRET, "AMBIENTKEYID": "ambient-Zq81-kx07", "ROLEKEYID": "role-Wd36-ju58"}
AWS = {"auth": "aws", "aws_service": "execute-api", "pagination": "none"}


def is_signed(call):
    pattern = r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    key_id, scope, names, signature = re.fullmatch(pattern, call.headers["Authorization"]).groups()
    pairs = parse_qsl(call.target.partition("?")[2], keep_blank_values=True)
    query = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in pairs)
    canonical = [
        call.method,
        quote(unquote(call.path) if "/s3/" in scope else call.path),
        "&".join(map("=".join, query)),
        "".join(f"{name}:{call.headers[name]}\n" for name in names.split(";")),
        names,
        hashlib.sha256(call.body).hexdigest(),
    ]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    key = f"AWS4{SECRETS[key_id]}".encode()
    for part in (
        *scope.split("/"),
        f"AWS4-HMAC-SHA256\n{call.headers['X-Amz-Date']}\n{scope}\n{digest}",
    ):
        key = hmac.digest(key, part.encode(), "sha256")
    amazons = {name.lower() for name in call.headers if name.lower().startswith("x-amz")}
    return key.hex() == signature and amazons <= set(names.split(";"))


def checking(call):
    return [{"n": 1}] if is_signed(call) else Reply("SignatureDoesNotMatch", XML, 403)


@pytest.fixture(autouse=True)
def api(serve, monkeypatch, tmp_path):
    server = serve(checking)
    isolate(monkeypatch, tmp_path, server.url)
    return server


@pytest.mark.parametrize("service", ["execute-api", "s3"])
def test_odd_paths_queries_and_bodies_are_signed(api, service, tmp_path):
    connection = api.connection(**AWS | KEYS | {"aws_service": service}, aws_region="eu-north-1")
    (file := tmp_path / "upload.bin").write_bytes(bytes(range(256)) * 999)
    connection.request("GET", "/a b/ü=1:(x)+%2Fy?z=a+b&$top=1&f[a]=x/y,z&flag&z=%7e")
    connection.request("PUT", "/file", body=file, headers={"x-amz-meta-a": "b"})
    assert connection.replace(method="POST").write([{"n": "é"}]).accepted == 1
    assert api.calls[0].params == {"z": "~", "$top": "1", "f[a]": "x/y,z", "flag": ""}
    assert api.calls[1].body == file.read_bytes()
    for call in api.calls:
        assert f"/eu-north-1/{service}/" in call.headers["Authorization"]
        assert call.headers["X-Amz-Content-SHA256"] == hashlib.sha256(call.body).hexdigest()


def test_a_value_cant_climb_out_of_an_s3_path(api):
    connection = api.connection(**AWS | {"aws_service": "s3"}, resource_path="/bucket/{{key}}")
    api.script = [{"n": 1}]
    connection.read(for_each=[{"key": "../other"}])
    assert api.calls[0].path == "/bucket/..%2Fother"


def test_each_attempt_is_signed_and_only_at_home(api, serve, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", TOKEN)
    other = serve([{"n": 1}])
    moves = [{"Location": "/moved"}, {"Location": f"{other.url}/file"}]
    replies = [Reply(status=503), *(Reply(status=307, headers=move) for move in moves)]
    api.script = lambda call: replies[call.number - 1]
    assert len(api.connection(**AWS).read()) == 1
    assert [is_signed(call) for call in api.calls] == [True] * 3
    assert api.calls[0].headers["X-Amz-Security-Token"] == TOKEN
    assert "/eu-west-3/" in api.calls[0].headers["Authorization"]
    assert not re.search("(?i)authorization|x-amz", str(other.calls[0].headers))


@pytest.mark.parametrize("source", ["fields", "environment", "role"])
def test_no_secret_is_shown_or_logged(api, source, monkeypatch, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("AWS_SESSION_TOKEN", TOKEN)
    fields = {}
    if source == "fields":
        fields = KEYS | {"headers": {"X-Amz-Security-Token": "{{env:AWS_SESSION_TOKEN}}"}}
    elif source == "role":
        (tmp_path / "config").write_text(
            "[default]\nrole_arn = arn:aws:iam::123456789012:role/reader\nsource_profile = base\n"
            "[profile base]\naws_access_key_id = OWNKEYID\n"
            f"aws_secret_access_key = {SECRET}\n"
        )
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")

    def script(call):
        if call.method == "GET":
            return Reply(f"no {call.headers.values()} {[*SECRETS.values()][used]}", XML, 403)
        return Reply(
            "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ROLEKEYID"
            f"</AccessKeyId><SecretAccessKey>{SECRETS['ROLEKEYID']}</SecretAccessKey>"
            f"<SessionToken>{TOKEN}</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>"
            "</Credentials></AssumeRoleResult></AssumeRoleResponse>",
            XML,
        )

    api.script, used = script, ["fields", "environment", "role"].index(source)
    connection = api.connection(**AWS, **fields)
    with pytest.raises(AuthError) as caught:
        connection.read()
    call = api.calls[-1]
    assert is_signed(call) and call.headers["X-Amz-Security-Token"] == TOKEN
    error = caught.value
    shown = f"{traceback.format_exception(error)} {error.body} {connection.test()} {caplog.text}"
    for secret in TOKEN, *SECRETS.values(), call.headers["Authorization"][-64:]:
        assert secret not in shown + repr(connection)


@pytest.mark.parametrize(
    ("status", "said", "hint"),
    [
        (403, "SignatureDoesNotMatch", "secret access key"),
        (403, "InvalidClientTokenId", "access key id"),
        (400, "ExpiredToken", "expired"),
        (403, "InvalidSignatureException: Signature expired", "clock"),
        (403, "Credential should be scoped to a valid region", "aws_region"),
        (403, "AccessDenied", "IAM policy"),
    ],
)
def test_refusals_are_told_apart(api, status, said, hint):
    api.script = Reply({"message": said}, status=status)
    (failed,) = [c for c in api.connection(**AWS).test().checks if c.status == "failed"]
    assert failed.name == "auth" and hint in failed.hint


def test_a_test_passes(api):
    assert api.connection(**AWS, **KEYS).test().ok


def test_what_is_missing_is_named(api, monkeypatch):
    for fields, named in [
        ({"aws_service": None}, "aws_service"),
        ({"aws_region": "eu/1"}, "aws_region"),
        ({"username": "OWNKEYID"}, "secret"),
        ({"secret": SECRET}, "username"),
    ]:
        with pytest.raises(ConfigError, match=f"^{named}"):
            Connection(base_url=api.url, **AWS | fields)
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(AuthError, match="AWS_SECRET_ACCESS_KEY"):
        api.connection(**AWS).read()
    monkeypatch.setitem(sys.modules, "botocore", None)
    with pytest.raises(ConfigError, match=r"botocore.*\[aws\]"):
        api.connection(**AWS, **KEYS).read()
    assert not api.calls


def test_a_curl_line_gives_the_signing_fields(api):
    line = f"curl {api.url}/items --aws-sigv4 aws:amz:eu-north-1:es --user 'OWNKEYID:{SECRET}'"
    assert len(Connection(**from_curl(line).fields, pagination="none").read()) == 1
    assert "/eu-north-1/es/" in api.calls[0].headers["Authorization"]
