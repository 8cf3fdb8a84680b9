"""What a read or a write needs of the HTTP layer."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

from rest_connector.http.models import HttpRequest, HttpResponse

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
