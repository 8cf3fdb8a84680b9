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
    help="Run only this table or push. Repeat the flag for more.",
)
@click.option("--full-refresh", is_flag=True, help="Forget the tables' watermarks, and reload.")
@click.option("--dry-run", is_flag=True, help="Load and send nothing, and show each push's plan.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@verbose_option
def run(file: str, only: tuple[str, ...], full_refresh: bool, dry_run: bool, as_json: bool) -> None:
    """Loads the tables of the pipeline in FILE side by side, and then runs its pushes.

    A table that fails skips its children and all pushes, and the other tables go on. The exit
    code is 0 if all went well, 1 if not, and 2 if the file has mistakes or names a secret
    or file that is missing, in which case nothing was sent.

    \b
    rest-connector run shop.toml
    rest-connector run shop.toml --only orders --full-refresh
    """
    from rest_connector.pipeline import Pipeline, RunResult

    def show(result: RunResult) -> None:
        click.echo(json.dumps(result.to_dict()) if as_json else printable_lines(str(result)))

    def name_the_table(record: logging.LogRecord) -> bool:
        if record.threadName in names:
            record.msg, record.args = f"{record.threadName}: {record.getMessage()}", ()
        return True

    pipeline = Pipeline.load(file)
    names = {*pipeline.tables, *pipeline.pushes}
    # The last handler is this command's own.
    logging.getLogger("rest_connector").handlers[-1].addFilter(name_the_table)
    try:
        result = pipeline.run(only or None, full_refresh, dry_run=dry_run, progress=not as_json)
    except PipelineError as error:
        show(error.result)
        raise
    show(result)
    if not result.ok:
        raise PipelineError("Not every row was accepted.", result=result)
