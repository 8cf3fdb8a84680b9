"""Fields as Python or as a command line, ready to paste. A secret becomes a variable's name.

The fields may hold secrets or the markers of saved ones.
"""

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from rest_connector.config import FIELDS
from rest_connector.config.secret_fields import WHOLE, as_json, hide, normalised
from rest_connector.params import parse_params, plain_pairs
from rest_connector.secrets.detect import MARKER
from rest_connector.urls import encode_params

_SHORT_FLAGS = {"headers": "-H", "query_params": "-p", "token_params": "--token-param"}
_WIDTH = 100


def python_snippet(fields: Mapping[str, Any], then: str = "frame = connection.read()") -> str:
    """A whole script: the imports, `connection = Connection(...)`, and the line `then`."""
    arguments = "".join(f"    {n}={_to_python(v, n)},\n" for n, v in _hide_secrets(fields).items())
    needed = {"decimal": "decimal.Decimal(", "json": "json.loads(", "os": "os.environ["}
    imports = "".join(f"import {name}\n" for name, use in needed.items() if use in arguments)
    head = f"{imports}\nfrom rest_connector import Connection".lstrip()
    return f"{head}\n\nconnection = Connection(\n{arguments})\n{then}".rstrip() + "\n"


def command_line(fields: Mapping[str, Any], command: str = "read") -> str:
    """For a POSIX shell, on several lines if it is long."""
    public = _hide_secrets(fields)
    url = public.pop("base_url", "")
    if (path := public.get("resource_path")) and not re.search("[?#]|<<", path):
        url = f"{url.rstrip('/')}/{public.pop('resource_path').lstrip('/')}"
    pairs = parse_params(public.get("query_params", ()))
    # A flag's text is trimmed and split at "=", which a URL's query isn't.
    if any("=" in name or (value and value != value.strip()) for name, value in pairs):
        plain = [(name, value) for name, value in pairs if not MARKER.search(value or name)]
        url += f"?{encode_params(plain)}"
        public["query_params"] = plain_pairs(tuple(pair for pair in pairs if pair not in plain))
    parts = [f"rest-connector {command} {_to_shell(url, 'base_url')}", *_flags(public)]
    return (" " if sum(map(len, parts)) + len(parts) <= _WIDTH else " \\\n  ").join(parts)


def _hide_secrets(fields: Mapping[str, Any]) -> dict[str, Any]:
    marked = hide(normalised(fields))[0]
    if marked.pop("secret", None):
        marked["secret_env"] = "API_SECRET"
    return {name: marked[name] for name in FIELDS if name in marked}


def _variable_name(field: str, marker: re.Match[str]) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", marker[1] or ("proxy_user" if field == "proxy" else field))
    return name.upper() if name.upper().startswith("API_") else f"API_{name.upper()}"


def _split_at_markers(text: str) -> Iterator[str | re.Match[str]]:
    at, text = 0, re.sub(r'"(<<keyring:[\w.-]+:json>>)"', r"\1", text)
    for marker in MARKER.finditer(text):
        yield from filter(None, [text[at : marker.start()], marker])
        at = marker.end()
    if text[at:] or not at:
        yield text[at:]


def _to_python(value: Any, field: str) -> str:
    if callable(value):
        return "..."
    if isinstance(value, Mapping):
        items = (f"{_to_python(k, field)}: {_to_python(v, field)}" for k, v in value.items())
        return f"{{{', '.join(items)}}}"
    if isinstance(value, list):
        return f"[{', '.join(_to_python(item, field) for item in value)}]"
    if isinstance(value, str):
        joined = " + ".join(_python_piece(piece, field) for piece in _split_at_markers(value))
        whole = MARKER.fullmatch(value)
        return f"json.loads({joined})" if whole and whole[2] else joined
    if value is None or type(value) in (bool, int, float):
        return repr(value) if value == value else "None"
    text = as_json(value)
    return f'decimal.Decimal("{text}")' if hasattr(value, "as_tuple") else text


def _python_piece(piece: str | re.Match[str], field: str) -> str:
    if isinstance(piece, str):
        return repr(piece) if {"'", '"'} & set(piece) else f'"{repr(piece)[1:-1]}"'
    return f'os.environ["{_variable_name(field, piece)}"]'


def _flags(public: Mapping[str, Any]) -> Iterator[str]:
    for name, value in public.items():
        flag = _SHORT_FLAGS.get(name, f"--{name.replace('_', '-')}")
        if isinstance(value, bool):
            yield flag if value else f"--no-{flag[2:]}"
        elif name in ("password", "refresh_token") and value == WHOLE:
            yield f"{flag}-env API_{name.upper()}"
        elif not callable(value):
            for text in _flag_texts(name, value, public.get("request_format")):
                yield f"{flag} {_to_shell(text, name)}"


def _flag_texts(name: str, value: Any, request_format: str | None) -> list[str]:
    if name == "headers":
        return [f"{header}: {text}".strip() for header, text in value.items()]
    if name in _SHORT_FLAGS:
        return _lines(value)
    if name == "body" and not isinstance(value, str):
        if request_format in ("form", "multipart"):
            return ["\n".join(_lines(value))]
        return [re.sub(r"\n *", "", as_json(value))]
    if name in ("retry_when", "renew_when") and isinstance(value, list):
        return value
    # A lone comma is an empty list, where empty text would be the default.
    return [",".join(value) or ","] if isinstance(value, list) else [str(value)]


def _lines(pairs: Any) -> list[str]:
    return [name if value is None else f"{name}={value}" for name, value in parse_params(pairs)]


def _to_shell(text: str, field: str) -> str:
    return "".join(
        _shell_quote(piece) if isinstance(piece, str) else f'"${_variable_name(field, piece)}"'
        for piece in _split_at_markers(text)
    )


def _shell_quote(text: str) -> str:
    if text.replace("\n", "").isprintable():
        return shlex.quote(text)
    # Control characters are escaped, so that a terminal doesn't act on them.
    data = text.encode(errors="surrogateescape")
    plain = (chr(b) if 32 <= b < 127 and b not in b"'\\" else f"\\{b:03o}" for b in data)
    return f"$'{''.join(plain)}'"
