"""What the page can do with a form without saving it, as data that holds no secret."""

import json
from typing import Any

import pandas as pd

from rest_connector.config import snippets
from rest_connector.config.curl import from_curl
from rest_connector.config.secret_fields import hide, normalised
from rest_connector.diagnose.preview import masked_preview, plain_preview
from rest_connector.diagnose.report import verdict
from rest_connector.errors import ConfigError
from rest_connector.exact_json import encode
from rest_connector.http.endpoint import RESERVED
from rest_connector.templates import names_in
from rest_connector.web.editor import Editor, WarningLog
from rest_connector.web.form import to_form

_MOST_REQUESTS_SHOWN = 50
_ABOUT_ROWS = "# rows is a DataFrame, or a list of mappings.\n"


def import_curl(line: str) -> dict[str, Any]:
    """The secrets stay in the line, which the page sends again until the form is saved."""
    found = from_curl(line)
    return {"fields": to_form(hide(normalised(found.fields))[0]), "notes": found.notes}


def run_test(editor: Editor) -> dict[str, Any]:
    with editor.connection() as connection:
        report = connection.test(mode=editor.mode, rows=editor.rows(connection))
    data, mask = report.to_dict(), editor.redactor.text
    for check in data["checks"]:
        check.update(detail=mask(check["detail"]), hint=mask(check["hint"]))
    if response := data["response"]:
        response.update(text=mask(response["text"]), content_type=mask(response["content_type"]))
        response["lists"] = [one for one in response["lists"] if mask(one["path"]) == one["path"]]
    suggested = {
        name: value
        for name, value in report.suggested.items()
        if not editor.redactor.holds_secret(str(value))
    }
    return data | {
        "verdict": verdict(data),
        "preview": _preview(masked_preview(report.preview, editor.redactor)),
        "suggested": to_form(suggested),
    }


def dry_run(editor: Editor) -> dict[str, Any]:
    with editor.connection() as connection, WarningLog(editor.redactor) as log:
        if (rows := editor.rows(connection, to_write=True)) is None:
            raise ConfigError("There are no rows.", hint="Paste a few rows, or choose a file.")
        result = connection.write(rows, dry_run=True)
    mask = editor.redactor.text
    shown = [
        {
            "method": request.method,
            "url": mask(request.url),
            "headers": [[name, mask(value)] for name, value in request.headers.items()],
            "body": mask(request.text),
        }
        for request in result.requests[:_MOST_REQUESTS_SHOWN]
    ]
    counts = {"rows": result.not_sent, "count": len(result.requests)}
    return counts | {"requests": shown, "warnings": log.warnings}


def to_code(editor: Editor) -> dict[str, str]:
    fields = hide(editor.draft.fields, editor.draft.hidden_secrets())[0]
    if not editor.reads:
        then, command = f"{_ABOUT_ROWS}result = connection.write(rows)", "write rows.csv"
    elif set(names_in(fields)).difference(RESERVED, ["mark"]):
        then = f"{_ABOUT_ROWS}frame = connection.read(for_each=rows)"
        command = "read --for-each rows.csv"
    else:
        then, command = "frame = connection.read()", "read"
    return {
        "python": snippets.python_snippet(fields, then),
        "command": snippets.command_line(fields, command),
    }


def _preview(frame: pd.DataFrame) -> dict[str, Any]:
    """Every cell as text, since a browser would round numbers."""

    def format_cell(value: Any, place: tuple[int, int]) -> str | None:
        if isinstance(value, list | dict):
            return encode(frame.iat[place]).decode()
        return value if value is None or isinstance(value, str) else json.dumps(value)

    plain = plain_preview(frame)
    rows = enumerate(plain["rows"])
    return plain | {
        "rows": [[format_cell(v, (y, x)) for x, v in enumerate(row)] for y, row in rows]
    }
