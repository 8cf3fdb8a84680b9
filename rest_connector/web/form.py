"""The JSON that the page sends and shows: with labels, numbers as text and pairs as rows."""

import contextlib
import logging
import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, get_args

import msgspec

from rest_connector.config import FIELDS, Field
from rest_connector.config.fields import PAIR_FIELDS
from rest_connector.config.read_arguments import ARGUMENTS, WINDOW_ARGUMENTS, Argument
from rest_connector.config.secret_fields import as_json, from_json
from rest_connector.config.sync_arguments import SYNC_ARGUMENTS
from rest_connector.errors import (
    ConfigError,
    Marked,
    RestConnectorError,
    as_keyword,
    marked,
    masked,
    parts_of,
)
from rest_connector.messages import printable
from rest_connector.params import parse_params
from rest_connector.read.window_bounds import PLACEHOLDERS

# What the Pipeline tab has controls for.
TableKey = Literal["primary_key", "incremental_field", "incremental_param"]
_ACRONYMS = {"url", "uri", "aws", "api", "id", "ca", "tls", "csv", "xml", "csrf"}
# Labels that aren't just the name's words, and those of the settings that aren't fields.
_LABELS = {
    "auth": "Authentication type",
    "oauth_grant": "Grant",
    "query_params": "Query parameters",
    "token_params": "Token parameters",
    "secret_env": "Secret variable",
    "api_key_param": "API key parameter",
    "client_auth": "Client authentication",
    "retry_when": "Retry on text",
    "renew_when": "Renew token on text",
    "breaker_failures": "Stop after failures",
    "breaker_pause": "Pause after failures",
    "page_in": "Paging parameters in",
    "split_rejected": "Split rejected batches",
    "sheet": "Sheet",
    "post_for": "POST is for",
    "rows": "Rows",
    "for_each": "Rows",
    **{name: argument.label for name, argument in ARGUMENTS.items()},
    **{name: SYNC_ARGUMENTS[name].label for name in get_args(TableKey)},
}
# A text, or a setting that the page shows as a link to its control.
Part = str | dict[str, Any]
MOST_ROW_BYTES = 2 * 1024**2
TOO_MANY_ROWS = "The page takes up to 2 MiB of rows. For more, use rest-connector write --dry-run."


class RowsForm(msgspec.Struct):
    """Pasted or uploaded. `name` is for messages; `content` comes in base64.

    The rest says how the rows of a write are read, as the flags of `write` do.
    """

    name: str
    content: bytes
    pasted: bool = False
    sheet: str | None = None
    dtypes: list[tuple[str, str]] = []
    parsing: dict[str, object] = {}


class Form(msgspec.Struct, kw_only=True):
    """The editor as it stands.

    `saved` names the connection that it was opened from, and `curl` is the line that filled it.
    Either may hold the secrets that `fields` has only markers for. `arguments` are a read's.
    """

    fields: dict[str, object]
    saved: str | None = None
    curl: str | None = None
    mode: Literal["read", "write", "once"] | None = None
    # The changed servers that the user has agreed to send the credentials to.
    allowed: list[str] = []
    rows: RowsForm | None = None
    arguments: dict[str, str | bool | list[tuple[str, str]]] = {}


class Save(Form, kw_only=True):
    """Without a `revision`, changes that were saved elsewhere meanwhile are overwritten."""

    name: str
    revision: str | None = None


class DownloadForm(Form, kw_only=True):
    format: Literal["csv", "parquet", "xlsx"]


class CodeForm(Form, kw_only=True):
    """`table` has what was chosen for a pipeline's table."""

    table: dict[TableKey, str] = {}


class Curl(msgspec.Struct):
    line: str


class Url(msgspec.Struct):
    url: str


class RowsError(ConfigError):
    """About the rows' file. The settings that it names are the Rows tab's, not the connection's."""


class Named(msgspec.Struct):
    name: str


def to_form(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _control_value(name, value) for name, value in fields.items()}


def from_form(form: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out what is blank. Nothing is validated yet."""
    fields = {name: _field_value(name, value) for name, value in form.items()}
    return {
        name: value
        for name, value in fields.items()
        if value is not None and not (isinstance(value, str) and not value.strip())
    }


def describe_error(error: RestConnectorError) -> dict[str, Any]:
    problems = error.marked_problems() if isinstance(error, ConfigError) else {}
    return {
        "error": error.message(as_label),
        "parts": _error_parts(error),
        "problems": problems,
        "problem_parts": {name: describe_text(text) for name, text in problems.items()},
        "suggested": to_form(error.suggested),
    }


def _error_parts(error: RestConnectorError) -> list[Part]:
    if isinstance(error, ConfigError) and error.by_field:
        return [part for one in error.by_field.values() for part in (*_error_parts(one), " ")]
    return describe_text(error.marked_message(), of_rows=isinstance(error, RowsError))


def describe_warning(record: logging.LogRecord, mask: Callable[[str], str]) -> list[Part]:
    """One that is logged as an error object is about the rows' file."""
    if isinstance(said := record.msg, RestConnectorError):
        return describe_text(said.marked_message(), mask, of_rows=True)
    return describe_text(said if isinstance(said, Marked) else record.getMessage(), mask)


def describe_hint(template: str, mask: Callable[[str], str] = str) -> list[Part]:
    return describe_text(marked(mask(template)), lambda text: printable(mask(text)))


def describe_text(
    text: str, mask: Callable[[str], str] = str, *, of_rows: bool = False
) -> list[Part]:
    """Only what our own code marked is a setting. The rest may hold a server's words."""

    def describe(part: str | tuple[str, Any]) -> Part:
        if isinstance(part, str):
            return part
        label = printable(mask(as_label(*part)))
        is_link = _has_control(part[0])
        return {"name": part[0], "text": label, "of_rows": of_rows} if is_link else label

    return [describe(part) for part in parts_of(masked(text, mask))]


def _has_control(name: str) -> bool:
    return name in FIELDS or name in _LABELS


def as_label(name: str, value: Any) -> str:
    """A setting by its label. One that the page has no control for stays a keyword."""
    if not _has_control(name):
        return as_keyword(name, value)
    text = str(value).lower() if isinstance(value, bool) else value
    return f"“{_label(name)}”" if value is None else f"“{_label(name)}: {text}”"


def _label(name: str) -> str:
    text = " ".join(word.upper() if word in _ACRONYMS else word for word in name.split("_"))
    return _LABELS.get(name, text[0].upper() + text[1:])


def _with_labels(help_text: str) -> str:
    """A field's help names other fields as Python does. A name of one word reads as it is."""
    return re.sub(
        r"\w+_\w+",
        lambda word: as_label(word[0], None) if word[0] in FIELDS else word[0],
        help_text,
    )


def describe_field(field: Field) -> dict[str, Any]:
    return {
        "name": field.name,
        "label": _label(field.name),
        # A login has a token URL too, and is no OAuth.
        "group": "Authentication" if field.name == "token_url" else field.group,
        "kind": field.kind.name,
        "choices": field.kind.choices,
        "help": _with_labels(field.help),
        "default": _control_value(field.name, field.plain_default),
        "unset": field.unset,
        "secret": field.secret,
        "when": field.when,
    }


def describe_argument(argument: Argument) -> dict[str, Any]:
    kind = argument.kind
    return {
        "name": argument.name,
        "label": argument.label,
        "kind": kind.name,
        "choices": ["", *kind.choices],
        "help": argument.help + (" One on each line." if kind.name == "names" else ""),
        "default": {"flag": False, "choice": ""}.get(kind.name),
        "when": {},
        "fills": PLACEHOLDERS if argument in WINDOW_ARGUMENTS else (),
    }


def _control_value(name: str, value: Any) -> Any:
    if value is None or isinstance(value, bool | str):
        return value
    if name in PAIR_FIELDS:
        return parse_params(value)
    if name == "body":
        # As text, so that the browser rounds no number in it.
        return {"json": as_json(value)}
    return value if isinstance(value, list) else str(value)


def _field_value(name: str, value: Any) -> Any:
    if name in PAIR_FIELDS and isinstance(value, list):
        # A row with no value is a bare name, as in ?pretty.
        return [r[0] if isinstance(r, list) and r[1:] == [None] else r for r in value] or None
    if name == "body" and isinstance(value, dict) and value.keys() == {"json"}:
        with contextlib.suppress(ConfigError):
            if isinstance(data := from_json(str(value["json"])), dict | list):
                return data
        return value["json"]
    return value
