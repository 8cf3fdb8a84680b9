"""`rest-connector login`."""

import click

from rest_connector.cli.options import Flags, connection_command, connection_from
from rest_connector.cli.output import note


@connection_command()
@click.argument("name")
@click.option(
    "--wait",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="How long to wait for consent.  [default: 300, or until a device code expires]",
)
def login(name: str, wait: float | None, flags: Flags) -> None:
    """Asks for OAuth consent once, and stores the refresh token for later runs.

    NAME is a saved connection, or a URL beside --refresh-token-file. Its grant is
    authorization_code, which opens a browser, or device_code, which prints a code.

    \b
    rest-connector login orders
    """
    with connection_from(name, flags) as connection:
        connection.login(timeout=wait)
    note("Logged in. The refresh token is stored.")
