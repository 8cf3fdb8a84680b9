"""`rest-connector sync`."""

import dataclasses
import json
from typing import Any

import click

from rest_connector.cli.options import (
    TOO_MANY_ARGUMENTS,
    Flags,
    connection_command,
    connection_from,
)
from rest_connector.cli.output import showing_progress
from rest_connector.cli.read_flags import read_options, sync_options, with_parents
from rest_connector.errors import ConfigError
from rest_connector.messages import counted, printable


@connection_command()
@click.argument("urls", nargs=-1, required=True, metavar="URL TARGET")
@click.option("-t", "--table", required=True, metavar="NAME", help="The table, or schema.table.")
@sync_options
@click.option("--status", is_flag=True, help="Show the watermark and the last run; load nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print the result or the status as JSON.")
@read_options
def sync(
    urls: tuple[str, ...],
    table: str,
    status: bool,
    as_json: bool,
    flags: Flags,
    arguments: dict[str, Any],
    **options: Any,
) -> None:
    """Loads the rows at URL, which may be a saved name, into a table of TARGET.

    TARGET is sqlite:///file.db, duckdb:///file.duckdb or postgresql://host/database. Readers
    never see half a load, and a run that was stopped goes on when it is run again. For a
    warehouse or a lake, TARGET is dlt://destination/dataset. With --status, URL may be left out.

    \b
    rest-connector sync https://api.example.com/orders sqlite:///shop.db -t orders -k id
    rest-connector sync --status sqlite:///shop.db -t orders
    """
    if len(urls) > 2:
        raise ConfigError(TOO_MANY_ARGUMENTS)
    if status:
        last_run = _show_status(urls[-1], table, as_json)
        if last_run and last_run["outcome"] in ("failed", "skipped"):
            raise click.exceptions.Exit(1)
        return
    if len(urls) < 2:
        raise ConfigError("A sync takes a URL, and then a target such as sqlite:///file.db.")
    with connection_from(urls[0], flags) as connection, showing_progress("Reading") as progress:
        arguments = with_parents(arguments, connection)
        result = connection.sync(urls[1], table=table, progress=progress, **options, **arguments)
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(result)))
        return
    for line in (str(result), *result.schema_changes):
        click.echo(printable(line))


def _show_status(target: str, table: str, as_json: bool) -> Any:
    """Gives the last run."""
    from rest_connector.sync import status

    facts = status(target, table)
    if as_json:
        click.echo(json.dumps(facts))
        return facts["last_run"]
    run = facts["last_run"]
    lines = [("Table", table), ("Mark", facts["mark"] or "none")]
    if run is None:
        lines.append(("Last run", "none"))
    else:
        outcome = "running, or stopped" if run["outcome"] == "unfinished" else run["outcome"]
        mode = f" ({run['mode']})" if run["mode"] else ""
        lines += [("Last run", outcome + mode), ("Started", run["started"])]
        lines += [(name.title(), run[name]) for name in ("ended", "error") if run[name]]
        if outcome == "complete":
            names = ["read", "inserted", "updated", *filter(run.get, ("unchanged", "deleted"))]
            lines.append(("Rows", ", ".join(f"{run[name]:,} {name}" for name in names)))
            lines += [("Schema", change) for change in run["schema_changes"]]
    if facts["paging"]:
        lines.append(("Paging", ", ".join(f"{n}={v}" for n, v in facts["paging"].items())))
    elif facts["unproved_full_page"]:
        lines.append(("Paging", "none found, though a page looked full"))
    if facts["stored_rows"]:
        lines.append(("Stored", f"{counted(facts['stored_rows'], 'row')}; the next run goes on"))
    lines += [("Column", f"{name} is {column}") for name, column in facts["renamed"].items()]
    for label, text in lines:
        click.echo(f"{label:<10}{printable(' '.join(text.splitlines()))}")
    return run
