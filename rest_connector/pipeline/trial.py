"""Tests a pipeline's tables and pushes. A child is tried with a row of its parent's preview."""

import graphlib
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from rest_connector.config.fields import TEMPLATE_FIELDS
from rest_connector.config.read_arguments import ARGUMENTS
from rest_connector.connection import Connection, settings_of
from rest_connector.diagnose.report import Check, TestReport
from rest_connector.errors import ConfigError, RestConnectorError, setting
from rest_connector.messages import nearest, printable
from rest_connector.params import override_params, plain_pairs
from rest_connector.pipeline.document import Keys
from rest_connector.pipeline.pushes import Push
from rest_connector.pipeline.tables import Table, sync_job
from rest_connector.push.report import plan_text
from rest_connector.read.arguments import table_rows
from rest_connector.sync import table_statuses
from rest_connector.sync.added_columns import parent_key_column
from rest_connector.sync.destinations import open_destination
from rest_connector.templates import PLACEHOLDER, names_in

# A parent's row may have no children, and then gives a grandchild nothing to be tried with.
_MOST_TRIES = 5


def check_target(target: str) -> None:
    """Raises if it can't be opened. A file that isn't there yet is made by the first run."""
    try:
        with open_destination(target, "any", writing=False):
            pass
    except ConfigError as error:
        if error.kind != "absent":
            raise


def try_tables(tables: Mapping[str, Table]) -> dict[str, TestReport]:
    reports: dict[str, TestReport] = {}
    rows: dict[str, list[Keys]] = {}
    order = graphlib.TopologicalSorter({name: table.needs for name, table in tables.items()})
    for name in order.static_order():
        table = tables[name]
        if not table.needs:
            reports[name] = _try(table, table.arguments.get("for_each"))
            rows[name] = list(table_rows(reports[name].preview, ()))
            continue
        (parent,) = table.needs
        key = sync_job(tables[parent].connection, tables[parent].arguments).key
        key = key or sync_job(table.connection, table.arguments).filled
        detail = f"{parent} gave no row to try it with."
        reports[name], rows[name] = TestReport([Check("parent", "skipped", detail)]), []
        is_needed = any(name in other.needs for other in tables.values())
        for row in _usable(rows[parent], table)[:_MOST_TRIES]:
            report = reports[name] = _try(table, [row])
            added = {parent_key_column(column): row.get(column) for column in key}
            rows[name] = [own | added for own in table_rows(report.preview, ())]
            if rows[name] or not is_needed or not report.ok:
                break
    return {name: reports[name] for name in tables}


def try_push(push: Push, tables: list[str]) -> TestReport:
    """`tables` are the pipeline's. Until they have loaded, a query can't be judged."""
    report = push.connection.test(mode="write")
    report.checks[:] = [check for check in report.checks if check.name != "write"]
    try:
        detail = f"{plan_text(push.run(dry_run=True))}. No row was sent."
        check = Check("push", "ok", detail, untested=True)
    except RestConnectorError as error:
        check = Check("push", "failed", error.message(with_hint=False), error.hint or "")
        if error.kind in ("absent", "query") and not _all_exist(push.source["target"], tables):
            check = Check(
                "push", "warning", "The query can't be tried until the tables have loaded."
            )
    report.checks.append(check)
    return report


def _all_exist(target: str, tables: list[str]) -> bool:
    try:
        return all(one["rows"] is not None for one in table_statuses(target, tables).values())
    except ConfigError:
        return False


def _usable(rows: list[Keys], table: Table) -> list[Keys]:
    """The rows that have a value for each placeholder."""
    names = _placeholders(_as_first_read(table))
    return [
        row for row in rows if not pd.Series([row.get(n, "") for n in names], dtype=object).hasnans
    ]


def _try(table: Table, rows: Any) -> TestReport:
    connection = _as_first_read(table)
    arguments: Any = {key: value for key, value in table.arguments.items() if key in ARGUMENTS}
    if "mark" not in _placeholders(connection):
        arguments.pop("start", None)
    if rows is not None and not _placeholders(connection):
        return TestReport([Check("response", "skipped", "for_each gives the URLs.", untested=True)])
    report = connection.test(mode="read", rows=rows, **arguments)
    if len(report.preview) and "transform" not in table.arguments:
        report.checks += _missing_columns(table, list(map(str, report.preview.columns)))
    return report


def _as_first_read(table: Table) -> Connection:
    """With the parameters that the first run would send."""
    arguments = table.arguments
    params = settings_of(table.connection).endpoint.query_params
    params = override_params(params, arguments.get("params") or ())
    if "start" not in arguments:
        only = [(pair, PLACEHOLDER.fullmatch((pair[1] or "").strip())) for pair in params]
        params = tuple(pair for pair, found in only if not found or names_in(found[0]) != ["mark"])
    elif name := arguments.get("incremental_param"):
        params = override_params(params, {name: "{{mark}}"})
    return table.connection.replace(query_params=plain_pairs(params) or None)


def _placeholders(connection: Connection) -> list[str]:
    return names_in([getattr(connection, field) for field in TEMPLATE_FIELDS])


def _missing_columns(table: Table, columns: list[str]) -> Iterator[Check]:
    job = sync_job(table.connection, table.arguments)
    for argument, names in (("primary_key", job.key), ("incremental_field", [job.field or ""])):
        for name in names:
            is_added = name in job.parent_columns or name.startswith(parent_key_column(""))
            if name and name not in columns and not is_added:
                detail = f"{argument} names {name}, and the first rows have no such column."
                hint = f'Check {setting(argument)}. If it is a default, "" switches it off here.'
                yield Check("columns", "failed", printable(detail + nearest(name, columns)), hint)
