"""The oauth2 mode: asks token_url for a bearer token, and reads its response."""

import base64
import logging
import math
import secrets
import shlex
import time
from collections.abc import Callable, Container
from contextlib import closing
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from rest_connector.config import Settings
from rest_connector.config.fields import CONSENT_GRANTS, REFRESH_GRANTS
from rest_connector.errors import AuthError, ConfigError, RequestError, marked
from rest_connector.http.auth.modes import Auth, hint_for_server, with_header
from rest_connector.http.auth.tokens import (
    Secret,
    SendTokenRequest,
    Token,
    TokenCache,
    rotation_of,
    with_prefix,
)
from rest_connector.http.error_messages import (
    RETRY_HINT,
    ErrorMessages,
    token_error,
    token_url_hint,
)
from rest_connector.http.models import HttpRequest, HttpResponse
from rest_connector.http.tls import pem_text
from rest_connector.secrets.redact import MASK, Redactor
from rest_connector.templates import fill
from rest_connector.urls import encode_params, origin, params_of, resolve
from rest_connector.version import VERSION

log = logging.getLogger(__name__)

_NO_TOKEN = marked("No token came from `token_url`.")
_NO_DEVICE_CODE = marked("No device code came from `device_url`.")
# By the error codes of RFC 6749, 5.2.
_HINTS = {
    "invalid_scope": "Check `scope`.",
    "unsupported_grant_type": "Check `oauth_grant`.",
    "unauthorized_client": "Check `oauth_grant`: this client may not use it.",
    "invalid_client": "Check `client_id`, `secret` and `client_auth`.",
    # RFC 8628, 3.5.
    "access_denied": "Consent was refused. Check that the account may use this client.",
    "expired_token": "The code has expired. Log in again.",
}
_INVALID_GRANT_HINTS = {
    "password": "Check `username` and `password`.",
    "refresh_token": "`refresh_token` has expired or was already used; get a new one.",
    "jwt_bearer": "Check `client_id`, `username`, the key in `secret`, and this machine's clock.",
}
_JWT_GRANT = "urn:ietf:params:oauth:grant-type:jwt-bearer"
_JWT_CLIENT_ASSERTION = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
# Salesforce takes no assertion that lasts over three minutes.
_ASSERTION_SECONDS = 170
_CURVES = {256: "ES256", 384: "ES384", 521: "ES512"}
_HEADERS = {
    "Accept": "application/json",
    "Content-Type": "application/x-www-form-urlencoded",
    "User-Agent": f"rest-connector/{VERSION}",
}


class OAuth2(Auth):
    hint = "Check `scope` and `token_params`: the server doesn't take the token."

    def __init__(self, settings: Settings, secret: Secret, redactor: Redactor) -> None:
        super().__init__(settings, secret, redactor)
        self._oauth, self._url = settings.oauth, resolve("", settings.oauth.token_url or "")
        self._rotation = rotation_of(settings.oauth)
        self._messages = ErrorMessages(redactor, self.hint, origin(self._url), settings.pace)
        name = settings.given.get("header_name")
        self._header = name or "Authorization"
        self._prefix = self._fields.api_key_prefix or (None if name else "Bearer")
        self.tokens = TokenCache(self._fetch, secret, self._rotation, self._header)

    def preview(self, request: HttpRequest) -> HttpRequest:
        return with_header(request, self._header, MASK)

    def redeem(
        self, exchange: SendTokenRequest, form: str, pending: Container[str] = ()
    ) -> dict[str, Any]:
        """The token response for a consent's code, or an error whose code is in `pending`."""
        extra = [pair for pair in self._token_params() if pair[0] != "grant_type"]
        with closing(_send(exchange, lambda: self._post(self._url, form, extra))) as response:
            fields = self._read_fields(response)
            code = str(fields.get("error"))
            if code in pending or (response.status < 300 and fields.get("access_token")):
                return fields
            raise self._refusal(response, code)

    def ask_for_device_code(self, exchange: SendTokenRequest, form: str) -> dict[str, Any]:
        url = resolve("", self._oauth.device_url or "")
        # Some providers want an audience here. Like the secret, it is only for token_url's server.
        extra = self._token_params() if origin(url) == origin(self._url) else []
        extra = [pair for pair in extra if pair[0] != "grant_type"]
        with closing(
            _send(exchange, lambda: self._post(url, form, extra), "device_url")
        ) as response:
            fields = self._read_fields(response)
            page = fields.get("verification_uri") or fields.get("verification_url")
            if page and fields.get("device_code") and fields.get("user_code"):
                return fields
            detail = marked("{} {}", _NO_DEVICE_CODE, self._messages.summary(response))
            hint = _HINTS.get(str(fields.get("error")), "Check `device_url` and `client_id`.")
            raise token_error(detail, hint, response.status, self._messages.body(response))

    def _fetch(self, exchange: SendTokenRequest) -> Token:
        # The password grant renews by a refresh token while that works.
        if self._rotation.token and self._oauth.oauth_grant == "password":
            try:
                return self._ask_for_token(exchange)
            except AuthError:
                self._rotation.token = None
        return self._ask_for_token(exchange)

    def _ask_for_token(self, exchange: SendTokenRequest) -> Token:
        refresh_token = self._rotation.token
        if not refresh_token and self._oauth.oauth_grant in CONSENT_GRANTS:
            detail = "This connection has no refresh token yet."
            raise token_error(detail, self._login_hint(), None, "")
        self._redactor.add(refresh_token, "auth")
        with closing(_send(exchange, lambda: self._build_request(refresh_token))) as response:
            return self._parse_token(response)

    def _read_fields(self, response: HttpResponse) -> dict[str, Any]:
        fields: dict[str, Any] = response.small_json()
        if not fields and response.mentions(b"access_token=", b"device_code=", b"error="):
            fields = dict(parse_qsl(response.content.decode(errors="replace")))
        for name in ("access_token", "refresh_token", "id_token", "device_code"):
            if isinstance(fields.get(name), str):
                self._redactor.add(fields[name], "auth")
        return fields

    def _parse_token(self, response: HttpResponse) -> Token:
        fields = self._read_fields(response)
        value, rotated = fields.get("access_token"), fields.get("refresh_token")
        is_new = isinstance(rotated, str) and rotated not in ("", self._rotation.token)
        rotates = self._oauth.oauth_grant in ("password", *REFRESH_GRANTS)
        # The old refresh token is spent, even if no access token came with the new one.
        if is_new and rotates and response.status < 300:
            self._rotation.advance(fields["refresh_token"], self._redactor)
        if response.status >= 300 or not isinstance(value, str) or not value.strip():
            raise self._refusal(response, str(fields.get("error")))
        life = positive_seconds(fields.get("expires_in"))
        log.info("Got a token that lasts %s.", f"{life:g} s" if life else "until it is refused")
        usable = life - min(60, life / 4) - min(response.elapsed, life / 4) if life else math.inf
        header = with_prefix(self._prefix, value.strip())
        return Token(lambda r: with_header(r, self._header, header), time.time() + usable)

    def _refusal(self, response: HttpResponse, code: str) -> AuthError:
        messages, status = self._messages, response.status
        detail = marked("{} {}", _NO_TOKEN, messages.summary(response))
        if 300 <= status < 400:
            target = messages.url(response.url_in("location"))
            detail += f" It points to {target}, where credentials aren't sent."
            hint = "Check `token_url`."
        elif status == 429 or (status >= 500 and code not in _HINTS):
            hint = messages.long_wait_hint(response) or RETRY_HINT
        elif code == "invalid_grant" and self._oauth.oauth_grant in CONSENT_GRANTS:
            hint = f"The consent has expired or was revoked. {self._login_hint()}"
        elif code == "invalid_grant" and self._oauth.oauth_grant in _INVALID_GRANT_HINTS:
            hint = _INVALID_GRANT_HINTS[self._oauth.oauth_grant]
        else:
            usual = (
                status != 401 and token_url_hint(response)
            ) or "Check `token_url`, `client_id`, `secret` and `client_auth`."
            hint = _HINTS.get(code, usual)
        return token_error(detail, hint, status, messages.body(response))

    def _login_hint(self) -> str:
        name = shlex.quote(self._rotation.saved_name or "NAME")
        return f"Call login() on the connection, or run: rest-connector login {name}"

    def _build_request(self, refresh_token: str | None) -> HttpRequest:
        """With a refresh token, that is the grant. Each call signs new assertions."""
        from authlib.oauth2.rfc6749.parameters import prepare_token_request

        oauth, extra = self._oauth, self._token_params()
        grant, username = oauth.oauth_grant, self._fields.username
        params: dict[str, Any] = {"scope": oauth.scope}
        if refresh_token:
            # A person may grant less than was asked, and asking for more here would be refused.
            if grant in CONSENT_GRANTS:
                del params["scope"]
            grant, params["refresh_token"] = "refresh_token", refresh_token
            extra = [pair for pair in extra if pair[0] != "grant_type"]
        elif grant == "password":
            params |= {"username": username, "password": oauth.password}
        elif grant == "jwt_bearer":
            claims = {"scope": oauth.scope} if oauth.scope else {}
            params["assertion"] = self._sign(username, dict(extra).get("aud"), claims)
            grant, extra = _JWT_GRANT, [pair for pair in extra if pair[0] != "aud"]
        return self._post(self._url, prepare_token_request(grant, **params), extra)

    def _token_params(self) -> list[tuple[str, str | None]]:
        values = self._secret.values_for(self._oauth.token_params)
        return [(name, text and fill(text, values)) for name, text in self._oauth.token_params]

    def _post(self, url: str, form: str, extra: list[tuple[str, str | None]]) -> HttpRequest:
        """The client's credentials go only to the server of token_url."""
        headers: dict[str, str] = {}
        if origin(url) == origin(self._url):
            headers, form = self._authenticate_client(form)
        given = dict(params_of(f"?{form}"))
        pairs = [pair for pair in given.items() if pair[1] and pair[0] not in dict(extra)]
        body, headers = encode_params([*pairs, *extra]).encode(), _HEADERS | headers
        return HttpRequest("POST", url, headers, body, read=False, idempotent=True)

    def _authenticate_client(self, form: str) -> tuple[dict[str, str], str]:
        """The headers that identify the client, and the form with its fields added."""
        from authlib.oauth2 import ClientAuth

        client_id, method = self._oauth.client_id or "", self._oauth.client_auth
        client = ClientAuth(client_id, None, "none")
        if method == "private_key_jwt":
            form += f"&client_assertion_type={_JWT_CLIENT_ASSERTION}"
            form += f"&client_assertion={self._sign(client_id, None, {})}"
        elif self._oauth.oauth_grant == "jwt_bearer":
            # The secret is the signing key, which is never sent; the assertion names the client.
            if method == "basic":
                return {}, form
        elif method != "tls" and self._secret.is_set:
            client = ClientAuth(client_id, self._secret(), f"client_secret_{method}")
        _, headers, form = client.prepare("POST", self._url, {}, form)
        self._redactor.add(headers.get("Authorization", "").removeprefix("Basic "))
        return dict(headers), form

    def _sign(self, subject: str | None, audience: str | None, claims: dict[str, Any]) -> str:
        from authlib.oauth2.rfc7523.assertion import sign_jwt_bearer_assertion

        try:
            key, header = _signing_key(self._secret())
            assertion: str = sign_jwt_bearer_assertion(
                key,
                issuer=self._oauth.client_id or "",
                audience=audience or self._oauth.token_url or "",
                subject=subject,
                claims=claims | {"jti": secrets.token_urlsafe(24)},
                header=header,
                expires_in=_ASSERTION_SECONDS,
            )
        except ConfigError:
            raise
        except Exception:
            # The libraries raise many kinds, and some quote the key.
            problem = "must be an RSA or EC private key without a passphrase"
            hint = "Give PEM text, a JWK, or a service account's JSON."
            raise ConfigError.of_field("secret", problem, hint) from None
        self._redactor.add(assertion, "auth")
        return assertion


def _signing_key(secret: str) -> tuple[Any, dict[str, str]]:
    """The key, and the JWT header that goes with it."""
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import (
        Encoding,
        NoEncryption,
        PrivateFormat,
        load_pem_private_key,
    )
    from joserfc.jwk import ECKey, RSAKey

    document = msgspec.json.decode(secret) if secret.startswith("{") else {"private_key": secret}
    key_id = document.get("kid") or document.get("private_key_id")
    header = {"kid": key_id} if key_id else {}
    if "kty" in document:
        source, elliptic = document, document["kty"] == "EC"
    else:
        source = pem_text(document["private_key"]).encode()
        private = load_pem_private_key(source, None)
        elliptic = isinstance(private, ec.EllipticCurvePrivateKey)
        header |= _thumbprint(source, private.public_key())
        # joserfc would take a PEM with a certificate for the certificate's public key.
        source = private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    if elliptic:
        key = ECKey.import_key(source)
        return key, header | {"alg": _CURVES[key.curve_key_size]}
    return RSAKey.import_key(source), header | {"alg": document.get("alg", "RS256")}


def _thumbprint(pem: bytes, public_key: object) -> dict[str, str]:
    """The JWT header that names the key's certificate, which may stand anywhere in a chain."""
    from cryptography import x509
    from cryptography.hazmat.primitives.hashes import SHA256

    if b"-----BEGIN CERTIFICATE-----" not in pem:
        return {}
    for certificate in x509.load_pem_x509_certificates(pem):
        if certificate.public_key() == public_key:
            digest = base64.urlsafe_b64encode(certificate.fingerprint(SHA256()))
            return {"x5t#S256": digest.decode().rstrip("=")}
    return {}


def _send(
    exchange: SendTokenRequest, build: Callable[[], HttpRequest], field: str = "token_url"
) -> HttpResponse:
    try:
        return exchange(build)
    except RequestError as error:
        if error.kind == "cancelled":
            raise
        hint = hint_for_server(error, field)
        detail = marked(
            "{} {}", _NO_TOKEN if field == "token_url" else _NO_DEVICE_CODE, error.marked_detail
        )
        raise token_error(detail, hint, error.status, error.body) from None


def positive_seconds(expires_in: Any) -> float | None:
    try:
        seconds = float(expires_in)
    except (TypeError, ValueError, OverflowError):
        return None
    return seconds if 0 < seconds < math.inf else None
