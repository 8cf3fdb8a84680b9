"""One attempt at one request. It knows whether the request left the machine.

No cookies are kept, no .netrc is read, no redirect is followed and nothing is logged here.
"""

import http.client
import math
import re
import ssl
import time
from collections.abc import Callable, Iterator

from rest_connector.config import NetworkFields
from rest_connector.http.body import MIB, Spool, codings_of, receive, too_large
from rest_connector.http.cancel import CancelToken
from rest_connector.http.connect import Dialer
from rest_connector.http.exchange import Line, Pool
from rest_connector.http.failures import Failure, cancelled
from rest_connector.http.models import Headers, HttpRequest, HttpResponse
from rest_connector.http.prepare import pieces_of
from rest_connector.http.tls import refuses_client, tls_failure
from rest_connector.secrets.redact import Redactor
from rest_connector.urls import Origin, origin

_BROKEN = (OSError, http.client.HTTPException)


class _Stale(Exception):
    """The server had closed an idle connection, and never got the request."""


class Transport:
    def __init__(
        self, network: NetworkFields, home: Origin, token_server: Origin | None, redactor: Redactor
    ) -> None:
        self._network, self._dialer = network, Dialer(network, home, token_server, redactor)
        self._pools: dict[Origin, Pool] = {}

    def send(
        self,
        request: HttpRequest,
        stop: CancelToken,
        *,
        repeatable: bool,
        on_sent: Callable[[], None],
    ) -> HttpResponse:
        """The response, of any status, with its whole body; or a Failure."""
        server = origin(request.url)
        if server[0] not in ("http", "https") or not server[1]:
            raise Failure("protocol", "has a URL that can't be used", lasting=True)
        pool = self._pools.get(server) or self._pools.setdefault(server, Pool())
        started = time.monotonic()
        line = pool.take(stop, repeatable=repeatable)
        while True:
            line = line or Line(self._dialer.open(server, stop), self._network.timeout)
            reusable = False
            try:
                stop.watch(line.abort)
                response, reusable = self._exchange(request, server, line, stop, on_sent)
            except _Stale:
                pool.distrust()
            except Failure as failure:
                if failure.kind == "cut" and line.idle_since is not None and not line.received:
                    pool.distrust()
                raise
            else:
                response.elapsed = time.monotonic() - started
                return response
            finally:
                stop.unwatch(line.abort)
                if reusable and not stop.is_cancelled:
                    pool.give(line)
                else:
                    line.close()
            line = None

    def close(self) -> None:
        for pool in list(self._pools.values()):
            pool.close()

    def _exchange(
        self,
        request: HttpRequest,
        server: Origin,
        line: Line,
        stop: CancelToken,
        on_sent: Callable[[], None],
    ) -> tuple[HttpResponse, bool]:
        proxy = self._dialer.proxy(server) if server[0] == "http" else None
        for_proxy = self._dialer.proxy_headers(proxy) if proxy else None
        line.begin()
        whole = True
        try:
            try:
                for piece in pieces_of(request, server, for_proxy):
                    line.write(piece)
            except (ConnectionError, ssl.SSLEOFError):
                # A server may refuse a large body, answer, and hang up before it has all come.
                whole = False
            on_sent()
            line.extend()
            answer = _read_head(line, request.method)
        except _BROKEN as error:
            if stop.is_cancelled:
                raise cancelled(sent=line.written > 0) from None
            if line.closed_before_request():
                raise _Stale from None
            raise self._no_answer(error, line) from None
        with answer:
            response, complete = self._read_body(request, answer, line, stop)
        return response, whole and complete and not answer.will_close

    def _no_answer(self, error: Exception, line: Line) -> Failure:
        if isinstance(error, TimeoutError):
            what = f"timed out: no response came within {self._network.timeout:g} s"
            return Failure("timeout", what, "Raise timeout if the server needs longer.", sent=True)
        # TLS 1.3 refuses a client certificate only after the request has been written. Any other
        # TLS error may have come after the server did its work.
        fresh = line.idle_since is None and not line.received
        refusal = error if isinstance(error, ssl.SSLError) and refuses_client(error) else None
        if fresh and refusal and (failure := tls_failure(refusal)):
            return failure
        if isinstance(error, OSError) or line.ended:
            why = getattr(error, "strerror", None) or "closed by the server"
            return Failure(
                "cut", f"failed: the connection broke before a response ({why})", sent=True
            )
        what = f"got a response that isn't HTTP, or has too many headers ({type(error).__name__})"
        return Failure("protocol", what, "Check base_url's scheme and port.", sent=True)

    def _read_body(
        self, request: HttpRequest, answer: http.client.HTTPResponse, line: Line, stop: CancelToken
    ) -> tuple[HttpResponse, bool]:
        status, headers = answer.status, Headers(answer.headers.raw_items())
        has_data = 200 <= status < 300
        sink = request.sink if has_data and not (status == 202 and request.poll) else None
        is_wanted = has_data or status in self._network.success_codes
        limit = self._network.max_response_bytes if is_wanted else 8 * MIB
        spool = Spool(sink)
        complete = True
        try:
            try:
                on_bytes = request.on_bytes if has_data else None
                for progress in self._fill(
                    spool, answer, headers, line, math.inf if sink else limit
                ):
                    if stop.is_cancelled and progress[0] != progress[1]:
                        raise cancelled(sent=True)
                    if on_bytes:
                        on_bytes(*progress)
            except Failure:
                # A refusal is clear from its status, however its body ends.
                if is_wanted and not stop.is_cancelled:
                    raise
                complete = False
            # An aborted socket looks like the end of a body that has no length.
            if stop.is_cancelled and (line.ended or not complete):
                raise cancelled(sent=True)
            file = spool.finish()
        except BaseException:
            spool.discard()
            raise
        response = HttpResponse(
            status, answer.reason, request.url, headers, 0, request, file, spool.size
        )
        return response, complete

    def _fill(
        self,
        spool: Spool,
        answer: http.client.HTTPResponse,
        headers: Headers,
        line: Line,
        limit: float,
    ) -> Iterator[tuple[int, int | None]]:
        codings = codings_of(headers.get("content-encoding", "")) if answer.length != 0 else []
        total = None if codings else answer.length
        if total and total > limit and answer.status < 300:
            raise too_large(limit)
        line.extend()
        allowed_for = 0
        for size in receive(self._pieces(answer), codings, limit, spool):
            yield size, total
            if size - allowed_for >= MIB:
                allowed_for = size
                line.extend()

    def _pieces(self, answer: http.client.HTTPResponse) -> Iterator[bytes]:
        try:
            while piece := answer.read1(MIB // 4):
                yield piece
        except TimeoutError:
            what = f"timed out: less than 1 MiB of the body came in {self._network.timeout:g} s"
            raise Failure("timeout", what, "Raise timeout for a slow server.", sent=True) from None
        except (*_BROKEN, ValueError):
            raise Failure("cut", "returned a body that is cut off", sent=True) from None
        if answer.length:
            what = f"returned a body that is cut off {answer.length:,} bytes early"
            raise Failure("cut", what, sent=True)


def _read_head(line: Line, method: str) -> http.client.HTTPResponse:
    answer = http.client.HTTPResponse(line, method=method)  # type: ignore[arg-type]
    answer.begin()
    # http.client passes over 100 only, and would take 103 Early Hints for the response.
    while 101 < answer.status < 200:
        answer.headers = None  # type: ignore[assignment]
        answer.begin()
    # It also takes a hang-up for the end of the headers.
    if line.ended:
        raise ConnectionResetError
    # And it reads "12, 12", which proxies make of a repeated header, as no length at all.
    declared = answer.headers.get("content-length", "").partition(",")[0].strip()
    if answer.length is None and not answer.chunked and re.fullmatch("[0-9]{1,18}", declared):
        answer.length = int(declared)
    return answer
