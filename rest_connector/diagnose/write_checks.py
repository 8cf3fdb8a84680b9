"""The checks of a connection that writes. Nothing is written."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from rest_connector.config import EndpointFields, Settings
from rest_connector.diagnose.checklist import Checklist
from rest_connector.errors import AuthError, RestConnectorError
from rest_connector.http import HttpRequest, Session
from rest_connector.http.endpoint import Endpoint
from rest_connector.http.error_messages import CSRF_HINT, demands_csrf_token
from rest_connector.messages import counted
from rest_connector.read.discovery.first_page import METHOD_OVERRIDE
from rest_connector.secrets.format_1 import names_credential
from rest_connector.templates import PLACEHOLDER, names_in, placeholders_in
from rest_connector.write import write

_UNTESTED = "Nothing was sent, so permission to write is untested."
_LONGEST_REQUEST = 2000
_LAZY_ROWS = 1000


def check_by_head(checks: Checklist, session: Session, endpoint: EndpointFields) -> None:
    """Tests auth and the response with HEAD, which a URL for writing need not support."""
    response = None
    try:
        with session.operation(retry=False) as operation:
            target = Endpoint(_harmless(endpoint, session), "auto", session.secret)
            head = HttpRequest("HEAD", target.url({}), target.headers({}), read=False)
            if csrf := session.shared.csrf:
                operation.fetch_csrf_token(csrf, head)
            response = operation.send(head)
            response.close()
            status = response.status
            said = f"{operation.describe(response)} returned {status}."
            is_throttled = status == 429 or bool(response.limit and response.limit.refused)
            if status in (401, 403, 407) and not is_throttled:
                operation.check(response)
    except RestConnectorError as error:
        if isinstance(error, AuthError) and error.status == 403 and response is not None:
            hint = "A write-only account gets this too. Else check `secret` and its rights."
            hint = CSRF_HINT if demands_csrf_token(response) else hint
            checks.note("auth", "warning", error.message(with_hint=False), hint)
            checks.note_untested("The probe was refused.", "response")
        elif error.kind == "redirect":
            hint = (
                "A write isn't taken through this redirect. Check `base_url` and `resource_path`."
            )
            checks.note("response", "warning", error.message(with_hint=False), hint)
        else:
            checks.note_failure(error, response)
        return
    checks.note_auth(response)
    if is_throttled or (status >= 500 and status != 501):
        checks.note("response", "warning", said, "The server may be in trouble. Try again later.")
    elif status >= 300:
        said += " A URL that only takes rows may do so, and so does a wrong one."
        hint = "Check `base_url` and `resource_path` against the API's documentation."
        checks.note_untested(said, "response", hint=hint)
    else:
        checks.note("response", "ok", said)


def check_write(checks: Checklist, settings: Settings, session: Session, rows: Any) -> None:
    """Shows the first request that the rows would make."""
    try:
        requests = write(settings, session, _bounded(rows), dry_run=True).requests
    except RestConnectorError as error:
        checks.fail("write", error, "Fix the rows or the field that is named.")
        return
    if not requests:
        detail = f"Rows would go by {settings.endpoint.method}. {_UNTESTED}"
        hint = "Pass `rows` to see the request that they would make."
        checks.note_untested(detail, "write", hint=hint)
        return
    shown = str(requests[0]).replace("\r\n", "\n")
    shown = shown if len(shown) <= _LONGEST_REQUEST else f"{shown[:_LONGEST_REQUEST]}..."
    said = f"{_UNTESTED} The rows that were checked make {counted(len(requests), 'request')}"
    checks.note_untested(f"{said}, beginning with:\n{shown}", "write")


def _bounded(rows: Any) -> Any:
    """An iterator may never end."""
    if not hasattr(rows, "__next__") or hasattr(rows, "__arrow_c_stream__"):
        return [] if rows is None else rows
    start = list(islice(rows, 1))
    if start and isinstance(start[0], Mapping):
        start += islice(rows, _LAZY_ROWS - 1)
    return iter(start)


def _harmless(endpoint: EndpointFields, session: Session) -> EndpointFields:
    """Drops what only a row can fill, and parameters that might name an action."""

    def needs_row(text: str | None) -> bool:
        return bool(set(names_in(text)) - {"secret"})

    def usable(pairs: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
        return [(n, v) for n, v in pairs if not needs_row(v) and not METHOD_OVERRIDE.fullmatch(n)]

    path = endpoint.resource_path
    if first := next((m for m in PLACEHOLDER.finditer(path) if needs_row(m[0])), None):
        path = path[: first.start()].rpartition("/")[0]
    params = (
        (name, value)
        for name, value in usable(endpoint.query_params)
        if names_credential(name)
        or placeholders_in(value)
        or session.redactor.holds_secret(value or "")
    )
    query, headers = tuple(params), tuple(usable(endpoint.headers))
    return replace(endpoint, resource_path=path, query_params=query, headers=headers, body=None)
