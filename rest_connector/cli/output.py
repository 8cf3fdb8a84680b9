"""What the commands print: tables on stdout; notes, errors, the log and progress on stderr.

Control characters are escaped, so that a server's text can't drive the terminal. An error shows
settings as flags, and ends the program with an exit code.
"""

from __future__ import annotations

import contextlib
import decimal
import enum
import logging
import os
import shlex
import shutil
import signal
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import click
import msgspec
from rich.cells import cell_len, set_cell_size

from rest_connector import errors
from rest_connector.config.validation import SECRET_SOURCES
from rest_connector.messages import counted, listed, printable
from rest_connector.params import format_value
from rest_connector.progress import OnProgress
from rest_connector.progress_bar import progress_bar

if TYPE_CHECKING:
    import pandas as pd
    from rich.console import Console

MOST_ROWS = 20
_WIDEST_TEXT = 36
_GAP = "  "
_JSON = msgspec.json.Encoder(decimal_format="number", enc_hook=str)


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


def note(text: str) -> None:
    """Writes lines to stderr, with control characters escaped."""
    sys.stderr.write("".join(f"{printable(line)}\n" for line in text.split("\n")))
    sys.stderr.flush()


class _StderrHandler(logging.Handler):
    def __init__(self, style: errors.SettingStyle) -> None:
        super().__init__()
        self._style = style

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        with contextlib.suppress(OSError):
            note(prefix + errors.logged_message(record, self._style))


@contextlib.contextmanager
def showing_log(verbose: bool) -> Iterator[None]:
    """Warnings, such as long waits, always show. `verbose` adds each request and decision."""
    logger = logging.getLogger("rest_connector")
    handler = _StderrHandler(flag_style(click.get_current_context()))
    level = logger.level
    logger.setLevel(logging.DEBUG if verbose else logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def showing_progress(doing: str) -> contextlib.AbstractContextManager[OnProgress | None]:
    """Gives an operation's `progress` argument: a line that later vanishes, on a terminal only."""
    return progress_bar(doing, keep=False) if sys.stderr.isatty() else contextlib.nullcontext()


def printable_lines(text: str) -> str:
    """Escapes every control character but the line breaks."""
    return "\n".join(map(printable, text.replace("\r\n", "\n").split("\n")))


def console() -> Console:
    """Standard output, with no markup, emoji codes or highlighting read into the text."""
    from rich.console import Console

    class PipeAwareConsole(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError

    stream: Any = sys.stdout
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="backslashreplace")
    return PipeAwareConsole(markup=False, emoji=False, highlight=False, soft_wrap=True)


def show_frame(frame: pd.DataFrame, *, most_rows: int = MOST_ROWS) -> None:
    """Prints the first rows of the columns that fit the terminal, and names the other columns."""
    import pandas as pd

    columns = {
        str(name): [None if v is pd.NA or v is pd.NaT else v for v in series.tolist()]
        for name, series in frame.head(most_rows).items()
    }
    out = console()
    room = shutil.get_terminal_size((120, 24)).columns
    laid_out: list[list[str]] = []
    for name, values in columns.items():
        cells = _format_column(name, values)
        room -= cell_len(cells[0]) + (len(_GAP) if laid_out else 0)
        if room < 0 and laid_out:
            break
        laid_out.append(cells)
    lines = [_GAP.join(cells).rstrip() for cells in zip(*laid_out, strict=True)]
    for place, line in enumerate(lines):
        out.print(line, style="" if place else "bold")
    rows, shown = len(frame), max(len(lines) - 1, 0)
    size = f"{counted(rows, 'row')}, {counted(len(columns), 'column')}"
    out.print(size + (f"; the first {shown} shown" if 0 < shown < rows else ""), style="dim")
    if hidden := list(columns)[len(laid_out) :]:
        out.print(f"No room for {listed(map(printable, hidden), 'and')}", style="dim")


def _format_column(name: str, values: Sequence[Any]) -> list[str]:
    """The name and the cells, all of one width. Only text is ever cut short."""
    numeric = all(type(v) in (int, float, decimal.Decimal, type(None)) for v in values)
    cells = [_format_cell(value) if numeric else _shorten(_format_cell(value)) for value in values]
    cells.insert(0, _shorten(printable(name)))
    width = max(map(cell_len, cells))
    if numeric:
        return [" " * (width - cell_len(cell)) + cell for cell in cells]
    return [set_cell_size(cell, width) for cell in cells]


def _format_cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, decimal.Decimal):
        return format(value, "f")
    nested = isinstance(value, Mapping | list | tuple | set | bytes)
    text = _JSON.encode(value).decode() if nested else format_value(value)
    return printable(text[:400])


def _shorten(text: str) -> str:
    return text if cell_len(text) <= _WIDEST_TEXT else set_cell_size(text, _WIDEST_TEXT - 1) + "…"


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
    except MemoryError as error:  # Arrow's and NumPy's are subclasses.
        note("\n".join(["Error: There isn't enough memory.", *getattr(error, "__notes__", [])]))
        sys.exit(Exit.FAILED)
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
