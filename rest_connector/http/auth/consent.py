"""Asks a person for consent, in a browser or by a device code, and stores the refresh token."""

import logging
import sys
import threading
import time
import webbrowser
from collections.abc import Callable
from typing import Any

from authlib.common.security import generate_token
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri, prepare_token_request
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from authlib.oauth2.rfc8628 import DEVICE_CODE_GRANT_TYPE

from rest_connector.config import OAuthFields
from rest_connector.config.fields import CONSENT_GRANTS
from rest_connector.errors import AuthError, ConfigError
from rest_connector.http.auth.oauth2 import OAuth2, positive_seconds
from rest_connector.http.auth.redirect_listener import RedirectListener
from rest_connector.http.auth.tokens import SendTokenRequest
from rest_connector.http.session import Session
from rest_connector.messages import printable
from rest_connector.secrets.redact import Redactor
from rest_connector.urls import encode_params

log = logging.getLogger(__name__)

_BROWSER_SECONDS = 300
_PENDING = ("authorization_pending", "slow_down")
# RFC 8628, 3.2 and 3.5: the interval where the server names none, and what slow_down adds to it.
_INTERVAL = 5
_AGAIN = "Log in again, and give consent before the time is up."


# Takes the URL of the consent's page, and the code to enter there, if any.
Show = Callable[[str, str | None], None]


def log_in(
    oauth: OAuthFields,
    session: Session,
    timeout: float | None,
    *,
    show: Show | None = None,
    cancelled: threading.Event | None = None,
) -> None:
    """Whatever can be checked is checked before a person is asked for anything.

    With `show`, the terminal isn't used and no browser is opened.
    """
    mode, tokens = session.auth, session.auth.tokens
    if not (tokens and isinstance(mode, OAuth2) and oauth.oauth_grant in CONSENT_GRANTS):
        raise ConfigError(
            "Only OAuth's authorization_code and device_code grants need a person to log in.",
            hint='Set `auth="oauth2"` and `oauth_grant`, or just use the connection.',
        )
    is_number = isinstance(timeout, int | float) and not isinstance(timeout, bool)
    if timeout is not None and not (is_number and timeout > 0):
        raise ConfigError.of_field("timeout", "must be a number of seconds above 0")
    if not tokens.rotation.stores:
        raise ConfigError(
            "There is nowhere to store the refresh token.",
            hint="Set `refresh_token_file`, or save the connection first to use the keyring.",
        )
    tokens.rotation.check_writable()
    if session.shared.secret.is_set:
        session.secret()
    # A retry would take slow_down for a rate limit, and poll sooner than the server allows.
    with session.operation(retry=oauth.oauth_grant != "device_code") as operation:
        redactor, exchange = session.shared.redactor, operation.send_token_request
        consent = _Consent(mode, oauth, redactor, exchange, show, cancelled or threading.Event())
        refresh_token = consent.ask(timeout).get("refresh_token")
        if not isinstance(refresh_token, str) or not refresh_token.strip():
            raise _no_consent(
                "Consent was given, but the server issued no refresh token for later runs.",
                "Ask for one as the provider says: often with offline_access in `scope`, "
                "or ?access_type=offline&prompt=consent after `authorize_url`.",
            )
        tokens.rotation.start(refresh_token)
    # A token in hand may be another person's.
    if tokens.current:
        tokens.current.renew_at = 0


class _Consent:
    def __init__(
        self,
        mode: OAuth2,
        oauth: OAuthFields,
        redactor: Redactor,
        exchange: SendTokenRequest,
        show: Show | None,
        cancelled: threading.Event,
    ) -> None:
        self._mode, self._oauth, self._redactor, self._exchange = mode, oauth, redactor, exchange
        self._show, self._cancelled = show, cancelled

    def ask(self, timeout: float | None) -> dict[str, Any]:
        if self._oauth.oauth_grant == "device_code":
            return self._by_device_code(timeout)
        return self._in_browser(timeout or _BROWSER_SECONDS)

    def _in_browser(self, timeout: float) -> dict[str, Any]:
        oauth, state, verifier = self._oauth, generate_token(32), generate_token(64)
        self._redactor.add(verifier, "auth")
        with RedirectListener(oauth.redirect_uri, state) as listener:
            url = prepare_grant_uri(
                oauth.authorize_url or "", oauth.client_id or "", "code",
                listener.uri, oauth.scope, state,
                code_challenge=create_s256_code_challenge(verifier), code_challenge_method="S256",
            )  # fmt: skip
            self._send_to(url, listener)
            params = listener.wait(timeout, self._cancelled)
        if params is None:
            hint = (
                f"{_AGAIN} If the provider showed an error, check `client_id` and `redirect_uri`."
            )
            raise _no_consent(f"No consent came within {timeout:g} s.", hint)
        self._redactor.add(params.get("code"), "auth")
        if "error" in params:
            said = self._redactor.text(f"{params['error']} {params.get('error_description', '')}")
            denied = params["error"] == "access_denied"
            hint = "Log in again, and allow access." if denied else "Check `scope` and `client_id`."
            raise _no_consent(f"Consent was refused: {printable(said.strip()[:300])}.", hint)
        form = prepare_token_request(
            "authorization_code", "", listener.uri, code=params["code"], code_verifier=verifier
        )
        return self._mode.redeem(self._exchange, form)

    def _send_to(self, url: str, listener: RedirectListener) -> None:
        if self._show is None:
            _say(f"Give consent in a browser, at:\n\n  {url}\n")
            if not _open_browser(url) or not listener.is_listening:
                _say("Then paste the URL that the browser ends at, even if its page doesn't load:")
                listener.accept_pasted(_say)
        elif listener.is_listening:
            self._show(url, None)
        else:
            hint = "Run rest-connector login in a terminal, where the redirect can be pasted."
            raise ConfigError.of_field("redirect_uri", "can't be listened for here", hint)

    def _sleep(self, seconds: float) -> None:
        if self._show is None:
            time.sleep(seconds)
        elif self._cancelled.wait(seconds):
            raise _no_consent("The consent was cancelled.", _AGAIN)

    def _by_device_code(self, timeout: float | None) -> dict[str, Any]:
        client = [("client_id", self._oauth.client_id or "")]
        form = encode_params([*client, ("scope", self._oauth.scope or "")])
        issued = self._mode.ask_for_device_code(self._exchange, form)
        life = positive_seconds(issued.get("expires_in")) or _BROWSER_SECONDS
        life = min(life, timeout or life)
        deadline = time.monotonic() + life
        # Google says verification_url.
        page = issued.get("verification_uri") or issued.get("verification_url")
        code = printable(str(issued["user_code"]))
        page, direct = printable(str(page)), issued.get("verification_uri_complete")
        if self._show:
            self._show(page, code)
        else:
            _say(f"In a browser on any device, open {page} and enter the code {code}")
            if direct:
                _say(f"Or open {printable(str(direct))}")
        usual = 1 if issued.get("interval") in (0, "0") else _INTERVAL
        interval = positive_seconds(issued.get("interval")) or usual
        form = prepare_token_request(
            DEVICE_CODE_GRANT_TYPE, device_code=issued["device_code"], **dict(client)
        )
        while (left := deadline - time.monotonic()) > interval:
            self._sleep(interval)
            try:
                fields = self._mode.redeem(self._exchange, form, _PENDING)
            except AuthError as error:
                is_passing = error.status is None or error.status == 429 or error.status >= 500
                interval *= 2
                if not is_passing or time.monotonic() + interval >= deadline:
                    raise
                log.warning("%s Asking again in %g s.", error.detail, interval)
                continue
            if fields.get("access_token"):
                return fields
            if fields["error"] == "slow_down":
                interval = max(interval + _INTERVAL, positive_seconds(fields.get("interval")) or 0)
        self._sleep(max(left, 0))
        raise _no_consent(f"The device code expired: no consent came within {life:g} s.", _AGAIN)


def _open_browser(url: str) -> bool:
    try:
        return webbrowser.open(url)
    except webbrowser.Error:
        return False


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _no_consent(detail: str, hint: str) -> AuthError:
    return AuthError(detail, hint=hint, kind="token", sent=False)
