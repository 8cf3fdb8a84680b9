"""Turns a response into the fates of the rows that were sent."""

from dataclasses import replace
from typing import Any

from rest_connector.config import ResponseFields, SendingFields
from rest_connector.errors import RequestError
from rest_connector.http import HttpResponse, Operation
from rest_connector.messages import printable
from rest_connector.secrets.redact import Redactor
from rest_connector.write.matching import Matcher, Result
from rest_connector.write.response_body import read_answer
from rest_connector.write.row_batch import (
    ACCEPTED,
    NOT_SENT,
    REJECTED,
    UNKNOWN,
    BatchOutcome,
    RowBatch,
    RowOutcome,
)
from rest_connector.write.serialize.values import JSON

ABOUT_THE_ROWS = (400, 422)
# The other 5xx say that nothing was done: not implemented, unavailable, out of space and so on.
_REFUSALS_ABOVE_500 = (501, 503, 505, 507, 511)
_EARLIER = " An earlier attempt may have been processed."
_LONGEST_ERROR = 2000


class ResponseClassifier:
    def __init__(
        self,
        operation: Operation,
        redactor: Redactor,
        sending: SendingFields,
        parsing: ResponseFields,
    ) -> None:
        self._operation, self._redactor = operation, redactor
        self._sending, self._parsing = sending, parsing

    def answered(self, response: HttpResponse, parcel: RowBatch, in_doubt: bool) -> BatchOutcome:
        """`in_doubt`: an earlier attempt may have been processed, and this response doesn't tell."""
        content, status = response.content, response.status
        answer = read_answer(content, response.headers.get("content-type", ""), self._parsing)
        if self._sending.result_error_path:
            answer = replace(answer, headers=response.headers)
        echoes_secret = self._redactor.holds_secret(content.decode(errors="ignore"))
        try:
            self._operation.check(response)
        except RequestError as refusal:
            outcome, error = self._refused(response, refusal, len(parcel))
            results = [Result(outcome, error, answer.data)]
        else:
            results = [Result(ACCEPTED, None, answer.data)]
            if 200 <= status < 300:
                results = Matcher(self._sending, status, answer, parcel.values).results()
                results = [self._placed(result, response) for result in results]
        fates = []
        for outcome, said, fields in results:
            if outcome == REJECTED and in_doubt:
                outcome, said = UNKNOWN, f"{said}{_EARLIER}"
            fates.append(
                RowOutcome(
                    outcome, said, _as_json(self._masked(fields) if echoes_secret else fields)
                )
            )
        return BatchOutcome(status, fates)

    def unanswered(self, error: Exception, in_doubt: bool) -> BatchOutcome:
        status = getattr(error, "status", None)
        said = self._redactor.text(str(error))
        if not getattr(error, "sent", False):
            fate = RowOutcome(UNKNOWN, said + _EARLIER) if in_doubt else RowOutcome(NOT_SENT, said)
        elif status is not None and 300 <= status < 400 and not in_doubt:
            fate = RowOutcome(REJECTED, said)  # A redirect that a write may not follow.
        else:
            fate = RowOutcome(UNKNOWN, said)
        return BatchOutcome(status, [fate])

    def _refused(self, response: HttpResponse, refusal: RequestError, rows: int) -> tuple[str, str]:
        status = response.status
        unclear = status >= 500 and status not in _REFUSALS_ABOVE_500
        if not unclear and status not in (*ABOUT_THE_ROWS, 409):
            return REJECTED, str(refusal)
        excerpt = self._operation.excerpt(response, _LONGEST_ERROR // 4)
        said = f"{self._heading(response)}{': ' if excerpt else ''}{excerpt}".rstrip(".") + "."
        if unclear:
            said += " The server may have processed it."
            if not self._sending.idempotency_header:
                said += " idempotency_header or idempotent lets such a request be repeated."
        elif rows > 1 and status in ABOUT_THE_ROWS and not self._sending.split_rejected:
            said += " split_rejected finds the rows at fault."
        return UNKNOWN if unclear else REJECTED, said

    def _placed(self, result: Result, response: HttpResponse) -> Result:
        if result.error is None:
            return result
        said = printable(self._redactor.text(result.error)[:_LONGEST_ERROR]).rstrip(".")
        if result.outcome == UNKNOWN:
            said = f"{self._operation.excerpt(response).rstrip('.')}. {said}".lstrip(". ")
        return result._replace(error=f"{self._heading(response)}: {said}.")

    def _heading(self, response: HttpResponse) -> str:
        return f"{self._operation.describe(response)} returned {response.status}"

    def _masked(self, node: Any) -> Any:
        """Only known secrets go: a key that the server has just issued is the user's data."""
        if isinstance(node, dict):
            return {self._masked(name): self._masked(item) for name, item in node.items()}
        if isinstance(node, list):
            return list(map(self._masked, node))
        is_secret = isinstance(node, str) and self._redactor.holds_secret(node)
        return self._redactor.text(node) if is_secret else node


def _as_json(fields: Any) -> bytes | None:
    if fields is None or fields == {}:
        return None
    return JSON.encode(fields if isinstance(fields, dict) else {"value": fields})
