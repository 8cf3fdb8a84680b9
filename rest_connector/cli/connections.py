"""`rest-connector connections`."""

import json
import sys
from collections.abc import Sequence
from typing import Any

import click

from rest_connector.cli.options import (
    Flags,
    ask_for,
    connection_command,
    fields_from,
    verbose_option,
)
from rest_connector.cli.output import console, note
from rest_connector.config import snippets
from rest_connector.config.curl import from_curl
from rest_connector.config.merge import drop_replaced_auth, merge_fields, unset_fields
from rest_connector.config.secret_fields import as_json
from rest_connector.errors import ConfigError
from rest_connector.messages import listed, printable
from rest_connector.saved import connections as saved
from rest_connector.saved.secrets import Saved, SavedAs


@click.group()
def connections() -> None:
    """Saved connections. A saved name stands wherever a command takes a URL.

    They are kept in connections.toml: the working folder's if it has one, else the one in your
    config folder. Secrets go to the system's keyring, never to that file.
    """


@connections.command("list")
@click.option("--json", "in_json", is_flag=True, help="Print JSON.")
def list_(in_json: bool) -> None:
    """Lists the saved connections."""
    columns = {"name": "", "method": "?", "auth": "?", "url": "?"}
    rows = [columns | row for row in saved.summaries()]
    if in_json:
        # Scripts know the URL by the key "address".
        renamed = [{"address" if k == "url" else k: v for k, v in row.items()} for row in rows]
        click.echo(json.dumps(renamed, indent=2))
    elif not rows:
        note("No connection is saved. Add one with: rest-connector connections add NAME URL")
    else:
        lines = [list(columns), *([printable(row[key]) for key in columns] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            console().print("  ".join(map(str.ljust, line, widths)).rstrip())


@connections.command("show")
@click.argument("name")
@click.option("--json", "form", flag_value="json", help="Print JSON.")
@click.option("--python", "form", flag_value="python", help="Print it as a Python script.")
@click.option("--command", "form", flag_value="command", help="Print it as a command line.")
def show(name: str, form: str | None) -> None:
    """Shows a connection's fields, and which of its secrets are stored. Never a secret."""
    found = saved.show(name)
    if form == "python":
        click.echo(snippets.python_snippet(found.fields), nl=False)
    elif form == "command":
        click.echo(snippets.command_line(found.fields))
    elif form == "json":
        facts = {"name": found.name, "file": str(found.file), "fields": found.fields}
        click.echo(as_json(facts | {"secrets": found.stored()}))
    else:
        lines = [f"{found.name}, in {found.file}"]
        for field, value in found.fields.items():
            text = value if isinstance(value, str) else as_json(value)
            lines += f"  {field}: {text}".replace("\n", "\n  ").split("\n")
        for slot, stored in found.stored().items():
            lines.append(f"{slot} is {'in' if stored else 'missing from'} this machine's keyring.")
        click.echo("\n".join(map(printable, lines)))


@connection_command()
@click.argument("name")
@click.argument("url", required=False)
@click.option(
    "--from-curl", "curl", metavar="LINE", help="A curl line, or - to read it from stdin."
)
@click.option("--here", is_flag=True, help="Save in the working folder, starting a file there.")
@click.option("--replace", is_flag=True, help="Save over a connection of this name.")
def add(
    name: str, url: str | None, curl: str | None, here: bool, replace: bool, flags: Flags
) -> None:
    """Saves URL, or a curl line, and the flags under NAME."""
    if (url is None) == (curl is None) and (curl or "base_url" not in flags.fields):
        raise ConfigError("Give a URL or --from-curl, and not both.")
    if url is not None:
        fields = fields_from(url, flags)
    else:
        fields = flags.complete({} if curl is None else _import_curl(curl, flags))
    _report_saved(saved.save(name, fields, here=here, new=not replace))


@connection_command()
@click.argument("name")
@click.option(
    "--unset",
    multiple=True,
    metavar="FIELD",
    help="Put a field back to its default, or drop one entry, as in headers.Accept.",
)
@click.option("--ask-missing", is_flag=True, help="Ask for each secret that the keyring lacks.")
def edit(name: str, unset: Sequence[str], ask_missing: bool, flags: Flags) -> None:
    """Changes the fields that the flags name. Headers and parameters join the saved ones."""
    before = saved.show(name)
    changes = unset_fields(before.fields, unset)
    after = merge_fields(before.fields | changes, flags.fields)
    changes |= {field: after[field] for field in flags.fields} | flags.asked(after)
    where = saved.edit(name, changes)
    if ask_missing:
        where = saved.edit(name, {}, _ask_missing(saved.show(name)))
    _report_saved(where)


@connections.command("copy")
@click.argument("name")
@click.argument("new_name")
@verbose_option
def copy(name: str, new_name: str) -> None:
    """Saves a connection, with its secrets, under a second name."""
    _report_saved(saved.duplicate(name, new_name))


@connections.command("rename")
@click.argument("name")
@click.argument("new_name")
@verbose_option
def rename(name: str, new_name: str) -> None:
    """Gives a connection another name. Its secrets, comments and place in the file stay."""
    old = saved.rename(name, new_name)
    note(f"Renamed {old.name} to {new_name.strip()} in {old.file}.")
    _warn(old.warnings)


@connections.command("remove")
@click.argument("name")
@verbose_option
def remove(name: str) -> None:
    """Removes a connection, and its secrets from the keyring."""
    removed = saved.remove(name)
    note(f"Removed {removed.name} from {removed.file}.")
    _warn(removed.warnings)


connections.add_command(add)
connections.add_command(edit)


def _import_curl(curl: str, flags: Flags) -> dict[str, Any]:
    imported = from_curl(sys.stdin.read() if curl == "-" else curl)
    _warn(imported.notes)
    changed = [*flags.fields, "secret"] if flags.ask_secret else flags.fields
    return drop_replaced_auth(imported.fields, changed)


def _ask_missing(found: Saved) -> dict[str, str]:
    slots = [slot for slot, stored in found.stored().items() if not stored]
    servers = filter(None, map(found.fields.get, ("base_url", "token_url", "proxy")))
    if slots:
        note(f"{found.name} needs {listed(slots, 'and')} for {listed(servers, 'and')}.")
    return {slot: ask_for(slot, found.fields) for slot in slots}


def _warn(sentences: Sequence[str]) -> None:
    for sentence in sentences:
        note(f"Warning: {sentence}")


def _report_saved(where: SavedAs) -> None:
    note(f"Saved {where.name} in {where.file}.")
