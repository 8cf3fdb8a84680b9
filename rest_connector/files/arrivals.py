"""A file whose name is known only once it is whole, as a download's is."""

import contextlib
import itertools
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from rest_connector.errors import ConfigError
from rest_connector.files.names import split_extension
from rest_connector.messages import printable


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
