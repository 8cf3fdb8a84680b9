"""The `rest-connector` command. A subcommand's module is imported only when it is used."""

import importlib
from typing import Any

import click

from rest_connector.cli.output import reporting_errors
from rest_connector.messages import nearest
from rest_connector.version import VERSION

# Each command's line in the help. A command is the function of its name.
COMMANDS = {
    "read": "Read every row into a table or a file.",
    "write": "Send the rows of a file to an API.",
    "test": "Check a connection or a pipeline, and suggest settings.",
    "connections": "Save, list, show and remove connections.",
    "login": "Give OAuth consent, so that later runs are unattended.",
    "request": "Send one request and print the response.",
    "download": "Save a response as a file.",
    "sync": "Load a database table, and keep it up to date.",
    "push": "Keep an API in step with a file or a query.",
    "init": "Write a pipeline file from an OpenAPI or Postman document.",
    "run": "Run the tables and pushes of a pipeline file.",
    "status": "Show how the last runs of a pipeline or a target went.",
    "settle": "Tell a push whether the API has a key's record.",
    "forget": "Start a push afresh.",
    "ui": "Set up and try connections in a web page.",
    "demo": "See it work on a sample API, with no network or account.",
}
# The commands that aren't in a module of their own name.
_MODULES = {"download": "request", "ui": "serve", "demo": "serve"}
_MODULES |= {"settle": "push", "forget": "push"}


class _Commands(click.Group):
    def main(self, *args: Any, **options: Any) -> Any:
        # On Windows click would expand $, %, ~ and * in URLs, bodies and secrets.
        return super().main(*args, **options, windows_expand_args=False)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"rest_connector.cli.{_MODULES.get(cmd_name, cmd_name)}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            # Click would quote the word, and a URL can hold a credential.
            if not args[0].replace("-", "").isalpha():
                ctx.fail("A command comes first, as in: rest-connector read URL")
            ctx.fail(f"{args[0]} isn't a command.{nearest(args[0], COMMANDS)}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        with reporting_errors(ctx):
            return super().invoke(ctx)


@click.group(
    "rest-connector",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(VERSION, message="rest-connector %(version)s")
def main() -> None:
    """Reads any REST API into complete, exact tables, and writes rows back once."""
