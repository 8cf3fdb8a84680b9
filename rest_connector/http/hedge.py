"""Sends a second copy of a slow request, and takes the first response."""

import threading
from collections.abc import Callable

from rest_connector.http.cancel import POLL_INTERVAL, CancelToken
from rest_connector.http.failures import Failure
from rest_connector.http.models import HttpResponse

# Makes one attempt under a stop, and calls back when the request has left.
Attempt = Callable[[CancelToken, Callable[[], None]], HttpResponse]


def hedged(attempt: Attempt, after: float, stop: CancelToken) -> HttpResponse:
    """The copy wins only with a success: its refusal may be due to the first one's effect."""
    first, second = CancelToken(stop), CancelToken(stop)
    first_ended, copy_left = threading.Event(), threading.Event()
    answers: list[HttpResponse] = []

    def send_copy() -> None:
        if first_ended.wait(after):
            return
        try:
            response = attempt(second, copy_left.set)
        except Exception:
            # The first attempt speaks for both.
            return
        if response.status < 400:
            answers.append(response)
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
    if answers:
        if isinstance(outcome, HttpResponse):
            outcome.close()
        outcome = answers[0]
    if isinstance(outcome, Failure):
        raise outcome
    outcome.doubtful = copy_left.is_set()
    return outcome
