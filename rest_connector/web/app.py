"""The page's routes. Each one calls the library and gives plain data."""

import logging
import traceback
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from flask import Blueprint, Flask, Response, abort, request, send_from_directory
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from rest_connector import saved
from rest_connector.errors import RestConnectorError
from rest_connector.web import actions, calls, connections, form, rows
from rest_connector.web.downloads import Downloads
from rest_connector.web.draft import Draft
from rest_connector.web.guard import guard

log = logging.getLogger(__name__)

Call = TypeVar("Call")
Answer = dict[str, Any]

_ASSETS = Path(__file__).parent / "static"
# Named here, since a Windows registry may call a script text/plain.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
# Room for the rows in base64, and for the fields.
_LARGEST_CALL = 2 * calls.MOST_ROW_BYTES


def create_app(port: int, token: str, downloads: Downloads) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = _LARGEST_CALL
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.add_url_rule("/", "asset", _asset)
    app.add_url_rule("/static/<name>", "asset", _asset)
    guard(app, port, token, public="asset")
    for routes in (_editing(), _connections(), _downloading(downloads)):
        app.register_blueprint(routes, url_prefix="/api")
    app.register_error_handler(Exception, _failure)
    return app


def _asset(name: str = "index.html") -> Response:
    return send_from_directory(_ASSETS, name, mimetype=_TYPES.get(Path(name).suffix))


def _editing() -> Blueprint:
    routes = Blueprint("editing", __name__)

    @routes.get("/fields")
    def fields() -> Answer:
        about_rows = {"most_row_bytes": calls.MOST_ROW_BYTES, "row_fields": rows.PARSING_FIELDS}
        return form.declaration() | connections.facts() | about_rows

    @routes.post("/curl")
    def curl() -> Answer:
        return actions.imported(_call(calls.Curl).line)

    @routes.post("/check")
    def check() -> Answer:
        return {"warnings": dict(Draft(_call(calls.Form)).settings.warnings)}

    @routes.post("/test")
    def test() -> Answer:
        return actions.tested(Draft(_call(calls.Form)))

    @routes.post("/dry-run")
    def dry_run() -> Answer:
        return actions.dry_run(Draft(_call(calls.Form)))

    @routes.post("/snippets")
    def snippets() -> Answer:
        return actions.as_code(Draft(_call(calls.Form)))

    return routes


def _connections() -> Blueprint:
    routes = Blueprint("connections", __name__)

    @routes.get("/connections")
    def listing() -> Answer:
        return {"connections": connections.summaries()}

    @routes.post("/connections")
    def save() -> Answer:
        call = _call(calls.Save)
        return connections.shown(connections.save(Draft(call), call.name, call.revision))

    @routes.get("/connections/<path:name>")
    def show(name: str) -> Answer:
        return connections.shown(name)

    @routes.post("/connections/<name>/duplicate")
    def duplicate(name: str) -> Answer:
        return connections.shown(
            saved.duplicate(name, connections.free_name(_call(calls.Named).name)).name
        )

    @routes.delete("/connections/<path:name>")
    def remove(name: str) -> Answer:
        return {"file": str(saved.remove(name))}

    return routes


def _downloading(downloads: Downloads) -> Blueprint:
    routes = Blueprint("downloads", __name__)

    @routes.post("/downloads")
    def start() -> Answer:
        call = _call(calls.DownloadCall)
        return {"id": downloads.start(Draft(call), call.format)}

    @routes.get("/downloads/<key>")
    def state(key: str) -> Answer:
        return downloads.get(key).state()

    @routes.get("/downloads/<key>/file")
    def file(key: str) -> Response:
        return downloads.take(key)

    @routes.delete("/downloads/<key>")
    def cancel(key: str) -> Answer:
        downloads.discard(key)
        return {}

    return routes


def _call(kind: type[Call]) -> Call:
    try:
        return msgspec.json.decode(request.get_data(), type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        # The library's own words could quote a value.
        abort(400, "The call doesn't have the shape that the page sends.")


def _failure(error: Exception) -> tuple[Answer, int]:
    if isinstance(error, RestConnectorError):
        return {"error": str(error), "problems": getattr(error, "problems", {})}, 422
    if isinstance(error, RequestEntityTooLarge):
        return {"error": calls.TOO_MANY_ROWS}, 413
    if isinstance(error, HTTPException):
        return {"error": error.description}, error.code or 400
    # Only the kind and the place: nothing has masked this error's text.
    kind = type(error).__name__
    log.error("Unexpected %s at:\n%s", kind, "".join(traceback.format_tb(error.__traceback__)))
    return {"error": f"Something unexpected went wrong ({kind}). The terminal shows where."}, 500
