"""Builds and takes apart URLs. A URL from here is sent exactly as it is."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote, unquote, unquote_plus, urljoin, urlsplit

from rest_connector.errors import ConfigError
from rest_connector.params import Pairs

Origin = tuple[str, str, int]

_DEFAULT_PORTS = {"http": 80, "https": 443}
_STRAY_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")


@functools.lru_cache(maxsize=16)  # A request asks several times.
def origin(url: str) -> Origin:
    """Scheme, host and port, with the host in punycode, as it is sent."""
    scheme, host, port = written_origin(url)
    if not host.isascii():
        import idna

        # A name that has no punycode stays, and fails when it is connected to.
        with contextlib.suppress(UnicodeError):
            host = idna.encode(host, uts46=True).decode()
    return scheme, host, port


def written_origin(url: str) -> Origin:
    """With the host as the URL spells it. A URL that can't be read gives no server's origin."""
    try:
        parts = urlsplit(url)
        port = parts.port or _DEFAULT_PORTS.get(parts.scheme, 0)
    except ValueError:
        return "", "", 0
    # Parsers disagree about where a host with a backslash ends.
    return parts.scheme, "" if "\\" in parts.netloc else parts.hostname or "", port


def escape(text: str) -> str:
    """Percent-encodes only what can't stand in a URL, and keeps existing escapes."""
    return quote(
        _STRAY_PERCENT.sub("%25", text), safe="%/:?@!$&'()*+,;=[]|~", errors="surrogateescape"
    )


def join(base_url: str, path: str) -> str:
    """`path` below `base_url`, whose own path is kept whatever the slashes."""
    parts = urlsplit(base_url)
    whole = f"{parts.path.rstrip('/')}/{path.lstrip('/')}" if path else parts.path
    return f"{parts.scheme}://{parts.netloc}{escape(whole) or '/'}"


def resolve(current: str, link: str) -> str:
    """The URL that `link` names when found at `current`, less any fragment or user name."""
    try:
        parts = urlsplit(urljoin(current, link.strip()))
    except ValueError:
        return ""
    query = f"?{escape(parts.query)}" if parts.query else ""
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{escape(parts.path) or '/'}{query}"


def encode_params(params: Iterable[tuple[str, str | None]]) -> str:
    return "&".join(
        quote(name, safe="$[]", errors="surrogateescape")
        + ("" if value is None else f"={quote(value, safe='', errors='surrogateescape')}")
        for name, value in params
    )


def add_params(url: str, params: Iterable[tuple[str, str | None]]) -> str:
    query = encode_params(params)
    return f"{url}{'&' if '?' in url else '?'}{query}" if query else url


def params_of(url: str) -> Pairs:
    return tuple(map(_decode_pair, filter(None, url.partition("?")[2].split("&"))))


def drop_params(url: str, unwanted: Callable[[str, str | None], bool]) -> str:
    """Removes the parameters that `unwanted(name, value)` picks; the rest keep their escapes."""
    head, _, query = url.partition("?")
    kept = [part for part in query.split("&") if part and not unwanted(*_decode_pair(part))]
    return f"{head}?{'&'.join(kept)}" if kept else head


def split_url(url: str) -> dict[str, Any]:
    """A full URL as the fields base_url, resource_path and query_params."""
    found = re.fullmatch(r"(https?://[^/?#]+)([^?#]*)(\?[^#]*)?(?:#.*)?", url.strip(), re.I | re.S)
    if not found:
        raise ConfigError("A URL must start with https:// or http:// and a host.")
    params = [name if value is None else [name, value] for name, value in params_of(found[3] or "")]
    fields = {"base_url": found[1], "resource_path": found[2], "query_params": params}
    return {name: value for name, value in fields.items() if value}


def split_user(base_url: str) -> dict[str, str]:
    """The fields for Basic auth and base_url without its user part, if it has one."""
    found = re.fullmatch(r"(\w+://)([^/:]*)(?::([^/]*))?@(.*)", base_url)
    if not found:
        return {}
    scheme, user, password, rest = found.groups()
    fields = {"base_url": scheme + rest, "auth": "basic", "username": unquote(user)}
    return fields | ({"secret": unquote(password)} if password else {})


def _decode_pair(part: str) -> tuple[str, str | None]:
    name, found, value = (unquote_plus(p, errors="surrogateescape") for p in part.partition("="))
    return name, value if found else None
