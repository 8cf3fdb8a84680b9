"""Opens a connection's socket: DNS, TCP, any proxy, and TLS.

urllib3 does the same in calls that another thread can't end. Here a cancel ends each step.
"""

import contextlib
import errno
import http.client
import importlib.util
import logging
import math
import os
import socket
import ssl
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies

from requests.utils import get_environ_proxies, select_proxy
from urllib3.util import ssl_wrap_socket, wait_for_write

from rest_connector.config import NetworkFields
from rest_connector.config.secret_fields import proxy_authorization
from rest_connector.errors import ConfigError, marked
from rest_connector.http.cancel import POLL_INTERVAL, CancelToken
from rest_connector.http.models import Failure
from rest_connector.http.tls import make_context, tls_failure
from rest_connector.messages import install_hint
from rest_connector.secrets.redact import Redactor
from rest_connector.urls import Origin, origin

log = logging.getLogger(__name__)

PROXY_HINT = "Check `proxy`, or the variables HTTPS_PROXY, HTTP_PROXY and NO_PROXY."
_SOCKS_SCHEMES = ("socks4", "socks4a", "socks5", "socks5h")
_SOCKS_WITHOUT_NAMES = ("socks4", "socks5")
_SOCKS_PORT = 1080
_IN_PROGRESS = (errno.EINPROGRESS, errno.EWOULDBLOCK, errno.EINTR)


@dataclass(frozen=True, repr=False)
class Proxy:
    """`url` may hold a password, and `authorization` is the header's value for it."""

    url: str
    server: Origin
    authorization: str | None


def choose_proxy(configured: str | None, server: Origin, redactor: Redactor) -> Proxy | None:
    """The `proxy` field if it is set, and else what the environment has for this server."""
    url = configured or _proxy_of_environment(server)
    if not url:
        return None
    scheme, host, port = origin(url := url if "://" in url else f"http://{url}")
    if scheme not in ("http", "https", *_SOCKS_SCHEMES) or not host:
        detail = "The environment's proxy isn't an HTTP, HTTPS or SOCKS proxy."
        raise ConfigError(detail, hint=PROXY_HINT)
    if scheme in _SOCKS_SCHEMES and not importlib.util.find_spec("socks"):
        hint = install_hint("socks")
        raise ConfigError.of_field("proxy", "is a SOCKS proxy, which needs PySocks", hint)
    url = f"{scheme}://{urlsplit(url).netloc}"
    return Proxy(url, (scheme, host, port or _SOCKS_PORT), proxy_authorization(url, redactor))


def _proxy_of_environment(server: Origin) -> str | None:
    scheme, host, port = server
    if not getproxies().keys() & {"all", scheme}:
        return None
    url = f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}/"
    return select_proxy(url, get_environ_proxies(url))


def open_http_tunnel(sock: Any, proxy: Proxy, authority: str) -> None:
    lines = [f"CONNECT {authority} HTTP/1.1", f"Host: {authority}"]
    if proxy.authorization:
        lines.append(f"Proxy-Authorization: {proxy.authorization}")
    sock.sendall("\r\n".join([*lines, "", ""]).encode())
    with http.client.HTTPResponse(sock, method="CONNECT") as response:
        response.begin()
    if response.status != 200:
        what = f"failed at the proxy, which refused a tunnel ({response.status} {response.reason})"
        raise Failure("proxy", what, PROXY_HINT, lasting=response.status in (403, 407))


def open_socks_tunnel(sock: socket.socket, proxy: Proxy, host: str, port: int) -> None:
    import socks

    class Connected(socket.socket):
        def connect(self, address: Any) -> None:
            """PySocks would connect to the proxy itself, in a way that can't be cancelled."""

    class Negotiator(socks.socksocket, Connected):  # type: ignore[misc]
        pass

    parts = urlsplit(proxy.url)
    username, password = unquote(parts.username or ""), unquote(parts.password or "")
    version = socks.SOCKS4 if proxy.server[0].startswith("socks4") else socks.SOCKS5
    with Negotiator(sock.family, fileno=sock.dup().detach()) as negotiator:
        negotiator.set_proxy(version, *proxy.server[1:], True, username, password)
        negotiator.settimeout(sock.gettimeout())
        try:
            negotiator.connect((host, port))
        except socks.ProxyError as error:
            cause = error.socket_err or error
            refused = isinstance(cause, socks.SOCKS5AuthError)
            what = f"failed at the proxy ({cause})"
            raise Failure("proxy", what, PROXY_HINT, lasting=refused) from None
    # Both descriptors share one blocking mode, which PySocks has changed.
    sock.settimeout(sock.gettimeout())


class Connector:
    """The client certificate is shown only to `home` and `token_server`."""

    def __init__(
        self, network: NetworkFields, home: Origin, token_server: Origin | None, redactor: Redactor
    ) -> None:
        self.network, self.redactor = network, redactor
        self._home, self._token_server = home, token_server
        self._timeout = network.connect_timeout or math.inf
        self._lock = threading.Lock()
        self._contexts: dict[tuple[bool, bool], ssl.SSLContext] = {}
        self._proxies: dict[Origin, Proxy | None] = {}

    def context_for(self, server: Origin) -> ssl.SSLContext:
        network = self.network
        public = bool(network.ca_bundle) and server != self._home
        identify = bool(network.client_cert) and server in (self._home, self._token_server)
        with self._lock:
            if (key := (public, identify)) not in self._contexts:
                if not network.verify_tls and not self._contexts:
                    log.warning(marked("`verify_tls` is off: the server's identity isn't checked."))
                self._contexts[key] = make_context(network, public=public, identify=identify)
            return self._contexts[key]

    def proxy_for(self, server: Origin) -> Proxy | None:
        if server not in self._proxies:
            self._proxies[server] = choose_proxy(self.network.proxy, server, self.redactor)
        return self._proxies[server]

    def connect(self, server: Origin, cancel: CancelToken) -> Any:
        """A socket on which requests for `server` can be written."""
        proxy = self.proxy_for(server)
        _, host, port = proxy.server if proxy else server
        try:
            sock = connect_tcp(host, port, self._timeout, cancel)
        except Failure as failure:
            if proxy and failure.kind != "cancelled":
                raise Failure("proxy", f"{failure.what}, which is the proxy", PROXY_HINT) from None
            raise
        if not proxy and server[0] == "http":
            return sock
        # TLS takes over the descriptor that it is given, so it gets a copy and a cancel keeps this.
        with sock:
            abort = partial(shut_down, sock)
            cancel.watch(abort)
            try:
                return self._negotiate(sock.dup(), server, proxy, cancel)
            except (OSError, ValueError, http.client.HTTPException) as error:
                failure_found = _handshake_failure(error, proxied=bool(proxy))
            except Failure as failure:
                failure_found = failure
            finally:
                cancel.unwatch(abort)
        cancel.check()
        raise failure_found

    def _negotiate(
        self, sock: Any, server: Origin, proxy: Proxy | None, cancel: CancelToken
    ) -> Any:
        scheme, host, port = server
        try:
            sock.settimeout(self.network.connect_timeout or None)
            if proxy and proxy.server[0] == "https":
                sock = self._start_tls(sock, proxy.server)
            if proxy and proxy.server[0] in _SOCKS_SCHEMES:
                if proxy.server[0] in _SOCKS_WITHOUT_NAMES:
                    # IPv4 first, since SOCKS4 has nothing else.
                    found = look_up(host, port, self._timeout, cancel)
                    host = min(found, key=lambda entry: entry[0] != socket.AF_INET)[4][0]
                open_socks_tunnel(sock, proxy, ascii_host(host), port)
            elif proxy and scheme == "https":
                open_http_tunnel(sock, proxy, authority(host, port))
            return self._start_tls(sock, server) if scheme == "https" else sock
        except BaseException:
            sock.close()
            raise

    def _start_tls(self, sock: Any, server: Origin) -> Any:
        return ssl_wrap_socket(
            sock,
            # A certificate names neither a final dot nor an IPv6 zone.
            server_hostname=ascii_host(server[1]).rstrip(".").partition("%")[0],
            ssl_context=self.context_for(server),
            tls_in_tls=isinstance(sock, ssl.SSLSocket),
        )


def ascii_host(host: str) -> str:
    if host.isascii():
        return host
    import idna

    try:
        return idna.encode(host, uts46=True).decode()
    except UnicodeError:
        raise Failure("dns", f"failed: {host} isn't a host's name", lasting=True) from None


def authority(host: str, port: int | None) -> str:
    """The host and port as a URL or a Host header has them."""
    host = f"[{host}]" if ":" in host else ascii_host(host)
    return f"{host}:{port}" if port else host


def shut_down(sock: Any) -> None:
    """Ends another thread's read or write, below any layers of TLS."""
    with contextlib.suppress(OSError):
        socket.socket.shutdown(getattr(sock, "socket", sock), socket.SHUT_RDWR)


def _handshake_failure(error: Exception, *, proxied: bool) -> Failure:
    if isinstance(error, ssl.SSLError) and (failure := tls_failure(error)):
        return failure
    if isinstance(error, TimeoutError):
        return Failure("timeout", "timed out in the TLS handshake", "Raise `connect_timeout`.")
    if proxied and not isinstance(error, ssl.SSLError):
        return Failure("proxy", f"failed at the proxy ({error})", PROXY_HINT)
    return Failure("tls", f"failed in the TLS handshake ({error})", "Check `base_url`'s port.")


def connect_tcp(host: str, port: int, timeout: float, cancel: CancelToken) -> socket.socket:
    problem: OSError = TimeoutError()
    for family, kind, protocol, _, address in look_up(host, port, timeout, cancel):
        try:
            with contextlib.ExitStack() as unless_connected:
                sock = unless_connected.enter_context(socket.socket(family, kind, protocol))
                _connect(sock, address, time.monotonic() + timeout, cancel)
                unless_connected.pop_all()
                return sock
        except OSError as error:
            problem = error
    if isinstance(problem, TimeoutError):
        what = f"timed out while connecting to {host}:{port}"
        raise Failure("connect", what, "Check `base_url` and `proxy`, or raise `connect_timeout`.")
    what = f"failed ({problem.strerror or problem}) while connecting to {host}:{port}"
    raise Failure("connect", what, "Check `base_url`, and that the server is running.")


def _connect(sock: socket.socket, address: Any, deadline: float, cancel: CancelToken) -> None:
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    sock.setblocking(False)
    code = sock.connect_ex(address)
    if code in _IN_PROGRESS:
        while not wait_for_write(sock, POLL_INTERVAL):
            cancel.check()
            if time.monotonic() > deadline:
                raise TimeoutError
        code = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
    if code:
        raise OSError(code, os.strerror(code))


def look_up(host: str, port: int, timeout: float, cancel: CancelToken) -> Sequence[Any]:
    """The system's resolver can't be interrupted, so it runs in a thread that can be left."""
    host = ascii_host(host)
    outcome: list[Any] = []

    def resolve() -> None:
        try:
            outcome.append(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        except Exception as error:
            outcome.append(error)

    if ":" in host or host.replace(".", "").isdecimal():
        resolve()
    else:
        deadline = time.monotonic() + timeout
        thread = threading.Thread(target=resolve, name="rest-connector-dns", daemon=True)
        thread.start()
        while thread.is_alive() and time.monotonic() < deadline:
            cancel.check()
            thread.join(POLL_INTERVAL)
    if outcome and not isinstance(outcome[0], Exception):
        return list(outcome[0])
    why = (getattr(outcome[0], "strerror", None) or outcome[0]) if outcome else "timed out"
    raise Failure("dns", f"failed ({why}) while looking up {host}", "Check the host in `base_url`.")
