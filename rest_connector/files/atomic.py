"""Writes files that appear whole or not at all.

A `PendingFile` is a temporary file that gets its name once it is complete. Use `whole_file`
where the name is known from the start, and `pending_file` where it comes later, as in a download.
"""

import contextlib
import io
import itertools
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from rest_connector.errors import ConfigError, RestConnectorError
from rest_connector.files.names import split_extension
from rest_connector.files.objects import StoredObject, is_object, public, with_ending
from rest_connector.files.temporary import TemporaryFile
from rest_connector.messages import printable


class PendingFile:
    def __init__(self, folder: Path, replacing: Path | None = None) -> None:
        """`folder` is made only by `keep`, so that a failure leaves nothing behind."""
        existing = next(place for place in (folder, *folder.absolute().parents) if place.exists())
        label = replacing.name[:40] if replacing else "download"
        self._folder, self._temporary = folder, TemporaryFile(existing, label)
        self.file, self._path = self._temporary.file, self._temporary.path
        if replacing:
            # Before the first byte, so that private content is never readable by others.
            with contextlib.suppress(OSError):
                self._temporary.copy_mode(replacing)

    def rename(self, final: Path) -> Path:
        self._temporary.finish()
        return self._path.replace(final)

    def keep(self, name: str, *, overwrite: bool) -> Path:
        """Names the file, with a number if the name is taken. A link is never followed."""
        final = self._folder / name
        with _explain_failure(final, ValueError):
            self._folder.mkdir(parents=True, exist_ok=True)
            if overwrite and not final.is_dir():
                if final.is_file() and not final.is_symlink():
                    self._temporary.copy_mode(final)
                return self.rename(final)
            self._temporary.finish()
            stem, extension = split_extension(name)
            numbered = (self._folder / f"{stem} ({n}){extension}" for n in itertools.count(2))
            return next(filter(self._claim, itertools.chain([final], numbered)))

    def close(self) -> None:
        self._temporary.close()

    def _claim(self, path: Path) -> bool:
        """Takes the name only if it is free, in one step."""
        try:
            try:
                os.link(self._path, path)
            except OSError:
                # Some file systems have no hard links. A name that is taken fails here too.
                path.touch(exist_ok=False)
                self._path.replace(path)
        except FileExistsError:
            return False
        return True


class PendingObject:
    """As a `PendingFile`, for the URL of a folder on object storage."""

    def __init__(self, folder: str, file: IO[bytes]) -> None:
        self._folder, self.file = folder, file

    def keep(self, name: str, *, overwrite: bool) -> str:
        stem, extension = split_extension(name)
        numbered = (f"{stem} ({n}){extension}" for n in itertools.count(2))
        urls = (with_ending(self._folder, each) for each in itertools.chain([name], numbered))
        free = (None, "file") if overwrite else (None,)
        url = next(url for url in urls if StoredObject(url).kind() in free)
        StoredObject(url).upload(self.file)
        return public(url)


@contextlib.contextmanager
def pending_file(folder: Path | str) -> Iterator[PendingFile | PendingObject]:
    """A file that is deleted unless its `keep` is called. A `folder` that is text is a URL."""
    if isinstance(folder, str):
        with _explain_failure(public(folder)), tempfile.TemporaryFile() as file:
            yield PendingObject(folder, file)
        return
    with _explain_failure(folder, ValueError):
        pending = PendingFile(folder)
    with _explain_failure(folder), contextlib.closing(pending):
        yield pending


@contextlib.contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file that becomes `path` if the block ends without an error.

    A place that can't be written is refused on entry, before any work is done. The folder must
    exist. A file that is replaced keeps its permissions, and a link stays a link.
    """
    if is_object(path):
        with StoredObject(path).writing() as content:
            yield content
        return
    given, shown = Path(os.path.expanduser(path)), printable(os.fspath(path))
    with _explain_failure(path, ValueError):
        if given.is_dir() or os.fspath(path).endswith(("/", os.sep)):
            raise ConfigError(f"{shown} is a folder.", hint="Give the name of a file.")
        final = Path(os.path.realpath(given))
        # A pipe or a device can't be replaced, only written to.
        in_place = given.exists() and not given.is_file()
        if not (in_place or final.parent.exists()):
            raise ConfigError(f"{shown} can't be written: its folder doesn't exist.")
        pending = None if in_place else PendingFile(final.parent, replacing=final)
        file = pending.file if pending else given.open("wb")
    try:
        with contextlib.closing(pending or file):
            yield file
            if pending:
                pending.rename(final)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise RestConnectorError(f"{shown} wasn't written: {describe_os_error(error)}.") from None


def read_text(path: str | os.PathLike[str], *, called: str | None = None) -> str:
    """A small UTF-8 file that the user names. `called` stands for the path in a message."""
    try:
        if is_object(path):
            with StoredObject(path).reading() as file, io.TextIOWrapper(file, "utf-8-sig") as text:
                return text.read()
        return Path(os.path.expanduser(path)).read_text("utf-8-sig")
    except (OSError, ValueError) as error:
        is_binary = isinstance(error, UnicodeError)
        reason = "it isn't UTF-8 text" if is_binary else describe_os_error(error)
        shown = called or printable(public(path))
        raise ConfigError(f"{shown} can't be read: {reason}.") from None


def is_file(path: str | os.PathLike[str]) -> bool:
    if is_object(path):
        return StoredObject(path).kind() == "file"
    return os.path.isfile(os.path.expanduser(path))


def describe_os_error(error: Exception) -> str:
    reason = getattr(error, "strerror", None) or str(error)
    return reason[:1].lower() + reason[1:]


@contextlib.contextmanager
def _explain_failure(path: str | os.PathLike[str], also: Any = OSError) -> Iterator[None]:
    """`also` is ValueError where a name is first used, since it may hold a NUL."""
    try:
        yield
    except (OSError, also) as error:
        reason = getattr(error, "strerror", None) or error
        raise ConfigError(f"{printable(os.fspath(path))} can't be written: {reason}.") from None
