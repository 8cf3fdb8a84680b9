"""Turns a document's tables into calls of `sync`, and finds their mistakes without a request."""

import contextlib
import graphlib
import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, cast

from rest_connector.config import FIELDS
from rest_connector.config.fields import TEMPLATE_FIELDS
from rest_connector.config.secret_fields import env_placeholders
from rest_connector.config.sync_arguments import SYNC_ARGUMENTS
from rest_connector.connection import Connection, session_of, settings_of
from rest_connector.delete_limit import parse_max_delete
from rest_connector.errors import ConfigError, RestConnectorError
from rest_connector.messages import listed, nearest
from rest_connector.pipeline import defaults
from rest_connector.pipeline.document import Document, Keys, Mistakes, variable_in
from rest_connector.read import ReadArguments
from rest_connector.read.arguments import ReadOptions
from rest_connector.saved import connections as saved
from rest_connector.sync.arguments import SyncJob, checked_job
from rest_connector.sync.destinations import check_table_name

log = logging.getLogger(__name__)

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


def build_tables(document: Document) -> dict[str, Table]:
    """The tables that have no mistake. Those of the others are noted in the document."""
    base = _saved_fields(document, "defaults", document.defaults)
    starts = {n: _saved_fields(document, f"tables.{n}", own) for n, own in document.tables.items()}
    _check_one_server(document, base, starts)
    tables, all_keys = {}, {}
    parents = [keys.get("parent") for keys in (document.defaults, *document.tables.values())]
    for name, own in document.tables.items():
        place = f"tables.{name}"
        keys = _inherit(base, document.defaults, starts[name], own)
        if keys.get("parent") == name and "parent" not in own:
            del keys["parent"]
        keys = defaults.applicable(keys, own, name in parents)
        keys = all_keys[name] = defaults.with_optional_names(keys, own)
        if {f"{place}.connection", "defaults.connection"}.isdisjoint(document.mistakes.problems):
            start = starts[name] if own.get("connection") else base
            if table := _build(document, name, keys, start):
                tables[name] = table
    _check_parents(document, all_keys)
    _check_names(document, all_keys)
    used = {key for keys in [*all_keys.values(), *document.tables.values()] for key in keys}
    if not document.mistakes.problems and (idle := document.defaults.keys() - used):
        log.warning("No table has a use for %s in [defaults].", listed(sorted(idle), "or"))
    return tables


def check_secrets(tables: Mapping[str, Table], mistakes: Mistakes) -> None:
    """Notes each variable or file that should hold a secret or a certificate, and doesn't."""
    for name, table in tables.items():
        session, given = session_of(table.connection), settings_of(table.connection).given
        for key in given.keys() & {"secret_env", "secret_file"}:
            with mistakes.at(f"tables.{name}", key):
                session.secret()
        for key in given.keys() & {"ca_bundle", "client_cert", "client_key"}:
            if "-----BEGIN" not in given[key] and not os.path.exists(
                os.path.expanduser(given[key])
            ):
                mistakes.add(f"tables.{name}.{key}", f"{key} names a file that doesn't exist.")
        _check_variables(table.connection, table.arguments, mistakes, f"tables.{name}")


def with_variables(connection: Connection) -> Connection:
    """Fills the fields whose whole value is {{env:NAME}}. `check_secrets` tells of unset ones."""
    values: Any = {}
    for key, value in settings_of(connection).given.items():
        if variable := variable_in(key, value):
            with contextlib.suppress(ConfigError):
                values[key] = session_of(connection).secret(variable)
    return connection.replace(**values) if values else connection


def _check_variables(
    connection: Connection, arguments: Keys, mistakes: Mistakes, place: str = ""
) -> None:
    for key, value in {**settings_of(connection).given, "params": arguments.get("params")}.items():
        inside = env_placeholders({"query_params" if key == "params" else key: value})
        with mistakes.at(place, key):
            for placeholder in filter(None, [variable_in(key, value), *inside]):
                session_of(connection).secret(placeholder)


def _saved_fields(document: Document, place: str, keys: Keys) -> Keys:
    """With markers for its secrets, which `Connection.load` fills."""
    if keys.get("connection"):
        with document.mistakes.at(place, "connection"):
            return saved.show(keys["connection"]).fields
    return {}


def _check_one_server(document: Document, base: Keys, starts: Mapping[str, Keys]) -> None:
    servers = {defaults.server_of(starts[name], own) for name, own in document.tables.items()}
    if len(servers - {None}) > 1 and not defaults.server_of(base, document.defaults):
        for key in defaults.credentials_of(document.defaults)[:1]:
            detail = f"The tables are on several servers, and nothing says which one {key} is for."
            document.mistakes.add(f"defaults.{key}", detail, "Set `base_url` in [defaults].")


def _inherit(base: Keys, shared: Keys, start: Keys, own: Keys) -> Keys:
    """`base` and `start` are the fields of the saved connections that `shared` and `own` name."""
    if "connection" in own:
        base = {}
    keys: Keys = {}
    for layer in (base, shared, start, own):
        before, after = defaults.server_of(keys), defaults.server_of(layer)
        if before and after and before != after:
            keys = defaults.for_another_server(keys)
        if layer is start and "auth" in start:
            keys = {key: keys[key] for key in keys if key not in defaults.AUTH_KEYS}
        keys = defaults.merged(keys, layer)
    return keys


def _build(document: Document, name: str, keys: Keys, start: Keys) -> Table | None:
    place, mistakes = f"tables.{name}", document.mistakes
    fields: Any = {key: value for key, value in keys.items() if key in FIELDS}
    arguments = {key: keys[key] for key in keys if key not in FIELDS and key != "connection"}
    arguments["table"] = document.table_of(name)
    parent = str(arguments.get("parent", ""))
    if parent in document.tables:
        arguments["parent"] = document.table_of(parent)
    if isinstance(file := arguments.get("for_each"), str):
        from rest_connector.files.read import parents_from_file

        arguments["for_each"] = []
        with mistakes.at(place, "for_each"):
            arguments["for_each"] = parents_from_file(file)
    elif hasattr(file, "__next__"):
        # It is read once here, and again by each run.
        arguments["for_each"] = list(cast("Iterable[Any]", file))
    # A key that was refused would only be reported again, as missing.
    places = (one.rpartition(".") for one in document.refused)
    refused = {key for where, _, key in places if where in ("defaults", place)}
    refused |= {"secret"} if refused & {"secret_env", "secret_file"} else set()
    refused |= defaults.AUTH_KEYS if "auth" in refused else set()
    found, connection = Mistakes(""), None
    with found.at(""):
        if "connection" in keys:
            changes = {key: value for key, value in fields.items() if value != start.get(key)}
            changes |= dict.fromkeys(start.keys() - fields.keys())
            connection = Connection.load(keys["connection"], **changes)
        else:
            connection = Connection(**fields)
    # A sync can't be tried without its variables, which are needed only if this table runs.
    unset = Mistakes("")
    if connection:
        _check_variables(connection, arguments, unset)
    if connection and refused.isdisjoint(_RELIED_ON) and not unset.problems:
        _check_arguments(connection, arguments, found)
    else:
        _check_read_arguments(arguments, found)
    for key, problem in found.problems.items():
        if key not in refused:
            mistakes.problems.setdefault(f"{place}.{key}" if key else place, problem)
    return Table(connection, arguments, (parent,) if parent else ()) if connection else None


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
