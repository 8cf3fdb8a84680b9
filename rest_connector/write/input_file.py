"""Reads a file of rows in the shape that a connection will send them."""

import dataclasses
import os
from collections.abc import Mapping
from typing import IO, Any

from rest_connector.config import ResponseFields, validate
from rest_connector.errors import ConfigError
from rest_connector.files.read import FileRows, rows_from_file
from rest_connector.templates import names_in

PARSING_FIELDS = [field.name for field in dataclasses.fields(ResponseFields)]


def read_rows(
    source: str | os.PathLike[str] | IO[bytes],
    connection: Any,
    parsing: Mapping[str, Any] | None = None,
    *,
    sheet: str | None = None,
    dtypes: Mapping[str, str] | None = None,
    name: str | None = None,
) -> FileRows:
    """`parsing` holds Response fields, which here describe the file and not a response."""
    parsing = parsing or {}
    if parsing.keys() - PARSING_FIELDS:
        raise ConfigError("Only the Response fields say how rows are read.")
    return rows_from_file(
        source,
        validate({"base_url": connection.base_url, **parsing}).parsing,
        flat=connection.request_format in ("csv", "form"),
        sheet=sheet,
        dtypes=dtypes,
        name=name,
        codes=names_in([connection.resource_path, connection.query_params, connection.headers]),
    )
