"""The requests of one read, write, test or download."""

from collections.abc import Callable
from concurrent.futures import Future
from types import TracebackType
from typing import Any, Self, TypeVar

from rest_connector.errors import RequestError, RestConnectorError
from rest_connector.http import redirects
from rest_connector.http.auth.oauth2 import Tokens
from rest_connector.http.auth.rotation import Rotation
from rest_connector.http.cancel import CancelToken
from rest_connector.http.failures import Failure, of_kind
from rest_connector.http.models import HttpRequest, HttpResponse
from rest_connector.http.parts import Parts
from rest_connector.http.polling import await_result
from rest_connector.http.retry import Attempts
from rest_connector.http.workers import Workers
from rest_connector.secrets.redact import is_sensitive
from rest_connector.urls import params_of

_Result = TypeVar("_Result")


class Operation:
    """A context manager. Leaving it ends every request and thread, and masks any error."""

    def __init__(self, parts: Parts, *, concurrency: int, retry: bool) -> None:
        self._parts = parts
        self._lasting = CancelToken()
        self._stop = CancelToken(self._lasting)
        self._attempts = Attempts(parts, self._stop, self._lasting, patient=retry)
        self._workers = Workers(max(1, concurrency), self._stop)

    @property
    def requests(self) -> int:
        """The attempts so far, without those for tokens."""
        return self._attempts.requests

    @property
    def retries(self) -> int:
        return self._attempts.retries

    def send(self, request: HttpRequest) -> HttpResponse:
        """The final response, of any status. Raises RequestError when no usable one came."""
        parts, stop = self._parts, self._workers.stop

        def followed(request: HttpRequest) -> HttpResponse:
            return redirects.follow(request, lambda hop: self._attempts.send(hop, stop), parts)

        parts.redactor.add_named(request.headers.items(), "request")
        if is_sensitive(request.url.partition("?")[2]):
            parts.redactor.add_named(params_of(request.url), "request")
        try:
            response = followed(request)
            if response.status == 202 and request.read and request.poll:
                return await_result(response, followed, parts, stop)
        except Failure as failure:
            raise _alone(parts.wording.failure(request, failure, "", sent=True)) from None
        except RestConnectorError as error:
            _alone(error)
            raise
        return response

    def sign_in(self) -> None:
        """Fetches an OAuth token if one is needed and none is at hand."""
        try:
            self._attempts.sign_in(self._workers.stop)
        except Failure:
            raise of_kind("cancelled", RequestError("Sign-in was cancelled.", sent=False)) from None

    def check(self, response: HttpResponse) -> None:
        """Raises unless success_codes accepts the status. 303 accepts a write."""
        accepted_write = response.status == 303 and not response.request.read
        if response.status not in self._parts.network.success_codes and not accepted_write:
            raise self._parts.wording.refusal(response)

    def describe(self, response: HttpResponse) -> str:
        """The method and the masked address."""
        return self._parts.wording.describe(response)

    def excerpt(self, response: HttpResponse, limit: int = 200) -> str:
        """How the body began, masked, as one printable line."""
        return self._parts.wording.excerpt(response, limit)

    def submit(self, function: Callable[..., _Result], *arguments: Any) -> Future[_Result]:
        """Runs the function on one of this operation's threads."""
        return self._workers.submit(function, arguments)

    def abandon(self, future: Future[Any]) -> None:
        """Ends a task that is no longer wanted. Its failures don't count toward the breaker."""
        self._workers.abandon(future)

    def cancel(self) -> None:
        """Ends every wait and request, now and to come; each `send` raises RequestError."""
        (self._stop if self._spends_refresh_token() else self._lasting).cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            self._stop.cancel()
            # A renewal under way holds the only copy of the next refresh token.
            if self._attempts.renewing and (rotation := self._spends_refresh_token()):
                patience = 0.7 if isinstance(error, KeyboardInterrupt) else 30
                if rotation.lock.acquire(timeout=patience):
                    rotation.lock.release()
        finally:
            self._lasting.cancel()
            self._workers.close()
            if isinstance(error, RestConnectorError):
                self._parts.redactor.scrub(error)

    def _spends_refresh_token(self) -> Rotation | None:
        tokens = self._parts.credentials
        return tokens.rotation if isinstance(tokens, Tokens) and tokens.rotation.token else None


def _alone(error: RestConnectorError) -> RestConnectorError:
    """`from None` hides a library's exception, but leaves it attached with what it quotes."""
    error.__context__ = None
    return error
