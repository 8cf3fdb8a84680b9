"""Files on object storage: s3://, gs:// and az:// URLs. Content passes through a temporary file.

A key is taken as it is written, with no %-escapes, and ends at a `?`.
"""

import configparser
import contextlib
import os
import pickle
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import IO, Any
from urllib.parse import parse_qsl, unquote

from rest_connector.errors import ConfigError, RestConnectorError
from rest_connector.messages import listed, printable

# A pathlib path keeps only one of the slashes. A secret key may have slashes of its own.
_URL = re.compile(
    r"(?P<scheme>s3|gs|az)://?(?:(?P<user>[^/:?]*:[^@]*|[^/?]*)@)?"
    r"(?P<host>[^/?]*)/?(?P<key>[^?]*)(?:\?(?P<query>.*))?",
    re.I | re.S,
)
_SYSTEMS = {"s3": "S3FileSystem", "gs": "GcsFileSystem", "az": "AzureFileSystem"}
_OPTIONS = ("region", "endpoint_override", "scheme")
_REFUSED = re.compile(r"ACCESS_DENIED|SIGNATURE|ACCESS_KEY|Authenticat|PERMISSION|\b40[13]\b")


def is_object(path: object) -> bool:
    return isinstance(path, str | os.PathLike) and bool(_URL.fullmatch(str(path)))


def public(path: str | os.PathLike[str]) -> str:
    """A URL without its credentials and options. A local path stays as it is."""
    if not (url := _URL.fullmatch(str(path))):
        return os.fspath(path)
    scheme = url["scheme"].lower()
    if ":" in url["host"]:  # Keys that lack their @.
        return f"{scheme}://..."
    container = f"{url['user']}@" if scheme == "az" and ":" not in (url["user"] or ":") else ""
    return f"{scheme}://{container}{url['host']}/{url['key']}"


def has_credentials(path: object) -> bool:
    if not (url := _URL.fullmatch(str(path))):
        return False
    names = {name for name, _ in parse_qsl(url["query"] or "")}
    return ":" in (url["user"] or "") + url["host"] or not names.issubset(_OPTIONS)


def with_ending(url: str | os.PathLike[str], ending: str) -> str:
    """The URL with `ending` added to its key."""
    place, mark, query = str(url).partition("?")
    return f"{place}{ending}{mark}{query}"


def require_local(path: object, what: str) -> None:
    if is_object(path):
        raise ConfigError(f"{what} can't be on object storage.", hint="Name a local file.")


class StoredObject:
    def __init__(self, url: str | os.PathLike[str]) -> None:
        parts = _URL.fullmatch(str(url))
        assert parts is not None
        self._scheme, self._bucket, self.key = parts["scheme"].lower(), parts["host"], parts["key"]
        self._user, self._query = parts["user"] or "", parts["query"] or ""
        self._name = printable(public(url))
        if not re.fullmatch(r"[\w.-]+", self._bucket, re.A):
            raise ConfigError(f"The URL must have the form {self._scheme}://BUCKET/KEY.")
        with self._explained("can't be opened"):
            self._system = self._connect()
        self._path = f"{self._bucket}/{self.key}".rstrip("/")

    def kind(self) -> str | None:
        """file, folder or None. Raises for a missing bucket and for refused credentials."""
        with self._explained("can't be reached"):
            found = self._system.get_file_info(self._path).type.name
        if found != "NotFound":
            return "file" if found == "File" else "folder"
        # Credentials that are good for the key may have no right to ask about the bucket.
        with contextlib.suppress(OSError):
            if self._system.get_file_info(self._bucket).type.name == "NotFound":
                detail = f"{self._name} can't be reached: the bucket {self._bucket} doesn't exist."
                raise ConfigError(detail, hint="Check its name, or create it first.")
        return None

    @contextlib.contextmanager
    def reading(self) -> Iterator[IO[bytes]]:
        if (kind := self.kind()) != "file":
            reason = "it is a folder" if kind else "there is no such object"
            raise ConfigError(f"{self._name} can't be read: {reason}.")
        with tempfile.TemporaryFile() as copy:
            with self._explained("can't be read"):
                version = self._version()
                with self._system.open_input_stream(self._path, compression=None) as stream:
                    shutil.copyfileobj(stream, copy, 8 << 20)
                # The pieces come in separate requests, so they could be of two versions.
                if self._version() != version:
                    raise OSError("it was replaced meanwhile")
            copy.seek(0)
            yield copy

    @contextlib.contextmanager
    def writing(self) -> Iterator[IO[bytes]]:
        """A file that is uploaded if the block ends without an error."""
        if self.kind() == "folder" or self.key.endswith("/"):
            raise ConfigError(f"{self._name} is a folder.", hint="Give the name of a file.")
        explained = self._explained("wasn't written", RestConnectorError, OSError)
        with explained, tempfile.TemporaryFile() as file:
            yield file
            self.upload(file)

    def upload(self, file: IO[bytes]) -> None:
        """The object is replaced whole, or stays as it was."""
        with self._explained("wasn't written", RestConnectorError):
            if self._scheme != "az":
                return self._send(file, self._path)
            # Azure's stream empties the blob as it opens.
            part = f"{self._path}.{secrets.token_hex(6)}.part"
            try:
                self._send(file, part)
                self._system.copy_file(part, self._path)
            finally:
                with contextlib.suppress(OSError):
                    self._system.delete_file(part)

    def _send(self, file: IO[bytes], path: str) -> None:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        command = [sys.executable, "-P", str(Path(__file__).with_name("upload.py"))]
        pipe = subprocess.PIPE
        child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        try:
            assert child.stdin is not None
            with contextlib.suppress(BrokenPipeError):
                pickle.dump(list(map(str, sys.path)), child.stdin)
                pickle.dump((self._system, path, size), child.stdin)
                shutil.copyfileobj(file, child.stdin)
            said = child.communicate()[0].decode(errors="replace").strip()
        except BaseException:
            child.kill()
            child.communicate()
            raise
        if child.returncode:
            raise OSError(said or "the upload was stopped")

    def _version(self) -> tuple[int, int]:
        found = self._system.get_file_info(self._path)
        return found.size, found.mtime_ns

    def _connect(self) -> Any:
        from pyarrow import fs

        try:
            system = getattr(fs, _SYSTEMS[self._scheme])
        except ImportError:
            detail = f"This build of pyarrow has no file system for {self._scheme}:// URLs."
            raise ConfigError(detail, hint="Install pyarrow from PyPI.") from None
        if self._scheme == "az":
            return system(**self._azure_options())
        options: dict[str, Any] = dict(parse_qsl(self._query))
        known = _OPTIONS if self._scheme == "s3" else _OPTIONS[1:]
        if set(options).difference(known):
            raise ConfigError(f"{self._name} takes only the options {listed(known, 'and')}.")
        if self._scheme == "gs":
            if self._user not in ("", "anonymous"):
                raise ConfigError(f"{self._name} takes no credentials in its URL.")
            # By default, a failing request is retried for 15 minutes.
            limit = timedelta(seconds=30)
            return system(anonymous=bool(self._user), retry_time_limit=limit, **options)
        if self._user:
            access_key, _, secret_key = self._user.partition(":")
            options |= {"access_key": unquote(access_key), "secret_key": unquote(secret_key)}
        endpoint = _variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
        if endpoint := endpoint or _aws_profile().get("endpoint_url"):
            options.setdefault("endpoint_override", endpoint)
        region = options.pop("region", None) or _variable("AWS_REGION", "AWS_DEFAULT_REGION")
        if not region:
            # The lookup asks Amazon, which mustn't learn of a bucket that is elsewhere.
            elsewhere = "endpoint_override" in options
            usual = _aws_profile().get("region", "us-east-1")
            region = usual if elsewhere else fs.resolve_s3_region(self._bucket)
        # Writes in the background would queue the whole file in memory.
        return system(region=region, background_writes=False, allow_delayed_open=True, **options)

    def _azure_options(self) -> dict[str, Any]:
        account = _variable("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT")
        if self._user:
            account, self._bucket = self._bucket.partition(".")[0], self._user
        if not account or ":" in self._user:
            hint = "Write az://CONTAINER@ACCOUNT/KEY, or set AZURE_STORAGE_ACCOUNT_NAME."
            raise ConfigError(f"{self._name} names no storage account.", hint=hint)
        if token := self._query or _variable("AZURE_STORAGE_SAS_TOKEN"):
            self._query = token.removeprefix("?")
            return {"account_name": account, "sas_token": f"?{self._query}"}
        key = _variable("AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_KEY")
        return {"account_name": account, "account_key": key}

    @contextlib.contextmanager
    def _explained(
        self, what: str, kind: type[RestConnectorError] = ConfigError, only: Any = None
    ) -> Iterator[None]:
        import pyarrow as pa

        caught: Any = only or (OSError, ValueError, pa.ArrowException)
        try:
            yield
        except (MemoryError, RestConnectorError):
            raise
        except caught as error:
            reason = self._masked(str(error)).rstrip(". ")
            hint = ""
            if _REFUSED.search(reason):
                reason = f"the credentials were refused ({reason})"
                hint = "Check them, and that they may list, read and write there."
            raise kind(f"{self._name} {what}: {printable(reason)}.", hint=hint) from None

    def _masked(self, text: str) -> str:
        """A server's message may repeat what it was sent."""
        names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
        hidden = [*map(_variable, names), *re.findall(r"(?:^|&)sig=([^&]*)", self._query)]
        for secret in filter(None, hidden + (self._user.split(":") if ":" in self._user else [])):
            text = text.replace(secret, "***").replace(unquote(secret), "***")
        return text


def _aws_profile() -> dict[str, str]:
    config = configparser.RawConfigParser(strict=False)
    with contextlib.suppress(configparser.Error):
        config.read(os.path.expanduser(_variable("AWS_CONFIG_FILE") or "~/.aws/config"))
    name = _variable("AWS_PROFILE") or "default"
    section = name if name in config else f"profile {name}"
    return dict(config[section]) if section in config else {}


def _variable(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)
