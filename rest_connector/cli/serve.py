"""`rest-connector ui` and `demo`, which each start a server on this machine."""

import contextlib
import functools
import importlib.util
import os
import tempfile
import textwrap
import threading
import time
import webbrowser
from unittest import mock

import click
from rich.syntax import Syntax
from rich.text import Text

from rest_connector.cli.options import verbose_option
from rest_connector.cli.output import console, note, show_frame
from rest_connector.demo.api import SampleApi
from rest_connector.demo.steps import STEPS
from rest_connector.errors import ConfigError
from rest_connector.messages import install_hint, listed


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="NUMBER",
    help="The port on 127.0.0.1.  [default: any free one]",
)
@click.option("--no-browser", is_flag=True, help="Print the link, and don't open it.")
@verbose_option
def ui(port: int, no_browser: bool) -> None:
    """Serves a page on this machine to build, test and save connections, until Ctrl-C.

    The printed link holds a token that is new on each start. Whoever has it can use your saved
    connections, so keep it to yourself.
    """
    if missing := [name for name in ("flask", "waitress") if not importlib.util.find_spec(name)]:
        raise ConfigError(
            f"The page needs {listed(missing, 'and')}.",
            hint=install_hint("ui"),
        )
    from rest_connector.web.server import PageServer

    with PageServer(port) as server, contextlib.suppress(KeyboardInterrupt):
        click.echo(server.link)
        note("The page is served at this link until you press Ctrl-C.")
        if not no_browser:
            # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=(server.link,), daemon=True).start()
        server.wait()


@click.command()
@click.option("--serve", is_flag=True, help="Only print the API's URL, and serve until Ctrl-C.")
@verbose_option
def demo(serve: bool) -> None:
    """Starts a sample API on this machine, and shows code at work on it.

    It needs no network or account, and leaves nothing behind.
    """
    with SampleApi() as api:
        if not serve:
            _run_steps(api.url)
            return
        with contextlib.suppress(KeyboardInterrupt):
            click.echo(api.url)
            while True:
                time.sleep(3600)


def _run_steps(url: str) -> None:
    out = console()
    with (
        tempfile.TemporaryDirectory(prefix="rest-connector-demo-") as folder,
        contextlib.chdir(folder),
        # A company's proxy can't reach this machine's loopback.
        mock.patch.dict(os.environ, no_proxy="127.0.0.1"),
    ):
        out.print(f'A sample API is running at url = "{url}"')
        variables = {"url": url, "show": functools.partial(show_frame, most_rows=4)}
        for number, (title, source) in enumerate(STEPS.items(), 1):
            code = textwrap.dedent(source).strip()
            out.print(Text(f"\n{number}. {title}\n", "bold cyan"))
            for line in Syntax("", "python", theme="ansi_dark").highlight(code).split():
                out.print(Text("    ") + line if line else "")
            out.print()
            exec(code, variables)
    out.print("\nNow try an API of your own: rest-connector read URL")
