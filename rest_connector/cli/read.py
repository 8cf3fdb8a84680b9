"""`rest-connector read`."""

import sys
from typing import Any

import click

from rest_connector.cli.options import Flags, connection_command, connection_from
from rest_connector.cli.output import MOST_ROWS, note, show_frame, showing_progress
from rest_connector.cli.read_flags import read_options, with_parents
from rest_connector.files.objects import public
from rest_connector.messages import counted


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
        arguments = with_parents(arguments, connection)
        if to_file or not sys.stdout.isatty():
            target: Any = output if to_file else sys.stdout.buffer
            with showing_progress("Reading") as progress:
                report = connection.read_to(target, format=format, progress=progress, **arguments)
            if to_file and sys.stderr.isatty():
                note(f"Wrote {counted(report['rows'], 'row')} to {public(str(output))}")
        elif output or format:
            # No progress here: its line would be drawn over the rows.
            connection.read_to(sys.stdout.buffer, format=format, **arguments)
        else:
            with showing_progress("Reading") as progress:
                frame = connection.read(progress=progress, **arguments)
            show_frame(frame, most_rows=arguments.get("limit", MOST_ROWS))
