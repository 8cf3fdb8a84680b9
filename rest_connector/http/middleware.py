"""Stacks the wrappers that a request to one URL passes through. From the outside in:

retry      retry.py         sends it again after a passing failure
renewal    auth/tokens.py   sends it again with a new token after a 401
hedge      retry.py         sends a second copy if the first is slow
auth       auth/            adds the credentials, after any wait, so that they are fresh
throttle   rate_limit.py    keeps to rate_limit and to the server's own limits
breaker    breaker.py       stops asking a server that keeps failing
transport  transport.py     makes one attempt
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from rest_connector.http.auth.base import has_header
from rest_connector.http.auth.tokens import Renewal, TokenCache
from rest_connector.http.cancel import CancelToken
from rest_connector.http.models import HttpRequest, HttpResponse
from rest_connector.http.rate_limit import Permit, limit_in
from rest_connector.http.retry import Retry, RetryState, backoff, hedged, may_hedge
from rest_connector.messages import counted
from rest_connector.urls import origin

if TYPE_CHECKING:
    from rest_connector.http.session import Session

log = logging.getLogger(__name__)


class Middleware:
    """Serves one operation.

    A token serves every task, so cancelling one doesn't end the request for it. `cancel_tasks` ends
    that request's waits, and only `cancel_all` its exchange, which may spend a refresh token.
    """

    def __init__(
        self, session: Session, cancel_tasks: CancelToken, cancel_all: CancelToken, *, retry: bool
    ) -> None:
        self._session, self._cancel_tasks, self._cancel_all = session, cancel_tasks, cancel_all
        self.retry = Retry(session, enabled=retry)
        self._renewal = Renewal(self.retry)
        self._lock = threading.Lock()
        self.requests = 0
        self.fetching_token = False

    def send(self, request: HttpRequest, cancel: CancelToken) -> HttpResponse:
        state, pace = self.retry.start(request), self._session.pace
        attempt = partial(self._attempt, state, cancel)
        if pace.hedge_after and self.retry.enabled and may_hedge(request, pace):
            attempt = partial(hedged, partial(self._attempt, state), pace.hedge_after, cancel)
        return self.retry.send(partial(self._renewal.send, attempt, state, cancel), state, cancel)

    def ensure_token(self, cancel: CancelToken) -> None:
        if tokens := self._session.auth.tokens:
            tokens.ensure(self._exchange, cancel)

    def _attempt(
        self, state: RetryState, cancel: CancelToken, on_sent: Callable[[], None] = lambda: None
    ) -> HttpResponse:
        session, request = self._session, state.request
        at_home, tokens = origin(request.url) == session.home, session.auth.tokens
        if tokens and (not at_home or has_header(request, tokens.header)):
            tokens = None
        session.shared.breaker.check()
        unused = [self._wait_for_permit(state, cancel, tokens)]

        def send(signed: HttpRequest) -> HttpResponse:
            # An auth object may send a second request, to meet a challenge.
            permit = unused.pop() if unused else self._wait_for_permit(state, cancel, None)
            attempt = partial(self._transmit, signed, state, cancel, permit, on_sent)
            attempt = partial(session.shared.breaker.send, attempt, cancel)
            response = session.shared.throttle.send(
                attempt, permit, partial(self._next_delay, state)
            )
            state.limit, state.concurrent = permit.limit, permit.concurrent
            return response

        try:
            if tokens and (token := tokens.current):
                state.token = token
                return token.send(request, send)
            return session.auth.send(request, send) if at_home else send(request)
        finally:
            for permit in unused:
                session.shared.throttle.leave(permit, used=False)

    def _wait_for_permit(
        self, state: RetryState, cancel: CancelToken, tokens: TokenCache | None
    ) -> Permit:
        throttle, obey_server = self._session.shared.throttle, self.retry.enabled
        if tokens:
            self.ensure_token(cancel)
            permit = throttle.enter(state.started, cancel, obey_server=obey_server)
            if tokens.is_fresh:
                return permit
            # The token expired during the wait.
            throttle.leave(permit, used=False)
            self.ensure_token(cancel)
        return throttle.enter(state.started, cancel, obey_server=obey_server)

    def _next_delay(self, state: RetryState) -> float:
        return backoff(self._session.pace, state.retries + 1) if state.retries_left else 0

    def _transmit(
        self,
        signed: HttpRequest,
        state: RetryState,
        cancel: CancelToken,
        permit: Permit,
        on_sent: Callable[[], None],
    ) -> HttpResponse:
        def sent() -> None:
            permit.sent()
            on_sent()

        with self._lock:
            self.requests += 1
        transport = self._session.shared.transport
        response = transport.send(signed, cancel, repeatable=state.repeatable, on_sent=sent)
        response.request, response.url = state.request, state.request.url
        self._log(response)
        return response

    def _exchange(self, build: Callable[[], HttpRequest]) -> HttpResponse:
        state = self.retry.start(build(), for_token=True)
        self.fetching_token = True
        try:
            attempt = partial(self._token_attempt, build, state)
            return self.retry.send(attempt, state, self._cancel_tasks)
        finally:
            self.fetching_token = False

    def _token_attempt(self, build: Callable[[], HttpRequest], state: RetryState) -> HttpResponse:
        session, permit = self._session, None
        request = build() if state.retries else state.request
        self._cancel_tasks.check()
        # A server that is also the API's server counts this toward the rate.
        if origin(request.url) == session.home:
            permit = session.shared.throttle.enter(0, self._cancel_tasks, obey_server=False)
        sent = permit.sent if permit else lambda: None
        try:
            response = session.shared.transport.send(
                request, self._cancel_all, repeatable=False, on_sent=sent
            )
        finally:
            if permit:
                session.shared.throttle.leave(permit)
        self._log(response)
        state.limit = limit_in(response) if response.status >= 400 else None
        return response

    def _log(self, response: HttpResponse) -> None:
        if log.isEnabledFor(logging.DEBUG):
            request, size = self._session.messages.describe(response), response.size
            status, seconds = response.status, response.elapsed
            log.debug("%s: %d, %s in %.3f s", request, status, counted(size, "byte"), seconds)
