"""Builds the request for an OAuth 2 token: the grant and the client authentication. No I/O."""

import secrets
from typing import Any

import msgspec

from rest_connector.errors import ConfigError
from rest_connector.http.auth.base import AuthContext
from rest_connector.http.models import HttpRequest
from rest_connector.http.tls import pem_text
from rest_connector.templates import fill, names_in
from rest_connector.urls import encode_params, params_of, resolve
from rest_connector.version import VERSION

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


class Grant:
    def __init__(self, context: AuthContext) -> None:
        settings, self._secret, self._redactor = context
        self._oauth, self._username = settings.oauth, settings.auth.username
        self.url = resolve("", settings.oauth.token_url or "")

    def request(self, refresh_token: str | None) -> HttpRequest:
        """With a refresh token, that is the grant. Each call signs new assertions."""
        from authlib.oauth2.rfc6749.parameters import prepare_token_request

        oauth = self._oauth
        values = {"secret": self._secret()} if "secret" in names_in(oauth.token_params) else {}
        extra = [(name, text and fill(text, values)) for name, text in oauth.token_params]
        grant, params = oauth.oauth_grant, {"scope": oauth.scope}
        if refresh_token:
            grant, params["refresh_token"] = "refresh_token", refresh_token
            extra = [pair for pair in extra if pair[0] != "grant_type"]
        elif grant == "password":
            params |= {"username": self._username, "password": oauth.password}
        elif grant == "jwt_bearer":
            claims = {"scope": oauth.scope} if oauth.scope else {}
            params["assertion"] = self._sign(self._username, dict(extra).get("aud"), claims)
            grant, extra = _JWT_GRANT, [pair for pair in extra if pair[0] != "aud"]
        headers, form = self._authenticate_client(prepare_token_request(grant, **params))
        pairs = [pair for pair in params_of(f"?{form}") if pair[1] and pair[0] not in dict(extra)]
        body = encode_params([*pairs, *extra]).encode()
        return HttpRequest("POST", self.url, _HEADERS | headers, body, read=False, idempotent=True)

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
        _, headers, form = client.prepare("POST", self.url, {}, form)
        self._redactor.add(headers.get("Authorization", "").removeprefix("Basic "))
        return headers, form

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
    from cryptography.hazmat.primitives.serialization import load_pem_private_key
    from joserfc.jwk import ECKey, RSAKey

    document = msgspec.json.decode(secret) if secret.startswith("{") else {"private_key": secret}
    key_id = document.get("kid") or document.get("private_key_id")
    header = {"kid": key_id} if key_id else {}
    if "kty" in document:
        source, elliptic = document, document["kty"] == "EC"
    else:
        source = pem_text(document["private_key"]).encode()
        elliptic = isinstance(load_pem_private_key(source, None), ec.EllipticCurvePrivateKey)
    if elliptic:
        key = ECKey.import_key(source)
        return key, header | {"alg": _CURVES[key.curve_key_size]}
    return RSAKey.import_key(source), header | {"alg": document.get("alg", "RS256")}
