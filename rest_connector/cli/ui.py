"""`rest-connector ui`."""

import contextlib
import importlib.util
import threading
import webbrowser

import click

from rest_connector.cli.options import verbose_option
from rest_connector.cli.output import note
from rest_connector.errors import ConfigError
from rest_connector.messages import listed


@click.command("ui")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="NUMBER",
    help="The port on 127.0.0.1.  [default: any free one]",
)
@click.option("--no-browser", is_flag=True, help="Print the link, and don't open it.")
@verbose_option
def command(port: int, no_browser: bool) -> None:
    """Serves a page on this machine to build, test and save connections, until Ctrl-C.

    The printed link holds a token that is new on each start. Whoever has it can use your saved
    connections, so keep it to yourself.
    """
    if missing := [name for name in ("flask", "waitress") if not importlib.util.find_spec(name)]:
        raise ConfigError(
            f"The page needs {listed(missing, 'and')}.",
            hint='Install the extra ui: pip install ".[ui]" in a clone.',
        )
    from rest_connector.web import PageServer

    with PageServer(port) as server, contextlib.suppress(KeyboardInterrupt):
        click.echo(server.link)
        note("The page is served at this link until you press Ctrl-C.")
        if not no_browser:
            # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=(server.link,), daemon=True).start()
        server.wait()
