"""A file beside its destination that a killed process doesn't leave behind for good."""

import contextlib
import functools
import os
import secrets
import shutil
import stat
import sys
import time
from pathlib import Path
from typing import IO

_PART_FILES = ".*." + "[0-9a-f]" * 12 + ".part"
# A part file is unlocked for a moment as it is made, and again as it is renamed.
_STALE_SECONDS = 3600


class TemporaryFile:
    """It has no name where the system allows that. Elsewhere it is a locked, hidden part file."""

    def __init__(self, folder: Path, label: str) -> None:
        self.path = folder / f".{label}.{secrets.token_hex(6)}.part"
        unnamed = _open_unnamed(folder)
        self._has_name = unnamed is None
        if self._has_name:
            _remove_stale(folder.absolute())
        self.file: IO[bytes] = unnamed or self.path.open("x+b")
        with contextlib.suppress(OSError):
            _lock(self.file)

    def copy_mode(self, source: Path) -> None:
        target = self.path if self._has_name else self.file.fileno()
        os.chmod(target, stat.S_IMODE(source.stat().st_mode))

    def finish(self) -> None:
        """Closes the file, with all its content on the disk under `path`."""
        self.file.flush()
        descriptor = self.file.fileno()
        os.fsync(descriptor)
        if not self._has_name:
            try:
                # Only with a dir_fd does Python follow the link. An absolute path ignores it.
                os.link(f"/proc/self/fd/{descriptor}", self.path, src_dir_fd=descriptor)
            except OSError:
                self._copy_to_path()
        self.file.close()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.file.close()
        self.path.unlink(missing_ok=True)

    def _copy_to_path(self) -> None:
        """For a system without hard links or /proc."""
        with self.path.open("xb") as copy:
            self.path.chmod(stat.S_IMODE(os.fstat(self.file.fileno()).st_mode))
            self.file.seek(0)
            shutil.copyfileobj(self.file, copy)
            copy.flush()
            os.fsync(copy.fileno())


def _open_unnamed(folder: Path) -> IO[bytes] | None:
    if flag := getattr(os, "O_TMPFILE", 0):
        with contextlib.suppress(OSError):
            return open(os.open(folder, flag | os.O_RDWR, 0o666), "r+b")
    return None


@functools.lru_cache(maxsize=256)
def _remove_stale(folder: Path) -> None:
    """Once for a folder, so that many downloads don't each list it."""
    with contextlib.suppress(OSError):
        for path in folder.glob(_PART_FILES):
            with contextlib.suppress(OSError):
                found = path.lstat()
                if stat.S_ISREG(found.st_mode) and time.time() - found.st_mtime > _STALE_SECONDS:
                    with path.open("r+b") as file:
                        _lock(file)
                    path.unlink()


def _lock(file: IO[bytes]) -> None:
    """Raises if the file is in use. Windows needs no lock, as it won't delete an open file."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
