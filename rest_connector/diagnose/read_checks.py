"""The checks of a connection that reads."""

import contextlib
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from rest_connector.config import Settings
from rest_connector.diagnose.answers import note_failure, note_sign_in
from rest_connector.diagnose.checklist import Checklist
from rest_connector.diagnose.first_response import first_response
from rest_connector.diagnose.format_checks import (
    MENDABLE,
    check_content,
    document_of,
    layout_fields,
)
from rest_connector.diagnose.paging_checks import check_paging, unpaged
from rest_connector.diagnose.preview import TYPED_ROWS, masked_preview
from rest_connector.diagnose.report import FirstResponse, RecordList
from rest_connector.diagnose.suggestion import changes, without_secrets
from rest_connector.errors import RequestError, RestConnectorError
from rest_connector.http.error_messages import Wording
from rest_connector.messages import listed
from rest_connector.read.discovery.prober import Bench, Trial
from rest_connector.read.discovery.tap import OutOfRequests
from rest_connector.urls import origin

# 200 stands for an answer that reports a failure.
_REFUSALS = (200, 400, 404, 422)


@dataclass
class Findings:
    preview: pd.DataFrame = field(default_factory=pd.DataFrame)
    suggested: dict[str, Any] = field(default_factory=dict)
    response: FirstResponse | None = None


def check_source(checks: Checklist, bench: Bench, given: Settings) -> Findings:
    """Where a check fails and its mend is found, the later ones go on with that mend."""
    findings, redactor = Findings(), bench.recorder.client.redactor
    trial = _first_trial(bench, given)
    readable = _check_response(checks, bench, trial) and check_content(checks, bench, trial)
    if trial.responses:
        findings.response = _shown(bench, readable or trial)
    if not readable:
        return findings
    mended = given.replace(**{name: readable.settings.given.get(name) for name in MENDABLE})
    bench.recorder.allowed -= 1  # kept for _with_layout
    best = check_paging(checks, bench, mended, readable)
    bench.recorder.allowed += 1
    # The unpaged answer is no read of everything, so its settings are never suggested.
    is_unpaged = best.settings.paging.pagination == "none" != given.paging.pagination
    found = changes(given, mended if is_unpaged else _with_layout(bench, best))
    findings.suggested = without_secrets(found, redactor)
    if best.rows:
        findings.preview = masked_preview(_first_rows(checks, bench, best), redactor)
    return findings


def _first_rows(checks: Checklist, bench: Bench, trial: Trial) -> pd.DataFrame:
    rows = trial.filled[0].count if trial.filled else trial.rows
    try:
        frame = bench.frame(trial.settings, min(rows, TYPED_ROWS))
    except RestConnectorError as error:
        checks.fail("records", error, "Check records_path.")
        return pd.DataFrame()
    if ambiguous := frame.attrs["rest_connector"]["ambiguous_columns"]:
        said = f"The numbers in {listed(ambiguous, 'and')} read two ways, and are left as text."
        checks.warn("format", said, 'Set decimal to "point" or "comma".')
    return frame


def _first_trial(bench: Bench, given: Settings) -> Trial:
    """Without the paging parameters, if it is they that the server refuses."""
    trial = bench.run(given)
    error = trial.error
    if not trial.has_page and isinstance(error, RequestError) and error.status in _REFUSALS:
        plain = bench.run(unpaged(given))
        return plain if plain.has_page else trial
    return trial


def _check_response(checks: Checklist, bench: Bench, trial: Trial) -> bool:
    """Whether there is an answer to find rows in."""
    response, error = next(iter(trial.responses), None), trial.error
    sign_in = trial.settings.sign_in
    is_about_content = response is not None and not isinstance(error, RequestError)
    if error and not trial.has_page and not is_about_content:
        note_failure(checks, sign_in, error, response)
        return False
    assert response is not None
    note_sign_in(checks, sign_in, response)
    label = response.headers.get("Content-Type", "no Content-Type")
    said = f"{bench.recorder.operation.describe(response)} was answered {response.status}"
    if response.status >= 300:
        hint = "If there should be rows, check resource_path and success_codes."
        checks.note("response", "warning", f"{said}, which success_codes takes for no rows.", hint)
        checks.skip("There is no data to look at.", "format", "records", "paging")
        return False
    checks.note("response", "ok", f"{said}: {response.size:,} bytes, {label}.")
    return True


def _with_layout(bench: Bench, best: Trial) -> Settings:
    """The settings with the format, encoding and path that were found, once they are seen to work.

    Naming the format changes the Accept header, and so takes a request.
    """
    settings = best.settings
    fields = {
        name: value
        for name, value in layout_fields(best).items()
        if settings.given.get(name, "auto") == "auto"
    }
    if best.cut or not best.pages or best.pages[0].seen.page.streamed:
        return settings.replace(
            **fields | {"response_format": settings.given.get("response_format")}
        )
    without_format = {name: value for name, value in fields.items() if name != "response_format"}
    # One row may be a POST's result, or the only line of JSON Lines.
    once = best.is_single or best.may_be_a_job
    for attempt in [without_format] if once else [fields, without_format]:
        with contextlib.suppress(OutOfRequests):
            named = bench.run(settings.replace(**attempt))
            if named.pages and named.rows == best.pages[0].count:
                return named.settings
    return settings


def _shown(bench: Bench, trial: Trial) -> FirstResponse:
    settings, redactor = trial.settings, bench.recorder.client.redactor
    path, used = trial.layout.records_path, None
    if trial.pages and trial.layout.format in ("json", "xml") and path not in (None, "."):
        used = RecordList(path or "", trial.rows)
    wording = Wording(redactor, settings.sign_in, origin(settings.address.base_url), settings.pace)
    response = trial.responses[0]
    document = document_of(trial) if response.status < 300 else None
    return first_response(response, document, used, wording, redactor)
