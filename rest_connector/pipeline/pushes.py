"""Turns a document's pushes into calls of `push`, and finds their mistakes without a request."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from rest_connector.config import FIELDS
from rest_connector.config.fields import TEMPLATE_FIELDS
from rest_connector.config.push_arguments import CHANGES
from rest_connector.connection import Connection, settings_of
from rest_connector.errors import ConfigError
from rest_connector.files.atomic import is_file
from rest_connector.files.objects import is_object
from rest_connector.pipeline.document import Document, Keys, Mistakes
from rest_connector.pipeline.tables import (
    Table,
    check_variables,
    connection_of,
    filled_variables,
    refused_keys,
)
from rest_connector.push.arguments import PushArguments
from rest_connector.push.result import PushResult
from rest_connector.sync.destinations import check_takes_sql

SOURCE_KEYS = ("query", "file", "sheet", "dtypes")
# Without one of these, push would find fault with arguments that are right.
_RELIED_ON = {*TEMPLATE_FIELDS, "method", "send_mode"}
# Only to report it early. The database itself refuses whatever would change it.
_CHANGES_DATA = re.compile(r"\s*(insert|update|delete|merge|create|drop|alter|truncate)\b", re.I)


@dataclass(frozen=True, repr=False)
class Push(Table):
    """`arguments` are the keywords of `connection.push`. `source` says where the rows are."""

    source: Keys

    def run(self, **more: Any) -> PushResult:
        arguments = self.arguments | more
        for key in arguments.keys() & CHANGES:
            arguments[key] = arguments[key] | filled_variables(self.connection, arguments[key])
        with source_rows(self.connection, **self.source) as rows:
            return self.connection.push(rows, **arguments)


@contextlib.contextmanager
def source_rows(
    connection: Connection, target: str, query: str = "", file: Any = "", **options: Any
) -> Iterator[Any]:
    from rest_connector.files.read import read_rows
    from rest_connector.files.stored_rows import StoredRows
    from rest_connector.sync.destinations.query import query_rows

    if file:
        read = read_rows(file, connection, stored=True, **options)
        if isinstance(read, StoredRows):
            # Without rows, only the table has the columns.
            yield read.lazily() if read else read.whole()
        else:
            yield read
        return
    with contextlib.ExitStack() as closing:
        try:
            rows = closing.enter_context(query_rows(target, query))
        except ConfigError as error:
            if error.kind != "absent":
                raise
            hint = "Check its path, or load its tables first."
            raise ConfigError(error.detail, hint=hint, kind=error.kind) from None
        yield rows


def check_source(source: Mapping[str, Any]) -> None:
    if ("query" in source) == ("file" in source):
        raise ConfigError("A push takes its rows from a query or from a file: give one of them.")
    if "query" in source and (idle := sorted(source.keys() & {"sheet", "dtypes"})):
        raise ConfigError(f"{idle[0]} is for a file, and not for a query.")
    if _CHANGES_DATA.match(source.get("query", "")):
        raise ConfigError("query must be one SELECT.")


def build_push(document: Document, name: str, keys: Keys, start: Keys) -> Push | None:
    """`keys` include what it inherits. Its mistakes are noted in the document."""
    place, found = f"pushes.{name}", Mistakes("")
    refused = refused_keys(document, place)
    source = {key: keys[key] for key in SOURCE_KEYS if key in keys}
    arguments = {"name": name, "state": document.target}
    arguments |= {k: keys[k] for k in keys if k not in (*FIELDS, *SOURCE_KEYS, "connection")}
    connection = None
    with found.at(""):
        connection = connection_of(keys, start)
    if refused.isdisjoint(SOURCE_KEYS):
        with found.at("", "query"):
            check_source(source)
            if "query" in source:
                check_takes_sql(document.target, "query")
    with found.at("state"):
        check_takes_sql(arguments["state"], "state")
    if "key" not in arguments:
        found.add("key", "key is required.", "Name the column that tells rows apart.")
    unset = Mistakes("")
    if connection:
        check_variables(connection, arguments, unset)
    if connection and refused.isdisjoint(_RELIED_ON) and not unset.problems:
        _check_arguments(connection, arguments, found)
    for key, problem in found.problems.items():
        if key not in refused:
            document.mistakes.problems.setdefault(f"{place}.{key}" if key else place, problem)
    source["target"] = document.target
    return Push(connection, arguments, (), place, source) if connection else None


def _check_arguments(connection: Connection, arguments: Keys, found: Mistakes) -> None:
    """One at a time, so that each mistake is reported."""
    if "key" not in arguments:
        return
    accepted: Keys = {key: arguments[key] for key in ("key", "name")} | {"state": "any"}
    with found.at(""):
        PushArguments(settings_of(connection), **accepted)
        for key in ("remote_id", *CHANGES, "max_delete"):
            added: Keys = {key: arguments.get(key)}
            with found.at("", key):
                PushArguments(settings_of(connection), **accepted | added)
                accepted |= added


def check_files(steps: Mapping[str, Table], mistakes: Mistakes) -> None:
    for step in steps.values():
        file = step.source.get("file", os.curdir) if isinstance(step, Push) else os.curdir
        if is_object(file):
            with mistakes.at(step.place, "file"):
                if not is_file(file):
                    raise ConfigError("file names an object that doesn't exist.")
        elif not os.path.exists(file):
            mistakes.add(f"{step.place}.file", "file names a file that doesn't exist.")
