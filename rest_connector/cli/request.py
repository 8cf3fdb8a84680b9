"""`rest-connector request` and `download`: one response, printed or saved."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from rest_connector.cli.options import (
    ROW_FIELDS,
    Flags,
    connection_command,
    connection_from,
    is_url,
    without_none,
)
from rest_connector.cli.output import note, printable_lines, showing_progress
from rest_connector.config import FIELDS
from rest_connector.config.secret_fields import as_json
from rest_connector.errors import ConfigError, ParseError
from rest_connector.files.objects import require_local
from rest_connector.messages import counted, printable
from rest_connector.secrets.detect import Purpose, holds_credential
from rest_connector.secrets.redact import MASK
from rest_connector.templates import secrets_in

if TYPE_CHECKING:
    from rest_connector.request import Response

_ABSENT = object()


@connection_command(without=[*ROW_FIELDS, "method", "body"])
@click.argument("url")
@click.argument("path", required=False)
@click.option("-X", "--method", "verb", metavar="WORD", help="Any method. With a body, POST.")
@click.option("-d", "--body", "text", metavar="TEXT", help="The body.")
@click.option(
    "--body-file", "file", metavar="FILE", help="A file to send as the body; - for stdin."
)
@click.option("--body-type", metavar="TYPE", help="json, form, multipart, text, xml or file.")
@click.option(
    "-F", "--form", "parts", multiple=True, metavar="NAME=VALUE", help="A multipart field."
)
@click.option(
    "--form-file", "uploads", multiple=True, metavar="NAME=FILE", help="A multipart file."
)
@click.option("--if-none-match", metavar="ETAG", help="Get the body only if its ETag differs.")
@click.option("--if-modified-since", metavar="TIME", help="Get the body only if it is newer.")
@click.option("-i", "--include", is_flag=True, help="Print the status and headers first.")
@click.option("--get", "wanted", metavar="PATH", help="Print only the value at this path.")
def request(
    url: str,
    path: str | None,
    verb: str | None,
    text: str | None,
    file: str | None,
    body_type: str | None,
    parts: Sequence[str],
    uploads: Sequence[str],
    include: bool,
    wanted: str | None,
    flags: Flags,
    **conditions: Any,
) -> None:
    """Sends one request to URL and prints the response's body.

    PATH takes the place of a saved connection's resource_path.
    """
    body = _build_body(text, file, parts, uploads)
    body_type = body_type or ("multipart" if parts or uploads else None)
    own: dict[str, Any] = {}
    if full_url := is_url(url):
        verb = verb or ("GET" if body is None else "POST")
        if verb.strip().upper() in FIELDS["method"].kind.choices:
            own["method"] = verb
    # Only a connection's own body has its placeholders filled.
    if has_secret := bool(secrets_in(text)):
        own |= {"body": text, "method": verb, "request_format": body_type}
        body = None
    if full_url or has_secret:
        own["resource_path"], path = path, None
    flags = dataclasses.replace(flags, fields={**flags.fields, **without_none(own)})
    with connection_from(url, flags) as connection:
        response = connection.request(verb, path, body=body, body_type=body_type, **conditions)
    if include or (verb or "").upper() == "HEAD":
        _print_head(response)
    elif not response.content or response.status_code >= 300:
        note(f"{response.status_code} {response.reason}")
    if wanted is not None and not response.not_modified:
        _print_value(response, wanted)
    elif response.content:
        _print_content(response)


def _build_body(
    text: str | None, file: str | None, parts: Sequence[str], uploads: Sequence[str]
) -> Any:
    if (text is not None) + (file is not None) + bool(parts or uploads) > 1:
        raise ConfigError("Give one of --body, --body-file, and --form with --form-file.")
    for path in (file, *(upload.partition("=")[2] for upload in uploads)):
        require_local(path, "A file that is sent as it is")
    if file is not None:
        return sys.stdin.buffer.read() if file == "-" else Path(file)
    if not all("=" in pair for pair in (*parts, *uploads)):
        raise ConfigError("--form and --form-file need the form NAME=VALUE.")
    files = [(name, Path(file).expanduser()) for name, file in (u.split("=", 1) for u in uploads)]
    return [*(part.split("=", 1) for part in parts), *files] or text


def _print_head(response: Response) -> None:
    lines = [f"{response.status_code} {response.reason}"]
    for name, value in response.headers.items():
        hidden = holds_credential(name, value, Purpose.SHOW) and "authenticate" not in name.lower()
        lines.append(f"{name}: {MASK if hidden else value}")
    click.echo("\n".join(map(printable, lines)) + "\n")


def _print_value(response: Response, path: str) -> None:
    value = response.get(path, _ABSENT)
    if value is _ABSENT:
        raise ParseError(f"The response from {response.url} has nothing at {path}.")
    _print_text(value if isinstance(value, str) else as_json(value))


def _print_content(response: Response) -> None:
    """A pipe gets the bytes as they came. A terminal gets text with control codes escaped."""
    if not sys.stdout.isatty():
        sys.stdout.flush()
        sys.stdout.buffer.write(response.content)
        return
    try:
        text = response.text
    except ParseError:
        size = counted(len(response.content), "byte")
        note(f"The response isn't text ({size}). Redirect it, or use: rest-connector download")
        return
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        text = msgspec.json.format(text, indent=2)
    _print_text(text.removesuffix("\n"))


def _print_text(text: str) -> None:
    click.echo(printable_lines(text.expandtabs()) if sys.stdout.isatty() else text, color=True)


@connection_command(without=[*ROW_FIELDS, "response_encoding", "max_response_bytes"])
@click.argument("url")
@click.argument("path", required=False)
@click.option("-o", "--output", metavar="PATH", help="The same as PATH.")
@click.option(
    "--overwrite/--no-overwrite",
    default=True,
    help="Replace a file of the same name, or save as 'name (2).pdf'.  [default: overwrite]",
)
def download(url: str, path: str | None, output: str | None, overwrite: bool, flags: Flags) -> None:
    """Saves the response at URL as the file PATH, or into that folder, and prints its path.

    A PATH that ends in a slash is a folder. Without PATH, the working folder is used.
    """
    if path and output:
        raise ConfigError("Give PATH or --output, and not both.")
    if "-" in (path, output):
        raise ConfigError("A download is a file.", hint="To print it, use: rest-connector request")
    with connection_from(url, flags) as connection, showing_progress("Downloading") as progress:
        saved = connection.download(path or output or ".", overwrite=overwrite, progress=progress)
    click.echo(printable(str(saved)))
