"""The request for an OAuth 2 token: the grant, and the client's proof of itself. No I/O."""

import secrets
from typing import Any
from urllib.parse import quote

import msgspec

from rest_connector.config import OAuthFields
from rest_connector.config.masked import basic_authorization
from rest_connector.errors import ConfigError
from rest_connector.http.auth.static import Secret
from rest_connector.http.models import HttpRequest
from rest_connector.http.tls import pem_text
from rest_connector.secrets.redact import Redactor
from rest_connector.templates.placeholders import fill, names_in
from rest_connector.urls import encode_params, resolve
from rest_connector.version import VERSION

_JWT_GRANT = "urn:ietf:params:oauth:grant-type:jwt-bearer"
_JWT_PROOF = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
# Salesforce takes no assertion that lasts over three minutes.
_ASSERTION_SECONDS = 170
_CURVES = {256: "ES256", 384: "ES384", 521: "ES512"}


class Grant:
    def __init__(
        self, oauth: OAuthFields, username: str | None, secret: Secret, redactor: Redactor
    ) -> None:
        self._oauth, self._username = oauth, username
        self._secret, self._redactor = secret, redactor
        self.url = resolve("", oauth.token_url or "")

    def request(self, refresh_token: str | None) -> HttpRequest:
        """With a refresh token, that is the grant. Each call signs new assertions."""
        oauth = self._oauth
        headers = {
            "Accept": "application/json",
            "Content-Type": "application/x-www-form-urlencoded",
            "User-Agent": f"rest-connector/{VERSION}",
        }
        values = {"secret": self._secret()} if "secret" in names_in(oauth.token_params) else {}
        extra = [(name, text and fill(text, values)) for name, text in oauth.token_params]
        form: dict[str, str | None] = {"grant_type": oauth.oauth_grant, "scope": oauth.scope}
        if refresh_token:
            form |= {"grant_type": "refresh_token", "refresh_token": refresh_token}
            extra = [pair for pair in extra if pair[0] != "grant_type"]
        elif oauth.oauth_grant == "password":
            form |= {"username": self._username, "password": oauth.password}
        elif oauth.oauth_grant == "jwt_bearer":
            claims = {"scope": oauth.scope} if oauth.scope else {}
            audience = dict(extra).get("aud")
            extra = [pair for pair in extra if pair[0] != "aud"]
            assertion = self._signed(self._username, audience, claims)
            form |= {"grant_type": _JWT_GRANT, "assertion": assertion}
        self._prove_client(form, headers)
        pairs = [pair for pair in form.items() if pair[1] and pair[0] not in dict(extra)]
        body = encode_params([*pairs, *extra]).encode()
        return HttpRequest("POST", self.url, headers, body, read=False, idempotent=True)

    def _prove_client(self, form: dict[str, str | None], headers: dict[str, str]) -> None:
        client_id, proof = self._oauth.client_id, self._oauth.client_auth
        if proof == "private_key_jwt":
            form["client_id"] = client_id
            form["client_assertion_type"] = _JWT_PROOF
            form["client_assertion"] = self._signed(client_id, None, {})
        elif self._oauth.oauth_grant == "jwt_bearer":
            # The secret is the signing key, which never leaves; the assertion names the client.
            form["client_id"] = None if proof == "basic" else client_id
        elif proof == "tls" or not self._secret.is_set:
            form["client_id"] = client_id
        elif proof == "post":
            form |= {"client_id": client_id, "client_secret": self._secret()}
        else:
            # RFC 6749, 2.3.1. A space is %20, which servers that skip the + rule also read.
            pair = quote(client_id or "", safe=""), quote(self._secret(), safe="")
            headers["Authorization"] = basic_authorization(*pair, self._redactor)

    def _signed(self, subject: str | None, audience: str | None, claims: dict[str, Any]) -> str:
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
            message = (
                "secret must be an RSA or EC private key without a passphrase: "
                "PEM text, a JWK, or a service account's JSON."
            )
            raise ConfigError(message, problems={"secret": message}) from None
        self._redactor.add(assertion, "sign-in")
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
