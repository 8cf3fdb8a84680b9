"""Decides whether a request is sent again, and after how long.

A request is *repeatable* if sending it twice does no harm: a read, a PUT, a DELETE, or a write with
an idempotency key; the `idempotent` field overrides that. Any other request is sent again only when
the server can't have processed it.

    The attempt ended in                         Repeatable   Not repeatable
    ------------------------------------------   ----------   --------------
    a failure before the request left            retry        retry
    a failure after it left (timeout, cut)       retry        raise
    a failure that would recur (certificate)     raise        raise
    429, or 503 with Retry-After                 retry        retry
    another status in retry_codes                retry        return
    a rate limit given as 403                    retry        retry
    a rate limit given as 400                    retry        return
    a rate limit given as 2xx                    retry        return
    the same, to a request that has rows         return       return
    a text of retry_when in a 4xx                retry        retry
    the same in a 5xx                            retry        return
    the same in a 2xx                            as a rate limit given as 2xx
    any other response                           return       return

Each retry counts toward max_retries, but for a few after a rate limit that our own concurrency hit.
When they run out, the last response is returned or the last failure raised. A wait that the server
asks for is kept by the throttle, for all threads; if it exceeds max_retry_wait there is no retry.

Once an attempt may have been processed, the request stays in doubt. The final response's `doubtful`
or the error's `sent` says so, and a write takes its rows' outcome from that.
"""

import logging
import math
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from rest_connector.config import PaceFields
from rest_connector.errors import AuthError, RequestError, marked, masked
from rest_connector.http.auth.tokens import Token
from rest_connector.http.cancel import CancelToken
from rest_connector.http.limit_headers import retry_after
from rest_connector.http.models import Failure, HttpRequest, HttpResponse, Limit, Notice
from rest_connector.http.rate_limit import LONG_WAIT, come_back_hint, format_seconds
from rest_connector.http.session import Session
from rest_connector.messages import counted

log = logging.getLogger(__name__)

_IDEMPOTENT_METHODS = ("GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE")
_MAX_DELAY = 60
# Most limits are counted by the minute, and the default retries must outlast one. So after a rate
# limit the delay grows faster, up to a multiple of retry_delay: 0.5, 2.5, 12.5 and 60 seconds.
_THROTTLED_GROWTH, _MAX_THROTTLED_FACTOR = 5, 120
# The throttle halves the concurrency at each refusal, so this many are enough to reach one.
_MAX_FREE_RETRIES = 8
_jitter = random.SystemRandom()


def is_idempotent(request: HttpRequest, pace: PaceFields) -> bool:
    """By the `idempotent` field or the method, leaving any idempotency key aside."""
    if pace.idempotent is not None:
        return pace.idempotent
    return request.read or request.method in _IDEMPOTENT_METHODS


def is_unprocessed(response: HttpResponse) -> bool:
    """Whether the server says that it did nothing.

    A bare 503 doesn't, since a gateway also sends one after it has passed the request on.
    """
    status = response.status
    return status == 429 or (status == 503 and retry_after(response.headers) is not None)


def _may_resend(response: HttpResponse, state: "RetryState") -> bool:
    """Whether a request may go again after a 401 or a notice. A 2xx for rows is judged by row."""
    if 400 <= response.status < 500 or is_unprocessed(response):
        return True
    request = state.request
    if request.read and not request.once:
        return True
    return state.repeatable and not (request.has_rows and response.status < 300)


def backoff(pace: PaceFields, retry: int, *, throttled: bool = False) -> float:
    """Seconds before retry number `retry`, from 1. Jitter adds up to a quarter."""
    steps = min(retry - 1, 40)
    steep = min(_THROTTLED_GROWTH**steps, _MAX_THROTTLED_FACTOR) if throttled else 1
    growth = {"exponential": max(2**steps, steep), "linear": retry, "fixed": 1}
    first = pace.retry_delay
    seconds: float = min(first * growth[pace.retry_backoff], max(_MAX_DELAY, first))
    return min(seconds * _jitter.uniform(1, 1.25), max(pace.max_retry_wait, first))


@dataclass(repr=False)
class RetryState:
    """What is known of one request across its attempts."""

    request: HttpRequest
    repeatable: bool
    retries_left: int
    # A request for a token passes neither the breaker nor the throttle's pauses.
    for_token: bool = False
    started: float = field(default_factory=time.monotonic)
    retries: int = 0
    free_retries: int = 0
    doubtful: bool = False
    # How the last attempt ended, as words that continue "GET <URL> ...", and its status.
    last: str = ""
    last_status: int | None = None
    # Set by each attempt. `concurrent` says that other requests were in flight beside it.
    concurrent: bool = False
    token: Token | None = None

    def spend_retry(self) -> bool:
        if not self.retries_left:
            return False
        self.retries, self.retries_left = self.retries + 1, self.retries_left - 1
        return True


class Retry:
    """Retries one operation's requests. It isn't `enabled` in a test, which must end quickly."""

    def __init__(self, session: Session, *, enabled: bool) -> None:
        self._session, self._pace, self._messages = session, session.pace, session.messages
        self._max_retries = session.pace.max_retries if enabled else 0
        self._lock = threading.Lock()
        self.enabled, self.count = enabled, 0
        # The number of the token that replaced the last one that was refused.
        self._replacement = -1

    def start(self, request: HttpRequest, *, for_token: bool = False) -> RetryState:
        stated = request.idempotent
        repeatable = is_idempotent(request, self._pace) if stated is None else stated
        return RetryState(request, repeatable, self._max_retries, for_token)

    def send(
        self, attempt: Callable[[], HttpResponse], state: RetryState, cancel: CancelToken
    ) -> HttpResponse:
        while True:
            try:
                try:
                    response = attempt()
                except Failure as failure:
                    seconds = self._delay_after_failure(failure, state)
                else:
                    if (delay := self._delay_after_response(response, state)) is None:
                        response.doubtful = response.doubtful or state.doubtful
                        return response
                    seconds = delay
                    response.close()
                self.wait(state, seconds, cancel)
            except Failure as failure:
                raise self._final_error(failure, state) from None
            except AuthError as error:
                error.sent = error.sent or state.doubtful
                raise

    def renew(
        self, attempt: Callable[[], HttpResponse], state: RetryState, cancel: CancelToken
    ) -> HttpResponse:
        """Sends again with a new token after a 401, or a text of renew_when.

        A 401 means that the token has expired, or that none will do, as when a scope is missing.
        So an operation renews once, and again only if the new token worked for a while.
        """
        renewed = False
        while True:
            response, token = attempt(), state.token
            if token is None:
                return response
            response.token_number = token.number
            if not response.refuses_token or not self._expire(token, renewed, cancel):
                return response
            if not _may_resend(response, state):
                return response
            if not self.enabled and not token.may_have_expired(cancel):
                return response
            # A request's first renewal costs no retry.
            if renewed and not state.spend_retry():
                return response
            renewed = True
            response.close()
            status = state.last_status = response.status
            state.doubtful = state.doubtful or (status >= 500 and not is_unprocessed(response))
            state.last = f"returned {status}, so the token is renewed"
            self.wait(state, 0, cancel)

    def renew_to_resend(self, response: HttpResponse, retry: int, cancel: CancelToken) -> bool:
        """Has the token renewed for rows that a 2xx refused. False if a new one won't help."""
        tokens = self._session.auth.tokens
        token = tokens.current if tokens else None
        if token is None or response.token_number is None or retry > self._max_retries + 1:
            return False
        state = self.start(response.request)
        state.last = "had rows refused for its token, so that is renewed"
        try:
            # Another thread may have renewed it already.
            if token.number == response.token_number and not self._expire(token, False, cancel):
                return False
            self.wait(state, 0, cancel)
        except Failure:
            return False
        return True

    def _expire(self, token: Token, renewed: bool, cancel: CancelToken) -> bool:
        """Marks a refused token for renewal, unless it is a replacement that never worked."""
        is_replacement = renewed or token.number == self._replacement
        if is_replacement and not token.may_have_expired(cancel):
            return False
        token.renew_at = -math.inf
        self._replacement = max(self._replacement, token.number + 1)
        return True

    def next_delay(self, state: RetryState) -> float:
        """The pause after a rate limit that names no time."""
        return backoff(self._pace, state.retries + 1, throttled=True) if state.retries_left else 0

    def wait_to_resend(
        self, request: HttpRequest, limit: Limit, retry: int, cancel: CancelToken
    ) -> bool:
        """Waits before retry number `retry` of rows that a 2xx refused. False if none is due."""
        throttle, asked = self._session.shared.throttle, limit.seconds
        if asked is not None:
            throttle.pause(asked, limit.reason, guessed=False)
        if retry > self._max_retries or (asked or 0) > self._pace.max_retry_wait:
            return False
        seconds = asked or backoff(self._pace, retry, throttled=True)
        if asked is None:
            throttle.pause(seconds, limit.reason, guessed=True)
        state = self.start(request)
        state.last = "had rows refused by a rate limit"
        try:
            self.wait(state, seconds, cancel)
        except Failure:
            return False
        return True

    def wait(self, state: RetryState, seconds: float, cancel: CancelToken) -> None:
        """Logs a retry, waits for it and counts it. An open breaker raises before the wait."""
        cancel.check()
        if not state.for_token:
            self._session.shared.breaker.check()
        level = logging.WARNING if seconds >= LONG_WAIT else logging.INFO
        if log.isEnabledFor(level):
            when = f" in {format_seconds(seconds)}" if seconds else ""
            request = self._messages.request(state.request)
            log.log(level, "%s %s. Trying again%s.", request, state.last, when)
        if seconds:
            cancel.sleep(seconds)
        with self._lock:
            self.count += 1

    def _delay_after_failure(self, failure: Failure, state: RetryState) -> float:
        state.doubtful = state.doubtful or failure.sent
        if failure.lasting or (failure.sent and not state.repeatable) or not state.spend_retry():
            raise failure
        state.last, state.last_status = self._session.redactor.text(failure.what), None
        return backoff(self._pace, state.retries)

    def _delay_after_response(self, response: HttpResponse, state: RetryState) -> float | None:
        """Seconds until the next attempt, or None if this response is the final one."""
        status, limit = response.status, response.limit
        throttled = limit is not None and limit.refused
        if not self._is_retryable(response, state, throttled=throttled):
            return None
        asked = limit.seconds if limit else None
        maybe_processed = status >= 500 and not is_unprocessed(response)
        doubtful = state.doubtful or response.doubtful or maybe_processed
        if self.enabled and asked is not None and asked > self._pace.max_retry_wait:
            # A write needs the response for its rows' outcome. `check` then reports the wait.
            if not response.request.read:
                return None
            hint = come_back_hint(asked, self._pace)
            raise self._messages.response_error("wait", response, hint=hint, sent=doubtful)
        our_fault = throttled and state.concurrent and status < 500
        if our_fault and self._max_retries and state.free_retries < _MAX_FREE_RETRIES:
            state.free_retries += 1
        elif not state.spend_retry():
            return None
        state.doubtful = doubtful
        state.last, state.last_status = f"returned {self._messages.status(response)}", status
        if throttled and asked and state.for_token:
            return asked
        # The throttle holds the request back for as long as the server asked.
        if throttled and asked != 0 and not state.for_token:
            return 0
        return backoff(self._pace, max(1, state.retries), throttled=throttled)

    def _is_retryable(self, response: HttpResponse, state: RetryState, *, throttled: bool) -> bool:
        status = response.status
        if response.notice:
            return response.notice is Notice.RETRY and _may_resend(response, state)
        if throttled and status < 300:
            return state.repeatable and not state.request.has_rows
        if status in self._session.network.success_codes:
            return False
        if throttled and status == 403:
            # A 403 to a login may also be about the password, and repeats would lock the account.
            return state.repeatable or not state.for_token
        # `renew` has already dealt with a token's 401.
        if (status == 401 and state.token) or not (state.repeatable or is_unprocessed(response)):
            return False
        return status in self._pace.retry_codes or (throttled and status == 400)

    def _final_error(self, failure: Failure, state: RetryState) -> RequestError:
        what, hint, status = f"{failure.what}.", failure.hint, None
        if failure.kind in ("breaker", "wait"):
            # For these kinds, `what` is only the reason.
            what, status = f"wasn't sent{' again' if state.last else ''}: {what}", state.last_status
            what += f" Its last attempt {state.last}." if state.last else ""
        elif failure.sent and not state.repeatable and not failure.lasting:
            what += " It wasn't sent again, since the server may have processed it."
            hint += " Set `idempotency_header` or `idempotent` if a repeat is harmless."
        elif not failure.lasting and self.enabled:
            tries = counted(state.retries + 1, "attempt")
            what = marked("{} Gave up after {} (see `max_retries`).", what, tries)
        detail = marked(
            "{} {}", self._messages.request(state.request), masked(what, self._messages.text)
        )
        sent = state.doubtful or failure.sent
        return RequestError(detail, hint=hint.strip(), kind=failure.kind, status=status, sent=sent)
