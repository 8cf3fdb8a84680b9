"""The format and records checks, and the Response fields that make a response readable."""

import codecs
import re
from collections.abc import Mapping
from typing import Any

from rest_connector.diagnose.checklist import Checklist
from rest_connector.errors import ParseError, RequestError
from rest_connector.formats import Document, parse
from rest_connector.formats.csv_dialect import DELIMITERS
from rest_connector.messages import counted, listed, parted
from rest_connector.read.discovery.prober import MOST_ROWS, Prober, ProbeResult

MENDABLE = (
    "response_format", "response_encoding", "records_path", "csv_delimiter", "csv_skip_rows",
)  # fmt: skip
_OFFER = re.compile(r'\b(response_encoding|csv_delimiter|response_format)="([\w.-]+)"')
_FORMATS = {"json": "JSON", "jsonl": "JSON Lines", "xml": "XML", "csv": "CSV"}
_DELIMITER_NAMES = {mark: name for name, mark in DELIMITERS.items()}
_USUAL_HINTS = {
    "format": "Check response_format and response_encoding, and that the URL gives data.",
    "records": "Set records_path to the list that holds the records.",
}


def check_content(checks: Checklist, bench: Prober, trial: ProbeResult) -> ProbeResult | None:
    """Gives a trial that reached a page, under fixed fields if need be."""
    faults: dict[str, ProbeResult] = {}
    given = trial.settings
    for _ in MENDABLE:
        if trial.has_page or not trial.responses or trial.responses[0].status >= 300:
            break
        faults.setdefault(_stage_of_fault(trial), trial)
        if not (changes := _mend_for(trial)):
            break
        mended = bench.run(trial.settings.replace(**changes))
        # A guessed encoding that finds no rows wasn't seen to work.
        if changes.get("response_encoding") and mended.has_page and not mended.rows:
            break
        trial = mended
    for stage, fault in faults.items():
        detail, hint = parted(fault.error or ParseError("The response holds no page."))
        mends = {
            name: value
            for name, value in layout_fields(trial).items()
            if (name == "records_path") == (stage == "records")
            and trial.settings.given.get(name) != given.given.get(name)
        }
        if trial.has_page and mends:
            guessed = "response_encoding" in mends and "response_encoding" in trial.settings.given
            hint = f"Set {spelled(mends)}" + (", and check the preview." if guessed else ".")
        elif trial.has_page and stage == "records":
            hint = "Leave records_path out."
        checks.note(stage, "failed", detail, hint or _USUAL_HINTS[stage])
    if not trial.has_page:
        if "format" not in faults:
            checks.note_instant("format", "ok", "The response is well-formed.")
        return None
    if "format" not in faults:
        trial = _check_format(checks, bench, trial)
    return trial if "records" in faults else _check_records(checks, bench, trial)


def layout_fields(trial: ProbeResult) -> dict[str, Any]:
    """What the trial found, as fields."""
    layout = trial.layout
    found = {
        "response_format": layout.format,
        "response_encoding": layout.encoding,
        "csv_delimiter": _DELIMITER_NAMES.get(layout.delimiter or ""),
        # "." would also take a response that reports a failure for a row.
        "records_path": layout.records_path != "." and layout.records_path,
    }
    return {name: value for name, value in found.items() if value and layout.decided}


def spelled(fields: Mapping[str, Any]) -> str:
    pairs = (f'{n}="{v}"' if isinstance(v, str) else f"{n}={v}" for n, v in fields.items())
    return listed(pairs, "and")


def document_of(trial: ProbeResult) -> Document | None:
    response, settings = trial.responses[0], trial.settings
    label, limit = response.headers.get("Content-Type", ""), settings.network.max_response_bytes
    try:
        return parse(response.file, label, settings.parsing, limit)
    except ParseError:
        return None


def _stage_of_fault(trial: ProbeResult) -> str:
    about_records = "records_path" in _message(trial) and document_of(trial) is not None
    return "records" if about_records else "format"


def _message(trial: ProbeResult) -> str:
    """Without the server's own words."""
    return str(trial.error).partition("\nThe answer began")[0]


def _mend_for(trial: ProbeResult) -> dict[str, Any]:
    """First what the read would find by itself, and then what its message offers."""
    if isinstance(trial.error, RequestError):
        return {}
    message = _message(trial)
    given = [n for n in MENDABLE if trial.settings.given.get(n, "auto") != "auto"]
    if named := [name for name in given if name in message]:
        return {named[0]: None}
    offer = _OFFER.search(message)
    # Any text passes for a table of one column, so that offer is the user's to take.
    if offer and offer[1] != "response_format":
        return {offer[1]: codecs.lookup(offer[2]).name if "encoding" in offer[1] else offer[2]}
    return dict.fromkeys(given[:1])


def _check_format(checks: Checklist, bench: Prober, trial: ProbeResult) -> ProbeResult:
    layout = trial.layout
    format = layout.format or trial.pages[0].seen.page.format
    if format not in _FORMATS:
        checks.note("format", "ok", "The response is empty.")
        return trial
    if not str(layout.encoding).startswith("utf") and _is_plainly_utf8(trial):
        detail = f"The text is read as {layout.encoding}, which garbles it: its bytes are UTF-8."
        checks.note("format", "failed", detail, 'Set response_encoding="utf-8".')
        mended = bench.run(trial.settings.replace(response_encoding="utf-8"))
        return mended if mended.has_page else trial
    detail = f"{_FORMATS[format]} in {layout.encoding}"
    if layout.delimiter:
        detail += f", with a {_DELIMITER_NAMES[layout.delimiter]} between cells"
    if layout.skipped_lines:
        detail += f", below {counted(len(layout.skipped_lines), 'title line')}"
    checks.note("format", "ok", f"{detail}.")
    return trial


def _is_plainly_utf8(trial: ProbeResult) -> bool:
    """Single-byte encodings take any bytes, so a read can't notice that one is wrong."""
    try:
        start = trial.responses[0].start(1024 * 1024)
        return not codecs.getincrementaldecoder("utf-8")().decode(start).isascii()
    except UnicodeError:
        return False


def _check_records(checks: Checklist, bench: Prober, trial: ProbeResult) -> ProbeResult:
    path, given = trial.layout.records_path, trial.settings.parsing.records_path
    if given not in (None, ".") and trial.rows <= 1:
        unset = bench.run(trial.settings.replace(records_path=None))
        if unset.rows > 1 and (found := unset.layout.records_path):
            detail = f"{counted(trial.rows, 'row')} at {given}, but {unset.rows:,} at {found}."
            hint = f'If those are the records, set records_path="{found}".'
            checks.note("records", "warning", detail, hint)
            return unset if found.startswith((f"{given}.", f"{given}/")) else trial
    if not trial.rows:
        hint = "If there should be some, check query_params, records_path and the account's rights."
        checks.note("records", "warning", "The first response has no rows.", hint)
    elif path == ".":
        checks.note("records", "ok", "The whole response is one row.")
    else:
        rows = f"Over {MOST_ROWS:,} rows" if trial.cut else counted(trial.rows, "row")
        checks.note(
            "records", "ok", f"{rows} in the first response{f', at {path}' if path else ''}."
        )
    return trial
