"""`rest-connector download`."""

import click

from rest_connector.cli.notes import showing_progress
from rest_connector.cli.options import Flags, connection_command, connection_from
from rest_connector.config import FIELDS
from rest_connector.errors import ConfigError
from rest_connector.messages import printable

# These shape rows, which a download doesn't have.
ABOUT_ROWS = [
    name
    for name, field in FIELDS.items()
    if field.group in ("Response", "Paging", "Sending")
    and name not in ("response_format", "response_encoding", "request_format", "idempotency_header")
]


@connection_command("download", without=[*ABOUT_ROWS, "response_encoding", "max_response_bytes"])
@click.argument("address")
@click.argument("path", required=False)
@click.option("-o", "--output", metavar="PATH", help="The same as PATH.")
@click.option(
    "--overwrite/--no-overwrite",
    default=True,
    help="Replace a file of the same name, or save as 'name (2).pdf'.  [default: overwrite]",
)
def command(
    address: str, path: str | None, output: str | None, overwrite: bool, flags: Flags
) -> None:
    """Saves the response at ADDRESS as the file PATH, or into that folder, and prints its path.

    A PATH that ends in a slash is a folder. Without PATH, the working folder is used.
    """
    if path and output:
        raise ConfigError("Give PATH or --output, and not both.")
    if "-" in (path, output):
        raise ConfigError("A download is a file. To print a response, use: rest-connector request")
    with connection_from(address, flags) as connection, showing_progress("Downloading") as progress:
        saved = connection.download(path or output or ".", overwrite=overwrite, progress=progress)
    click.echo(printable(str(saved)))
