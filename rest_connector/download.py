"""Saves a response as a file: whole, or not at all."""

import contextlib
import dataclasses
import gzip
import os
import re
import shutil
from pathlib import Path

from rest_connector.config import Settings
from rest_connector.errors import ConfigError, ParseError, RequestError
from rest_connector.files import names
from rest_connector.files.atomic import pending_file
from rest_connector.http import HttpResponse, Operation, Session
from rest_connector.messages import printable
from rest_connector.progress import OnProgress, Progress
from rest_connector.request import Call, build_request
from rest_connector.secrets.redact import Redactor

_HTML_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype\s+html|html[\s>])", re.I)
_NEVER_HTML = re.compile(
    r"\.(csv|tsv|jsonl?|ndjson|xml|pdf|zip|gz|tgz|tar|xlsx|docx|pptx|parquet|png|jpe?g)$", re.I
)


def download(
    settings: Settings,
    session: Session,
    path: str | os.PathLike[str],
    *,
    overwrite: bool,
    progress: OnProgress | None,
) -> Path:
    endpoint = settings.endpoint
    if endpoint.method not in ("GET", "POST"):
        raise ConfigError(
            f"A {endpoint.method} connection can't download.", hint="Set `method` to GET or POST."
        )
    folder, given_name = _split_target(path, overwrite)
    chooses_format = settings.parsing.response_format != "auto" or any(
        name.lower() == "accept" for name, _ in endpoint.headers
    )

    def on_bytes(done: int, total: int | None) -> None:
        if progress is not None:
            progress(Progress(done, total, "bytes"))

    with session.operation() as operation, pending_file(folder) as pending:
        request = build_request(
            settings, session, Call(headers=None if chooses_format else "Accept: */*")
        )
        request = dataclasses.replace(
            request, read=True, poll=True, sink=pending.file, on_bytes=on_bytes
        )
        with contextlib.closing(operation.send(request)) as response:
            operation.check(response)
            _check_is_a_file(operation, response)
            name = given_name or _suggested_name(response, session.redactor)
            name = names.with_extension(name, response.headers.get("content-type", ""))
            _check_is_not_html(operation, response, given_name or names.from_url(request.url))
            if not _was_decompressed(response, name):
                return pending.keep(name, overwrite=overwrite)
            with pending_file(folder) as packed:
                with gzip.GzipFile("", "wb", 6, packed.file, mtime=0) as archive:
                    shutil.copyfileobj(response.file, archive)
                return packed.keep(name, overwrite=overwrite)


def _split_target(path: str | os.PathLike[str], overwrite: bool) -> tuple[Path, str]:
    """The folder, and the file's name if `path` gives one."""
    if not isinstance(path, str | os.PathLike):
        raise ConfigError(f"path must name a file or a folder, not be a {type(path).__name__}.")
    text = os.path.expanduser(path)
    if os.path.basename(text) in ("", ".", "..") or os.path.isdir(text):
        return Path(text), ""
    if os.path.exists(text) and not os.path.isfile(text):
        raise ConfigError(f"{printable(text)} is neither a file nor a folder.")
    # A symbolic link that the user named is followed.
    target = Path(os.path.realpath(text) if overwrite and os.path.islink(text) else text)
    return target.parent, target.name


def _suggested_name(response: HttpResponse, redactor: Redactor) -> str:
    urls = (response.url, response.request.url)
    by_url = sorted(map(names.from_url, urls), key=lambda name: not names.split_extension(name)[1])
    offered = names.from_disposition(response.headers.get("content-disposition", ""))
    usable = (name for name in (offered, *by_url) if name and redactor.text(name) == name)
    return next(usable, "download")


def _check_is_a_file(operation: Operation, response: HttpResponse) -> None:
    status = response.status
    whole_range = f"bytes 0-{response.size - 1}/{response.size}"
    asked_for_part = "range" in map(str.lower, response.request.headers)
    if (
        status == 206
        and not asked_for_part
        and response.headers.get("content-range") != whole_range
    ):
        what = "only a part of the file"
    elif not 200 <= status < 300 or status in (204, 205):
        what = "no file"
    else:
        return
    raise RequestError(
        f"{operation.describe(response)} returned {status} with {what}, so nothing was saved.",
        status=status,
        body=operation.excerpt(response),
    )


def _check_is_not_html(operation: Operation, response: HttpResponse, expected_name: str) -> None:
    attached = "attachment" in response.headers.get("content-disposition", "").lower()
    if not attached and _NEVER_HTML.search(expected_name) and _HTML_PAGE.match(response.start(999)):
        raise ParseError(
            f"{operation.describe(response)} returned an HTML page, so nothing was saved: "
            f"{operation.excerpt(response)}",
            hint="It may be a login page: check `base_url` and `auth`. To keep the page, give a "
            "name that ends in .html.",
        )


def _was_decompressed(response: HttpResponse, name: str) -> bool:
    """Object stores send a .gz file with Content-Encoding: gzip, so it arrives decompressed."""
    in_transit = "gzip" in response.headers.get("content-encoding", "").lower()
    return (
        in_transit and name.lower().endswith((".gz", ".tgz")) and response.start(2) != b"\x1f\x8b"
    )
