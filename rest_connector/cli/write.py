"""`rest-connector write`."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import sys
from collections.abc import Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any

import click

from rest_connector.cli.errors import Exit, fail
from rest_connector.cli.notes import note, showing_progress
from rest_connector.cli.options import Flags, connection_command, connection_from
from rest_connector.cli.reading import column_and_type
from rest_connector.config import PagingFields, ResponseFields, validate
from rest_connector.connection import Connection
from rest_connector.errors import ConfigError, WriteError
from rest_connector.files.atomic import whole_file
from rest_connector.messages import counted, listed, printable
from rest_connector.templates.placeholders import names_in

if TYPE_CHECKING:
    from rest_connector.files.read import FileRows
    from rest_connector.write import WriteResult

_ABOUT_THE_FILE = {field.name for field in dataclasses.fields(ResponseFields)}
_MOST_FAILURES_SHOWN = 10


@connection_command("write", without=[field.name for field in dataclasses.fields(PagingFields)])
@click.argument("file")
@click.argument("address")
@click.option("--dry-run", is_flag=True, help="Print the requests, and send nothing.")
@click.option("--journal", metavar="FILE", help="Record each row's outcome, so a rerun can go on.")
@click.option("--failed", metavar="FILE", help="Save the rejected and unsent rows, to mend.")
@click.option("--outcomes", metavar="FILE", help="Save each row's outcome and answer.")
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
def command(
    file: str,
    address: str,
    flags: Flags,
    failed: str | None,
    outcomes: str | None,
    sheet: str | None,
    dtypes: Sequence[str],
    send_delimiter: str | None,
    **manner: Any,
) -> None:
    """Sends the rows of FILE to ADDRESS, a full URL or the name of a saved connection.

    FILE is .csv, .jsonl, .json, .parquet or .xlsx, or - for standard input; the Response flags
    say how to read it. The method is POST unless one is set. The exit code is 0 only if every
    row was accepted.

    \b
    rest-connector write new.csv https://api.example.com/customers --journal new.journal
    rest-connector write changes.xlsx 'https://api.example.com/customers/{{id}}' -X PATCH
    """
    from rest_connector.files import read
    from rest_connector.write import failed_rows

    _check_distinct(
        {"FILE": file, "--journal": manner["journal"], "--failed": failed, "--outcomes": outcomes}
    )
    about_file = {name: value for name, value in flags.fields.items() if name in _ABOUT_THE_FILE}
    fields = {name: value for name, value in flags.fields.items() if name not in about_file}
    fields |= {"csv_delimiter": send_delimiter} if send_delimiter else {}
    sending = dataclasses.replace(flags, fields=fields)
    with connection_from(address, sending, method="POST") as connection:
        if file == "-" and sys.stdin.isatty():
            raise ConfigError("Standard input is a terminal. Pipe rows in, or name a file.")
        rows = read.rows_in(
            sys.stdin.buffer if file == "-" else file,
            validate({"base_url": connection.base_url, **about_file}).parsing,
            flat=connection.request_format in ("csv", "form"),
            sheet=sheet,
            dtypes=dict(map(column_and_type, dtypes)) or None,
            codes=names_in([connection.resource_path, connection.query_params, connection.headers]),
        )
        for path in filter(None, [failed, outcomes]):
            failed_rows.format_of(path)
        if failed:
            failed_rows.check_fit(rows, failed)
        if manner["dry_run"]:
            _show_requests(connection.write(rows, **manner))
        else:
            _send(connection, rows, manner, failed, outcomes)


def _send(
    connection: Connection,
    rows: FileRows,
    manner: Mapping[str, Any],
    failed: str | None,
    outcomes: str | None,
) -> None:
    stopped: BaseException | None = None
    with contextlib.ExitStack() as cleanup:
        # Opened first, so that a place that can't be written is refused before a row is sent.
        saved = {
            path: cleanup.enter_context(whole_file(path)) for path in (failed, outcomes) if path
        }
        try:
            with showing_progress("Writing") as progress:
                result = connection.write(rows, progress=progress, **manner)
        except (WriteError, KeyboardInterrupt) as error:
            if not hasattr(error, "result"):
                raise
            stopped, result = error, error.result
        if not result.ok and not stopped:
            _show_failures(result)
        if outcomes:
            _save_outcomes(result, outcomes, saved[outcomes])
        to_mend = _save_failed(connection, rows, result, failed, saved[failed]) if failed else []
    if failed and len(to_mend):
        _say_where(to_mend, failed)
    if result.unknown:
        note(f"{counted(result.unknown, 'row')} may have arrived; check before sending again.")
    if isinstance(stopped, KeyboardInterrupt):
        raise stopped
    if stopped or not result.ok:
        fail(str(stopped or f"Not every row was accepted: {result}."), Exit.NOT_ACCEPTED)
    note(f"{counted(result.accepted, 'row')} accepted.")


def _show_requests(result: WriteResult) -> None:
    for request in result.requests:
        text = f"{request}\n\n"
        if sys.stdout.isatty():
            text = "\n".join(map(printable, text.replace("\r\n", "\n").split("\n")))
        sys.stdout.buffer.write(text.encode())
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


def _save_outcomes(result: WriteResult, path: str, file: IO[bytes]) -> None:
    from rest_connector.write.failed_rows import encoded, format_of

    table = result.outcomes
    file.write(encoded(table.set_axis((table.index + 1).rename("row")), format_of(path)))


def _save_failed(
    connection: Connection, rows: FileRows, result: WriteResult, path: str, file: IO[bytes]
) -> FileRows:
    from rest_connector.write.failed_rows import encoded, format_of, picked

    to_mend = picked(rows, result.failed_rows.index.tolist())
    by_patch = connection.method == "PATCH" and not isinstance(rows, list)
    file.write(encoded(to_mend, format_of(path), by_patch and connection.omit_nulls is None))
    return to_mend


def _say_where(to_mend: FileRows, path: str) -> None:
    from rest_connector.write.failed_rows import keep_types

    note(f"{counted(len(to_mend), 'row')} to fix and send again: {path}")
    if os.path.isfile(path) and (altered := keep_types(to_mend, path)):
        note(
            f"Warning: from that file, {listed(altered, 'and')} would be sent with another type, "
            "or as null. A .jsonl file keeps every row as it was."
        )


def _check_distinct(paths: Mapping[str, str | None]) -> None:
    users: dict[str, str] = {}
    for user, path in paths.items():
        place = path and os.path.realpath(os.path.expanduser(path))
        if place and users.setdefault(place, user) != user:
            raise ConfigError(f"{users[place]} and {user} name the same file. Give each its own.")
