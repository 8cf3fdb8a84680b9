"""Turns a document's tables into calls of `sync`, and finds their mistakes without a request."""

import contextlib
import graphlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, cast

from rest_connector.config import FIELDS
from rest_connector.config.fields import TEMPLATE_FIELDS
from rest_connector.config.push_arguments import CHANGES
from rest_connector.config.secret_fields import env_placeholders
from rest_connector.config.sync_arguments import SYNC_ARGUMENTS
from rest_connector.connection import Connection, session_of, settings_of
from rest_connector.delete_limit import parse_max_delete
from rest_connector.errors import ConfigError, RestConnectorError
from rest_connector.messages import nearest
from rest_connector.pipeline import defaults
from rest_connector.pipeline.document import Document, Keys, Mistakes, variable_in
from rest_connector.read import ReadArguments
from rest_connector.read.arguments import ReadOptions
from rest_connector.sync.arguments import SyncJob, checked_job
from rest_connector.sync.destinations import check_table_name

# Without one of these, sync would find fault with arguments that are right.
_RELIED_ON = {*TEMPLATE_FIELDS, "params", "pagination", "mode", "primary_key", "for_each"}
# To tell which arguments a sync refuses, these are left out, and then added a group at a time.
_SEPARATE = (
    *((key,) for key in ("dtypes", "explode", "pivot", "select", "exclude", "rename", "lookback")),
    *((key,) for key in ("children", "deleted_field", "partial_rows")),
    ("missing", "full_read_every"),
    ("max_delete",),
)


@dataclass(frozen=True, repr=False)
class Table:
    """`arguments` are the keywords of `connection.sync`. `needs` names the steps before it."""

    connection: Connection
    arguments: Keys
    needs: tuple[str, ...]
    # As mistakes name it: tables.orders.
    place: str


def check_tables(document: Document, all_keys: Mapping[str, Keys]) -> None:
    """Notes what is wrong between the tables."""
    _check_parents(document, all_keys)
    _check_names(document, all_keys)


def check_secrets(tables: Mapping[str, Table], mistakes: Mistakes) -> None:
    """Notes each variable or file that should hold a secret or a certificate, and doesn't."""
    for table in tables.values():
        session, given = session_of(table.connection), settings_of(table.connection).given
        for key in given.keys() & {"secret_env", "secret_file"}:
            with mistakes.at(table.place, key):
                session.secret()
        for key in given.keys() & {"ca_bundle", "client_cert", "client_key"}:
            if "-----BEGIN" not in given[key] and not os.path.exists(
                os.path.expanduser(given[key])
            ):
                mistakes.add(f"{table.place}.{key}", f"{key} names a file that doesn't exist.")
        check_variables(table.connection, table.arguments, mistakes, table.place)


def with_variables(connection: Connection) -> Connection:
    """Fills the fields whose whole value is {{env:NAME}}. `check_secrets` tells of unset ones."""
    values: Any = filled_variables(connection, settings_of(connection).given)
    return connection.replace(**values) if values else connection


def filled_variables(connection: Connection, fields: Mapping[str, Any]) -> Keys:
    values = {}
    for key, value in fields.items():
        if variable := variable_in(key, value):
            with contextlib.suppress(ConfigError):
                values[key] = session_of(connection).secret(variable)
    return values


def check_variables(
    connection: Connection, arguments: Keys, mistakes: Mistakes, place: str = ""
) -> None:
    fields = {**settings_of(connection).given, "params": arguments.get("params")}
    fields |= {f"{one}.{k}": v for one in CHANGES for k, v in arguments.get(one, {}).items()}
    for name, value in fields.items():
        key = name.rpartition(".")[2]
        inside = env_placeholders({"query_params" if key == "params" else key: value})
        with mistakes.at(place, name):
            for placeholder in filter(None, [variable_in(key, value), *inside]):
                session_of(connection).secret(placeholder)


def refused_keys(document: Document, place: str) -> set[str]:
    """A key that was refused would only be reported again, as missing."""
    places = (one.rpartition(".") for one in document.refused)
    refused = {key for where, _, key in places if where in ("defaults", place)}
    refused |= {"secret"} if refused & {"secret_env", "secret_file"} else set()
    return refused | (defaults.AUTH_KEYS if "auth" in refused else set())


def connection_of(keys: Keys, start: Keys) -> Connection:
    """`start` has the fields of the saved connection that `keys` name, if they do."""
    fields: Any = {key: value for key, value in keys.items() if key in FIELDS}
    if "connection" not in keys:
        return Connection(**fields)
    changes = {key: value for key, value in fields.items() if value != start.get(key)}
    changes |= dict.fromkeys(start.keys() - fields.keys())
    return Connection.load(keys["connection"], **changes)


def build_table(document: Document, name: str, keys: Keys, start: Keys) -> Table | None:
    place, mistakes = f"tables.{name}", document.mistakes
    arguments = {key: keys[key] for key in keys if key not in FIELDS and key != "connection"}
    arguments["table"] = document.table_of(name)
    parent = str(arguments.get("parent", ""))
    if parent in document.tables:
        arguments["parent"] = document.table_of(parent)
    refused = refused_keys(document, place)
    found, connection = Mistakes(""), None
    with found.at(""):
        connection = connection_of(keys, start)
    if isinstance(file := arguments.get("for_each"), str):
        from rest_connector.files.parents import read_parents

        arguments["for_each"] = []
        with mistakes.at(place, "for_each"):
            arguments["for_each"] = read_parents(file, connection)
    elif hasattr(file, "__next__"):
        # It is read once here, and again by each run.
        arguments["for_each"] = list(cast("Iterable[Any]", file))
    # A sync can't be tried without its variables, which are needed only if this table runs.
    unset = Mistakes("")
    if connection:
        check_variables(connection, arguments, unset)
    if connection and refused.isdisjoint(_RELIED_ON) and not unset.problems:
        _check_arguments(connection, arguments, found)
    else:
        _check_read_arguments(arguments, found)
    for key, problem in found.problems.items():
        if key not in refused:
            mistakes.problems.setdefault(f"{place}.{key}" if key else place, problem)
    return Table(connection, arguments, (parent,) if parent else (), place) if connection else None


def sync_job(connection: Connection, arguments: Keys) -> SyncJob:
    """Raises what `connection.sync` would raise before it opens the target."""
    own = {key: value for key, value in arguments.items() if key in SYNC_ARGUMENTS}
    read: Any = {key: arguments[key] for key in arguments.keys() - own.keys() - {"table"}}
    if isinstance(read.get("for_each"), Connection):
        raise ConfigError("for_each can't be a connection here.", hint="Use `parent`.")
    return checked_job(settings_of(connection), session_of(connection), read, own)


def _check_arguments(connection: Connection, arguments: Keys, found: Mistakes) -> None:
    try:
        sync_job(connection, arguments)
        return
    except RestConnectorError:
        separate = {key for group in _SEPARATE for key in group}
    accepted = {key: value for key, value in arguments.items() if key not in separate}
    with found.at(""):
        sync_job(connection, accepted)
    if found.problems:
        _check_read_arguments(arguments, found)
        return
    for group in _SEPARATE:
        if added := {key: arguments[key] for key in group if key in arguments}:
            with found.at("", next(iter(added))):
                if "max_delete" in added and "missing" in arguments.keys() - accepted.keys():
                    # The mistake in `missing` is reported once.
                    parse_max_delete(added["max_delete"])
                    continue
                sync_job(connection, accepted | added)
                accepted |= added


def _check_read_arguments(arguments: Keys, found: Mistakes) -> None:
    """What can be said of them without a sync to try them on."""
    for key in arguments:
        if key in ReadArguments.__annotations__:
            with found.at("", key):
                ReadOptions(cast("ReadArguments", {key: arguments[key]}))


def _check_parents(document: Document, all_keys: Mapping[str, Keys]) -> None:
    parents = {name: str(keys["parent"]) for name, keys in all_keys.items() if keys.get("parent")}
    for name, parent in parents.items():
        if parent not in all_keys:
            detail = f"{parent} isn't a table of this pipeline."
            document.mistakes.add(f"tables.{name}.parent", detail, nearest(parent, all_keys))
    while True:
        try:
            graphlib.TopologicalSorter({n: [parent] for n, parent in parents.items()}).prepare()
            return
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
        detail = f"The parents form a cycle: {' -> '.join(cycle)}."
        document.mistakes.add(f"tables.{cycle[0]}.parent", detail)
        del parents[cycle[0]]


def _check_names(document: Document, all_keys: Mapping[str, Keys]) -> None:
    """SQLite and DuckDB don't tell names apart by case."""
    owners: dict[str, str] = {}
    for name in all_keys:
        table = document.table_of(name)
        with document.mistakes.at(f"tables.{name}", "table"):
            check_table_name(table)
        if (owner := owners.setdefault(table.casefold(), name)) != name:
            detail = f"{name} and {owner} would load the same table."
            document.mistakes.add(f"tables.{name}.table", detail, "Rename one of them.")
    for name, keys in all_keys.items():
        children = keys.get("children")
        prefix = f"{document.table_of(name)}__".casefold()
        for child in map(str, children if isinstance(children, list | tuple) else ()):
            taken = prefix + child.replace(".", "__").casefold()
            for table, owner in owners.items():
                if table == taken or (child == "*" and table.startswith(prefix)):
                    detail = f"{owner} has a name that a child table of {name} takes."
                    document.mistakes.add(f"tables.{owner}.table", detail, "Rename it.")
