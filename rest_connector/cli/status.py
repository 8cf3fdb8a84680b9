"""`rest-connector status`."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import click

from rest_connector.errors import RestConnectorError
from rest_connector.messages import counted, printable


@click.command()
@click.argument("source", metavar="FILE-or-TARGET")
@click.option("--max-age", metavar="SPAN", help="Fail if a last run is older than this, as 26h.")
@click.option("--json", "as_json", is_flag=True, help="Print the status as JSON.")
def status(source: str, max_age: str | None, as_json: bool) -> None:
    """Shows the last runs, mark, rows and schema changes of each table of a pipeline or a target.

    The exit code is 1 if a table's last run didn't complete or is too old, or if it never ran.

    \b
    rest-connector status shop.toml --max-age 26h
    rest-connector status duckdb:///shop.duckdb
    """
    from rest_connector.pipeline.health import health

    tables = health(source, max_age)
    problems = [f"{name}: {one['problem']}." for name, one in tables.items() if one["problem"]]
    if as_json:
        click.echo(json.dumps({"ok": bool(tables) and not problems, "tables": tables}))
    else:
        for name, facts in tables.items():
            for line in _lines(name, facts):
                click.echo(printable(line))
    if not tables:
        raise RestConnectorError("No table has been synced into this target.")
    if problems:
        heading = f"Not up to date: {len(problems):,} of {counted(len(tables), 'table')}."
        raise RestConnectorError("\n  ".join([heading, *problems]))


def _lines(name: str, facts: Mapping[str, Any]) -> Iterator[str]:
    parts = [facts["problem"] or "ok"]
    parts += [] if facts["rows"] is None else [counted(facts["rows"], "row")]
    parts += [f"mark {facts['mark']}"] if facts["mark"] else []
    yield f"{name}: {'; '.join(parts)}"
    for run in facts["runs"]:
        said = " ".join((run["error"] or "").splitlines())
        if run["outcome"] == "complete":
            counts = ["read", "inserted", "updated", *filter(run.get, ("unchanged", "deleted"))]
            said = ", ".join(f"{run[count]:,} {count}" for count in counts)
        started = run["started"][:19].replace("T", " ")
        yield f"  {started} UTC  {run['outcome']:<10}  {said}".rstrip()
        yield from (f"    {change}" for change in run["schema_changes"])
