"""`rest-connector test`."""

from __future__ import annotations

import json
import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from rest_connector import saved
from rest_connector.cli.errors import Exit, fail
from rest_connector.cli.notes import note
from rest_connector.cli.options import Flags, connection_command, connection_from, is_address
from rest_connector.config import ResponseFields, snippets
from rest_connector.connection import Connection
from rest_connector.errors import ConfigError
from rest_connector.http.endpoint import RESERVED
from rest_connector.messages import listed, printable
from rest_connector.templates.placeholders import names_in

if TYPE_CHECKING:
    from rest_connector.diagnose import TestReport

_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red", "skipped": "dim"}


@connection_command("test")
@click.argument("address")
@click.option(
    "--mode",
    type=click.Choice(["read", "write"], case_sensitive=False),
    help="What to test.  [default: by the method and the body]",
)
@click.option("--rows", "file", metavar="FILE", help="Rows for a write, or to fill {{column}}.")
@click.option("--json", "in_json", is_flag=True, help="Print the report as JSON.")
@click.option("--save", "name", metavar="NAME", help="Save the connection with what is suggested.")
def command(
    address: str, mode: str | None, file: str | None, in_json: bool, name: str | None, flags: Flags
) -> None:
    """Checks ADDRESS, a full URL or the name of a saved connection, and suggests settings.

    Changes nothing on the server. The exit code is 1 if a check fails, unless --save keeps
    settings that mend it.

    \b
    rest-connector test https://api.example.com/orders
    rest-connector test https://api.example.com/orders --save orders
    """
    from rest_connector.diagnose.report import verdict
    from rest_connector.files import read

    to_fill = set(names_in([address, *flags.fields.values()])).difference(RESERVED)
    writes = mode == "write" or (mode is None and file is not None and not to_fill)
    with connection_from(address, flags, **({"method": "POST"} if writes else {})) as connection:
        if name not in (None, address):
            _refuse_another(str(name), connection)
        flat = connection.request_format in ("csv", "form")

        def tested(one: Connection) -> TestReport:
            codes = names_in([one.resource_path, one.query_params, one.headers])
            rows = (
                None
                if file is None
                else read.rows_in(file, ResponseFields(), flat=flat, codes=codes)
            )
            return one.test(mode=mode, rows=rows)

        report = tested(connection)
        with connection.replace(**report.suggested) as better:
            if in_json:
                click.echo(json.dumps(report.to_dict(), indent=2))
            else:
                _show(report)
                if report.suggested:
                    _show_code(_to_paste(address, report, better, is_kept=name is not None))
                click.echo()
            if name is not None:
                report = _save(name, report, connection, better, tested)
    if failed := [check.name for check in report.checks if check.status == "failed"]:
        fail(f"The test failed at {listed(failed, 'and')}.", Exit.FAILED)
    if not in_json:
        click.echo(verdict(report.to_dict()))


def _show(report: TestReport) -> None:
    from rich.text import Text

    from rest_connector.cli.output import console
    from rest_connector.diagnose.report import check_lines, preview_lines

    out, data = console(), report.to_dict()
    for check in data["checks"]:
        text = Text("\n".join(check_lines(check)))
        end = len(text) if check["status"] == "skipped" else len(check["status"])
        text.stylize(_STYLES[check["status"]], 0, end)
        out.print(text)
    if data["preview"]["columns"]:
        out.print(Text("\n".join(["", *preview_lines(data["preview"])])))


def _to_paste(
    address: str, report: TestReport, better: Connection, *, is_kept: bool
) -> dict[str, str]:
    if is_address(address):
        fields = better.__getstate__()["fields"]
        return {
            "Suggested, in Python:": snippets.python_snippet(fields).rstrip(),
            "On the command line:": snippets.command_line(fields),
        }
    # Only the changes: the other fields hold what came from the keyring.
    changes = "".join(f"    {field}={value!r},\n" for field, value in report.suggested.items())
    pasted = {"Suggested, in Python:": f"Connection.load({address!r}).replace(\n{changes})"}
    if not is_kept:
        pasted["To keep them:"] = shlex.join(["rest-connector", "test", address, "--save", address])
    return pasted


def _show_code(pasted: dict[str, str]) -> None:
    from rich.text import Text

    from rest_connector.cli.output import console

    out = console()
    for title, code in pasted.items():
        out.print(Text(f"\n{title}\n", "bold"))
        out.print(Text("\n".join(map(printable, code.split("\n")))))


def _save(
    name: str,
    report: TestReport,
    given: Connection,
    better: Connection,
    tested: Callable[[Connection], TestReport],
) -> TestReport:
    """Saves only a connection that passes, and gives its report."""
    if report.suggested:
        report, given = tested(better), better
    if report.ok:
        given.save(name)
        note(f"Saved {name} in {saved.show(name).file}. It passes the test.")
    else:
        note(f"{name} wasn't saved, since it doesn't pass the test.")
    return report


def _refuse_another(name: str, connection: Connection) -> None:
    if name in saved.names():
        fields = saved.show(name).fields
        there = fields.get("base_url", "").rstrip("/") + fields.get("resource_path", "")
        if there != connection.base_url.rstrip("/") + connection.resource_path:
            raise ConfigError(
                f"{name} is saved for another URL. Choose another name, or remove it first."
            )
