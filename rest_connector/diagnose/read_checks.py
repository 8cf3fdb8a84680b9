"""The checks of a connection that reads."""

import codecs
import contextlib
import logging
from dataclasses import replace
from typing import Any

import pandas as pd

from rest_connector.config import Settings
from rest_connector.diagnose.checklist import Checklist, format_fields
from rest_connector.diagnose.paging_checks import changes, check_paging, without_secrets
from rest_connector.diagnose.posts import IF_IT_READS, SingleResponse
from rest_connector.diagnose.record_lists import lists_in
from rest_connector.diagnose.report import (
    TYPED_ROWS,
    Encoding,
    FirstResponse,
    RecordList,
    TestReport,
    masked_preview,
)
from rest_connector.diagnose.shape_hints import column_fields, shape_hint
from rest_connector.diagnose.write_checks import check_by_head
from rest_connector.errors import ParseError, RequestError, RestConnectorError, marked, setting
from rest_connector.formats import Document
from rest_connector.formats.csv_dialect import DELIMITERS
from rest_connector.formats.encoding import size_of
from rest_connector.formats.encoding_error import EncodingError
from rest_connector.http import Headers
from rest_connector.messages import counted, listed, printable
from rest_connector.read import read_frame
from rest_connector.read.discovery.cache import OutOfRequests
from rest_connector.read.discovery.prober import MOST_ROWS, Prober, ProbeResult
from rest_connector.read.discovery.search import unpaged
from rest_connector.read.paginators import paginator_for
from rest_connector.read.prefetch import parse_response

log = logging.getLogger(__name__)

_FIXABLE = (
    "response_format", "response_encoding", "records_path", "csv_delimiter", "csv_skip_rows",
    "records_orient",
)  # fmt: skip
_FORMATS = {"json": "JSON", "jsonl": "JSON Lines", "xml": "XML", "csv": "CSV"}
_BINARY_FORMATS = {"parquet": "Parquet", "xlsx": "An .xlsx workbook"}
_DELIMITER_NAMES = {sign: name for name, sign in DELIMITERS.items()}
_USUAL_HINTS = {
    "format": "Check `response_format` and `response_encoding`, and that the URL gives data.",
    "records": "Set `records_path` to the list that holds the records.",
}
# 200 stands for a response that reports a failure.
_REFUSALS = (200, 400, 404, 422)
_LONGEST_TEXT = 32_768
_MOST_LISTS = 50


def check_read(checks: Checklist, prober: Prober, given: Settings, report: TestReport) -> None:
    """Fills in `report`. Where a check fails and its fix is found, the later ones use that fix."""
    redactor = prober.session.redactor
    probe = _first_probe(prober, given)
    readable = _check_response(checks, prober, probe) and _check_content(checks, prober, probe)
    if probe.responses:
        report.response = _first_response(prober, readable or probe)
    if not readable:
        if isinstance(probe.error, EncodingError):
            probe.error.redact(redactor.text)
            report.encodings = [Encoding(*pair) for pair in probe.error.lines.items()]
        return
    fixed = given.replace(**{name: readable.settings.given.get(name) for name in _FIXABLE})
    if isinstance(prober.cache, SingleResponse):
        hint = IF_IT_READS if given.endpoint.method == "POST" else ""
        checks.note_untested("The request was sent only once.", "paging", hint=hint)
        best, found = readable, changes(given, fixed)
    else:
        prober.cache.budget -= 1  # Keeps one request for _with_layout.
        best = check_paging(checks, prober, fixed, readable)
        prober.cache.budget += 1
        # Settings for one response don't read everything, so they are never suggested.
        is_unpaged = not best.paginator.paged and paginator_for(given).paged
        found = changes(given, fixed if is_unpaged else _with_layout(prober, best))
    report.suggested = without_secrets(found, redactor)
    if best.rows:
        frame, names = _first_rows(checks, prober, best)
        report.preview = masked_preview(frame, redactor)
        mask = redactor.text
        report.own_names = {mask(final): mask(own) for own, final in names.items() if own != final}


def check_unsent(checks: Checklist, prober: Prober, given: Settings) -> None:
    """For a POST that may create records: builds its request, and doesn't send it."""
    prober.cache.budget = 0
    with contextlib.suppress(OutOfRequests):
        if error := prober.run(given).error:
            checks.note_failure(error, None)
            return
    check_by_head(checks, prober.session, given.endpoint)
    said = "The POST wasn't sent, since it may create records."
    # A program that takes `suggested` unseen would otherwise never learn why it is empty.
    log.warning("%s No settings can be suggested.", said)
    checks.note_untested(said, "format", hint=f'{IF_IT_READS} To send it once, set `mode="once"`.')
    checks.note_untested(said, "records", "paging")


def _first_rows(
    checks: Checklist, prober: Prober, probe: ProbeResult
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Also gives each column's final name, by its own."""
    rows = max(probe.filled[0].row_count, 1) if probe.filled else probe.rows
    try:
        frame = read_frame(reader := prober.reader(probe.settings, min(rows, TYPED_ROWS)))
    except RestConnectorError as error:
        checks.fail("records", error, "Check `records_path`.")
        return pd.DataFrame(), {}
    if ambiguous := frame.attrs["rest_connector"]["ambiguous_columns"]:
        said = f"The numbers in {listed(ambiguous, 'and')} read two ways, and are left as text."
        checks.warn("format", said, 'Set `decimal` to "point" or "comma".')
    return frame, reader.final_names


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
    is_about_content = response is not None and not isinstance(error, RequestError)
    if error and not probe.has_page and not is_about_content:
        checks.note_failure(error, response)
        return False
    assert response is not None
    checks.note_auth(response)
    label = response.headers.get("Content-Type", "no Content-Type")
    said = f"{prober.cache.sender.describe(response)} returned {response.status}"
    if response.status >= 300:
        hint = "If there should be rows, check `resource_path` and `success_codes`."
        checks.note(
            "response",
            "warning",
            marked("{}, which `success_codes` takes for no rows.", said),
            hint,
        )
        checks.note_untested("There is no data to look at.", "format", "records", "paging")
        return False
    checks.note("response", "ok", f"{said}: {response.size:,} bytes, {label}.")
    return True


def _with_layout(prober: Prober, best: ProbeResult) -> Settings:
    """The settings with the format, encoding and path that were found, once they are seen to work.

    Naming the format changes the Accept header, and so takes a request.
    """
    settings = best.settings
    found = _layout_fields(best)
    fields = {name: found[name] for name in found if settings.given.get(name, "auto") == "auto"}
    without_format = {name: value for name, value in fields.items() if name != "response_format"}
    if best.cut or not best.pages or best.pages[0].page.streamed:
        return settings.replace(**without_format)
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
    document, found = parse_response(response, probe.settings), []
    if isinstance(document, Document):  # unpacked, and in UTF-8
        size = size_of(document.file)
        readable = replace(response, file=document.file, size=size, headers=Headers())
    is_binary = isinstance(document, Document) and document.format in _BINARY_FORMATS
    text = "" if is_binary else prober.session.masked_body(readable, _LONGEST_TEXT + 1)
    if isinstance(document, Document):
        found = lists_in(document)
    by_path = {entry.path: entry for entry in used + found}
    lists = [entry for path, entry in by_path.items() if redactor.text(path) == path]
    return FirstResponse(
        response.status,
        printable(redactor.text(response.headers.get("Content-Type", ""))),
        text[:_LONGEST_TEXT],
        len(text) > _LONGEST_TEXT or readable.size > 4 * _LONGEST_TEXT,
        lists[:_MOST_LISTS],
    )


def _check_content(checks: Checklist, prober: Prober, probe: ProbeResult) -> ProbeResult | None:
    """Gives a probe that reached a page, under fixed fields if need be."""
    faults: dict[str, ProbeResult] = {}
    given = probe.settings
    for _ in _FIXABLE:
        if probe.has_page or not probe.responses or probe.responses[0].status >= 300:
            break
        faults.setdefault(_stage_of_fault(probe), probe)
        if not (changes := _fix_for(probe)):
            break
        probe = prober.run(probe.settings.replace(**changes))
    for stage, fault in faults.items():
        error = fault.error or ParseError("The response holds no page.")
        error.redact(prober.session.redactor.text)
        detail, hint = error.marked_message(with_hint=False), error.hint_template
        fixes = {
            name: value
            for name, value in _layout_fields(probe).items()
            if (name == "records_path") == (stage == "records")
            and probe.settings.given.get(name) != given.given.get(name)
        }
        if probe.has_page and fixes:
            hint = f"Set {format_fields(fixes)}."
        elif probe.has_page and stage == "records":
            hint = "Leave `records_path` out."
        checks.note(stage, "failed", detail, hint or _USUAL_HINTS[stage])
    if not probe.has_page:
        if "format" not in faults:
            checks.note_instant("format", "ok", "The response is well-formed.")
        return None
    if "format" not in faults:
        probe = _check_format(checks, prober, probe)
    return probe if "records" in faults else _check_records(checks, prober, probe)


def _layout_fields(probe: ProbeResult) -> dict[str, Any]:
    """What the probe found, as fields."""
    layout = probe.layout
    if layout.format in _BINARY_FORMATS:
        return {}
    found = {
        "response_format": layout.format,
        "response_encoding": layout.encoding,
        "csv_delimiter": _DELIMITER_NAMES.get(layout.delimiter or ""),
        # "." would also take a response that reports a failure for a row.
        "records_path": layout.records_path != "." and layout.records_path,
    }
    return {name: value for name, value in found.items() if value and layout.decided}


def _stage_of_fault(probe: ProbeResult) -> str:
    about_path = probe.error is not None and probe.error.kind == "records_path"
    parses = about_path and isinstance(parse_response(probe.responses[0], probe.settings), Document)
    return "records" if parses else "format"


def _fix_for(probe: ProbeResult) -> dict[str, Any]:
    """First unsets the field at fault, so that the read detects it. Then takes the error's fix."""
    error = probe.error or ParseError()
    if isinstance(error, RequestError):
        return {}
    given = [n for n in _FIXABLE if probe.settings.given.get(n, "auto") != "auto"]
    if "*" in (path := error.suggested.get("records_path") or ""):
        return {"records_path": path}
    if error.kind and error.kind in given:
        return {error.kind: None}
    # Any text passes for a table of one column, so only the user can choose a format.
    fix = {n: v for n, v in error.suggested.items() if n in _FIXABLE and n != "response_format"}
    return fix or dict.fromkeys(given[:1])


def _check_format(checks: Checklist, prober: Prober, probe: ProbeResult) -> ProbeResult:
    layout = probe.layout
    format = layout.format or probe.pages[0].page.format
    if format in _BINARY_FORMATS:
        checks.note("format", "ok", f"{_BINARY_FORMATS[format]}.")
        return probe
    if format not in _FORMATS:
        checks.note("format", "ok", "The response is empty.")
        return probe
    if not str(layout.encoding).startswith("utf") and _is_plainly_utf8(probe):
        detail = f"The text is read as {layout.encoding}, which garbles it: its bytes are UTF-8."
        checks.note("format", "failed", detail, 'Set `response_encoding="utf-8"`.')
        fixed = prober.run(probe.settings.replace(response_encoding="utf-8"))
        return fixed if fixed.has_page else probe
    detail = f"{_FORMATS[format]} in {layout.encoding}"
    if layout.delimiter:
        detail += f", with a {_DELIMITER_NAMES[layout.delimiter]} between cells"
    if layout.skipped_lines:
        detail += f", below {counted(len(layout.skipped_lines), 'title line')}"
    checks.note("format", "ok", f"{detail}.")
    return probe


def _is_plainly_utf8(probe: ProbeResult) -> bool:
    """Single-byte encodings take any bytes, so a read can't notice that one is wrong."""
    try:
        start = probe.responses[0].start(1024 * 1024)
        return not codecs.getincrementaldecoder("utf-8")().decode(start).isascii()
    except UnicodeError:
        return False


def _check_records(checks: Checklist, prober: Prober, probe: ProbeResult) -> ProbeResult:
    path, given = probe.layout.records_path, probe.settings.parsing.records_path
    document, hint = parse_response(probe.responses[0], probe.settings), ""
    if isinstance(document, Document) and not document.large:
        with contextlib.suppress(ParseError, OutOfRequests):
            hint = shape_hint(document, path) or ""
            fields = column_fields(document, path)
            if fields and (turned := prober.run(probe.settings.replace(**fields))).rows > 1:
                detail = (
                    f"The response has a list for each column, which make {turned.rows:,} rows."
                )
                checks.note("records", "warning", detail, f"Set {format_fields(fields)}.")
                return turned
    is_plain = probe.settings.parsing.records_orient == "records" and not probe.layout.inner
    if given not in (None, ".") and probe.rows <= 1 and is_plain:
        unset = prober.run(probe.settings.replace(records_path=None))
        if unset.rows > 1 and (found := unset.layout.records_path):
            detail = f"{counted(probe.rows, 'row')} at {given}, but {unset.rows:,} at {found}."
            hint = f"If those are the records, set {setting('records_path', found)}."
            checks.note("records", "warning", detail, hint)
            return unset if found.startswith((f"{given}.", f"{given}/")) else probe
    if not probe.rows:
        hint = "If there should be some, check `query_params`, `records_path` and access rights."
        checks.note("records", "warning", "The first response has no rows.", hint)
    elif path == ".":
        checks.note("records", "ok", "The whole response is one row.", hint)
    else:
        count = sum(page.row_count for page in probe.pages)
        rows = f"Over {MOST_ROWS:,} rows" if probe.cut else counted(count, "row")
        where = f", at {path}" if path else ""
        checks.note("records", "ok", f"{rows} in the first response{where}.", hint)
    return probe
