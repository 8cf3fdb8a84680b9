"""`rest-connector write`."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from rest_connector.cli.options import Flags, connection_command, connection_from, parse_pair_flags
from rest_connector.cli.output import note, printable_lines, showing_progress
from rest_connector.config import PagingFields
from rest_connector.connection import Connection
from rest_connector.errors import ConfigError, RestConnectorError, WriteError
from rest_connector.files.atomic import whole_file
from rest_connector.files.objects import public
from rest_connector.messages import counted, listed

if TYPE_CHECKING:
    from rest_connector.files.read import FileRows
    from rest_connector.write import WriteResult

_MOST_FAILURES_SHOWN = 10


@connection_command(without=[field.name for field in dataclasses.fields(PagingFields)])
@click.argument("file")
@click.argument("url")
@click.option("--dry-run", is_flag=True, help="Print the requests, and send nothing.")
@click.option("--journal", metavar="FILE", help="Record each row's outcome, so a rerun can go on.")
@click.option("--failed", metavar="FILE", help="Save the rejected and unsent rows, to fix.")
@click.option("--outcomes", metavar="FILE", help="Save each row's outcome and response.")
@click.option(
    "--on-error",
    type=click.Choice(["raise", "continue"], case_sensitive=False),
    default="raise",
    show_default=True,
    help="Stop at the first row that isn't accepted, or go on.",
)
@click.option("--sheet", metavar="NAME", help="The sheet of an .xlsx FILE that has several.")
@click.option(
    "--dtype",
    "dtypes",
    multiple=True,
    metavar="COLUMN=TYPE",
    help="Fix a column's type in a text FILE, as in zip=string. Repeat the flag for more.",
)
@click.option("--send-delimiter", metavar="NAME", help="The delimiter of CSV that is sent.")
def write(
    file: str,
    url: str,
    flags: Flags,
    failed: str | None,
    outcomes: str | None,
    sheet: str | None,
    dtypes: Sequence[str],
    send_delimiter: str | None,
    **arguments: Any,
) -> None:
    """Sends the rows of FILE to URL, which may be the name of a saved connection.

    FILE is .csv, .jsonl, .json, .parquet or .xlsx, or - for standard input; the Response flags
    say how to read it. The method is POST unless one is set. The exit code is 0 only if every
    row was accepted.

    \b
    rest-connector write new.csv https://api.example.com/customers --journal new.journal
    rest-connector write changes.xlsx 'https://api.example.com/customers/{{id}}' -X PATCH
    """
    from rest_connector.files.read import PARSING_FIELDS, read_rows
    from rest_connector.write import failed_rows

    written = {"--journal": arguments["journal"], "--failed": failed, "--outcomes": outcomes}
    failed_rows.check_distinct({"FILE": file, **written})
    parsing = {name: value for name, value in flags.fields.items() if name in PARSING_FIELDS}
    fields = {name: value for name, value in flags.fields.items() if name not in parsing}
    fields |= {"csv_delimiter": send_delimiter} if send_delimiter else {}
    sending = dataclasses.replace(flags, fields=fields)
    with connection_from(url, sending, method="POST") as connection:
        if file == "-" and sys.stdin.isatty():
            raise ConfigError("Standard input is a terminal.", hint="Pipe rows in, or name a file.")
        source = sys.stdin.buffer if file == "-" else file
        types = parse_pair_flags(dtypes, "--dtype", "COLUMN=TYPE")
        rows = read_rows(source, connection, parsing, sheet=sheet, dtypes=types, stored=True)
        failed_rows.check_formats(rows, failed, outcomes)
        if arguments["dry_run"]:
            _show_requests(connection.write(rows, **arguments))
        else:
            _send(connection, rows, arguments, failed, outcomes)


def _send(
    connection: Connection,
    rows: FileRows,
    arguments: Mapping[str, Any],
    failed: str | None,
    outcomes: str | None,
) -> None:
    from rest_connector.write.failed_rows import save_failed, save_outcomes

    stopped: BaseException | None = None
    unsaved: list[RestConnectorError] = []
    with contextlib.ExitStack() as cleanup:
        # Opened first, so that a file that can't be written is refused before a row is sent.
        # Each is closed by itself, so that the failure of one doesn't lose the other.
        closers = {p: cleanup.enter_context(contextlib.ExitStack()) for p in (failed, outcomes)}
        files = {path: closers[path].enter_context(whole_file(path)) for path in closers if path}
        try:
            with showing_progress("Writing") as progress:
                result = connection.write(rows, progress=progress, **arguments)
        except (WriteError, KeyboardInterrupt) as error:
            if not hasattr(error, "result"):
                raise
            stopped, result = error, error.result
        if not result.ok and not stopped:
            _show_failures(result)
        if failed:
            with _saving(result, unsaved):
                with closers[failed]:
                    to_fix = save_failed(connection, rows, result, failed, files[failed])
                _show_saved(to_fix, failed)
        if outcomes:
            with _saving(result, unsaved), closers[outcomes]:
                save_outcomes(result, outcomes, files[outcomes])
    if result.unknown:
        note(f"{counted(result.unknown, 'row')} may have arrived; check before sending again.")
    for problem in unsaved if stopped or not result.ok else unsaved[:-1]:
        note(f"Error: {problem}")
    if stopped or not result.ok:
        raise stopped or WriteError(f"Not every row was accepted: {result}.", result=result)
    note(f"{counted(result.accepted, 'row')} accepted.")
    if unsaved:
        raise WriteError(unsaved[-1].detail, hint="Don't send the rows again.", result=result)


@contextlib.contextmanager
def _saving(result: WriteResult, unsaved: list[RestConnectorError]) -> Iterator[None]:
    """The rows have gone, so whatever happens to a file, the user must learn the counts."""
    try:
        yield
    except RestConnectorError as error:
        unsaved.append(error)
    except BaseException:
        note(f"Rows: {result}.")
        raise


def _show_saved(rows: FileRows, path: str) -> None:
    from rest_connector.write.failed_rows import keep_types

    if not len(rows):
        return
    note(f"{counted(len(rows), 'row')} to fix and send again: {public(path)}")
    if altered := keep_types(rows, path):
        note(
            f"Warning: from that file, {listed(altered, 'and')} would be sent with another "
            "type, or as null. A .jsonl file keeps every row as it was."
        )


def _show_requests(result: WriteResult) -> None:
    for request in result.requests:
        text = f"{request}\n\n"
        sys.stdout.buffer.write((printable_lines(text) if sys.stdout.isatty() else text).encode())
    sys.stdout.flush()
    rows, requests = counted(result.not_sent, "row"), counted(len(result.requests), "request")
    note(f"Dry run: {rows} would go in {requests}. Nothing was sent.")


def _show_failures(result: WriteResult) -> None:
    table = result.outcomes
    failures = table[(table["outcome"] != "accepted") & table["error"].notna()]
    shown = failures.head(_MOST_FAILURES_SHOWN)
    for position, outcome, error in zip(shown.index, shown["outcome"], shown["error"], strict=True):
        note(f"Row {position + 1:,}: {outcome}. {error}")
    if more := len(failures) - len(shown):
        note(f"And {more:,} more; --outcomes FILE saves them all.")
