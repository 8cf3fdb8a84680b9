"""`rest-connector push`, `settle` and `forget`."""

import json
import re
from collections.abc import Sequence
from typing import Any

import click

from rest_connector.cli.options import (
    TOO_MANY_ARGUMENTS,
    Flags,
    connection_command,
    connection_from,
)
from rest_connector.cli.output import note, printable_lines, showing_progress
from rest_connector.cli.read_flags import argument_options
from rest_connector.config.push_arguments import PUSH_ARGUMENTS
from rest_connector.errors import ConfigError, WriteError


@connection_command()
@click.argument("words", nargs=-1, required=True, metavar="[FILE] URL")
@argument_options(PUSH_ARGUMENTS.values())
@click.option("--target", metavar="DATABASE", help="Where --query runs. The default is --state.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def push(
    words: Sequence[str], target: str | None, as_json: bool, flags: Flags, arguments: dict[str, Any]
) -> None:
    """Keeps URL, which may be a saved name, in step with the rows of FILE or of --query.

    It sends only what changed since the last run. The exit code is 0 only if all was accepted.

    \b
    rest-connector push people.csv https://api.example.com/contacts --key email \\
        --state sqlite:///push.db --name contacts --remote-id id \\
        --update '{"method": "PATCH", "resource_path": "/contacts/{{remote_id}}"}'
    """
    from rest_connector.pipeline.pushes import SOURCE_KEYS, check_source, source_rows
    from rest_connector.push.report import as_dict, result_lines

    if len(words) > 2:
        raise ConfigError(TOO_MANY_ARGUMENTS)
    for name in ("key", "state", "name"):
        if name not in arguments:
            raise click.UsageError(f"Missing option '--{name}'.")
    source = {key: arguments.pop(key) for key in SOURCE_KEYS if key in arguments}
    source |= {"file": words[0]} if len(words) == 2 else {}
    check_source(source)
    if target and "file" in source:
        raise ConfigError("--target is for a query, and not for a file.")

    def show(result: Any) -> None:
        lines = result_lines(arguments["name"], result)
        click.echo(json.dumps(as_dict(result)) if as_json else printable_lines("\n".join(lines)))

    try:
        with (
            connection_from(words[-1], flags, method="POST") as connection,
            source_rows(connection, target or arguments["state"], **source) as rows,
            showing_progress("Pushing") as progress,
        ):
            result = connection.push(rows, progress=progress, **arguments)
    except (WriteError, KeyboardInterrupt) as error:
        if getattr(error, "result", None) is not None:
            show(vars(error)["result"])
        raise
    show(result)
    if not result.ok and not result.dry_run:
        raise WriteError("Not every row was accepted.", result=result)


@click.command()
@click.argument("source", metavar="FILE-or-STATE")
@click.argument("name")
@click.argument("key", nargs=-1, required=True, metavar="COLUMN=VALUE...")
@click.option("--exists/--absent", default=None, help="Whether the API has a record for the key.")
@click.option("--remote-id", metavar="ID", help="The id of the record that exists.")
def settle(source: str, name: str, key: Sequence[str], exists: bool | None, remote_id: Any) -> None:
    """Records what you found in the API for a key of the push NAME whose outcome is unknown.

    \b
    rest-connector settle shop.toml contacts email=ada@example.com --exists --remote-id 17
    rest-connector settle sqlite:///push.db contacts email=bo@example.com --absent
    """
    from rest_connector.pipeline.health import state_of
    from rest_connector.push.status import settle_push

    if exists is None or not all("=" in pair for pair in key):
        raise click.UsageError("Give the key as COLUMN=VALUE, and --exists or --absent.")
    if re.fullmatch("[1-9][0-9]*", remote_id or ""):
        remote_id = int(remote_id)
    values = dict(pair.split("=", 1) for pair in key)
    settle_push(*state_of(source, name), values, exists=exists, remote_id=remote_id)
    note(f"Settled: the API has {'a' if exists else 'no'} record for that key.")


@click.command()
@click.argument("source", metavar="FILE-or-STATE")
@click.argument("name")
@click.confirmation_option(prompt="Without a lookup, every row will be created again. Go on?")
def forget(source: str, name: str) -> None:
    """Starts the push NAME afresh: forgets its keys and remote ids. Sends nothing."""
    from rest_connector.pipeline.health import state_of
    from rest_connector.push.status import forget_push

    forget_push(*state_of(source, name))
    note("Forgotten: every row is new to the next run.")
