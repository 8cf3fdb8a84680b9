"""The page's routes and who may call them. Each calls the library and gives plain data."""

import hmac
import logging
import traceback
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from flask import Flask, Response, abort, request, send_from_directory
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from rest_connector.config import FIELDS, GROUPS
from rest_connector.config.read_arguments import ARGUMENTS
from rest_connector.config.validation import marked_warnings
from rest_connector.errors import RestConnectorError
from rest_connector.files.read import PARSING_FIELDS
from rest_connector.saved import connections as saved
from rest_connector.saved.keyring_store import has_keyring
from rest_connector.saved.toml_file import files
from rest_connector.web import editor, form
from rest_connector.web.cancelling import RunningTests
from rest_connector.web.code import Code
from rest_connector.web.consent import Consent
from rest_connector.web.downloads import Downloads
from rest_connector.web.editor import Editor
from rest_connector.web.pasted import import_url
from rest_connector.web.questions import Questions, Unanswered

log = logging.getLogger(__name__)

Posted = TypeVar("Posted")
Json = dict[str, Any]

_ASSETS = Path(__file__).parent / "static"
# Named here, since a Windows registry may give a script the type text/plain.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
# Room for the rows in base64, and for the fields.
_LARGEST_REQUEST = 2 * form.MOST_ROW_BYTES
# The browser is to load nothing from elsewhere.
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # No text can then be assigned as markup, even by mistake.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def create_app(port: int, token: str, downloads: Downloads, tests: RunningTests) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = _LARGEST_REQUEST
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.add_url_rule("/", "asset", _asset)
    app.add_url_rule("/static/<name>", "asset", _asset)
    _guard(app, port, token)
    app.register_error_handler(Exception, _error_response)
    _add_routes(app, downloads, tests)
    return app


def _asset(name: str = "index.html") -> Response:
    return send_from_directory(_ASSETS, name, mimetype=_TYPES.get(Path(name).suffix))


def _add_routes(app: Flask, downloads: Downloads, tests: RunningTests) -> None:
    questions, consent = Questions(), Consent()

    @app.get("/api/fields")
    def fields() -> Json:
        return {
            "groups": list(GROUPS),
            "fields": list(map(form.describe_field, FIELDS.values())),
            "arguments": list(map(form.describe_argument, ARGUMENTS.values())),
            "file": str(files()[0].path),  # Where a new connection would be saved.
            "keyring": has_keyring(),
            "most_row_bytes": form.MOST_ROW_BYTES,
            "row_fields": PARSING_FIELDS,
        }

    @app.post("/api/curl")
    def curl() -> Json:
        return editor.import_curl(_payload(form.Curl).line)

    @app.post("/api/url")
    def url() -> Json:
        return import_url(_payload(form.Url).url)

    @app.post("/api/check")
    def check() -> Json:
        marked = marked_warnings(Editor(_payload(form.Form)).draft.settings.given)
        return {"warnings": {name: form.describe_hint(text) for name, text in marked.items()}}

    @app.post("/api/test")
    def test() -> Json:
        asked = questions.before_requests(Editor(_payload(form.Form)), may_send_once=True)
        with tests.running(request.args.get("key")):
            return editor.run_test(asked)

    @app.delete("/api/tests/<key>")
    def cancel_test(key: str) -> Json:
        tests.cancel(key)
        return {}

    @app.post("/api/dry-run")
    def dry_run() -> Json:
        return editor.dry_run(Editor(_payload(form.Form)))

    @app.post("/api/snippets")
    def snippets() -> Json:
        return Code(_payload(form.CodeForm)).to_dict()

    @app.get("/api/connections")
    def listing() -> Json:
        return {"connections": saved.summaries()}

    @app.post("/api/connections")
    def save() -> Json:
        call = _payload(form.Save)
        return _show(questions.about_servers(Editor(call)).draft.save(call.name, call.revision))

    @app.get("/api/connections/<path:name>")
    def show(name: str) -> Json:
        questions.remember(saved.show(name))
        return _show(name)

    @app.post("/api/connections/<name>/duplicate")
    def duplicate(name: str) -> Json:
        return _show(saved.duplicate(name, _payload(form.Named).name).name)

    @app.post("/api/connections/<name>/rename")
    def rename(name: str) -> Json:
        new_name = _payload(form.Named).name
        warnings = saved.rename(name, new_name).warnings
        return _show(new_name) | {"warnings": warnings}

    @app.delete("/api/connections/<path:name>")
    def remove(name: str) -> Json:
        removed = saved.remove(name)
        return {"file": str(removed.file), "warnings": removed.warnings}

    @app.post("/api/consent")
    def ask_consent() -> Json:
        consent.start(questions.about_servers(Editor(_payload(form.Form))))
        return {}

    @app.get("/api/consent")
    def consent_state() -> Json:
        return consent.state

    @app.delete("/api/consent")
    def cancel_consent() -> Json:
        consent.cancel()
        return {}

    @app.post("/api/downloads")
    def start() -> Json:
        call = _payload(form.DownloadForm)
        return {"id": downloads.start(questions.before_requests(Editor(call)), call.format)}

    @app.get("/api/downloads/<key>")
    def state(key: str) -> Json:
        return downloads.get(key).state()

    @app.get("/api/downloads/<key>/file")
    def file(key: str) -> Response:
        return downloads.take(key)

    @app.delete("/api/downloads/<key>")
    def cancel(key: str) -> Json:
        downloads.discard(key)
        return {}


def _show(name: str) -> Json:
    found = saved.show(name)
    return {
        "name": found.name,
        "file": str(found.file),
        "fields": form.to_form(found.fields),
        "secrets": found.stored(),
        "revision": found.revision,
    }


def _payload(kind: type[Posted]) -> Posted:
    try:
        return msgspec.json.decode(request.get_data(), type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        # msgspec's own message could quote a value.
        abort(400, "The call doesn't have the shape that the page sends.")


def _error_response(error: Exception) -> tuple[Json, int]:
    if isinstance(error, RestConnectorError):
        return form.describe_error(error), 409 if error.kind == "conflict" else 422
    if isinstance(error, Unanswered):
        return {"error": error.text, "question": error.question}, 428
    if isinstance(error, RequestEntityTooLarge):
        return {"error": form.TOO_MANY_ROWS}, 413
    if isinstance(error, HTTPException):
        return {"error": error.description}, error.code or 400
    # Only the type and the traceback, since this error's text isn't masked.
    kind = type(error).__name__
    log.error("Unexpected %s at:\n%s", kind, "".join(traceback.format_tb(error.__traceback__)))
    return {"error": f"Something unexpected went wrong ({kind}). The terminal shows where."}, 500


def _guard(app: Flask, port: int, token: str) -> None:
    """Lets only the user's own tab in. All but the assets needs the token, unknown URLs too."""
    hosts = {name if port == 80 else f"{name}:{port}" for name in ("127.0.0.1", "localhost")}
    expected = f"Bearer {token}".encode()

    @app.before_request
    def check_request() -> None:
        # Any other host name means DNS rebinding: a site has pointed its name at this machine.
        host = request.headers.get("Host", "").lower()
        if host not in hosts:
            abort(403, f"This page is served only at 127.0.0.1:{port}.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            abort(403, "Another site may not call this page.")
        given = request.headers.get("Authorization", "").encode()
        if request.endpoint != "asset" and not hmac.compare_digest(given, expected):
            abort(401, "This call needs the token. Open the link that rest-connector ui printed.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        if response.status_code == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response
