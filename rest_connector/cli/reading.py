"""The flags for the arguments of a read, which `read` and `sync` share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import click

from rest_connector.errors import ConfigError

_OPTIONS = [
    click.option("-n", "--limit", type=click.IntRange(0), metavar="N", help="Stop after N rows."),
    click.option(
        "--for-each",
        metavar="FILE",
        help="Read once for each row of FILE, filling {{column}} in the path, parameters and "
        "body. A .txt file has a URL or a value on each line.",
    ),
    click.option(
        "--dtype",
        "--dtypes",
        "dtypes",
        multiple=True,
        metavar="COLUMN=TYPE",
        help="Convert a column, as in created=datetime or zip=string. Repeat the flag for more.",
    ),
    click.option(
        "--explode", multiple=True, metavar="COLUMN", help="Give a row for each item of this list."
    ),
]


def read_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the flags. The function receives `arguments`, ready for `read(**arguments)`."""

    @functools.wraps(function)
    def run(
        limit: int | None,
        for_each: str | None,
        dtypes: Sequence[str],
        explode: Sequence[str],
        **values: Any,
    ) -> Any:
        arguments = {
            "limit": limit,
            "dtypes": dict(map(column_and_type, dtypes)) or None,
            "for_each": None if for_each is None else _parents(for_each),
            "explode": list(explode) or None,
        }
        given = {name: value for name, value in arguments.items() if value is not None}
        return function(arguments=given, **values)

    for option in reversed(_OPTIONS):
        option(run)
    return run


def column_and_type(text: str) -> tuple[str, str]:
    column, _, dtype = text.rpartition("=")
    if not column.strip() or not dtype.strip():
        raise ConfigError(f"--dtype needs the form COLUMN=TYPE, which {text!r} lacks.")
    return column.strip(), dtype.strip()


def _parents(path: str) -> Any:
    from rest_connector.files.read import parents_in

    return parents_in(path)
