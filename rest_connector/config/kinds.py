"""The kinds of value that a field takes, each read as people type it.

A parser raises ValueError (or InvalidValue, to add a hint) with the end of a sentence that starts
with the field's name. It never quotes a value that could be a secret.
"""

import codecs
import copy
import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from rest_connector import exact_json
from rest_connector.errors import marked
from rest_connector.messages import listed, nearest
from rest_connector.params import InvalidValue, parse_headers, parse_params, plain_pairs

PROXY_SCHEMES = ("http", "https", "socks4", "socks5", "socks5h")
_UNITS = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}


@dataclass(frozen=True)
class Kind:
    """`name` tells a front end which control to draw; `accepts` is the annotation for editors.

    `plain` turns a parsed value back into data that JSON and TOML hold, and `parse` takes.
    """

    name: str
    accepts: str
    parse: Callable[[Any], Any]
    schema: Mapping[str, Any] = field(default_factory=lambda: {"type": "string"})
    choices: tuple[str, ...] = ()
    plain: Callable[[Any], Any] = copy.deepcopy


class Rate(NamedTuple):
    requests: int
    seconds: float


def _text(value: Any) -> str:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ValueError(f"must be text, not {type(value).__name__}")
    return str(value).strip()


def _local_file(value: Any) -> str:
    if re.match(r"(s3|gs|az):/", path := _text(value), re.I):
        raise ValueError("must be a local file, not one on object storage")
    return path


def _flag(value: Any) -> bool:
    word = str(value).strip().lower()
    if word in ("true", "yes", "on", "1"):
        return True
    if word in ("false", "no", "off", "0"):
        return False
    raise ValueError("must be true or false")


def number(low: float, high: float | None = None, *, whole: bool = False) -> Kind:
    span = f"{low:,} or more" if high is None else f"from {low:,} to {high:,}"
    expected = f"must be a {'whole ' if whole else ''}number, {span}"

    def parse(value: Any) -> float:
        try:
            found = float(value)
        except (TypeError, ValueError, OverflowError):
            raise ValueError(expected) from None
        fits = math.isfinite(found) and low <= found <= (math.inf if high is None else high)
        if isinstance(value, bool) or not fits or (whole and not found.is_integer()):
            raise ValueError(expected)
        return int(found) if found.is_integer() else found

    name = "integer" if whole else "number"
    schema = {"type": name, "minimum": low} | ({} if high is None else {"maximum": high})
    return Kind(name, "int | str" if whole else "float | str", parse, schema)


def choice(*choices: str, aliases: Mapping[str, str] | None = None) -> Kind:
    accepted = {option.lower(): option for option in choices} | dict(aliases or {})

    def parse(value: Any) -> str:
        word = str(value)
        if word not in accepted:
            word = re.sub(r"[ -]", "_", word.strip().lower())
        if word not in accepted:
            raise InvalidValue(f"must be {listed(choices)}", nearest(word, choices).strip())
        return accepted[word]

    return Kind("choice", "str", parse, {"enum": list(choices)}, choices)


def auth_mode(*choices: str) -> Kind:
    named = choice(*choices, aliases={"apikey": "api_key", "oauth": "oauth2"})

    def parse(value: Any) -> Any:
        return value if callable(value) else named.parse(value)

    return replace(named, accepts="str | Callable[..., Any]", parse=parse, plain=lambda auth: auth)


def _url(value: Any, schemes: tuple[str, ...]) -> str:
    url = _text(value)
    try:
        parts = urlsplit(url)
        usable = parts.scheme in schemes and parts.hostname and parts.port != 0
    except ValueError:
        raise ValueError("has a host or port that can't be read") from None
    if not usable:
        raise ValueError(f"must start with {listed(f'{s}://' for s in schemes)} and a host")
    if re.search(r"[\x00-\x1f\x7f]", url) or re.search(r"[\s\\{}]", parts.netloc):
        raise ValueError("has a character that a URL can't hold")
    return url


def _server_url(value: Any) -> str:
    url = _url(value, ("https", "http"))
    if "@" in urlsplit(url).netloc:
        raise InvalidValue("must not hold credentials", "Use `username` and `secret`.")
    return url


def _base_url(value: Any) -> str:
    url = _server_url(value)
    if "?" in url or "#" in url:
        raise InvalidValue("must not hold a query or fragment", "Put parameters in `query_params`.")
    return url


def _resource_path(value: Any) -> str:
    path = _text(value)
    if re.match(r"[a-z][a-z0-9+.-]*://", path, re.I):
        raise InvalidValue(marked("must be relative to `base_url`, not a full URL"))
    if re.search(r"[?#]", re.sub(r"\{\{.*?\}\}", "", path)):
        raise InvalidValue("must not hold a query or fragment", "Put parameters in `query_params`.")
    if ".." in path.split("/"):
        raise InvalidValue(marked("must not climb out of `base_url` with '..'"))
    return path


def _job_path(value: Any) -> str:
    """Unlike resource_path, it may have a query."""
    path = _text(value)
    _resource_path(path.partition("?")[0])
    return path


def _encoding(value: Any) -> str:
    name = _text(value).lower()
    if name != "auto":
        try:
            "a".encode(codecs.lookup(name).name)
        except (LookupError, ValueError):
            raise ValueError("must be auto or a text encoding, such as windows-1252") from None
    return name


def _status_codes(value: Any) -> frozenset[int]:
    items = value if isinstance(value, list | tuple | set | frozenset | range) else [value]
    codes: set[int] = set()
    text = re.sub(r"\s*-\s*", "-", ";".join(map(str, items)).lower())
    for part in re.findall(r"[^;,\s]+", text):
        span = re.fullmatch(
            r"([1-5]\d\d)(?:-([1-5]\d\d))?", re.sub(r"^(\d)xx$", r"\g<1>00-\g<1>99", part)
        )
        if not span or span[1] > (span[2] or span[1]):
            raise ValueError('must be status codes, such as "2xx", "200-299;404" or [200, "4xx"]')
        codes.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return frozenset(codes)


def _format_codes(codes: frozenset[int]) -> str | list[str]:
    starts = sorted(code for code in codes if code - 1 not in codes)
    ends = sorted(code for code in codes if code + 1 not in codes)
    spans = [str(a) if a == b else f"{a}-{b}" for a, b in zip(starts, ends, strict=True)]
    return ";".join(spans) or []


def _rate(value: Any) -> Rate:
    found = re.fullmatch(r"(\d+)\s*/\s*(\d+(?:\.\d+)?)?\s*([a-z]+)", str(value).strip().lower())
    if not found or found[3] not in _UNITS or not int(found[1]) or not float(found[2] or 1):
        raise ValueError('must be requests per time, such as "10/s", "600/min" or "50/10s"')
    return Rate(int(found[1]), float(found[2] or 1) * _UNITS[found[3]])


def _words(value: Any) -> tuple[str, ...]:
    if isinstance(value, str):
        return tuple(word.strip() for word in re.split(r"[,\n]", value))
    if isinstance(value, list | tuple | set | frozenset):
        return tuple(str(word) for word in value)
    raise ValueError("must be a list, or text with commas between the values")


def _texts(value: Any) -> tuple[str, ...]:
    """A text may hold commas, so only a line break separates two."""
    if not isinstance(value, list | tuple):
        value = _text(value).splitlines()
    return tuple(filter(None, map(_text, value)))


def _scope(value: Any) -> str:
    return " ".join(map(_text, value)) if isinstance(value, list | tuple) else _text(value)


def _body(value: Any) -> Any:
    if not isinstance(value, str | Mapping | list | tuple):
        raise ValueError(f"must be text, a mapping or a list, not {type(value).__name__}")
    return value.strip() if isinstance(value, str) else _copy_nested(value)


def _login_body(value: Any) -> str:
    """Always text, since copies of a connection share a login by the hash of its fields."""
    if isinstance(body := _body(value), str):
        return body
    try:
        return exact_json.encode(body).decode()
    except (TypeError, ValueError):
        raise ValueError("holds a value that JSON can't hold") from None


def _copy_nested(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _copy_nested(item) for key, item in value.items()}
    return [_copy_nested(item) for item in value] if isinstance(value, list | tuple) else value


_PATH = "str | os.PathLike[str]"
_PAIRS = "str | Mapping[str, Any] | Sequence[Any]"
_PAIRS_SCHEMA = {"type": ["object", "string", "array"]}
_CODES = "int | str | Sequence[int | str]"
_CODES_SCHEMA = {"type": ["integer", "string", "array"]}

TEXT = Kind("text", "str", _text)
FILE = Kind("text", _PATH, _local_file)
PEM = Kind("lines", _PATH, _local_file)
FLAG = Kind("flag", "bool | str", _flag, {"type": "boolean"})
BASE_URL = Kind("text", "str", _base_url)
SERVER_URL = Kind("text", "str", _server_url)
PROXY_URL = Kind("text", "str", lambda value: _url(value, PROXY_SCHEMES))
RESOURCE_PATH = Kind("text", "str", _resource_path)
JOB_PATH = Kind("text", "str", _job_path)
ENCODING = Kind("text", "str", _encoding)
SCOPE = Kind("text", "str | Sequence[str]", _scope)
RATE = Kind("text", "str", _rate, plain=lambda rate: f"{rate.requests}/{rate.seconds:.10g}s")
WORDS = Kind("words", "str | Sequence[str]", _words, {"type": ["string", "array"]}, plain=list)
TEXTS = Kind("texts", "str | Sequence[str]", _texts, {"type": ["string", "array"]}, plain=list)
BODY = Kind("body", _PAIRS, _body, {"type": ["string", "object", "array"]})
LOGIN_BODY = Kind("body", _PAIRS, _login_body, {"type": ["string", "object", "array"]})
STATUS_CODES = Kind("text", _CODES, _status_codes, _CODES_SCHEMA, plain=_format_codes)
PARAMS = Kind("params", _PAIRS, parse_params, _PAIRS_SCHEMA, plain=plain_pairs)
HEADERS = Kind("headers", _PAIRS, parse_headers, _PAIRS_SCHEMA, plain=plain_pairs)
