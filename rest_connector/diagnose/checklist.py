"""Collects the checks of one test, times them and masks them."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rest_connector.config import AuthFields
from rest_connector.diagnose.report import Check, Status
from rest_connector.errors import AuthError, RequestError, RestConnectorError, masked, setting
from rest_connector.http import HttpResponse
from rest_connector.http.connect import PROXY_HINT
from rest_connector.messages import listed, printable
from rest_connector.secrets.redact import Redactor

NAMES = (
    "settings", "dns", "connect", "tls", "auth", "response", "format", "records", "paging", "write",
)  # fmt: skip
_CREDENTIALS = {
    "basic": "the user name and password",
    "aws": "the AWS signature",
    "bearer": "the token",
    "api_key": "the API key",
    "login": "what the login gave",
    "oauth2": "the token that was issued",
}


class Checklist:
    """A check's time is that since the one before it."""

    def __init__(self, redactor: Redactor, auth: AuthFields) -> None:
        self._redactor, self._auth = redactor, auth.auth
        self._checks: dict[str, Check] = {}
        self._since = time.perf_counter()

    def note(self, name: str, status: Status, detail: str, hint: str = "") -> None:
        """A later note on the same check takes the place of the earlier, and adds to its time."""
        now, earlier = time.perf_counter(), self._checks.get(name)
        seconds = now - self._since + (earlier.seconds if earlier else 0)
        self._checks[name] = Check(name, status, detail, hint, round(seconds, 6))
        self._since = now

    def note_instant(self, name: str, status: Status, detail: str, hint: str = "") -> None:
        """Adds no time, for a result of a request that another check is timing."""
        earlier = self._checks.get(name)
        self._checks[name] = Check(name, status, detail, hint, earlier.seconds if earlier else 0.0)

    def fail(self, name: str, error: RestConnectorError, usual_hint: str) -> None:
        self.note(
            name, "failed", error.marked_message(with_hint=False), error.hint_template or usual_hint
        )

    def warn(self, name: str, detail: str, hint: str) -> None:
        """Adds to a check that has passed."""
        if (earlier := self._checks[name]).status == "ok":
            self.note(name, "warning", f"{earlier.detail} {detail}", hint)

    def skip(self, reason: str, *names: str) -> None:
        for name in names:
            self._checks.setdefault(name, Check(name, "skipped", reason))

    def note_untested(self, reason: str, *names: str, hint: str = "") -> None:
        """For checks that apply, where `skip` is for those that don't."""
        for name in names:
            self._checks[name] = Check(name, "skipped", reason, hint, untested=True)

    def note_auth(self, response: HttpResponse) -> None:
        """For a response that is no refusal of the credentials."""
        if self._auth == "none":
            detail = "No authentication is set, and the server didn't ask for credentials."
        else:
            what = "the auth object" if callable(self._auth) else _CREDENTIALS[self._auth]
            if response.status >= 300:
                reason = f"A {response.status} doesn't show whether the server takes {what}."
                self.note_untested(reason, "auth")
                return
            detail = f"The server took {what}."
        self.note_instant("auth", "ok", detail)

    def note_failure(self, error: RestConnectorError, response: HttpResponse | None) -> None:
        """Fails the check that a request's error belongs to."""
        if isinstance(error, AuthError):
            self.fail("auth", error, "Check `auth` and `secret`.")
        elif not isinstance(error, RequestError):
            self.fail("settings", error, "Fix the field that is named.")
        elif error.kind == "proxy" or error.status == 407:
            self.fail("connect", error, PROXY_HINT)
        elif error.kind == "tls":
            self.fail("tls", error, "Check `ca_bundle`, `client_cert` and `client_key`.")
        else:
            if response is not None:
                self.note_auth(response)
            detail, hint = error.marked_message(with_hint=False), error.hint_template or ""
            if response is not None and response.status < 300:
                first = "Check `query_params`, `body` and `auth` against what the response says."
                hint = f"{first} {hint}"
            usual = "Check `base_url` and `resource_path`, and try again: a test doesn't retry."
            self.note("response", "failed", detail, hint.strip() or usual)

    def finish(self) -> list[Check]:
        """Masked last of all, when every token that was fetched is known."""
        failed = [name for name, check in self._checks.items() if check.status == "failed"]
        self.skip(f"Not reached, since {failed[0]} failed." if failed else "Not reached.", *NAMES)
        return [self._masked(self._checks[name]) for name in NAMES]

    def _masked(self, check: Check) -> Check:
        mask = self._redactor.text
        shown = masked(check.detail, lambda text: "\n".join(map(printable, mask(text).split("\n"))))
        hint = mask(check.hint_template)
        return replace(check, detail=str(shown), marked_detail=shown, hint_template=hint)


def format_fields(fields: Mapping[str, Any]) -> str:
    marked = (f"`{n}` to its default" if v is None else setting(n, v) for n, v in fields.items())
    return listed(marked, "and")
