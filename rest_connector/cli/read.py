"""`rest-connector read`, and the flags of a read, which `sync` shares."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import click

from rest_connector.cli.options import (
    Flags,
    connection_command,
    connection_from,
    parse_dtype_flags,
    without_none,
)
from rest_connector.cli.output import MOST_ROWS, note, show_frame, showing_progress
from rest_connector.messages import counted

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


def read_options(function: Callable[..., Any]) -> Callable[..., Any]:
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
@read_options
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
