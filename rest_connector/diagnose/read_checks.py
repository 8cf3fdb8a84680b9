"""The checks of a connection that reads."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import pandas as pd

from rest_connector.config import Settings
from rest_connector.diagnose.checklist import Checklist, note_auth, note_failure
from rest_connector.diagnose.format_checks import (
    FIXABLE,
    check_content,
    document_of,
    layout_fields,
)
from rest_connector.diagnose.paging_checks import changes, check_paging, without_secrets
from rest_connector.diagnose.preview import TYPED_ROWS, masked_preview
from rest_connector.diagnose.report import FirstResponse, RecordList
from rest_connector.errors import ParseError, RequestError, RestConnectorError
from rest_connector.formats import Document
from rest_connector.formats.encoding import size_of
from rest_connector.http import Headers
from rest_connector.messages import listed, printable
from rest_connector.paths.xml_path import local_name
from rest_connector.read import read_frame
from rest_connector.read.discovery.cache import OutOfRequests
from rest_connector.read.discovery.prober import Prober, ProbeResult
from rest_connector.read.discovery.search import unpaged
from rest_connector.read.paginators import paginator_for

# 200 stands for a response that reports a failure.
_REFUSALS = (200, 400, 404, 422)
_LONGEST_TEXT = 32_768
_MOST_LISTS = 50
_DEEPEST = 12


@dataclass
class Findings:
    preview: pd.DataFrame = field(default_factory=pd.DataFrame)
    suggested: dict[str, Any] = field(default_factory=dict)
    response: FirstResponse | None = None


def check_read(checks: Checklist, prober: Prober, given: Settings) -> Findings:
    """Where a check fails and its fix is found, the later ones go on with that fix."""
    findings, redactor = Findings(), prober.session.redactor
    probe = _first_probe(prober, given)
    readable = _check_response(checks, prober, probe) and check_content(checks, prober, probe)
    if probe.responses:
        findings.response = _first_response(prober, readable or probe)
    if not readable:
        return findings
    fixed = given.replace(**{name: readable.settings.given.get(name) for name in FIXABLE})
    prober.cache.budget -= 1  # Keeps one request for _with_layout.
    best = check_paging(checks, prober, fixed, readable)
    prober.cache.budget += 1
    # Settings for one response don't read everything, so they are never suggested.
    is_unpaged = not best.paginator.paged and paginator_for(given).paged
    found = changes(given, fixed if is_unpaged else _with_layout(prober, best))
    findings.suggested = without_secrets(found, redactor)
    if best.rows:
        findings.preview = masked_preview(_first_rows(checks, prober, best), redactor)
    return findings


def _first_rows(checks: Checklist, prober: Prober, probe: ProbeResult) -> pd.DataFrame:
    rows = probe.filled[0].count if probe.filled else probe.rows
    try:
        frame = read_frame(prober.reader(probe.settings, min(rows, TYPED_ROWS)))
    except RestConnectorError as error:
        checks.fail("records", error, "Check `records_path`.")
        return pd.DataFrame()
    if ambiguous := frame.attrs["rest_connector"]["ambiguous_columns"]:
        said = f"The numbers in {listed(ambiguous, 'and')} read two ways, and are left as text."
        checks.warn("format", said, 'Set `decimal` to "point" or "comma".')
    return frame


def _first_probe(prober: Prober, given: Settings) -> ProbeResult:
    """Without the paging parameters, if it is they that the server refuses."""
    probe = prober.run(given)
    error = probe.error
    if not probe.has_page and isinstance(error, RequestError) and error.status in _REFUSALS:
        plain = prober.run(unpaged(given))
        return plain if plain.has_page else probe
    return probe


def _check_response(checks: Checklist, prober: Prober, probe: ProbeResult) -> bool:
    """Whether there is a response to find rows in."""
    response, error = next(iter(probe.responses), None), probe.error
    auth = probe.settings.auth
    is_about_content = response is not None and not isinstance(error, RequestError)
    if error and not probe.has_page and not is_about_content:
        note_failure(checks, auth, error, response)
        return False
    assert response is not None
    note_auth(checks, auth, response)
    label = response.headers.get("Content-Type", "no Content-Type")
    said = f"{prober.cache.sender.describe(response)} returned {response.status}"
    if response.status >= 300:
        hint = "If there should be rows, check `resource_path` and `success_codes`."
        checks.note("response", "warning", f"{said}, which success_codes takes for no rows.", hint)
        checks.skip("There is no data to look at.", "format", "records", "paging")
        return False
    checks.note("response", "ok", f"{said}: {response.size:,} bytes, {label}.")
    return True


def _with_layout(prober: Prober, best: ProbeResult) -> Settings:
    """The settings with the format, encoding and path that were found, once they are seen to work.

    Naming the format changes the Accept header, and so takes a request.
    """
    settings = best.settings
    fields = {
        name: value
        for name, value in layout_fields(best).items()
        if settings.given.get(name, "auto") == "auto"
    }
    if best.cut or not best.pages or best.pages[0].response.page.streamed:
        return settings.replace(
            **fields | {"response_format": settings.given.get("response_format")}
        )
    without_format = {name: value for name, value in fields.items() if name != "response_format"}
    # One row may be a POST's result, or the only line of JSON Lines.
    once = best.is_single or best.may_be_a_job
    for attempt in [without_format] if once else [fields, without_format]:
        with contextlib.suppress(OutOfRequests):
            named = prober.run(settings.replace(**attempt))
            if named.pages and named.rows == best.pages[0].count:
                return named.settings
    return settings


def _first_response(prober: Prober, probe: ProbeResult) -> FirstResponse:
    """The list that a read takes comes first, and the others by length."""
    redactor, path = prober.session.redactor, probe.layout.records_path
    used = []
    if probe.pages and probe.layout.format in ("json", "xml") and path not in (None, "."):
        used.append(RecordList(path or "", probe.rows))
    response = readable = probe.responses[0]
    document = document_of(probe) if response.status < 300 else None
    if document is not None:  # unpacked, and in UTF-8
        size = size_of(document.file)
        readable = replace(response, file=document.file, size=size, headers=Headers())
    text = prober.session.masked_body(readable, _LONGEST_TEXT + 1)
    found = sorted(islice(_lists_in(document), 1000), key=lambda entry: -entry.length)
    by_path = {entry.path: entry for entry in used + found}
    lists = [entry for path, entry in by_path.items() if redactor.text(path) == path]
    return FirstResponse(
        response.status,
        printable(redactor.text(response.headers.get("Content-Type", ""))),
        text[:_LONGEST_TEXT],
        len(text) > _LONGEST_TEXT or readable.size > 4 * _LONGEST_TEXT,
        lists[:_MOST_LISTS],
    )


def _lists_in(document: Document | None) -> Iterator[RecordList]:
    if document is None or document.large or document.format not in ("json", "xml"):
        return
    try:
        top = document.value()
    except ParseError:
        return
    if document.format == "xml":
        yield from _repeated_elements([top], ".")
    else:
        yield from _arrays(top, ())


def _arrays(node: Any, keys: tuple[str, ...]) -> Iterator[RecordList]:
    inner: list[tuple[Any, Any]] = list(node.items()) if isinstance(node, dict) else []
    if isinstance(node, list):
        yield RecordList(".".join(keys), len(node))
        # A list of one or two is often a wrapper, as in [{paging facts}, [records]].
        inner = list(enumerate(node)) if len(node) <= 2 else []
    for key, value in inner if len(keys) < _DEEPEST else []:
        yield from _arrays(value, (*keys, str(key)))


def _repeated_elements(elements: list[Any], path: str) -> Iterator[RecordList]:
    children: dict[str, list[Any]] = {}
    repeated = set()
    for element in elements:
        for key, value in element.items() if isinstance(element, dict) else ():
            if not key.startswith(("@", "#")):
                members = children.setdefault(local_name(key), [])
                members += value if isinstance(value, list) else [value]
                if isinstance(value, list):
                    repeated.add(local_name(key))
    for name, members in children.items():
        if name in repeated:
            yield RecordList(f"{path}/{name}", len(members))
        if path.count("/") < _DEEPEST:
            yield from _repeated_elements(members, f"{path}/{name}")
