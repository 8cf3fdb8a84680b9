"""Gets one response from one URL: signs in, waits for a turn, sends, and tries again."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from rest_connector.errors import AuthError, RequestError
from rest_connector.http import policy
from rest_connector.http.auth.oauth2 import Token, Tokens
from rest_connector.http.cancel import CancelToken
from rest_connector.http.failures import Failure
from rest_connector.http.hedge import hedged
from rest_connector.http.limit_headers import Limit, limit_in
from rest_connector.http.models import HttpRequest, HttpResponse
from rest_connector.http.parts import Parts
from rest_connector.http.rate_limit import LONG_WAIT, Permit, come_back, span
from rest_connector.messages import counted
from rest_connector.urls import origin

log = logging.getLogger(__name__)

_NOT_REPEATED = (
    "It wasn't sent again, since the server may have processed it; "
    "set idempotency_header or idempotent if a repeat is harmless."
)
_ABOUT_HEALTH = ("dns", "connect", "proxy", "tls", "timeout", "cut", "protocol")
# Refusals that our own concurrency caused cost no retry. Halving ends them within this many.
_MOST_EXCUSED = 8


@dataclass
class RetryState:
    """One request's way through its attempts."""

    repeatable: bool
    for_token: bool
    since: float = field(default_factory=time.monotonic)
    retries: int = 0
    excused: int = 0
    doubtful: bool = False
    renewed: bool = False
    last: str = ""
    last_status: int | None = None
    # Of the latest attempt.
    limit: Limit | None = None
    crowded: bool = False
    token: Token | None = None


class Attempts:
    """`patient` is false for a test, which neither retries nor waits on the server's word.

    Tokens serve everyone, so no task's stop ends a request for one: `whole` ends its waits, and
    `lasting` its exchange, in which a refresh token may be spent.
    """

    def __init__(
        self, parts: Parts, whole: CancelToken, lasting: CancelToken, *, patient: bool
    ) -> None:
        self._parts, self._whole, self._lasting, self._patient = parts, whole, lasting, patient
        self._most_retries = parts.pace.max_retries if patient else 0
        self._tokens = parts.credentials if isinstance(parts.credentials, Tokens) else None
        self._lock = threading.Lock()
        self.requests = self.retries = 0
        self.renewing = False
        # The token that took the place of one that a 401 ended in this operation.
        self._replacement = -1

    def send(self, request: HttpRequest, stop: CancelToken) -> HttpResponse:
        course = RetryState(policy.is_repeatable(request, self._parts.pace), for_token=False)
        return self._until_final(lambda: request, course, stop)

    def sign_in(self, stop: CancelToken) -> None:
        if self._tokens is not None:
            self._tokens.ensure(self._ask_for_token, stop)

    def _ask_for_token(self, make: Callable[[], HttpRequest]) -> HttpResponse:
        self.renewing = True
        try:
            return self._until_final(make, RetryState(True, for_token=True, since=0), self._whole)
        finally:
            self.renewing = False

    def _until_final(
        self, make: Callable[[], HttpRequest], course: RetryState, stop: CancelToken
    ) -> HttpResponse:
        while True:
            request = make()
            try:
                try:
                    response = self._hedged(request, course, stop)
                except Failure as failure:
                    wait = self._after_failure(failure, course)
                else:
                    if (found := self._after_answer(response, course, stop)) is None:
                        response.doubtful = response.doubtful or course.doubtful
                        return response
                    wait = found
                    response.close()
                self._wait(request, course, wait, stop)
            except Failure as failure:
                raise self._given_up(request, failure, course) from None
            except AuthError as error:
                error.sent = error.sent or course.doubtful
                raise

    def _after_failure(self, failure: Failure, course: RetryState) -> float:
        course.doubtful = course.doubtful or failure.sent
        barred = failure.sent and not course.repeatable
        if failure.lasting or barred or course.retries >= self._most_retries:
            raise failure
        course.retries += 1
        course.renewed = False
        course.last, course.last_status = self._parts.redactor.text(failure.what), None
        return policy.delay(self._parts.pace, course.retries)

    def _after_answer(
        self, response: HttpResponse, course: RetryState, stop: CancelToken
    ) -> float | None:
        """Seconds until the next attempt, or None if this response is the final one."""
        parts, status, limit = self._parts, response.status, course.limit
        if status == 401 and course.token is not None:
            return 0 if self._renews(course.token, course, stop) else None
        throttled = limit is not None and limit.refused
        if status in parts.network.success_codes and not (throttled and status == 200):
            return None
        repeatable = course.repeatable
        if not policy.is_worth_retrying(status, limit, parts.pace, repeatable=repeatable):
            return None
        asked = limit.seconds if limit else None
        doubtful = course.doubtful or response.doubtful or policy.leaves_doubt(status)
        if self._patient and asked is not None and asked > parts.pace.max_retry_wait:
            # A write's rows are judged by their response, and `check` tells of the wait.
            if not response.request.read:
                return None
            raise parts.wording.error("wait", response, come_back(asked, parts.pace), sent=doubtful)
        crowded_out = throttled and course.crowded and status < 500
        if crowded_out and self._most_retries and course.excused < _MOST_EXCUSED:
            course.excused += 1
        elif course.retries < self._most_retries:
            course.retries += 1
        else:
            return None
        course.doubtful, course.renewed = doubtful, False
        course.last, course.last_status = f"returned {parts.wording.status(response)}", status
        if throttled and asked and course.for_token:
            return asked
        # The throttle holds the request back for as long as the server asked.
        if throttled and asked != 0 and not course.for_token:
            return 0
        return policy.delay(parts.pace, max(1, course.retries))

    def _renews(self, token: Token, course: RetryState, stop: CancelToken) -> bool:
        """Once for the whole operation, unless the new token has itself served and run out."""
        is_replacement = course.renewed or token.number == self._replacement
        if is_replacement and not token.ran_out(stop):
            return False
        token.retire()
        self._replacement = max(self._replacement, token.number + 1)
        if not self._patient and not token.ran_out(stop):
            return False
        if course.renewed:
            if course.retries >= self._most_retries:
                return False
            course.retries += 1
        course.renewed = True
        course.last, course.last_status = "returned 401, so the token is renewed", 401
        return True

    def _wait(
        self, request: HttpRequest, course: RetryState, seconds: float, stop: CancelToken
    ) -> None:
        stop.check()
        if not course.for_token:
            self._parts.breaker.check()
        level = logging.WARNING if seconds >= LONG_WAIT else logging.INFO
        if log.isEnabledFor(level):
            when = f" in {span(seconds)}" if seconds else ""
            said = self._parts.wording.request(request)
            log.log(level, "%s %s. Trying again%s.", said, course.last, when)
        if seconds:
            stop.sleep(seconds)
        with self._lock:
            self.retries += 1

    def _given_up(self, request: HttpRequest, failure: Failure, course: RetryState) -> RequestError:
        held_back = failure.kind in ("breaker", "wait")
        notes = ""
        if held_back and course.last:
            failure.what = failure.what.replace("wasn't sent", "wasn't sent again", 1)
            notes = f"Its last attempt {course.last}."
        elif failure.sent and not course.repeatable and not failure.lasting:
            notes = _NOT_REPEATED
        elif not failure.lasting and self._patient:
            notes = f"Gave up after {counted(course.retries + 1, 'attempt')} (see max_retries)."
        sent = course.doubtful or failure.sent
        error = self._parts.wording.failure(request, failure, notes, sent=sent)
        error.status = course.last_status if held_back else None
        return error

    def _hedged(self, request: HttpRequest, course: RetryState, stop: CancelToken) -> HttpResponse:
        pace = self._parts.pace
        wanted = pace.hedge_after and self._patient and not course.for_token
        if not wanted or not policy.may_hedge(request, pace):
            return self._attempt(request, course, stop, None)
        return hedged(
            lambda own, on_sent: self._attempt(request, course, own, on_sent),
            pace.hedge_after or 0,
            stop,
        )

    def _attempt(
        self,
        request: HttpRequest,
        course: RetryState,
        stop: CancelToken,
        on_sent: Callable[[], None] | None,
    ) -> HttpResponse:
        parts = self._parts
        at_home = origin(request.url) == parts.home
        if course.for_token:
            return self._token_attempt(request, course, stop, at_home=at_home)
        tokens = self._tokens if at_home and not _has_authorization(request) else None
        parts.breaker.check()
        turns = [self._turn(course, stop, tokens)]

        def send(signed: HttpRequest) -> HttpResponse:
            # An auth object may send a second request, in answer to a challenge.
            turn = turns.pop() if turns else self._turn(course, stop, None)
            return self._transmit(signed, request, course, turn, stop, on_sent)

        try:
            if tokens is not None and (token := tokens.current) is not None:
                course.token = token
                return token.send(request, send)
            if at_home and self._tokens is None:
                return parts.credentials.send(request, send)
            return send(request)
        finally:
            for turn in turns:
                parts.throttle.leave(turn, used=False)

    def _turn(self, course: RetryState, stop: CancelToken, tokens: Tokens | None) -> Permit:
        throttle = self._parts.throttle
        if tokens is not None:
            self.sign_in(stop)
            turn = throttle.enter(course.since, stop, patient=self._patient)
            if tokens.is_fresh:
                return turn
            # The token ran out during the wait.
            throttle.leave(turn, used=False)
            self.sign_in(stop)
        return throttle.enter(course.since, stop, patient=self._patient)

    def _transmit(
        self,
        signed: HttpRequest,
        request: HttpRequest,
        course: RetryState,
        turn: Permit,
        stop: CancelToken,
        on_sent: Callable[[], None] | None,
    ) -> HttpResponse:
        parts = self._parts
        trial = used = succeeded = False
        failed: bool | None = None

        def sent() -> None:
            if turn.slot is not None:
                turn.slot.sent()
            if on_sent is not None:
                on_sent()

        try:
            trial = parts.breaker.admit()
            used = True
            with self._lock:
                self.requests += 1
            response = parts.transport.send(
                signed, stop, repeatable=course.repeatable, on_sent=sent
            )
            response.request, response.url = request, request.url
            self._log(response)
            limit = course.limit = limit_in(response)
            if limit is not None:
                self._slow_down(limit, course, turn)
            status = response.status
            succeeded = limit is None or not limit.refused
            if status != 429:
                troubled = status >= 500 or status == 408
                failed = troubled and status not in parts.network.success_codes
            return response
        except Failure as failure:
            failed = True if failure.kind in _ABOUT_HEALTH else None
            raise
        finally:
            parts.breaker.record(stop, trial=trial, failed=failed)
            parts.throttle.leave(turn, succeeded=succeeded, used=used)

    def _slow_down(self, limit: Limit, course: RetryState, turn: Permit) -> None:
        seconds = limit.seconds
        if seconds is None and not limit.refused:
            return
        if seconds is None:
            last = course.retries >= self._most_retries
            seconds = 0 if last else policy.delay(self._parts.pace, course.retries + 1)
        self._parts.throttle.slow_down(turn, seconds, limit.reason, guessed=limit.seconds is None)
        course.crowded = turn.crowded

    def _token_attempt(
        self, request: HttpRequest, course: RetryState, stop: CancelToken, *, at_home: bool
    ) -> HttpResponse:
        """A token server that is also the API's server sees these as part of the rate."""
        parts = self._parts
        stop.check()
        turn = parts.throttle.enter(course.since, stop, patient=False) if at_home else None
        sent = turn.slot.sent if turn and turn.slot else lambda: None
        try:
            response = parts.transport.send(request, self._lasting, repeatable=False, on_sent=sent)
        finally:
            if turn is not None:
                parts.throttle.leave(turn)
        self._log(response)
        course.limit = limit_in(response) if response.status >= 400 else None
        return response

    def _log(self, response: HttpResponse) -> None:
        if log.isEnabledFor(logging.DEBUG):
            said = self._parts.wording.describe(response)
            status, size, seconds = response.status, response.size, response.elapsed
            log.debug("%s: %d, %s in %.3f s", said, status, counted(size, "byte"), seconds)


def _has_authorization(request: HttpRequest) -> bool:
    return "authorization" in map(str.lower, request.headers)
