"""Turns an error into a few lines on stderr, with settings shown as flags, and an exit code."""

import contextlib
import enum
import os
import shlex
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any, NoReturn

import click

from rest_connector import errors
from rest_connector.cli.output import note
from rest_connector.config.validation import SECRET_SOURCES


class Exit(enum.IntEnum):
    FAILED = 1
    USAGE = 2
    REQUEST = 3
    INCOMPLETE = 4
    UNPARSABLE = 5
    NOT_ACCEPTED = 6
    # As a shell reports them: 128 and the signal's number.
    INTERRUPTED = 130
    BROKEN_PIPE = 141
    TERMINATED = 143


# Settings that a hint shows by another flag than the one of their own name.
_USUAL_FLAGS = {"headers": "-H", "query_params": "-p", "params": "-p", "dtypes": "--dtype"}
_CODES = {
    errors.ConfigError: Exit.USAGE,
    errors.RequestError: Exit.REQUEST,
    errors.IncompleteReadError: Exit.INCOMPLETE,
    errors.ParseError: Exit.UNPARSABLE,
    errors.WriteError: Exit.NOT_ACCEPTED,
}


class _Terminated(KeyboardInterrupt):
    """A scheduler's SIGTERM, which cleans up and reports as Ctrl-C does."""


@contextlib.contextmanager
def reporting_errors(ctx: click.Context) -> Iterator[None]:
    """Ends the program without a traceback. `ctx` is that of the top command."""
    try:
        with contextlib.ExitStack() as undo:
            if threading.current_thread() is threading.main_thread():
                before = signal.signal(signal.SIGTERM, _terminate)
                undo.callback(signal.signal, signal.SIGTERM, before)
            yield
            if sys.stdout:  # A scheduler may start the program without one.
                sys.stdout.flush()
    except errors.RestConnectorError as error:
        codes = (code for kind, code in _CODES.items() if isinstance(error, kind))
        note(f"Error: {_describe(error, flag_style(ctx))}")
        sys.exit(next(codes, Exit.FAILED))
    except KeyboardInterrupt as interrupt:
        note("\n".join(["Interrupted.", *getattr(interrupt, "__notes__", [])]))
        sys.exit(Exit.TERMINATED if isinstance(interrupt, _Terminated) else Exit.INTERRUPTED)
    except BrokenPipeError:
        _discard_stdout()
        sys.exit(Exit.BROKEN_PIPE)
    except OSError as error:
        _discard_stdout()
        place = f": {error.filename}" if error.filename else ""
        note(f"Error: {error.strerror or error}{place}.")
        sys.exit(Exit.FAILED)


def flag_of(field: str) -> str:
    return f"--{field.replace('_', '-')}"


def flag_style(ctx: click.Context) -> errors.SettingStyle:
    """Shows a setting as a flag of the running command, as in --first-page 0, or as a keyword."""
    command = ctx.command
    if isinstance(command, click.Group):
        command = command.get_command(ctx, ctx.invoked_subcommand or "") or command
    commands = command.commands.values() if isinstance(command, click.Group) else [command]
    params = [param for one in commands for param in one.params]
    options = {flag: one for one in params if isinstance(one, click.Option) for flag in one.opts}

    def as_flag(name: str, value: Any) -> str:
        flag = _USUAL_FLAGS.get(name, flag_of(name))
        if (option := options.get(flag)) is None:
            return errors.as_keyword(name, value)
        if option.is_flag and value is False:
            return next(iter(option.secondary_opts), f"no {flag}")
        return flag if value is None or option.is_flag else f"{flag} {shlex.quote(str(value))}"

    return as_flag


def _describe(error: errors.RestConnectorError, as_flag: errors.SettingStyle) -> str:
    text = error.message(as_flag)
    # A problem names its field by the keyword, so the flags follow on a line of their own.
    fields = list(error.problems) if isinstance(error, errors.ConfigError) else []
    fields += SECRET_SOURCES if "secret" in fields else ()
    flags = [flag for name in dict.fromkeys(fields) if (flag := as_flag(name, None)) != name]
    return f"{text}\nOn the command line: {', '.join(flags)}" if flags else text


def _discard_stdout() -> None:
    """What can't be flushed now would fail again, noisily, as Python exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _terminate(*_: object) -> NoReturn:
    raise _Terminated
