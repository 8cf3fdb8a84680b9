"""Files that appear whole or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from rest_connector.errors import ConfigError, RestConnectorError
from rest_connector.messages import printable


@contextlib.contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file under a temporary name, which becomes `path` if the block ends without an error.

    A place that can't be written is refused on entry, before any work is done. The folder must
    exist. A file that is replaced keeps its permissions, and a link stays a link.
    """
    given = Path(os.path.expanduser(path))
    shown = printable(os.fspath(path))
    final = Path(os.path.realpath(given))
    temporary = final.parent / f".{final.name[:40]}.{secrets.token_hex(6)}.part"
    with contextlib.ExitStack() as cleanup:
        try:
            if given.is_dir() or os.fspath(path).endswith(("/", os.sep)):
                raise ConfigError(f"{shown} is a folder. Give the name of a file.")
            # A pipe or a device can't be replaced, only written to.
            in_place = given.exists() and not given.is_file()
            file = cleanup.enter_context(given.open("wb") if in_place else _new(temporary, final))
        except FileNotFoundError:
            raise ConfigError(f"{shown} can't be written: its folder doesn't exist.") from None
        except (OSError, ValueError) as error:
            raise ConfigError(f"{shown} can't be written: {_reason(error)}.") from None
        try:
            yield file
            file.flush()
            if not in_place:
                os.fsync(file.fileno())
                file.close()
                temporary.replace(final)
        except OSError as error:
            with contextlib.suppress(OSError):
                file.close()
            if isinstance(error, BrokenPipeError):
                raise
            raise RestConnectorError(f"{shown} wasn't written: {_reason(error)}.") from None


def read_text(path: str | os.PathLike[str], *, called: str | None = None) -> str:
    """A small UTF-8 file that the user names. `called` stands for the path in a message."""
    try:
        return Path(os.path.expanduser(path)).read_text("utf-8-sig")
    except (OSError, ValueError) as error:
        reason = "it isn't UTF-8 text" if isinstance(error, UnicodeError) else _reason(error)
        shown = called or printable(os.fspath(path))
        raise ConfigError(f"{shown} can't be read: {reason}.") from None


@contextlib.contextmanager
def _new(temporary: Path, replacing: Path) -> Iterator[IO[bytes]]:
    file = temporary.open("xb")
    try:
        with file:
            # Before the first byte, so that a private file's successor is never open to others.
            with contextlib.suppress(OSError):
                shutil.copymode(replacing, temporary)
            yield file
    finally:
        temporary.unlink(missing_ok=True)


def _reason(error: Exception) -> str:
    reason = getattr(error, "strerror", None) or str(error)
    return reason[:1].lower() + reason[1:]
