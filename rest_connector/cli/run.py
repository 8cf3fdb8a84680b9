"""`rest-connector run`."""

import json
import logging

import click

from rest_connector.cli.options import verbose_option
from rest_connector.cli.output import printable_lines
from rest_connector.errors import PipelineError


@click.command()
@click.argument("file")
@click.option(
    "--only",
    multiple=True,
    metavar="NAME",
    help="Run this table, without its parent or children. Repeat the flag for more.",
)
@click.option("--full-refresh", is_flag=True, help="Forget the watermarks, and reload.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@verbose_option
def run(file: str, only: tuple[str, ...], full_refresh: bool, as_json: bool) -> None:
    """Loads the tables of the pipeline in FILE, side by side.

    A table that fails skips its children, and the others go on. The exit code is 0 if all
    loaded, 1 if any failed, and 2 if the file has mistakes, in which case nothing was sent.

    \b
    rest-connector run shop.toml
    rest-connector run shop.toml --only orders --full-refresh
    """
    from rest_connector.pipeline import Pipeline, RunResult

    def show(result: RunResult) -> None:
        click.echo(json.dumps(result.to_dict()) if as_json else printable_lines(str(result)))

    def name_the_table(record: logging.LogRecord) -> bool:
        if record.threadName in pipeline.tables:
            record.msg, record.args = f"{record.threadName}: {record.getMessage()}", ()
        return True

    pipeline = Pipeline.load(file)
    # The last handler is this command's own.
    logging.getLogger("rest_connector").handlers[-1].addFilter(name_the_table)
    try:
        show(pipeline.run(only or None, full_refresh, progress=not as_json))
    except PipelineError as error:
        show(error.result)
        raise
