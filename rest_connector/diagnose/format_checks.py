"""The format and records checks, and the Response fields that make a response readable."""

import codecs
from typing import Any

from rest_connector.diagnose.checklist import Checklist, format_fields
from rest_connector.errors import ParseError, RequestError, setting
from rest_connector.formats import Document, parse
from rest_connector.formats.csv_dialect import DELIMITERS
from rest_connector.formats.encoding import EncodingError
from rest_connector.messages import counted
from rest_connector.read.discovery.prober import MOST_ROWS, Prober, ProbeResult

FIXABLE = (
    "response_format", "response_encoding", "records_path", "csv_delimiter", "csv_skip_rows",
)  # fmt: skip
_FORMATS = {"json": "JSON", "jsonl": "JSON Lines", "xml": "XML", "csv": "CSV"}
_DELIMITER_NAMES = {sign: name for name, sign in DELIMITERS.items()}
_USUAL_HINTS = {
    "format": "Check `response_format` and `response_encoding`, and that the URL gives data.",
    "records": "Set `records_path` to the list that holds the records.",
}


def check_content(checks: Checklist, prober: Prober, probe: ProbeResult) -> ProbeResult | None:
    """Gives a probe that reached a page, under fixed fields if need be."""
    faults: dict[str, ProbeResult] = {}
    given = probe.settings
    for _ in FIXABLE:
        if probe.has_page or not probe.responses or probe.responses[0].status >= 300:
            break
        faults.setdefault(_stage_of_fault(probe), probe)
        if not (changes := _fix_for(probe)):
            break
        fixed = prober.run(probe.settings.replace(**changes))
        # A guessed encoding that finds no rows wasn't seen to work.
        if changes.get("response_encoding") and fixed.has_page and not fixed.rows:
            break
        probe = fixed
    for stage, fault in faults.items():
        error = fault.error or ParseError("The response holds no page.")
        detail, hint = error.message(with_hint=False), error.hint_template
        fixes = {
            name: value
            for name, value in layout_fields(probe).items()
            if (name == "records_path") == (stage == "records")
            and probe.settings.given.get(name) != given.given.get(name)
        }
        if probe.has_page and fixes:
            guessed = "response_encoding" in fixes and "response_encoding" in probe.settings.given
            hint = f"Set {format_fields(fixes)}" + (", and check the preview." if guessed else ".")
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


def layout_fields(probe: ProbeResult) -> dict[str, Any]:
    """What the probe found, as fields."""
    layout = probe.layout
    found = {
        "response_format": layout.format,
        "response_encoding": layout.encoding,
        "csv_delimiter": _DELIMITER_NAMES.get(layout.delimiter or ""),
        # "." would also take a response that reports a failure for a row.
        "records_path": layout.records_path != "." and layout.records_path,
    }
    return {name: value for name, value in found.items() if value and layout.decided}


def document_of(probe: ProbeResult) -> Document | None:
    response, settings = probe.responses[0], probe.settings
    label, limit = response.headers.get("Content-Type", ""), settings.network.max_response_bytes
    try:
        return parse(response.file, label, settings.parsing, limit)
    except ParseError:
        return None


def _stage_of_fault(probe: ProbeResult) -> str:
    about_records = probe.error and probe.error.kind == "records_path" and document_of(probe)
    return "records" if about_records else "format"


def _fix_for(probe: ProbeResult) -> dict[str, Any]:
    """First unsets the field at fault, so that the read detects it. Then takes the error's fix."""
    error = probe.error or ParseError()
    if isinstance(error, RequestError):
        return {}
    given = [n for n in FIXABLE if probe.settings.given.get(n, "auto") != "auto"]
    if error.kind and error.kind in given:
        return {error.kind: None}
    if isinstance(error, EncodingError) and error.candidates:
        return {"response_encoding": codecs.lookup(error.candidates[0]).name}
    # Any text passes for a table of one column, so only the user can choose a format.
    fix = {n: v for n, v in error.suggested.items() if n in FIXABLE and n != "response_format"}
    return fix or dict.fromkeys(given[:1])


def _check_format(checks: Checklist, prober: Prober, probe: ProbeResult) -> ProbeResult:
    layout = probe.layout
    format = layout.format or probe.pages[0].response.page.format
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
    if given not in (None, ".") and probe.rows <= 1:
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
        checks.note("records", "ok", "The whole response is one row.")
    else:
        rows = f"Over {MOST_ROWS:,} rows" if probe.cut else counted(probe.rows, "row")
        checks.note(
            "records", "ok", f"{rows} in the first response{f', at {path}' if path else ''}."
        )
    return probe
