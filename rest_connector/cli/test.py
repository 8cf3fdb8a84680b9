"""`rest-connector test`."""

from __future__ import annotations

import json
import os
import shlex
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from rest_connector.cli.options import (
    Flags,
    connection_command,
    connection_from,
    fields_from,
    is_url,
)
from rest_connector.cli.output import console, flag_style, note, printable_lines
from rest_connector.cli.read_flags import argument_options, with_parents
from rest_connector.config import snippets, validate
from rest_connector.config.read_arguments import ARGUMENTS
from rest_connector.connection import Connection, settings_of
from rest_connector.errors import ConfigError, RestConnectorError
from rest_connector.http.endpoint import RESERVED
from rest_connector.messages import listed, printable
from rest_connector.saved import connections as saved
from rest_connector.templates import names_in

if TYPE_CHECKING:
    from rest_connector.diagnose import TestReport

_POST_FOR = {"read": "reading", "write": "writing"}
_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red", "skipped": "dim"}


@connection_command()
@click.argument("url")
@click.option(
    "--mode",
    type=click.Choice(["read", "write", "once"], case_sensitive=False),
    help="What to test. once reads with a single request.  [default: by the connection]",
)
@click.option("--rows", "file", metavar="FILE", help="Rows for a write, or to fill {{column}}.")
@click.option("--json", "in_json", is_flag=True, help="Print the report as JSON.")
@click.option("--save", "name", metavar="NAME", help="Save the connection with what is suggested.")
@argument_options(ARGUMENTS.values())
def test(
    url: str,
    mode: str | None,
    file: str | None,
    in_json: bool,
    name: str | None,
    flags: Flags,
    arguments: dict[str, Any],
) -> None:
    """Checks URL, which may be a saved connection or a pipeline's file, and suggests settings.

    Changes nothing on the server. The exit code is 1 if a check fails, unless --save keeps
    settings that fix it.

    \b
    rest-connector test https://api.example.com/orders
    rest-connector test https://api.example.com/orders --save orders
    rest-connector test shop.toml
    """
    from rest_connector.diagnose.report import verdict
    from rest_connector.files.read import read_rows

    if _is_pipeline(url):
        if flags.fields or flags.ask_secret or arguments or mode or file or name:
            raise ConfigError("A pipeline's settings are in its file, so only --json and -v apply.")
        _test_pipeline(url, in_json)
        return
    to_fill = set(names_in([url, *flags.fields.values()])).difference(RESERVED)
    writes = mode == "write" or (mode is None and file is not None and not to_fill)
    defaults = {"method": "POST"} if writes else {}
    fields = fields_from(url, flags, **defaults) if is_url(url) else None
    with connection_from(url, flags) if fields is None else Connection(**fields) as connection:
        arguments = with_parents(arguments, connection)
        if name is not None and name != url:
            saved.check_same_url(name, connection.base_url, connection.resource_path)
        mode = mode or _ask_about_post(connection, file)

        def run_test(one: Connection) -> TestReport:
            rows = None if file is None else read_rows(file, one)
            return one.test(mode=mode, rows=rows, **arguments)

        report = run_test(connection)
        with connection.replace(**report.suggested) as fixed:
            if in_json:
                click.echo(json.dumps(report.to_dict(), indent=2))
            else:
                _show_report(report.to_dict(style=flag_style(click.get_current_context())))
                if report.suggested:
                    _show_code(url, fields, report.suggested, is_saved=name is not None)
                click.echo()
            if name is not None:
                # Only a connection that passes is saved.
                is_changed = bool(report.suggested)
                tested = fixed if is_changed else connection
                report = run_test(fixed) if is_changed and mode != "once" else report
                if report.ok:
                    if tested.method == "POST" and mode in _POST_FOR:
                        tested = tested.replace(post_for=_POST_FOR[mode])
                    tested.save(name)
                    changed = ", with the suggested settings" if is_changed else ""
                    note(f"Saved {name} in {saved.show(name).file}{changed}.")
                else:
                    note(f"{name} wasn't saved, since it doesn't pass the test.")
    if failed := [check.name for check in report.checks if check.status == "failed"]:
        raise RestConnectorError(f"The test failed at {listed(failed, 'and')}.")
    if not in_json:
        click.echo(verdict(report.to_dict()))


def _ask_about_post(connection: Connection, file: str | None) -> str | None:
    """The mode. Where nobody can answer, a POST that may create records isn't sent."""
    from rest_connector.diagnose import is_read
    from rest_connector.diagnose.posts import may_create

    settings = settings_of(connection)
    if not (sys.stdin.isatty() and is_read(settings, None, file) and may_create(settings, None)):
        return None
    return (
        "once" if click.confirm("This POST may create records. Send it once?", err=True) else None
    )


def _is_pipeline(word: str) -> bool:
    """A saved connection keeps its name, whatever files there are."""
    is_file = "://" not in word and (word.lower().endswith(".toml") or os.path.isfile(word))
    return is_file and word not in saved.names()


def _test_pipeline(path: str, in_json: bool) -> None:
    import tomlkit

    from rest_connector.pipeline import Pipeline

    pipeline = Pipeline.load(path)
    reports = {name: report.to_dict() for name, report in pipeline.test().items()}
    sections = {"tables": list(pipeline.tables), "pushes": pipeline.pushes}
    failed = [name for name, report in reports.items() if not report["ok"]]
    if in_json:
        parts = {key: {name: reports[name] for name in names} for key, names in sections.items()}
        click.echo(json.dumps({"ok": not failed, **parts}, indent=2))
    for name, report in () if in_json else reports.items():
        by_status = {check["status"]: check for check in report["checks"]}
        status = next(one for one in ("failed", "warning", "ok", "skipped") if one in by_status)
        said, style = status, _STYLES[status]
        if status == "ok" and report["untested"]:
            said = f"no check failed; not tested: {listed(report['untested'], 'and')}"
            style = _STYLES["skipped"]
        console().print(printable(f"{name}: {said}"), style=style)
        shown = ("skipped",) if status == "skipped" else ("failed", "warning")
        checks = [check for check in report["checks"] if check["status"] in shown]
        _show_report({"checks": checks, "preview": {"columns": []}})
        if status != "ok" and (suggested := report["suggested"]):
            keys = {key: "" if value is None else value for key, value in suggested.items()}
            code = tomlkit.dumps({"pushes" if name in pipeline.pushes else "tables": {name: keys}})
            console().print(printable_lines(f"\nSuggested:\n\n{code}"))
    if failed:
        raise RestConnectorError(f"The test failed for {listed(failed, 'and')}.")


def _show_report(data: Mapping[str, Any]) -> None:
    from rich.text import Text

    from rest_connector.diagnose.report import check_lines, preview_lines

    out = console()
    for check in data["checks"]:
        text = Text("\n".join(check_lines(check)))
        end = len(text) if check["status"] == "skipped" else len(check["status"])
        text.stylize(_STYLES[check["status"]], 0, end)
        out.print(text)
    if data["preview"]["columns"]:
        out.print(Text("\n".join(["", *preview_lines(data["preview"])])))


def _show_code(
    url: str, fields: Mapping[str, Any] | None, suggested: Mapping[str, Any], *, is_saved: bool
) -> None:
    """Prints code to paste. `fields` is None for a saved connection."""

    def show(title: str, code: str) -> None:
        console().print(f"\n{title}\n", style="bold")
        console().print(printable_lines(code))

    if fields is not None:
        fields = validate(fields).replace(**suggested).plain()
        show("Suggested, in Python:", snippets.python_snippet(fields).rstrip())
        show("On the command line:", snippets.command_line(fields))
        return
    # Only the changes: the other fields hold what came from the keyring.
    changes = "".join(f"    {field}={value!r},\n" for field, value in suggested.items())
    show("Suggested, in Python:", f"Connection.load({url!r}).replace(\n{changes})")
    if not is_saved:
        show("To keep them:", shlex.join(["rest-connector", "test", url, "--save", url]))
