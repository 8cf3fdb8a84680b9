"""The requests of one read, write, test or download.

At each URL, a request passes through these wrappers. From the outside in:

csrf       csrf.py          adds a CSRF token, and sends it again if the server demands a new one
retry      retry.py         sends it again after a passing failure
renewal    retry.py         sends it again with a new token after a 401
hedge      hedge.py         sends a second copy if the first is slow
auth       auth/            adds the credentials, after any wait, so that they are fresh
group      group.py         keeps to the limits that work in other threads shares
throttle   rate_limit.py    keeps to rate_limit and to the server's own limits
breaker    breaker.py       stops asking a server that keeps failing
transport  transport.py     makes one attempt
"""

import logging
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from typing import Any, Protocol, Self, TypeVar

from rest_connector.errors import RequestError, RestConnectorError
from rest_connector.http import redirects
from rest_connector.http.auth.modes import has_header
from rest_connector.http.auth.tokens import RENEWAL_SECONDS, Rotation, TokenCache
from rest_connector.http.cancel import CancelToken
from rest_connector.http.csrf import Csrf, CsrfToken
from rest_connector.http.group import CURRENT_GROUP
from rest_connector.http.hedge import hedged, may_hedge
from rest_connector.http.limit_signs import limit_in, reported_limit
from rest_connector.http.models import Failure, HttpRequest, HttpResponse, Notice
from rest_connector.http.polling import await_result
from rest_connector.http.rate_limit import Permit
from rest_connector.http.retry import Retry, RetryState
from rest_connector.http.session import Session
from rest_connector.http.transport import Attempt
from rest_connector.http.workers import Workers
from rest_connector.messages import counted
from rest_connector.secrets.detect import is_sensitive
from rest_connector.urls import origin, params_of

log = logging.getLogger(__name__)


_Result = TypeVar("_Result")


class Sender(Protocol):
    """`Operation` is the real one. Paging discovery puts a cache in front of it."""

    @property
    def requests(self) -> int:
        """The attempts so far, without those for tokens."""

    @property
    def retries(self) -> int: ...

    def send(self, request: HttpRequest) -> HttpResponse:
        """The final response, of any status. Raises RequestError when no usable one came."""

    def check(self, response: HttpResponse) -> None:
        """Raises unless success_codes accepts the status, or if a 2xx reports a rate limit.

        303 accepts a write, and a 2xx for rows is judged row by row.
        """

    def describe(self, response: HttpResponse) -> str:
        """The method and the masked URL."""

    def excerpt(self, response: HttpResponse, limit: int = 200) -> str:
        """How the body began, masked, as one printable line."""

    def sleep(self, seconds: float) -> None:
        """Raises RequestError if the operation is cancelled meanwhile."""

    def submit(self, function: Callable[..., _Result], *arguments: Any) -> Future[_Result]:
        """Runs the function beside the caller."""

    def abandon(self, future: Future[Any]) -> None:
        """Ends a task that is no longer wanted. Its failures don't count toward the breaker."""


class Operation:
    """A `Sender`. Leaving its `with` block ends every request and thread, and masks any error.

    A token serves every task, so cancelling one doesn't end the request for it. `_cancel_tasks`
    ends that request's waits, and only `_cancel_all` its exchange, which may spend a refresh token.
    """

    def __init__(self, session: Session, *, concurrency: int, retry: bool) -> None:
        self._session, self._shared = session, session.shared
        self._cancel_all = CancelToken()
        self._cancel_tasks = CancelToken(self._cancel_all)
        self._retry = Retry(session, enabled=retry)
        self._workers = Workers(max(1, concurrency), self._cancel_tasks)
        self._lock = threading.Lock()
        self.requests = 0
        self._fetching_token = False
        self.submit, self.abandon = self._workers.submit, self._workers.abandon
        self.describe, self.excerpt = session.messages.describe, session.messages.excerpt
        self._group, self._watching = CURRENT_GROUP.get(), ExitStack()
        if self._group:
            self._watching.enter_context(self._group.on_stop(self.cancel))

    @property
    def retries(self) -> int:
        return self._retry.count

    def send(self, request: HttpRequest) -> HttpResponse:
        session, cancel = self._session, self._workers.cancel_token
        follow = partial(redirects.follow, send=partial(self._send_hop, cancel), session=session)
        session.redactor.add_named(request.headers.items(), "request")
        if is_sensitive(request.url.partition("?")[2]):
            session.redactor.add_named(params_of(request.url), "request")
        try:
            response = follow(request)
            if response.status == 202 and request.read and request.poll:
                return await_result(response, follow, session, cancel)
        except Failure as failure:
            detail = f"{session.messages.request(request)} {failure.what}."
            raise RequestError(detail, hint=failure.hint, kind=failure.kind) from None
        except RestConnectorError as error:
            # `from None` hides a library's exception, but leaves it attached with what it quotes.
            error.__context__ = None
            raise
        return response

    def sleep(self, seconds: float) -> None:
        try:
            self._workers.cancel_token.sleep(seconds)
        except Failure as failure:
            raise RequestError("The wait was cancelled.", kind=failure.kind) from None

    def send_token_request(self, build: Callable[[], HttpRequest]) -> HttpResponse:
        """A request to an authorization server, with retries and without the API's credentials."""
        return self._exchange(build)

    def authenticate(self) -> None:
        """Fetches a token if the auth mode needs one and has none."""
        try:
            if tokens := self._session.auth.tokens:
                tokens.ensure(self._exchange, self._workers.cancel_token)
        except Failure as failure:
            detail = "Authentication was cancelled."
            raise RequestError(detail, kind=failure.kind, sent=False) from None

    def check(self, response: HttpResponse) -> None:
        if response.notice and not (response.request.has_rows and response.status < 300):
            raise self._session.messages.notice_error(response)
        accepted_write = response.status == 303 and not response.request.read
        if response.status not in self._session.network.success_codes and not accepted_write:
            raise self._session.messages.status_error(response)
        is_throttled = response.status < 300 and response.limit and response.limit.refused
        if is_throttled and not response.request.has_rows:
            raise self._session.messages.limit_error(response)

    def wait_to_resend(self, response: HttpResponse, said: str, retry: int) -> bool:
        """Waits as after a 429, for rows that a 2xx refused with the words `said`.

        If those hold a text of renew_when, the token is renewed instead.
        False if retry number `retry` isn't allowed, or the wait is too long or was cancelled.
        """
        limit, cancel = reported_limit(response, said), self._workers.cancel_token
        if self._session.notices.in_text(said) is Notice.RENEW:
            return self._retry.renew_to_resend(response, retry, cancel)
        return self._retry.wait_to_resend(response.request, limit, retry, cancel)

    def cancel(self) -> None:
        """Ends every wait and request, now and to come; each `send` raises RequestError."""
        (self._cancel_tasks if self._rotation_in_use() else self._cancel_all).cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # An iterator that was left open is closed as Python shuts down. The other threads are
        # frozen by then, so there is nothing to end, and a lock that they hold is never released.
        if sys.is_finalizing():
            return
        try:
            self._cancel_tasks.cancel()
            # A renewal in flight holds the only copy of the next refresh token.
            if self._fetching_token and (rotation := self._rotation_in_use()):
                # Without a store, the token would end with the process anyway.
                is_brief = isinstance(error, KeyboardInterrupt) and not rotation.stores
                seconds = 0.7 if is_brief else RENEWAL_SECONDS
                if rotation.lock.acquire(timeout=seconds):
                    rotation.lock.release()
        finally:
            self._cancel_all.cancel()
            self._watching.close()
            self._workers.close()
            if isinstance(error, RestConnectorError):
                self._session.redactor.scrub(error)

    def fetch_csrf_token(self, csrf: Csrf, request: HttpRequest) -> CsrfToken:
        """The token for this request. Asks the server only if there is none that still holds."""
        session, cancel = self._session, self._workers.cancel_token
        follow = partial(redirects.follow, session=session)
        send = partial(self._send_with_retries, cancel)
        return csrf.ensure(partial(csrf.fetch, request, session, follow, send), cancel)

    def _send_hop(self, cancel: CancelToken, request: HttpRequest) -> HttpResponse:
        send = partial(self._send_with_retries, cancel)
        if (csrf := self._shared.csrf) and csrf.applies_to(request):
            return csrf.send(request, send, partial(self.fetch_csrf_token, csrf, request))
        return send(request)

    def _send_with_retries(self, cancel: CancelToken, request: HttpRequest) -> HttpResponse:
        state, pace = self._retry.start(request), self._session.pace
        attempt = partial(self._attempt, state, cancel)
        if pace.hedge_after and request.hedge and self._retry.enabled and may_hedge(request, pace):
            attempt = partial(hedged, partial(self._attempt, state), pace.hedge_after, cancel)
        attempt = partial(self._retry.renew, attempt, state, cancel)
        response = self._retry.send(partial(self._require_login, attempt), state, cancel)
        # Raised here, since a search for pages would take the notice for the end of the list.
        if response.notice and request.read:
            error = self._session.messages.notice_error(response)
            response.close()
            raise error
        return response

    def _require_login(self, attempt: Callable[[], HttpResponse]) -> HttpResponse:
        response = attempt()
        if error := self._session.messages.ignored_credentials_error(response):
            response.close()
            raise error
        return response

    def _attempt(
        self, state: RetryState, cancel: CancelToken, on_sent: Callable[[], None] = lambda: None
    ) -> HttpResponse:
        session, request = self._session, state.request
        at_home, tokens = origin(request.url) == session.home, session.auth.tokens
        if tokens and (not at_home or has_header(request, tokens.header)):
            tokens = None
        throttle, breaker = self._shared.throttle, self._shared.breaker
        breaker.check()
        unused = [self._wait_for_permit(state, cancel, tokens)]

        def send(signed: HttpRequest) -> HttpResponse:
            # An auth object may send a second request, to meet a challenge.
            permit = unused.pop() if unused else self._wait_for_permit(state, cancel, None)

            def sent() -> None:
                permit.sent()
                on_sent()

            call = partial(self._transmit, Attempt(signed, cancel, state.repeatable, sent), state)
            call = partial(breaker.send, call, cancel)
            response = throttle.send(call, permit, partial(self._retry.next_delay, state))
            state.concurrent = permit.concurrent
            return response

        try:
            if tokens and (token := tokens.current):
                state.token = token
                return token.send(request, send)
            return session.auth.send(request, send) if at_home else send(request)
        finally:
            for permit in unused:
                throttle.leave(permit, used=False)

    def _wait_for_permit(
        self, state: RetryState, cancel: CancelToken, tokens: TokenCache | None
    ) -> Permit:
        enter = partial(self._enter, state.request, state.started, cancel, self._retry.enabled)
        if tokens:
            tokens.ensure(self._exchange, cancel)
            permit = enter()
            if tokens.is_fresh:
                return permit
            # The token expired during the wait.
            self._shared.throttle.leave(permit, used=False)
            tokens.ensure(self._exchange, cancel)
        return enter()

    def _enter(
        self, request: HttpRequest, since: float, cancel: CancelToken, obey_server: bool
    ) -> Permit:
        # The throttle comes last, so that a pause which begins meanwhile still holds this back.
        admission = self._group.admit(request.url, cancel) if self._group else None
        try:
            permit = self._shared.throttle.enter(since, cancel, obey_server=obey_server)
        except BaseException:
            if admission:
                admission.leave(False)
            raise
        permit.admission = admission
        return permit

    def _transmit(self, attempt: Attempt, state: RetryState) -> HttpResponse:
        with self._lock:
            self.requests += 1
        response = self._shared.transport.send(attempt)
        response.request, response.url = state.request, state.request.url
        response.limit = limit_in(response, self._session.records_path)
        if notices := self._session.notices:
            response.notice, said = notices.in_response(response)
            if response.notice is Notice.RETRY:
                limit = reported_limit(response, said)
                response.limit = limit._replace(reason="the response holds a text of retry_when")
        self._log(response)
        return response

    def _exchange(self, build: Callable[[], HttpRequest]) -> HttpResponse:
        state = self._retry.start(build(), for_token=True)
        self._fetching_token = True
        try:
            attempt = partial(self._token_attempt, build, state)
            return self._retry.send(attempt, state, self._cancel_tasks)
        finally:
            self._fetching_token = False

    def _token_attempt(self, build: Callable[[], HttpRequest], state: RetryState) -> HttpResponse:
        request = build() if state.retries else state.request
        self._cancel_tasks.check()
        # A server that is also the API's server counts this toward the rate.
        throttle, at_home = self._shared.throttle, origin(request.url) == self._session.home
        permit = self._enter(request, 0, self._cancel_tasks, obey_server=False) if at_home else None
        sent = permit.sent if permit else lambda: None
        try:
            response = self._shared.transport.send(Attempt(request, self._cancel_all, False, sent))
        finally:
            if permit:
                throttle.leave(permit)
        self._log(response)
        response.limit = limit_in(response) if response.status >= 400 else None
        return response

    def _log(self, response: HttpResponse) -> None:
        if log.isEnabledFor(logging.DEBUG):
            request, size = self.describe(response), counted(response.size, "byte")
            log.debug("%s: %d, %s in %.3f s", request, response.status, size, response.elapsed)

    def _rotation_in_use(self) -> Rotation | None:
        tokens = self._session.auth.tokens
        return tokens.rotation if tokens and tokens.rotation.token else None
