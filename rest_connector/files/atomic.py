"""Files that appear whole or not at all."""

import contextlib
import itertools
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from rest_connector.errors import ConfigError, RestConnectorError
from rest_connector.files.names import split_extension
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


class Arrival:
    def __init__(self, folder: Path, temporary: Path, file: IO[bytes]) -> None:
        self._folder, self._temporary, self.file = folder, temporary, file

    def keep(self, name: str, *, overwrite: bool) -> Path:
        """Gives the file its name. A link of that name is replaced, never followed."""
        final = self._folder / name
        with _explained(final):
            self.file.flush()
            os.fsync(self.file.fileno())
            self.file.close()
            self._folder.mkdir(parents=True, exist_ok=True)
            if overwrite and not final.is_dir():
                if final.is_file() and not final.is_symlink():
                    shutil.copymode(final, self._temporary)
                return self._temporary.replace(final)
            stem, extension = split_extension(name)
            numbered = (self._folder / f"{stem} ({n}){extension}" for n in itertools.count(2))
            return next(filter(self._claim, itertools.chain([final], numbered)))

    def _claim(self, path: Path) -> bool:
        """Takes the name only if it is free, in one step."""
        try:
            try:
                os.link(self._temporary, path)
            except FileExistsError:
                raise
            except OSError:
                # Some file systems have no hard links.
                path.touch(exist_ok=False)
                self._temporary.replace(path)
        except FileExistsError:
            return False
        return True


@contextlib.contextmanager
def arriving(folder: Path) -> Iterator[Arrival]:
    """Unless `keep` is called, nothing is left: not even a folder is made."""
    with _explained(folder):
        nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
        temporary = nearest / f".download.{secrets.token_hex(6)}.part"
        file = temporary.open("x+b")
    try:
        yield Arrival(folder, temporary, file)
    except OSError as problem:
        raise _unwritable(folder, problem) from None
    finally:
        with contextlib.suppress(OSError):
            file.close()
        temporary.unlink(missing_ok=True)


@contextlib.contextmanager
def _explained(place: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as problem:
        raise _unwritable(place, problem) from None


def _unwritable(place: Path, problem: Exception) -> ConfigError:
    why = getattr(problem, "strerror", None) or problem
    return ConfigError(f"{printable(str(place))} can't be written: {why}.")
