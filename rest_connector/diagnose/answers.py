"""What the first answer, or the lack of one, says about sign-in and the address."""

from rest_connector.config import SignIn
from rest_connector.diagnose.checklist import Checklist, parted
from rest_connector.diagnose.network_checks import PROXY_HINT
from rest_connector.errors import AuthError, RequestError, RestConnectorError
from rest_connector.http import Response, failure_kind

_SIGN_INS = {
    "basic": "the user name and password",
    "bearer": "the token",
    "api_key": "the API key",
    "oauth2": "the token that token_url issued",
}


def note_sign_in(checks: Checklist, sign_in: SignIn, response: Response) -> None:
    """For an answer that is no refusal of the credentials."""
    if sign_in.auth == "none":
        detail = "auth isn't set, and the server didn't ask for a sign-in."
    else:
        what = "the auth object" if callable(sign_in.auth) else _SIGN_INS[sign_in.auth]
        detail = f"The server {'took' if response.status < 300 else 'did not refuse'} {what}."
    checks.note_instant("auth", "ok", detail)


def note_failure(
    checks: Checklist, sign_in: SignIn, error: RestConnectorError, response: Response | None
) -> None:
    """Fails the check that a request's error belongs to."""
    kind = failure_kind(error)
    if isinstance(error, AuthError):
        checks.fail("auth", error, "Check auth and secret.")
    elif not isinstance(error, RequestError):
        checks.fail("settings", error, "Mend the field that is named.")
    elif kind == "proxy" or error.status == 407:
        checks.fail("connect", error, PROXY_HINT)
    elif kind == "tls":
        checks.fail("tls", error, "Check ca_bundle, client_cert and client_key.")
    else:
        if response is not None:
            note_sign_in(checks, sign_in, response)
        detail, hint = parted(error)
        if response is not None and response.status < 300:
            hint = f"Check query_params, body and auth against what the answer says. {hint}"
        usual = "Check base_url and resource_path, and try again: a test doesn't retry."
        checks.note("response", "failed", detail, hint.strip() or usual)
