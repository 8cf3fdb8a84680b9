"""Chooses the proxy for a server, and asks an HTTP or SOCKS proxy for a tunnel."""

import http.client
import importlib.util
import socket
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies

from requests.utils import get_environ_proxies, select_proxy

from rest_connector.config.secret_fields import proxy_authorization
from rest_connector.errors import ConfigError
from rest_connector.http.failures import Failure
from rest_connector.secrets.redact import Redactor
from rest_connector.urls import Origin, origin

PROXY_HINT = "Check `proxy`, or the variables HTTPS_PROXY, HTTP_PROXY and NO_PROXY."
_SOCKS_SCHEMES = ("socks4", "socks4a", "socks5", "socks5h")
_SOCKS_PORT = 1080


@dataclass(frozen=True, repr=False)
class Proxy:
    """`url` may hold a password, and `authorization` is the header's value for it."""

    url: str
    server: Origin
    authorization: str | None

    @property
    def is_socks(self) -> bool:
        return self.server[0] in _SOCKS_SCHEMES

    @property
    def resolves_names(self) -> bool:
        return self.server[0] not in ("socks4", "socks5")


def choose_proxy(configured: str | None, server: Origin, redactor: Redactor) -> Proxy | None:
    """The `proxy` field if it is set, and else what the environment has for this server."""
    url = configured or _proxy_of_environment(server)
    if not url:
        return None
    scheme, host, port = origin(url := url if "://" in url else f"http://{url}")
    if scheme not in ("http", "https", *_SOCKS_SCHEMES) or not host:
        raise ConfigError(
            "The environment's proxy isn't an HTTP, HTTPS or SOCKS proxy.", hint=PROXY_HINT
        )
    if scheme in _SOCKS_SCHEMES and not importlib.util.find_spec("socks"):
        hint = 'Run: pip install "rest-connector[socks]"'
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
