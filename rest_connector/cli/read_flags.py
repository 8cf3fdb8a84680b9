"""The flags that are arguments of a read, which `read`, `sync` and `test` share, or of a sync."""

import functools
import sys
from collections.abc import Callable, Collection
from typing import Any

import click

from rest_connector.cli.options import parse_pair_flags, without_none
from rest_connector.cli.output import flag_of
from rest_connector.config.read_arguments import ARGUMENTS, Argument, parse_arguments
from rest_connector.config.sync_arguments import SYNC_ARGUMENTS
from rest_connector.connection import Connection
from rest_connector.errors import ConfigError

Function = Callable[..., Any]
_SHORT_FORMS = {"dtypes": ["--dtype"], "primary_key": ["-k"]}
_REPEATED = ("names", "mapping")


def argument_options(declared: Collection[Argument]) -> Callable[[Function], Function]:
    """Adds a flag for each. The function receives `arguments`, for `read(**arguments)`."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def run(**values: Any) -> Any:
            given = {one.name: _joined(one, values.pop(one.name)) for one in declared}
            return function(
                arguments=parse_arguments(given, {one.name: one for one in declared}), **values
            )

        for argument in reversed(list(declared)):
            _option(argument)(run)
        return run

    return decorate


def read_options(function: Function) -> Function:
    """`argument_options` for every argument, with --limit, and --for-each for `with_parents`."""

    @click.option("-n", "--limit", type=click.IntRange(0), metavar="N", help="Stop after N rows.")
    @click.option(
        "--for-each",
        metavar="FILE",
        help="Read once for each row of FILE, filling {{column}} in the path, parameters and "
        "body. A plain list of ids will do, a .txt file has a URL or a value on each line, and - "
        "is standard input.",
    )
    @argument_options(ARGUMENTS.values())
    @functools.wraps(function)
    def run(
        limit: int | None, for_each: str | None, arguments: dict[str, Any], **values: Any
    ) -> Any:
        own = {"limit": limit, "for_each": for_each}
        return function(arguments=without_none(arguments | own), **values)

    return run


def with_parents(arguments: dict[str, Any], connection: Connection) -> dict[str, Any]:
    """Reads the file of --for-each. It takes the placeholders to tell a header from a value."""
    if (file := arguments.get("for_each")) is None:
        return arguments
    from rest_connector.files.parents import read_parents

    source = sys.stdin.buffer if file == "-" else file
    return arguments | {"for_each": read_parents(source, connection)}


def sync_options(function: Function) -> Function:
    """Adds a flag for each argument of a sync. The function receives those that were given."""

    @functools.wraps(function)
    def run(**values: Any) -> Any:
        for name in SYNC_ARGUMENTS:
            if values[name] in (None, ()):
                del values[name]
        return function(**values)

    for argument in reversed(SYNC_ARGUMENTS.values()):
        _option(argument)(run)
    return run


def _flags(argument: Argument) -> list[str]:
    return [*_SHORT_FORMS.get(argument.name, ()), flag_of(argument.name)]


def _option(argument: Argument) -> Callable[[Function], Function]:
    names, kind = [*_flags(argument), argument.name], argument.kind.name
    if kind == "flag":
        return click.option(*names, is_flag=True, help=argument.help)
    text = argument.help + (" Repeat the flag for more." if kind in _REPEATED else "")
    return click.option(*names, metavar=argument.metavar, multiple=kind in _REPEATED, help=text)


def _joined(argument: Argument, value: Any) -> Any:
    if argument.kind.name == "mapping":
        return parse_pair_flags(value, _flags(argument)[0], argument.metavar)
    if argument.kind.name != "names":
        return value
    # As from a variable that isn't set. Ignoring it would give columns that weren't wanted.
    if not all(map(str.strip, value)):
        raise ConfigError(f"{flag_of(argument.name)} names no column.")
    return "\n".join(value)
