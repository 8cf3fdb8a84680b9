"""Sends a second copy of a slow request, and takes the first success."""

import threading
from collections.abc import Callable

from rest_connector.config import PaceFields
from rest_connector.http.cancel import POLL_INTERVAL, CancelToken
from rest_connector.http.models import Failure, HttpRequest, HttpResponse
from rest_connector.http.retry import is_idempotent

# Makes one attempt, and calls back when the request has left.
_Attempt = Callable[[CancelToken, Callable[[], None]], HttpResponse]


def may_hedge(request: HttpRequest, pace: PaceFields) -> bool:
    """An idempotency key isn't enough: servers refuse a copy while the first is in flight."""
    return request.sink is None and request.idempotent is not False and is_idempotent(request, pace)


def hedged(attempt: _Attempt, after: float, cancel: CancelToken) -> HttpResponse:
    """The copy wins only with a success: its refusal may be due to the first one's effect."""
    first, second = CancelToken(cancel), CancelToken(cancel)
    first_ended, copy_left = threading.Event(), threading.Event()
    successes: list[HttpResponse] = []

    def send_copy() -> None:
        if first_ended.wait(after):
            return
        try:
            response = attempt(second, copy_left.set)
        except Exception:
            # Only the first attempt's failure is reported.
            return
        if response.status < 400:
            successes.append(response)
            first.cancel()
        else:
            response.close()

    thread = threading.Thread(target=send_copy, name="rest-connector-hedge", daemon=True)

    def start_timer() -> None:
        if thread.ident is None:
            thread.start()

    outcome: HttpResponse | Failure
    try:
        try:
            outcome = attempt(first, start_timer)
        except Failure as failure:
            outcome = failure
        first_ended.set()
        if isinstance(outcome, Failure) or outcome.status >= 500:
            while copy_left.is_set() and thread.is_alive():
                thread.join(POLL_INTERVAL)
    finally:
        first_ended.set()
        second.cancel()
        if thread.ident is not None:
            thread.join()
    if successes:
        if isinstance(outcome, HttpResponse):
            outcome.close()
        outcome = successes[0]
    if isinstance(outcome, Failure):
        raise outcome
    outcome.doubtful = copy_left.is_set()
    return outcome
