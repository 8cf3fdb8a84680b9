"""`rest-connector init`."""

import re
from pathlib import Path

import click

from rest_connector import urls
from rest_connector.cli.options import Flags, connection_command, connection_from
from rest_connector.cli.output import note
from rest_connector.errors import ConfigError
from rest_connector.files.atomic import describe_os_error, is_file, whole_file
from rest_connector.files.objects import public
from rest_connector.messages import counted, printable
from rest_connector.pipeline.init import draft
from rest_connector.pipeline.init.source import parse
from rest_connector.sync.destinations import parse_target
from rest_connector.templates import PLACEHOLDER


@connection_command(without=["base_url"])
@click.argument("source")
@click.option("-o", "--output", required=True, metavar="FILE", help="The pipeline file to write.")
@click.option("--target", metavar="URL", help="The database.  [default: a SQLite file beside FILE]")
@click.option("--base-url", metavar="URL", help="The API's URL, in place of the document's.")
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
def init(
    source: str,
    output: str,
    target: str | None,
    base_url: str | None,
    overwrite: bool,
    flags: Flags,
) -> None:
    """Writes a pipeline file from an OpenAPI document or a Postman collection.

    SOURCE is a file or a URL, in JSON or YAML. The connection's flags serve only to fetch it.

    \b
    rest-connector init openapi.yaml -o shop.toml --target duckdb:///shop.duckdb
    """
    if not overwrite and is_file(output):
        raise ConfigError(
            f"{printable(public(output))} exists.", hint="Pass --overwrite to replace it."
        )
    if base_url:
        urls.split_url(base_url)
    if target and not PLACEHOLDER.search(target):
        parse_target(target)
    with whole_file(output) as file:
        content, url = _load(source, flags)
        drafted = draft(parse(content), url, Path(public(output)).stem, target, base_url)
        _list("Left out:", drafted.left_out)
        if not drafted.tables:
            raise ConfigError("The document gives no table, so nothing was written.")
        file.write(drafted.toml.encode())
    output = public(output)
    note(f"Wrote {counted(len(drafted.tables), 'table')} to {output}: {', '.join(drafted.tables)}")
    _list("Before the first run:", drafted.to_do)


def _load(source: str, flags: Flags) -> tuple[bytes, str]:
    """The document, and the URL that it came from."""
    if re.match("https?://", source, re.I):
        with connection_from(source, flags) as connection:
            response = connection.request()
        return response.content, response.url
    if flags.fields:
        raise ConfigError(f"{next(iter(flags.fields))} applies only when SOURCE is a URL.")
    try:
        return Path(source).expanduser().read_bytes(), ""
    except OSError as error:
        raise ConfigError(f"SOURCE can't be read: {describe_os_error(error)}.") from None


def _list(heading: str, lines: list[str]) -> None:
    if lines:
        note("\n  ".join([heading, *lines]))
