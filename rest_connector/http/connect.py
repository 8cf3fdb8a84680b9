"""Opens a connection: the name, the socket, any proxy, and TLS. A stop ends each step."""

import contextlib
import errno
import http.client
import logging
import math
import os
import socket
import ssl
import threading
import time
from collections.abc import Sequence
from typing import Any

from urllib3.connection import HTTPSConnection, ProxyConfig
from urllib3.exceptions import HTTPError
from urllib3.util import wait_for_write

from rest_connector.config import NetworkFields
from rest_connector.config.masked import proxy_authorization
from rest_connector.errors import ConfigError
from rest_connector.http.cancel import POLL_INTERVAL, CancelToken
from rest_connector.http.failures import Failure
from rest_connector.http.tls import make_context, tls_failure
from rest_connector.secrets.redact import Redactor
from rest_connector.urls import Origin, origin

log = logging.getLogger(__name__)

_UNDER_WAY = (errno.EINPROGRESS, errno.EWOULDBLOCK, errno.EINTR)
_PROXY_MEND = "Check proxy, or the variables HTTPS_PROXY, HTTP_PROXY and NO_PROXY."


class Dialer:
    """The client certificate is shown only to `home` and `token_server`."""

    def __init__(
        self, network: NetworkFields, home: Origin, token_server: Origin | None, redactor: Redactor
    ) -> None:
        self._network, self._redactor = network, redactor
        self._home, self._token_server = home, token_server
        self._lock = threading.Lock()
        self._contexts: dict[tuple[bool, bool], ssl.SSLContext] = {}
        self._proxies: dict[Origin, str | None] = {}

    def context(self, server: Origin) -> ssl.SSLContext:
        network = self._network
        public = bool(network.ca_bundle) and server != self._home
        identify = bool(network.client_cert) and server in (self._home, self._token_server)
        with self._lock:
            if (public, identify) not in self._contexts:
                if not network.verify_tls and not self._contexts:
                    log.warning("verify_tls is off: the server's identity isn't checked.")
                made = make_context(network, public=public, identify=identify)
                self._contexts[public, identify] = made
            return self._contexts[public, identify]

    def proxy(self, server: Origin) -> str | None:
        if server not in self._proxies:
            self._proxies[server] = self._network.proxy or _proxy_of_environment(server)
        return self._proxies[server]

    def proxy_headers(self, proxy: str) -> dict[str, str]:
        authorization = proxy_authorization(proxy, self._redactor)
        return {"Proxy-Authorization": authorization} if authorization else {}

    def open(self, server: Origin, stop: CancelToken) -> Any:
        """A socket on which requests for `server` can be written."""
        proxy = self.proxy(server)
        first = origin(proxy) if proxy else server
        secure = next((hop for hop in (server, first) if hop[0] == "https"), None)
        context = self.context(secure) if secure else None
        limit = self._network.connect_timeout or None
        try:
            sock = connect_to(ascii_host(first[1]), first[2], limit or math.inf, stop)
        except Failure as failure:
            if proxy and failure.kind != "cancelled":
                what = f"{failure.what}, which is the proxy"
                raise Failure("proxy", what, _PROXY_MEND) from None
            raise
        if context is None:
            return sock
        try:
            connection = _Secured(
                ascii_host(first[1]), first[2], timeout=limit, ssl_context=context
            )
            if proxy and server[0] == "https":
                if first[0] == "https":
                    connection.proxy_config = ProxyConfig(self.context(first), False, None, None)
                host = ascii_host(server[1])
                connection.set_tunnel(host, server[2], self.proxy_headers(proxy), first[0])
            return connection.over(sock, stop)
        except BaseException as error:
            sock.close()
            if not isinstance(error, OSError | ValueError | HTTPError | http.client.HTTPException):
                raise
            stop.check()
            raise _handshake_failure(error, proxied=bool(proxy)) from None


class _Secured(HTTPSConnection):
    """urllib3's tunnel and handshakes, over a socket that is already connected."""

    def over(self, sock: socket.socket, stop: CancelToken) -> Any:
        self._connected = sock
        sock.settimeout(self.timeout)
        # The handshake takes the socket's descriptor away, so a stop needs one of its own.
        with sock.dup() as twin:

            def abort() -> None:
                with contextlib.suppress(OSError):
                    twin.shutdown(socket.SHUT_RDWR)

            stop.watch(abort)
            try:
                self.connect()
            except BaseException:
                self.close()
                raise
            finally:
                stop.unwatch(abort)
        return self.sock

    def _new_conn(self) -> socket.socket:
        return self._connected


def ascii_host(host: str) -> str:
    if host.isascii():
        return host
    import idna

    try:
        return idna.encode(host, uts46=True).decode()
    except UnicodeError:
        raise Failure("dns", f"failed: {host} isn't a host's name", lasting=True) from None


def _proxy_of_environment(server: Origin) -> str | None:
    from urllib.request import getproxies

    if not getproxies().keys() & {"all", server[0]}:
        return None
    from requests.utils import get_environ_proxies, select_proxy

    scheme, host, port = server
    url = f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}/"
    proxy = select_proxy(url, get_environ_proxies(url))
    if proxy and "://" not in proxy:
        proxy = f"http://{proxy}"
    if proxy and (origin(proxy)[0] not in ("http", "https") or not origin(proxy)[1]):
        raise ConfigError(f"The environment's proxy isn't an HTTP or HTTPS proxy. {_PROXY_MEND}")
    return proxy or None


def _handshake_failure(error: Exception, *, proxied: bool) -> Failure:
    if isinstance(error, ssl.SSLError) and (failure := tls_failure(error)):
        return failure
    if isinstance(error, TimeoutError):
        return Failure("timeout", "timed out in the TLS handshake", "Raise connect_timeout.")
    if proxied and not isinstance(error, ssl.SSLError):
        refused = any(f"failed: {status}" in str(error) for status in (403, 407))
        return Failure("proxy", f"failed at the proxy ({error})", _PROXY_MEND, lasting=refused)
    return Failure("tls", f"failed in the TLS handshake ({error})", "Check base_url's port.")


def connect_to(host: str, port: int, limit: float, stop: CancelToken) -> socket.socket:
    problem: OSError = TimeoutError()
    for family, kind, protocol, _, address in look_up(host, port, limit, stop):
        try:
            with contextlib.ExitStack() as unless_connected:
                sock = unless_connected.enter_context(socket.socket(family, kind, protocol))
                _reach(sock, address, time.monotonic() + limit, stop)
                unless_connected.pop_all()
                return sock
        except OSError as error:
            problem = error
    if isinstance(problem, TimeoutError):
        what = f"timed out while connecting to {host}:{port}"
        raise Failure("connect", what, "Check base_url and proxy, or raise connect_timeout.")
    what = f"failed ({problem.strerror or problem}) while connecting to {host}:{port}"
    raise Failure("connect", what, "Check base_url, and that the server is running.")


def _reach(sock: socket.socket, address: Any, deadline: float, stop: CancelToken) -> None:
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    sock.setblocking(False)
    code = sock.connect_ex(address)
    if code in _UNDER_WAY:
        while not wait_for_write(sock, POLL_INTERVAL):
            stop.check()
            if time.monotonic() > deadline:
                raise TimeoutError
        code = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
    if code:
        raise OSError(code, os.strerror(code))


def look_up(host: str, port: int, limit: float, stop: CancelToken) -> Sequence[Any]:
    """The system's resolver can't be interrupted, so it runs in a thread that can be left."""
    outcome: list[Any] = []

    def ask() -> None:
        try:
            outcome.append(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        except Exception as error:
            outcome.append(error)

    if ":" in host or host.replace(".", "").isdecimal():
        ask()
    else:
        deadline = time.monotonic() + limit
        thread = threading.Thread(target=ask, name="rest-connector-dns", daemon=True)
        thread.start()
        while thread.is_alive() and time.monotonic() < deadline:
            stop.check()
            thread.join(POLL_INTERVAL)
    if outcome and not isinstance(outcome[0], Exception):
        return list(outcome[0])
    why = (getattr(outcome[0], "strerror", None) or outcome[0]) if outcome else "timed out"
    raise Failure("dns", f"failed ({why}) while looking up {host}", "Check the host in base_url.")
