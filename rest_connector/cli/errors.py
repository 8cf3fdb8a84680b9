"""How a command ends: a few lines on stderr, and an exit code that a script can act on."""

import contextlib
import enum
import os
import re
import signal
import sys
import threading
from collections.abc import Iterator
from typing import NoReturn

from rest_connector import errors
from rest_connector.cli.notes import note
from rest_connector.config import FIELDS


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


_CODES = {
    errors.ConfigError: Exit.USAGE,
    errors.RequestError: Exit.REQUEST,
    errors.IncompleteReadError: Exit.INCOMPLETE,
    errors.ParseError: Exit.UNPARSABLE,
    errors.WriteError: Exit.NOT_ACCEPTED,
}


class _Terminated(KeyboardInterrupt):
    """A scheduler's SIGTERM, which cleans up and reports as Ctrl-C does."""


def fail(message: str, code: Exit) -> NoReturn:
    note(f"Error: {message}")
    if flags := _flags_named(message):
        note(f"On the command line: {', '.join(flags)}")
    sys.exit(code)


@contextlib.contextmanager
def reported() -> Iterator[None]:
    """Ends the program without a traceback. Every command runs inside this."""
    try:
        with _sigterm_interrupts():
            yield
            if sys.stdout:  # A scheduler may start the program without one.
                sys.stdout.flush()
    except errors.RestConnectorError as error:
        codes = (code for kind, code in _CODES.items() if isinstance(error, kind))
        fail(str(error), next(codes, Exit.FAILED))
    except KeyboardInterrupt as interrupt:
        note("\n".join(["Interrupted.", *getattr(interrupt, "__notes__", [])]))
        sys.exit(Exit.TERMINATED if isinstance(interrupt, _Terminated) else Exit.INTERRUPTED)
    except BrokenPipeError:
        _discard_stdout()
        sys.exit(Exit.BROKEN_PIPE)
    except OSError as error:
        _discard_stdout()
        place = f": {error.filename}" if error.filename else ""
        fail(f"{error.strerror or error}{place}.", Exit.FAILED)


def flag_of(field: str) -> str:
    return f"--{field.replace('_', '-')}"


def _flags_named(message: str) -> list[str]:
    """The flags for the fields that a message names. A plain word counts only before `=`."""
    names = re.findall(r"(?<![\w?&/.-])([a-z]+(?:_[a-z]+)+\b|[a-z]+(?==))", message)
    return [flag_of(name) for name in dict.fromkeys(names) if name in FIELDS]


def _discard_stdout() -> None:
    """What can't be flushed now would fail again, noisily, as Python exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextlib.contextmanager
def _sigterm_interrupts() -> Iterator[None]:
    def interrupt(*_: object) -> NoReturn:
        raise _Terminated

    with contextlib.ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            undo.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, interrupt))
        yield
