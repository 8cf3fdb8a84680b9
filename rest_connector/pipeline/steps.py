"""Gives each table and push of a document what it inherits, and builds it."""

import logging
from collections.abc import Mapping

from rest_connector.messages import listed
from rest_connector.pipeline import defaults
from rest_connector.pipeline.document import Document, Keys
from rest_connector.pipeline.keys import PUSH_KEYS, TABLE_ARGUMENTS
from rest_connector.pipeline.pushes import build_push
from rest_connector.pipeline.tables import Table, build_table, check_tables
from rest_connector.saved import connections as saved

log = logging.getLogger(__name__)


def build_steps(document: Document) -> dict[str, Table]:
    """The tables, then the pushes, that have no mistake. Mistakes are noted in the document."""
    owns = {f"tables.{name}": own for name, own in document.tables.items()}
    owns |= {f"pushes.{name}": own for name, own in document.pushes.items()}
    base = _saved_fields(document, "defaults", document.defaults)
    starts = {place: _saved_fields(document, place, own) for place, own in owns.items()}
    _check_one_server(document, base, starts, owns)
    parents = [keys.get("parent") for keys in (document.defaults, *document.tables.values())]
    push_only = PUSH_KEYS.keys() - TABLE_ARGUMENTS.keys()
    steps, all_keys = {}, {}
    for place, own in owns.items():
        section, _, name = place.partition(".")
        if section == "pushes":
            shared = defaults.for_a_push(document.defaults, own, bool(document.tables))
            keys = _inherit(defaults.for_a_push(base, own, False), shared, starts[place], own)
            keys = defaults.applicable_to_push(keys, own)
        else:
            shared = {k: value for k, value in document.defaults.items() if k not in push_only}
            keys = _inherit(base, shared, starts[place], own)
            if keys.get("parent") == name and "parent" not in own:
                del keys["parent"]
            keys = defaults.applicable(keys, own, name in parents)
            keys = defaults.with_optional_names(keys, own)
        all_keys[place] = keys
        if {f"{place}.connection", "defaults.connection"}.isdisjoint(document.mistakes.problems):
            build = build_push if section == "pushes" else build_table
            if step := build(
                document, name, keys, starts[place] if own.get("connection") else base
            ):
                steps[name] = step
    check_tables(document, {name: all_keys[f"tables.{name}"] for name in document.tables})
    _check_push_names(document)
    used = {key for keys in [*all_keys.values(), *owns.values()] for key in keys}
    if not document.mistakes.problems and (idle := document.defaults.keys() - used):
        users = "table or push" if document.pushes else "table"
        log.warning("No %s has a use for %s in [defaults].", users, listed(sorted(idle), "or"))
    return steps


def _check_push_names(document: Document) -> None:
    owners: dict[tuple[str, str], str] = {}
    for name in document.pushes:
        state, stored = document.state_of(name)
        if name in document.tables:
            document.mistakes.add(f"pushes.{name}", f"A table is named {name} too.", "Rename one.")
        elif (owner := owners.setdefault((state, stored.casefold()), name)) != name:
            detail = f"{name} and {owner} would have the same state."
            document.mistakes.add(f"pushes.{name}.name", detail, "Rename one of them.")


def _saved_fields(document: Document, place: str, keys: Keys) -> Keys:
    """With markers for its secrets, which `Connection.load` fills."""
    if keys.get("connection"):
        with document.mistakes.at(place, "connection"):
            return saved.show(keys["connection"]).fields
    return {}


def _check_one_server(
    document: Document, base: Keys, starts: Mapping[str, Keys], owns: Mapping[str, Keys]
) -> None:
    servers = {defaults.server_of(starts[place], own) for place, own in owns.items()}
    if len(servers - {None}) > 1 and not defaults.server_of(base, document.defaults):
        for key in defaults.credentials_of(document.defaults)[:1]:
            steps = "tables and pushes" if document.pushes else "tables"
            detail = f"The {steps} are on several servers, and nothing says which one {key} is for."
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
