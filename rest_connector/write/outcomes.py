"""Decides the outcome of each row from what happened to its request.

The outcome tells the user whether a row is safe to send again. `rejected` and `not_sent` promise
that the server stored nothing, so they need evidence. Without it, a failure is `unknown`.

    What happened                                             Outcome
    The request never left: DNS, connect, TLS, no token       not_sent
    It left, and no whole response came: timeout, cut         unknown
    A header says that the credentials were ignored           unknown; rejected if 4xx
    A 302 to another URL, or a redirect to a sign-in page     unknown
    Any other redirect that a write may not follow            rejected
    303, or another status in success_codes outside 2xx       accepted
    2xx with no sign of failure                               accepted
    2xx with a failure that shows this row wasn't stored      rejected
    2xx with any other sign of failure, or a web page         unknown
    2xx with only a text of retry_when or renew_when          unknown
    4xx, 501, 505, 507, 511, or 503 with Retry-After          rejected
    Any other 5xx                                             unknown

A batch is "in doubt" if an earlier attempt, in this run or a journalled one, may have been
processed. Then `rejected` and `not_sent` become `unknown`, since they describe only the last
attempt. matching.py finds each row's result in a 2xx.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from rest_connector.config import Settings
from rest_connector.detect.failures import shows_partial_success, shows_success
from rest_connector.errors import ConfigError, RequestError, RestConnectorError, WriteError
from rest_connector.exact_json import encode
from rest_connector.http import HttpResponse
from rest_connector.http.error_messages import LIMIT_HINT
from rest_connector.http.limit_errors import explanations_in, limit_in_row_error
from rest_connector.http.models import Notice
from rest_connector.http.notices import Notices
from rest_connector.http.operation import Sender
from rest_connector.http.redirects import leads_to_sign_in, may_follow_success
from rest_connector.http.retry import is_unprocessed
from rest_connector.messages import printable
from rest_connector.secrets.redact import Redactor
from rest_connector.write.matching import Matcher, Result
from rest_connector.write.response_body import ResponseBody, read_body
from rest_connector.write.row_batch import (
    ACCEPTED,
    NOT_SENT,
    REJECTED,
    UNKNOWN,
    BatchOutcome,
    RowBatch,
    RowOutcome,
)
from rest_connector.write.sent_rows import SentRows
from rest_connector.write.serialize.flat_rows import DELIMITERS

ABOUT_THE_ROWS = (400, 422)
# These say that nothing was done: not implemented, out of space and so on.
_REFUSALS_ABOVE_500 = (501, 505, 507, 511)
# These mean "try later", and say nothing about the row.
_TRANSIENT = (408, 429, 503)
_EARLIER = " An earlier attempt may have been processed."
_LONGEST_ERROR = 2000

_Error = TypeVar("_Error", bound=RestConnectorError)


def is_idempotent(settings: Settings) -> bool:
    """Whether a repeat of a request is harmless even without a key."""
    stated = settings.pace.idempotent
    return settings.endpoint.method in ("PUT", "DELETE") if stated is None else stated


def has_safe_keys(settings: Settings) -> bool:
    """Whether a repeat of a request is harmless if it has the same idempotency key."""
    return bool(settings.sending.idempotency_header) and settings.pace.idempotent is not False


def is_final(error: RestConnectorError) -> bool:
    """Whether the write that raised `error` would end the same if it ran again."""
    if isinstance(error, ConfigError):
        return True
    if not isinstance(error, WriteError) or error.result is None:
        return False
    outcomes = error.result.outcomes
    is_lasting = (outcomes["outcome"] == REJECTED) & ~outcomes["status"].isin(_TRANSIENT)
    return not set(np.flatnonzero(is_lasting.to_numpy(bool))).issubset(error.result.throttled)


def after_rerun(outcomes: pd.DataFrame, throttled: Sequence[int]) -> pd.DataFrame:
    """An earlier run with no journal may have delivered any row not rejected as invalid."""
    outcome, status = outcomes["outcome"], outcomes["status"]
    known = (outcome == ACCEPTED) | status.isin(ABOUT_THE_ROWS) | (status < 300).fillna(False)
    known.iloc[list(throttled)] = False
    return outcomes.assign(outcome=outcome.where(known, UNKNOWN))


class ResponseClassifier:
    def __init__(self, http: Sender, redactor: Redactor, settings: Settings) -> None:
        self._http, self._redactor = http, redactor
        self._sending, self._parsing = settings.sending, settings.parsing
        self._notices = Notices(settings.pace, settings.parsing)

    def classify_response(
        self, response: HttpResponse, batch: RowBatch, in_doubt: bool, heading: bytes
    ) -> BatchOutcome:
        """`heading` is the header line of a batch that was sent as CSV."""
        content, status = response.content, response.status
        content_type = response.headers.get("content-type", "")
        body = read_body(content, content_type, self._parsing, self._sending.request_format)
        body = ResponseBody(body.data, body.is_xml, body.suspicion, response.headers)
        results: list[tuple[str, RestConnectorError | None, Any]] = [(ACCEPTED, None, body.data)]
        limits: dict[int, str] = {}
        try:
            self._http.check(response)
        except RequestError as refusal:
            results = [(*self._classify_refusal(response, refusal, len(batch)), body.data)]
            limits = {0: ""} if response.limit and response.limit.refused else {}
            if len(batch) > 1 and shows_partial_success(body.data):
                detail = f"{refusal.detail} Some of its results show success."
                results, limits = [(UNKNOWN, RestConnectorError(detail), body.data)], {}
        else:
            if 300 <= status < 400 and leads_to_sign_in(response):
                detail = f"{self._heading(response)}, which points to a sign-in page."
                results = [(UNKNOWN, RestConnectorError(detail, hint="Check `auth`."), None)]
            elif 200 <= status < 300:
                delimiter = DELIMITERS[self._parsing.csv_delimiter]
                sent = SentRows(batch, self._sending, heading, delimiter)
                matched = Matcher(self._sending, status, body, sent).results()
                if response.notice and len(matched) == 1:
                    matched = [_beside_notice(matched[0], response.notice)]
                limits = {} if in_doubt else self._limits_in(matched)
                for index, words in limits.items():
                    is_auth = self._notices.in_text(words) is Notice.RENEW
                    hint = "Check `auth` and its credentials." if is_auth else LIMIT_HINT
                    matched[index] = matched[index]._replace(hint=hint)
                results = self._with_errors(matched, response)
        echoes_secret = self._redactor.holds_secret(content.decode(errors="ignore"))
        rows, first_error = [], None
        for outcome, error, fields in results:
            if error and outcome == REJECTED and in_doubt:
                outcome, error = UNKNOWN, self._copy_error(error, _EARLIER)
            first_error = first_error or error
            fields = self._mask(fields) if echoes_secret else fields
            fields = fields if fields is None or isinstance(fields, dict) else {"value": fields}
            stored = encode(fields) if fields else None
            rows.append(RowOutcome(outcome, str(error) if error else None, stored))
        said = "\n".join(dict.fromkeys(limits.values()))
        return BatchOutcome(status, rows, first_error, list(limits), said, body)

    def classify_error(self, error: RestConnectorError, in_doubt: bool) -> BatchOutcome:
        """For a request that got no usable response."""
        status, sent = getattr(error, "status", None), getattr(error, "sent", False)
        is_redirect = status is not None and 300 <= status < 400
        outcome = UNKNOWN
        if error.kind == "login":
            outcome = UNKNOWN if in_doubt or sent else REJECTED
        elif not in_doubt and (is_redirect or not sent):
            outcome = REJECTED if sent else NOT_SENT
        error = self._copy_error(error, _EARLIER if in_doubt and not sent else "")
        return BatchOutcome(status, [RowOutcome(outcome, str(error))], error)

    def _classify_refusal(
        self, response: HttpResponse, refusal: RequestError, rows: int
    ) -> tuple[str, RestConnectorError]:
        status, hint = response.status, None
        if may_follow_success(response):
            detail = f"{refusal.detail} The server may have processed it."
            hint = "If it answers so when it has stored a row, add 302 to `success_codes`."
            return UNKNOWN, self._copy_error(RestConnectorError(detail, hint=hint))
        unclear = status >= 500 and status not in _REFUSALS_ABOVE_500
        unclear = unclear and not is_unprocessed(response)
        if not unclear and status not in (*ABOUT_THE_ROWS, 409):
            return REJECTED, self._copy_error(refusal)
        excerpt = self._http.excerpt(response, _LONGEST_ERROR // 4)
        detail = f"{self._heading(response)}{': ' if excerpt else ''}{excerpt}".rstrip(".") + "."
        if unclear:
            detail += " The server may have processed it."
            if not self._sending.idempotency_header:
                hint = "`idempotency_header` or `idempotent` lets such a request be repeated."
        elif rows > 1 and status in ABOUT_THE_ROWS and not self._sending.split_rejected:
            hint = "`split_rejected` finds the rows at fault."
        return UNKNOWN if unclear else REJECTED, RestConnectorError(detail, hint=hint)

    def _limits_in(self, results: list[Result]) -> dict[int, str]:
        """The words of each result that a rate limit or a notice rejected, by its index."""
        found = {}
        for index, result in enumerate(results):
            if result.outcome != REJECTED:
                continue
            error = result.error or ""
            said = self._notice_in(error, result) or limit_in_row_error(error)
            if said:
                found[index] = said
        return found

    def _notice_in(self, error: str, result: Result) -> str | None:
        if not self._notices:
            return None
        # The error may be only the message, and the text a code beside it.
        fields = encode(result.fields).decode() if result.fields else ""
        said = "\n".join([*explanations_in(error), *explanations_in(fields)])
        return said if self._notices.in_text(said) else None

    def _with_errors(
        self, matched: list[Result], response: HttpResponse
    ) -> list[tuple[str, RestConnectorError | None, Any]]:
        """Many rows may share one long error, which is masked only once."""
        failed = {(r.outcome, r.error): r for r in matched if r.error is not None}
        is_unclear = any(outcome == UNKNOWN for outcome, _ in failed)
        excerpt = self._http.excerpt(response) if is_unclear else ""
        errors = {key: self._error_of(r, response, excerpt) for key, r in failed.items()}
        return [(r.outcome, errors.get((r.outcome, r.error or "")), r.fields) for r in matched]

    def _error_of(self, result: Result, response: HttpResponse, excerpt: str) -> RestConnectorError:
        said = printable(self._redactor.text(result.error or "")[:_LONGEST_ERROR]).rstrip(".")
        if result.outcome == UNKNOWN:
            said = f"{excerpt.rstrip('.')}. {said}".lstrip(". ")
        return RestConnectorError(f"{self._heading(response)}: {said}.", hint=result.hint)

    def _copy_error(self, error: RestConnectorError, note: str = "") -> RestConnectorError:
        """A masked copy, without the traceback that would keep the request alive."""
        copy = restate(error, RestConnectorError, after=note)
        copy.redact(self._redactor.text)
        return copy

    def _heading(self, response: HttpResponse) -> str:
        return f"{self._http.describe(response)} returned {response.status}"

    def _mask(self, node: Any) -> Any:
        """Only known secrets go: a key that the server has just issued is the user's data."""
        if isinstance(node, dict):
            return {self._mask(name): self._mask(item) for name, item in node.items()}
        if isinstance(node, list):
            return list(map(self._mask, node))
        is_secret = isinstance(node, str) and self._redactor.holds_secret(node)
        return self._redactor.text(node) if is_secret else node


def _beside_notice(result: Result, notice: Notice) -> Result:
    """A notice is no sign of success, and no proof that nothing was stored."""
    is_shown = isinstance(result.fields, dict) and shows_success(result.fields)
    if result.outcome != ACCEPTED or is_shown:
        return result
    error = f"It holds a text of {notice.value}, and doesn't say what was stored."
    hint = "If that means nothing was stored, set `result_error_path` to where the text is."
    return Result(UNKNOWN, error, result.fields, hint)


def restate(
    error: RestConnectorError, as_type: type[_Error], before: str = "", after: str = ""
) -> _Error:
    """An error of another type with more detail, and the same hint and suggested fields."""
    detail = f"{before}{error.message(with_hint=False)}{after}"
    return as_type(detail, hint=error.hint_template, suggested=error.suggested, kind=error.kind)
