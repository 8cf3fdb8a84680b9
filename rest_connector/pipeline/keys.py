"""The keys of a pipeline: what each takes, and the JSON Schema that editors read."""

from typing import Any

from rest_connector.config import FIELDS
from rest_connector.config.kinds import PARAMS, TEXT, Kind, number
from rest_connector.config.push_arguments import CHANGES, PUSH_ARGUMENTS
from rest_connector.config.read_arguments import ARGUMENTS, Argument
from rest_connector.config.sync_arguments import SYNC_ARGUMENTS

FORMAT_VERSION = 1
# The sections that hold steps.
STEP_SECTIONS = ("tables", "pushes")
TOP_KEYS = ("format_version", "target", "defaults", *STEP_SECTIONS)

_ROWS = Kind("rows", "", lambda value: value, {"type": ["string", "array"]})
_OWN = (
    Argument("connection", "", TEXT, "", "The saved connection to start from."),
    Argument("table", "", TEXT, "", "The table in the target, if it differs from this name."),
    Argument("params", "", PARAMS, "", "Parameters that replace those of query_params."),
    Argument("limit", "", number(0, whole=True), "", "Stop after this many rows."),
    Argument("for_each", "", _ROWS, "", "Read once for each row of this file, or of this list."),
)
# What a table takes beside fields.
TABLE_ARGUMENTS = {one.name: one for one in _OWN} | ARGUMENTS | SYNC_ARGUMENTS
_FILE = Argument("file", "", TEXT, "", "The file that has the rows to push.")
# What a push takes beside fields.
PUSH_KEYS = {"connection": _OWN[0], "file": _FILE} | PUSH_ARGUMENTS
# These take a function, so only a mapping can hold them.
PYTHON_ARGUMENTS = ("transform", "progress")
# These fields are no templates, but in a pipeline their whole value may be {{env:NAME}}.
FROM_ENV = ("secret", "password", "refresh_token", "username")

_SCHEMAS: dict[str, dict[str, Any]] = {
    "names": {"type": ["string", "array"], "items": {"type": "string"}},
    "mapping": {"type": "object", "additionalProperties": {"type": "string"}},
    "pivot": {"type": ["string", "array", "object"]},
    **{
        name: {"type": ["string", "number"]}
        for name in ("start", "until", "window", "lookback", "full_read_every")
    },
    "max_delete": {"type": "number", "minimum": 0, "maximum": 1},
}


def json_schema() -> dict[str, Any]:
    keys = {
        name: {**field.kind.schema, "description": field.help} for name, field in FIELDS.items()
    }
    for name in FROM_ENV:
        if FIELDS[name].secret:
            keys[name]["pattern"] = r"^\{\{\s*env:[^{}]+\}\}$"
    for name, one in (TABLE_ARGUMENTS | PUSH_KEYS).items():
        schema = _SCHEMAS.get(name) or _SCHEMAS.get(one.kind.name) or one.kind.schema
        keys[name] = {**schema, "description": one.help}

    def only(*names: str) -> dict[str, Any]:
        allowed = {"propertyNames": {"enum": [*FIELDS, *names]}}
        return {"allOf": [{"$ref": "#/definitions/keys"}, allowed]}

    for name in CHANGES:
        keys[name] |= {"$ref": "#/definitions/fields"}
    steps = {"type": "object", "minProperties": 1}
    shared = {"allOf": [{"$ref": "#/definitions/keys"}]}
    return {
        # The newest draft that the editors' TOML extensions know.
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "rest-connector pipeline",
        "type": "object",
        "properties": {
            "format_version": {"const": FORMAT_VERSION},
            "target": {"type": "string", "description": "The database. May hold {{env:NAME}}."},
            "defaults": shared | {"propertyNames": {"not": {"enum": ["table", "name"]}}},
            "tables": {**steps, "additionalProperties": only(*TABLE_ARGUMENTS)},
            "pushes": {**steps, "additionalProperties": only(*PUSH_KEYS)},
        },
        "required": ["format_version", "target"],
        "anyOf": [{"required": [section]} for section in STEP_SECTIONS],
        "additionalProperties": False,
        "definitions": {
            "keys": {"type": "object", "properties": keys, "additionalProperties": False},
            "fields": only(),
        },
    }
