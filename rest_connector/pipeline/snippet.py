"""A connection as a pipeline file of one table, ready to paste. It holds no secret."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from rest_connector.config import snippets
from rest_connector.config.fields import JOB_PATH_FIELDS, TEMPLATE_FIELDS
from rest_connector.config.secret_fields import slots_in
from rest_connector.errors import ConfigError, marked
from rest_connector.pipeline.init.toml_text import settings_lines
from rest_connector.pipeline.keys import FORMAT_VERSION, FROM_ENV
from rest_connector.pipeline.run import Pipeline
from rest_connector.secrets.detect import MARKER

_TARGET = "sqlite:///data.db"
_TAKE_VARIABLES = (*TEMPLATE_FIELDS, *JOB_PATH_FIELDS, *FROM_ENV, "token_params")


def pipeline_snippet(
    fields: Mapping[str, Any], arguments: Mapping[str, Any], name: str | None, is_saved: bool
) -> str:
    """`arguments` are a sync's. If `is_saved`, the connection `name` has just these fields."""
    public = snippets.with_variables(fields)[0]
    if unfit := [field for field in public if not _takes_variables(field, public[field])]:
        if not is_saved:
            raise ConfigError(
                marked(f"A pipeline's file has no place for the secret in `{unfit[0]}`."),
                hint="Save the connection, and the table will refer to it by its name.",
            )
        public = {"connection": name}
    if not isinstance(body := public.get("body", ""), str):
        # TOML has no null, and would round a long number.
        public["body"] = snippets.body_text(body, public.get("request_format"))
    keys = snippets.map_texts(public, lambda text: MARKER.sub(r"{{env:\1}}", text))
    keys |= {key: str(v) if isinstance(v, Decimal) else v for key, v in arguments.items()}
    if isinstance(pivot := arguments.get("pivot"), Mapping):
        keys["pivot"] = "\n".join(f"{path}={key or ''}" for path, key in pivot.items())
    table = _table_name(name or str(fields.get("resource_path", "")))
    _check(table, keys)
    return _as_toml(table, keys)


def fits_toml(value: Any) -> bool:
    """TOML has no null, and keeps no more of a number than a float does."""
    if isinstance(value, Mapping | list):
        return all(map(fits_toml, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, str | int | float)


def _takes_variables(field: str, value: Any) -> bool:
    is_text = not any(found[2] for found in MARKER.finditer(str(value)))
    return not slots_in({field: value}) or (field in _TAKE_VARIABLES and is_text)


def _table_name(text: str) -> str:
    words = re.findall(r"[A-Za-z][\w -]*", re.sub(r"\{\{.*?\}\}|<<.*?>>", "/", text), re.A)
    return re.sub("[ -]", "_", words[-1].strip().lower())[:60] if words else "rows"


def _as_toml(table: str, keys: dict[str, Any]) -> str:
    top = settings_lines({"format_version": FORMAT_VERSION, "target": _TARGET})
    return "\n".join([*top, "", f"[tables.{table}]", *settings_lines(keys), ""])


def _check(table: str, keys: dict[str, Any]) -> None:
    """With stand-ins for the variables and the file of for_each, which are where it runs."""
    keys = snippets.map_texts(keys, lambda text: re.sub(r"\{\{env:API_\w+\}\}", "x", text))
    if isinstance(keys.get("for_each"), str):
        keys["for_each"] = []
    try:
        Pipeline({"target": _TARGET, "tables": {table: keys}})
    except ConfigError as error:
        raise ConfigError(next(iter(error.marked_problems().values()), error.detail)) from None
