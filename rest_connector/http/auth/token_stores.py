"""Where a refresh token is kept between runs: the interface, and the file of refresh_token_file.

The other store is a saved connection's keyring entry, in saved/refresh_token.py.
"""

import contextlib
import errno
import os
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from rest_connector.config.secret_fields import shown_reference
from rest_connector.errors import ConfigError
from rest_connector.http.cancel import POLL_INTERVAL

_FIELD = "refresh_token_file"


class TokenStore(Protocol):
    """Its methods raise ConfigError. Two stores of one place are equal."""

    def locked(self, check: Callable[[], None]) -> AbstractContextManager[None]:
        """Keeps other processes out. `check` is called while it waits, and may raise."""

    def read(self) -> str | None: ...

    def write(self, token: str) -> None: ...

    def check_writable(self) -> None:
        """Raises if `write` would, as far as that can be told without changing the token."""


@contextlib.contextmanager
def file_lock(path: Path, check: Callable[[], None]) -> Iterator[None]:
    """Raises OSError if the file can't be made. The lock ends with its process at the latest."""
    import filelock

    lock = filelock.FileLock(path)
    while True:
        with contextlib.suppress(filelock.Timeout):
            lock.acquire(timeout=POLL_INTERVAL, poll_interval=POLL_INTERVAL / 5)
            break
        check()
    try:
        yield
    finally:
        lock.release()


class TokenFile:
    """A link is followed at each use, and stays a link."""

    def __init__(self, path: str, *, must_exist: bool) -> None:
        self.path = os.path.abspath(os.path.expanduser(path))
        self._shown, self._must_exist = shown_reference(_FIELD, path), must_exist
        self._piped: str | None = None

    @contextlib.contextmanager
    def locked(self, check: Callable[[], None]) -> Iterator[None]:
        # The file itself is replaced, so its lock is another file.
        real = self._real_path()
        with contextlib.ExitStack() as held:
            try:
                if real.parent.is_dir() and not self._is_special():
                    held.enter_context(file_lock(real.with_name(f".{real.name}.lock"), check))
            except OSError as error:
                # A read-only folder takes no lock, and no new token that a lock would protect.
                if self._is_writable():
                    raise self._error("can't be locked", error) from None
            yield

    def read(self) -> str | None:
        if self._piped:
            return self._piped
        try:
            token = Path(self.path).read_text(encoding="utf-8-sig").strip()
        except (OSError, ValueError) as error:
            if isinstance(error, FileNotFoundError) and not self._must_exist:
                return None
            raise self._error("can't be read", error) from None
        if not token and self._must_exist:
            raise ConfigError.of_field(_FIELD, f"{self._shown} is empty")
        # A pipe, such as a shell's <(command), can be read only once.
        self._piped = token if self._is_special() else None
        return token or None

    def write(self, token: str) -> None:
        real = self._real_path()
        with self._replacement(real) as temporary:
            with temporary.open("wb") as file:
                file.write(f"{token}\n".encode())
                file.flush()
                os.fsync(file.fileno())
            # A run as root mustn't take the file from its owner. Windows has no chown.
            with contextlib.suppress(OSError, AttributeError):
                old = real.stat()
                os.chown(temporary, old.st_uid, old.st_gid)
            temporary.replace(real)
        # Makes the new name outlast a power cut. Windows can't open a folder.
        with contextlib.suppress(OSError):
            folder = os.open(real.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def check_writable(self) -> None:
        # A byte is written, since a full disk still takes an empty file.
        with self._replacement(self._real_path()) as temporary:
            temporary.write_bytes(b"\n")

    @contextlib.contextmanager
    def _replacement(self, real: Path) -> Iterator[Path]:
        """An empty file of mode 600 beside `real`, which is removed unless it is renamed."""
        try:
            if self._is_special() or os.path.ismount(real):
                raise OSError(errno.EBUSY, "it is a pipe, a device or a mount of its own")
            # A rename would ignore the mode, as root does.
            if real.exists() and not real.stat().st_mode & stat.S_IWUSR:
                raise OSError(errno.EACCES, "it is read-only")
            if not self._must_exist:
                real.parent.mkdir(0o700, parents=True, exist_ok=True)
            descriptor, name = tempfile.mkstemp(".tmp", f".{real.name[:40]}.", real.parent)
            try:
                os.close(descriptor)
                yield Path(name)
            finally:
                Path(name).unlink(missing_ok=True)
        except OSError as error:
            raise self._error("can't be written", error) from None

    def _is_writable(self) -> bool:
        try:
            self.check_writable()
        except ConfigError:
            return False
        return True

    def _real_path(self) -> Path:
        return Path(os.path.realpath(self.path))

    def _is_special(self) -> bool:
        return os.path.exists(self.path) and not os.path.isfile(self.path)

    def _error(self, problem: str, error: Exception) -> ConfigError:
        why = getattr(error, "strerror", None) or "it isn't UTF-8 text"
        return ConfigError.of_field(_FIELD, f"{self._shown} {problem}: {why}")
