"""`rest-connector download`."""

import click

from rest_connector.cli.options import ROW_FIELDS, Flags, connection_command, connection_from
from rest_connector.cli.output import showing_progress
from rest_connector.errors import ConfigError
from rest_connector.messages import printable


@connection_command("download", without=[*ROW_FIELDS, "response_encoding", "max_response_bytes"])
@click.argument("url")
@click.argument("path", required=False)
@click.option("-o", "--output", metavar="PATH", help="The same as PATH.")
@click.option(
    "--overwrite/--no-overwrite",
    default=True,
    help="Replace a file of the same name, or save as 'name (2).pdf'.  [default: overwrite]",
)
def command(url: str, path: str | None, output: str | None, overwrite: bool, flags: Flags) -> None:
    """Saves the response at URL as the file PATH, or into that folder, and prints its path.

    A PATH that ends in a slash is a folder. Without PATH, the working folder is used.
    """
    if path and output:
        raise ConfigError("Give PATH or --output, and not both.")
    if "-" in (path, output):
        raise ConfigError(
            "A download is a file.", hint="To print a response, use: rest-connector request"
        )
    with connection_from(url, flags) as connection, showing_progress("Downloading") as progress:
        saved = connection.download(path or output or ".", overwrite=overwrite, progress=progress)
    click.echo(printable(str(saved)))
