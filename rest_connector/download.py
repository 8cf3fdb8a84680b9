"""Saves a response as a file: whole, or not at all."""

import contextlib
import os
import re
import sys
import zlib
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from rest_connector.config import Settings
from rest_connector.detect.facts import next_link
from rest_connector.errors import ConfigError, IncompleteReadError, ParseError, RequestError
from rest_connector.files import names
from rest_connector.files.atomic import pending_file
from rest_connector.files.objects import StoredObject, is_object
from rest_connector.http import HttpRequest, HttpResponse, Operation, Session
from rest_connector.http.body import codings_of, decompress
from rest_connector.http.models import Failure
from rest_connector.messages import printable
from rest_connector.paths import header_name
from rest_connector.progress import OnProgress, Progress
from rest_connector.request import Call, build_request
from rest_connector.secrets.redact import Redactor
from rest_connector.urls import add_params, params_of

_CODINGS = {".gz": "gzip", ".tgz": "gzip", ".br": "br", ".zst": "zstd", ".tzst": "zstd"}
_SIGNATURES = {"gzip": b"\x1f\x8b", "zstd": b"\x28\xb5\x2f\xfd"}
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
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
    progress: OnProgress,
) -> Path | str:
    endpoint = settings.endpoint
    if endpoint.method not in ("GET", "POST"):
        raise ConfigError(
            f"A {endpoint.method} connection can't download.", hint="Set `method` to GET or POST."
        )
    folder, given_name = _split_target(path, overwrite)
    has_accept = any(name.lower() == "accept" for name, _ in endpoint.headers)
    chooses_format = has_accept or settings.parsing.response_format != "auto"
    call = Call(headers=None if chooses_format else "Accept: */*")

    def on_bytes(done: int, total: int | None) -> None:
        progress(Progress(done, total, "bytes"))

    with session.operation() as operation, pending_file(folder) as pending:
        if settings.job.job_status_path:
            request = _job_result(settings, session, operation, call)
        else:
            request = build_request(settings, session, call)
        request = replace(request, read=True, poll=True, sink=pending.file, on_bytes=on_bytes)
        with contextlib.closing(operation.send(request)) as response:
            operation.check(response)
            _check_is_a_file(operation, response)
            if settings.job.job_status_path and _has_next_page(response, settings):
                raise _in_parts("has more pages")
            name = given_name or _suggested_name(response, session.redactor)
            name = names.with_extension(name, response.headers.get("content-type", ""))
            _check_is_not_html(operation, response, given_name or names.from_url(request.url))
            if not (coding := _lost_compression(response, name)):
                return pending.keep(name, overwrite=overwrite)
            with pending_file(folder) as packed:
                packed.file.writelines(_compress(_pieces(response), coding))
                return packed.keep(name, overwrite=overwrite)


def _job_result(
    settings: Settings, session: Session, operation: Operation, call: Call
) -> HttpRequest:
    """Runs the export job, and gives the request for its file."""
    from rest_connector.read import Reader

    with Reader(settings, session, {}, sender=operation) as reader:
        results = reader.finish_job()
    if not results:
        raise RequestError("The job is done, with no file, so nothing was saved.", kind="job")
    if len(results) > 1:
        raise _in_parts(f"has {len(results):,} files")
    request = build_request(results[0], session, call)
    own = dict(params_of(url := results[0].result_url))
    credentials = [pair for pair in params_of(request.url) if pair[0] not in own]
    return replace(request, url=add_params(url, credentials))


def _has_next_page(response: HttpResponse, settings: Settings) -> bool:
    named = header_name(settings.paging.cursor_path or "") or "Sforce-Locator"
    has_cursor = response.headers.get(named, "") not in ("", "null")
    return has_cursor or bool(next_link(response.headers.get("Link", "")))


def _in_parts(what: str) -> IncompleteReadError:
    return IncompleteReadError(
        f"The job's result {what}, and a download is one response, so nothing was saved.",
        hint="Read or export it, which joins the parts.",
        kind="job",
    )


def _split_target(path: str | os.PathLike[str], overwrite: bool) -> tuple[Path | str, str]:
    """The folder, and the file's name if `path` gives one."""
    if not isinstance(path, str | os.PathLike):
        raise ConfigError(f"path must name a file or a folder, not be a {type(path).__name__}.")
    if is_object(path):
        stored = StoredObject(path)
        place, mark, query = str(path).partition("?")
        if stored.kind() == "folder" or place.endswith("/"):
            return f"{place.rstrip('/')}/{mark}{query}", ""
        folder, _, name = place.rpartition("/")
        return f"{folder}/{mark}{query}", name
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
    is_part = status == 206 and response.headers.get("content-range") != whole_range
    if is_part and not asked_for_part:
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


def _lost_compression(response: HttpResponse, name: str) -> str | None:
    """Object stores send a .gz file with Content-Encoding: gzip, so it arrives decompressed."""
    coding = _CODINGS.get(os.path.splitext(name)[1].lower())
    if coding not in codings_of(response.headers.get("content-encoding", "")):
        return None
    if coding in _SIGNATURES:
        return None if response.start(4).startswith(_SIGNATURES[coding]) else coding
    # Brotli has no signature, so only decoding tells whether the content is still compressed.
    with contextlib.suppress(Failure):
        if sum(map(len, decompress(_pieces(response), [coding]))):
            return None
    return coding


def _pieces(response: HttpResponse) -> Iterator[bytes]:
    response.file.seek(0)
    return iter(lambda: response.file.read(2**20), b"")


def _compress(pieces: Iterator[bytes], coding: str) -> Iterator[bytes]:
    """The coding's package is installed, since it decoded the response."""
    if coding == "br":
        brotli = import_module("brotli" if find_spec("brotli") else "brotlicffi")
        stream = brotli.Compressor(quality=5)
    elif coding == "zstd":
        stream = import_module(_ZSTD).ZstdCompressor()
    else:
        stream = zlib.compressobj(wbits=16 + zlib.MAX_WBITS)
    yield from map(stream.process if coding == "br" else stream.compress, pieces)
    yield stream.finish() if coding == "br" else stream.flush()
