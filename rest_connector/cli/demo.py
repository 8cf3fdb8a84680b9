"""`rest-connector demo`."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Iterator

import click
from rich.syntax import Syntax
from rich.text import Text

from rest_connector.cli.options import verbose_option
from rest_connector.cli.output import console, show_frame
from rest_connector.demo.api import SampleApi
from rest_connector.demo.steps import STEPS


@click.command("demo")
@verbose_option
def command() -> None:
    """Starts a sample API on this machine, and shows code at work on it.

    It needs no network or account, and leaves nothing behind.
    """
    out = console()
    with (
        SampleApi() as api,
        tempfile.TemporaryDirectory(prefix="rest-connector-demo-") as folder,
        contextlib.chdir(folder),
        _without_proxy(),
    ):
        out.print(f'A sample API is running at url = "{api.url}"')
        variables = {"url": api.url, "show": functools.partial(show_frame, most_rows=4)}
        for number, step in enumerate(STEPS, 1):
            out.print(Text(f"\n{number}. {step.title}\n", "bold cyan"))
            code = Syntax("", "python", theme="ansi_dark").highlight(step.code)
            for line in code.split():
                out.print(Text("    ") + line if line else "")
            out.print()
            exec(step.code, variables)
    out.print("\nNow try an API of your own: rest-connector read URL")


@contextlib.contextmanager
def _without_proxy() -> Iterator[None]:
    """A company's proxy can't reach this machine's loopback."""
    before = os.environ.get("no_proxy")
    os.environ["no_proxy"] = "127.0.0.1"
    try:
        yield
    finally:
        del os.environ["no_proxy"]
        os.environ.update({} if before is None else {"no_proxy": before})
