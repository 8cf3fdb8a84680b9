"""Signs requests with AWS Signature Version 4, by botocore."""

import contextlib
import io
import logging
import os
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote_to_bytes, urlsplit

from rest_connector.config import Settings
from rest_connector.errors import AuthError, ConfigError, RestConnectorError
from rest_connector.http.auth.modes import Auth, has_header
from rest_connector.http.auth.tokens import Secret
from rest_connector.http.models import HttpRequest, HttpResponse, Send
from rest_connector.messages import install_hint
from rest_connector.secrets.redact import Redactor

# These sign the path as it is sent; other services escape it a second time.
_S3_SERVICES = ("s3", "s3-object-lambda", "s3-outposts", "s3express")
_CONTENT_HASH = "X-Amz-Content-SHA256"
_KEYS_HINT = "Set `username` and `secret`, or give botocore credentials, such as by AWS_PROFILE."
# By the words of AWS's refusals. The first that fits counts, since one code has several causes.
_HINTS = {
    (b"RequestTimeTooSkewed", b"RequestExpired", b"Signature expired", b"Signature not yet"): (
        "Set this machine's clock, which differs from the server's."
    ),
    (b"ExpiredToken", b"token included in the request is expired"): (
        "The session token has expired. Get new AWS credentials."
    ),
    (b"should be scoped to", b"AuthorizationHeaderMalformed"): (
        "Check `aws_region` and `aws_service`."
    ),
    (b"InvalidAccessKeyId", b"InvalidClientTokenId", b"UnrecognizedClient", b"InvalidToken"): (
        "Check the access key id (`username`), and the session token if it is a temporary key."
    ),
    (b"SignatureDoesNotMatch", b"InvalidSignature", b"signature we calculated"): (
        "Check the secret access key (`secret`)."
    ),
    (b"AccessDenied", b"not authorized to perform"): (
        "Check that an IAM policy allows this request to these credentials."
    ),
}

_in_botocore = ContextVar("in_botocore", default=False)


class Aws(Auth):
    hint = "Check `aws_service`, `aws_region`, and the keys in `username` and `secret`."

    def __init__(self, settings: Settings, secret: Secret, redactor: Redactor) -> None:
        super().__init__(settings, secret, redactor)
        self._session: Any = None
        self._locks: dict[int, threading.Lock] = {}

    def send(self, request: HttpRequest, send: Send) -> HttpResponse:
        if has_header(request, "Authorization"):
            return send(request)
        with self._using_botocore():
            signed = self._sign(request)
        response = send(signed)
        if response.status in (400, 401, 403):
            # Another program may have put new keys in the credentials file.
            self._session = None
        return response

    def refusal_hint(self, response: HttpResponse) -> str | None:
        return next((hint for words, hint in _HINTS.items() if response.mentions(*words)), None)

    def _sign(self, request: HttpRequest) -> HttpRequest:
        from botocore.auth import S3SigV4Auth, SigV4Auth
        from botocore.awsrequest import AWSRequest

        service, body = self._fields.aws_service, request.body
        is_s3 = service in _S3_SERVICES
        region = self._region()
        signer = (S3SigV4Auth if is_s3 else SigV4Auth)(self._keys(), service, region)
        url = _canonical_url(request.url, is_s3)
        # Only what AWS wants signed, since a proxy may change other headers.
        own = {
            name: value
            for name, value in request.headers.items()
            if name.lower().startswith(("x-amz", "content-type", "content-md5", "host"))
        }
        with body.open("rb") if isinstance(body, Path) else io.BytesIO(body or b"") as content:
            theirs = AWSRequest(request.method, url, own, content)
            # Some services besides S3 need it, such as OpenSearch Serverless.
            if not is_s3 and _CONTENT_HASH not in theirs.headers:
                theirs.headers[_CONTENT_HASH] = signer.payload(theirs)
            signer.add_auth(theirs)
        self._redactor.add(theirs.headers["Authorization"].rpartition("=")[2], "auth")
        others = {name: v for name, v in request.headers.items() if name not in theirs.headers}
        return replace(request, url=url, headers=others | dict(theirs.headers.items()))

    def _keys(self) -> Any:
        from botocore.credentials import Credentials

        if self._fields.username:
            return Credentials(self._fields.username, self._secret())
        with self._botocore_session() as session:
            found = session.get_credentials()
        if found is None:
            detail = "No AWS credentials were found."
            raise AuthError(detail, hint=_KEYS_HINT, kind="token", sent=False)
        # This renews temporary keys, and keeps their three parts from changing meanwhile.
        keys = found.get_frozen_credentials()
        self._redactor.add(keys.secret_key)
        self._redactor.add(keys.token)
        return keys

    def _region(self) -> str:
        if region := self._fields.aws_region or os.environ.get("AWS_REGION"):
            return region
        with self._botocore_session() as session:
            if region := session.get_config_variable("region"):
                return str(region)
        raise ConfigError.of_field("aws_region", "is required, since AWS's own settings name none")

    @contextlib.contextmanager
    def _botocore_session(self) -> Iterator[Any]:
        """It isn't thread-safe. A forked child doesn't wait for its parent's thread."""
        from botocore.session import Session

        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if (session := self._session) is None:
                _filter_logs()
                self._session = session = Session()
            yield session

    @contextlib.contextmanager
    def _using_botocore(self) -> Iterator[None]:
        try:
            from botocore import auth
        except ImportError:
            hint = install_hint("aws")
            raise ConfigError("AWS signing needs the library botocore.", hint=hint) from None
        auth.logger.addFilter(_may_log)
        before = _in_botocore.set(True)
        try:
            yield
        except RestConnectorError:
            raise
        except Exception as error:
            # A credential process or a broken file can fail in any way.
            said = self._redactor.text(f"{type(error).__name__}: {error}")
            detail = f"The request couldn't be signed for AWS: {said}"
            raise AuthError(detail, hint=_KEYS_HINT, kind="token", sent=False) from None
        finally:
            _in_botocore.reset(before)


def _may_log(record: logging.LogRecord) -> bool:
    """botocore's debug lines hold tokens and keys. Those of its other users are left alone."""
    return record.levelno > logging.DEBUG or not _in_botocore.get()


def _filter_logs() -> None:
    # A logger's filter doesn't apply to its children.
    for name in list(logging.root.manager.loggerDict):
        if name.startswith("botocore."):
            logging.getLogger(name).addFilter(_may_log)


def _canonical_url(url: str, is_s3: bool) -> str:
    """Escaped as AWS does it before checking a signature. botocore signs a URL as it stands."""

    def escaped(text: str, safe: str = "") -> str:
        return quote(unquote_to_bytes(text), safe=safe)

    parts = urlsplit(url)
    path = escaped(parts.path, "/") if is_s3 else parts.path
    if not {".", ".."}.isdisjoint(path.split("/")):
        # An escaped slash must not become a way out of the path.
        path = parts.path
    pairs = (pair.replace("+", " ").split("=", 1) for pair in parts.query.split("&") if pair)
    query = "&".join("=".join(map(escaped, pair)) for pair in pairs)
    return parts._replace(path=path, query=query).geturl()
