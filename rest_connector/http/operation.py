"""The requests of one read, write, test or download."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from types import TracebackType
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

from rest_connector.errors import RequestError, RestConnectorError
from rest_connector.http import redirects
from rest_connector.http.auth.tokens import Rotation
from rest_connector.http.cancel import CancelToken
from rest_connector.http.middleware import Middleware
from rest_connector.http.models import Failure, HttpRequest, HttpResponse
from rest_connector.http.polling import await_result
from rest_connector.http.workers import Workers
from rest_connector.secrets.detect import is_sensitive
from rest_connector.urls import params_of

if TYPE_CHECKING:
    from rest_connector.http.session import Session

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
        """Raises unless success_codes accepts the status."""

    def describe(self, response: HttpResponse) -> str:
        """The method and the masked URL."""

    def excerpt(self, response: HttpResponse, limit: int = 200) -> str:
        """How the body began, masked, as one printable line."""

    def submit(self, function: Callable[..., _Result], *arguments: Any) -> Future[_Result]:
        """Runs the function beside the caller."""

    def abandon(self, future: Future[Any]) -> None:
        """Ends a task that is no longer wanted."""


class Operation:
    """A context manager. Leaving it ends every request and thread, and masks any error."""

    def __init__(self, session: Session, *, concurrency: int, retry: bool) -> None:
        self._session = session
        # Only `_cancel_all` also ends a request for a token that is in flight.
        self._cancel_all = CancelToken()
        self._cancel_tasks = CancelToken(self._cancel_all)
        self._middleware = Middleware(session, self._cancel_tasks, self._cancel_all, retry=retry)
        self._workers = Workers(max(1, concurrency), self._cancel_tasks)

    @property
    def requests(self) -> int:
        """The attempts so far, without those for tokens."""
        return self._middleware.requests

    @property
    def retries(self) -> int:
        return self._middleware.retry.count

    def send(self, request: HttpRequest) -> HttpResponse:
        """The final response, of any status. Raises RequestError when no usable one came."""
        session, cancel = self._session, self._workers.cancel_token

        def follow(request: HttpRequest) -> HttpResponse:
            return redirects.follow(request, partial(self._middleware.send, cancel=cancel), session)

        session.redactor.add_named(request.headers.items(), "request")
        if is_sensitive(request.url.partition("?")[2]):
            session.redactor.add_named(params_of(request.url), "request")
        try:
            response = follow(request)
            if response.status == 202 and request.read and request.poll:
                return await_result(response, follow, session, cancel)
        except Failure as failure:
            detail = f"{session.messages.request(request)} {failure.what}."
            cancelled = RequestError(detail, hint=failure.hint, kind=failure.kind)
            raise _drop_context(cancelled) from None
        except RestConnectorError as error:
            _drop_context(error)
            raise
        return response

    def authenticate(self) -> None:
        """Fetches a token if the auth mode needs one and has none."""
        try:
            self._middleware.ensure_token(self._workers.cancel_token)
        except Failure as failure:
            detail = "Authentication was cancelled."
            raise RequestError(detail, kind=failure.kind, sent=False) from None

    def check(self, response: HttpResponse) -> None:
        """Raises unless success_codes accepts the status. 303 accepts a write."""
        accepted_write = response.status == 303 and not response.request.read
        if response.status not in self._session.network.success_codes and not accepted_write:
            raise self._session.messages.status_error(response)

    def describe(self, response: HttpResponse) -> str:
        """The method and the masked URL."""
        return self._session.messages.describe(response)

    def excerpt(self, response: HttpResponse, limit: int = 200) -> str:
        """How the body began, masked, as one printable line."""
        return self._session.messages.excerpt(response, limit)

    def submit(self, function: Callable[..., _Result], *arguments: Any) -> Future[_Result]:
        """Runs the function on one of this operation's threads."""
        return self._workers.submit(function, arguments)

    def abandon(self, future: Future[Any]) -> None:
        """Ends a task that is no longer wanted. Its failures don't count toward the breaker."""
        self._workers.abandon(future)

    def cancel(self) -> None:
        """Ends every wait and request, now and to come; each `send` raises RequestError."""
        (self._cancel_tasks if self._rotation_in_use() else self._cancel_all).cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            self._cancel_tasks.cancel()
            # A renewal in flight holds the only copy of the next refresh token.
            if self._middleware.fetching_token and (rotation := self._rotation_in_use()):
                seconds = 0.7 if isinstance(error, KeyboardInterrupt) else 30
                if rotation.lock.acquire(timeout=seconds):
                    rotation.lock.release()
        finally:
            self._cancel_all.cancel()
            self._workers.close()
            if isinstance(error, RestConnectorError):
                self._session.redactor.scrub(error)

    def _rotation_in_use(self) -> Rotation | None:
        tokens = self._session.auth.tokens
        return tokens.rotation if tokens and tokens.rotation.token else None


def _drop_context(error: RestConnectorError) -> RestConnectorError:
    """`from None` hides a library's exception, but leaves it attached with what it quotes."""
    error.__context__ = None
    return error
