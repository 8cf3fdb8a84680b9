"""`rest-connector status`."""

import json
import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import click

from rest_connector.errors import RestConnectorError
from rest_connector.messages import counted, printable
from rest_connector.params import format_value

_MOST_KEYS_SHOWN = 20


@click.command()
@click.argument("source", metavar="FILE-or-TARGET")
@click.option("--max-age", metavar="SPAN", help="Fail if a last run is older than this, as 26h.")
@click.option("--json", "as_json", is_flag=True, help="Print the status as JSON.")
def status(source: str, max_age: str | None, as_json: bool) -> None:
    """Shows the last runs, mark, rows and schema changes of each table of a pipeline or a target.

    Of a push it shows the last runs, and the keys that are rejected or unknown. The exit code is
    1 if there are such keys, or if a last run didn't complete, is too old or is lacking.

    \b
    rest-connector status shop.toml --max-age 26h
    rest-connector status duckdb:///shop.duckdb
    """
    from rest_connector.pipeline.health import health

    tables, pushes = health(source, max_age, None if as_json else _MOST_KEYS_SHOWN)
    steps = [*tables.items(), *pushes.items()]
    problems = [f"{name}: {one['problem']}." for name, one in steps if one["problem"]]
    if as_json:
        ok = bool(steps) and not problems
        click.echo(json.dumps({"ok": ok, "tables": tables, "pushes": pushes}, default=str))
    else:
        for name, facts in steps:
            for line in (_push_lines if "failed" in facts else _lines)(name, facts):
                click.echo(printable(line))
    if not steps:
        raise RestConnectorError("No table has been synced into this target.")
    if problems:
        among = counted(len(steps), "step" if pushes else "table")
        heading = f"Not up to date: {len(problems):,} of {among}."
        raise RestConnectorError("\n  ".join([heading, *problems]))


def _push_lines(name: str, facts: Mapping[str, Any]) -> Iterator[str]:
    yield f"{name} (push): {facts['problem'] or 'ok'}; {counted(facts['accepted'], 'key')} accepted"
    yield from _run_lines(facts["runs"], "created")
    for one in facts["failed"]:
        key = " ".join(shlex.quote(f"{n}={format_value(v)}") for n, v in one["key"].items())
        notes = [f"HTTP {one['status']}"] if one["status"] else []
        notes += [] if one["remote_id"] is None else [f"remote id {one['remote_id']}"]
        yield f"  {one['outcome']} {one['action']}: {key}  {', '.join(notes)}".rstrip()
    if more := facts["rejected"] + facts["unknown"] - len(facts["failed"]):
        yield f"  And {more:,} more; --json lists them all."
    if facts["unknown"]:
        yield "  Look for an unknown key in the API, and then see `rest-connector settle --help`."


def _lines(name: str, facts: Mapping[str, Any]) -> Iterator[str]:
    parts = [facts["problem"] or "ok"]
    parts += [] if facts["rows"] is None else [counted(facts["rows"], "row")]
    parts += [f"mark {facts['mark']}"] if facts["mark"] else []
    yield f"{name}: {'; '.join(parts)}"
    yield from _run_lines(facts["runs"], "inserted")


def _run_lines(runs: Iterable[Mapping[str, Any]], inserted: str) -> Iterator[str]:
    for run in runs:
        said = " ".join((run["error"] or "").splitlines())
        if run["outcome"] == "complete":
            counts = ["read", "inserted", "updated", *filter(run.get, ("unchanged", "deleted"))]
            said = ", ".join(
                f"{run[count]:,} {count.replace('inserted', inserted)}" for count in counts
            )
        started = run["started"][:19].replace("T", " ")
        yield f"  {started} UTC  {run['outcome']:<10}  {said}".rstrip()
        yield from (f"    {change}" for change in run["schema_changes"])
