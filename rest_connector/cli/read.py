"""`rest-connector read` and `sync`: every row, to a table, a file or a database."""

import dataclasses
import functools
import json
import re
import sys
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import click

from rest_connector.cli.options import (
    TOO_MANY_ARGUMENTS,
    Flags,
    connection_command,
    connection_from,
    parse_dtype_flags,
    without_none,
)
from rest_connector.cli.output import MOST_ROWS, note, show_frame, showing_progress
from rest_connector.errors import ConfigError
from rest_connector.messages import counted, printable

_READ_OPTIONS = [
    click.option("-n", "--limit", type=click.IntRange(0), metavar="N", help="Stop after N rows."),
    click.option(
        "--for-each",
        metavar="FILE",
        help="Read once for each row of FILE, filling {{column}} in the path, parameters and "
        "body. A .txt file has a URL or a value on each line.",
    ),
    click.option(
        "--dtype",
        "--dtypes",
        "dtypes",
        multiple=True,
        metavar="COLUMN=TYPE",
        help="Convert a column, as in created=datetime or zip=string. Repeat the flag for more.",
    ),
    click.option(
        "--explode", multiple=True, metavar="COLUMN", help="Give a row for each item of this list."
    ),
]


def _read_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds a read's flags. The function receives `arguments`, for `read(**arguments)`."""

    @functools.wraps(function)
    def run(for_each: str | None, **values: Any) -> Any:
        arguments = {
            "limit": values.pop("limit"),
            "dtypes": parse_dtype_flags(values.pop("dtypes")),
            "explode": list(values.pop("explode")) or None,
        }
        if for_each is not None:
            from rest_connector.files.read import parents_from_file

            arguments["for_each"] = parents_from_file(for_each)
        return function(arguments=without_none(arguments), **values)

    for option in reversed(_READ_OPTIONS):
        option(run)
    return run


@connection_command()
@click.argument("url")
@click.option(
    "-o", "--output", metavar="FILE", help="Write a .csv, .jsonl, .parquet or .xlsx file."
)
@click.option(
    "-f",
    "--format",
    metavar="FORMAT",
    help="Write csv, jsonl, parquet or xlsx, whatever the file's name or the terminal.",
)
@_read_options
def read(
    url: str, output: str | None, format: str | None, flags: Flags, arguments: dict[str, Any]
) -> None:
    """Reads every row at URL, which may be the name of a saved connection.

    Shows a table on a terminal, and writes CSV when piped. A read that fails writes nothing.

    \b
    rest-connector read https://api.example.com/orders
    rest-connector read https://api.example.com/orders -p status=paid -o paid.parquet
    """
    to_file = output not in (None, "-", "/dev/stdout")
    with connection_from(url, flags) as connection:
        if to_file or not sys.stdout.isatty():
            target: Any = output if to_file else sys.stdout.buffer
            with showing_progress("Reading") as progress:
                report = connection.read_to(target, format=format, progress=progress, **arguments)
            if to_file and sys.stderr.isatty():
                note(f"Wrote {counted(report['rows'], 'row')} to {output}")
        elif output or format:
            # No progress here: its line would be drawn over the rows.
            connection.read_to(sys.stdout.buffer, format=format, **arguments)
        else:
            with showing_progress("Reading") as progress:
                frame = connection.read(progress=progress, **arguments)
            show_frame(frame, most_rows=arguments.get("limit", MOST_ROWS))


@connection_command()
@click.argument("urls", nargs=-1, required=True, metavar="URL TARGET")
@click.option("-t", "--table", required=True, metavar="NAME", help="The table, or schema.table.")
@click.option(
    "--mode",
    metavar="MODE",
    help="replace, append or merge.  [default: merge with a key, else replace]",
)
@click.option(
    "-k",
    "--primary-key",
    multiple=True,
    metavar="COLUMN",
    help="The column that tells rows apart. Repeat the flag for more.",
)
@click.option("--incremental-field", metavar="COLUMN", help="The column that gives the watermark.")
@click.option("--incremental-param", metavar="NAME", help="The parameter that takes the watermark.")
@click.option("--start", metavar="VALUE", help="The first watermark: a time or a number.")
@click.option("--lookback", metavar="SPAN", help="Go back this far from the watermark, as 2h.")
@click.option("--full-refresh", is_flag=True, help="Forget the watermark, and reload.")
@click.option("--status", is_flag=True, help="Show the watermark and the last run; load nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print the result or the status as JSON.")
@_read_options
def sync(
    urls: tuple[str, ...],
    table: str,
    start: str | None,
    status: bool,
    as_json: bool,
    flags: Flags,
    arguments: dict[str, Any],
    **options: Any,
) -> None:
    """Loads the rows at URL, which may be a saved name, into a table of TARGET.

    TARGET is sqlite:///file.db, duckdb:///file.duckdb or postgresql://host/database. Readers
    never see half a load, and a run that was stopped goes on when it is run again. With
    --status, URL may be left out.

    \b
    rest-connector sync https://api.example.com/orders sqlite:///shop.db -t orders -k id
    rest-connector sync --status sqlite:///shop.db -t orders
    """
    if len(urls) > 2:
        raise ConfigError(TOO_MANY_ARGUMENTS)
    if status:
        _show_status(urls[-1], table, as_json)
        return
    if len(urls) < 2:
        raise ConfigError("A sync takes a URL, and then a target such as sqlite:///file.db.")
    # A number is converted, so that a JSON body doesn't get it in quotes.
    watermark = Decimal(start) if start and re.fullmatch(r"0|[1-9]\d*(\.\d+)?", start) else start
    with connection_from(urls[0], flags) as connection, showing_progress("Reading") as progress:
        result = connection.sync(
            urls[1], table=table, start=watermark, progress=progress, **options, **arguments
        )
    click.echo(json.dumps(dataclasses.asdict(result)) if as_json else printable(str(result)))


def _show_status(target: str, table: str, as_json: bool) -> None:
    from rest_connector.sync import status

    facts = status(target, table)
    if as_json:
        click.echo(json.dumps(facts))
        return
    run = facts["last_run"]
    lines = [("Table", table), ("Mark", facts["mark"] or "none")]
    if run is None:
        lines.append(("Last run", "none"))
    else:
        outcome = "running, or stopped" if run["outcome"] == "unfinished" else run["outcome"]
        lines += [("Last run", f"{outcome} ({run['mode']})"), ("Started", run["started"])]
        lines += [(name.title(), run[name]) for name in ("ended", "error") if run[name]]
        if outcome == "complete":
            rows = (f"{run[name]:,} {name}" for name in ("read", "inserted", "updated"))
            lines.append(("Rows", ", ".join(rows)))
    if facts["stored_rows"]:
        lines.append(("Stored", f"{counted(facts['stored_rows'], 'row')}; the next run goes on"))
    lines += [("Column", f"{name} is {column}") for name, column in facts["renamed"].items()]
    for label, text in lines:
        click.echo(f"{label:<10}{printable(' '.join(text.splitlines()))}")
