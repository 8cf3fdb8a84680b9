"""Fields as Python or as a command line, ready to paste. A secret becomes a variable's name.

The fields may hold secrets or the markers of saved ones.
"""

import functools
import itertools
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rest_connector.config import FIELDS
from rest_connector.config.fields import JOB_PATH_FIELDS
from rest_connector.config.secret_fields import as_json, hide, normalised
from rest_connector.params import parse_params, plain_pairs
from rest_connector.secrets.detect import MARKER
from rest_connector.urls import encode_params

_SHORT_FLAGS = {"headers": "-H", "query_params": "-p", "token_params": "--token-param"}
_MODULES = {
    "decimal": "decimal.Decimal(",
    "io": "io.BytesIO(",
    "json": "json.loads(",
    "os": "os.environ[",
}
_STEMS = {"proxy": "proxy_user"}
_READERS = ("read_parents", "read_rows")
_WIDTH = 100


def python_snippet(fields: Mapping[str, Any], then: str = "frame = connection.read()") -> str:
    """A whole script: the imports, `connection = Connection(...)`, and the line `then`."""
    public = with_variables(fields)[0]
    arguments = "".join(f"    {n}={_with_variables_in_python(v)},\n" for n, v in public.items())
    code = f"connection = Connection(\n{arguments})\n{then}".rstrip()
    modules = "".join(f"import {name}\n" for name, use in _MODULES.items() if use in code)
    names = ["Connection", *(name for name in _READERS if f"= {name}(" in then)]
    return f"{modules}\nfrom rest_connector import {', '.join(names)}\n\n{code}\n".lstrip()


def command_line(fields: Mapping[str, Any], command: str = "read") -> str:
    """For a POSIX shell, on several lines if it is long."""
    public = with_variables(fields)[0]
    url = public.pop("base_url", "")
    # A job's paths are relative to base_url, which a whole URL doesn't show.
    has_job = any(name in public for name in JOB_PATH_FIELDS)
    if (path := public.get("resource_path")) and not (has_job or re.search("[?#]|<<|://", path)):
        url = f"{url.rstrip('/')}/{public.pop('resource_path').lstrip('/')}"
    pairs = parse_params(public.get("query_params", ()))
    # A flag's text is trimmed and split at "=", which a URL's query isn't.
    if any("=" in name or (value and value != value.strip()) for name, value in pairs):
        plain = [(name, value) for name, value in pairs if not MARKER.search(value or name)]
        url += f"?{encode_params(plain)}"
        public["query_params"] = plain_pairs(tuple(pair for pair in pairs if pair not in plain))
    parts = [f"rest-connector {command} {_to_shell(url)}", *_flags(public)]
    return (" " if sum(map(len, parts)) + len(parts) <= _WIDTH else " \\\n  ").join(parts)


def with_variables(fields: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """The fields with a variable's name in each marker, and variable -> slot. No two share one."""
    marked = hide(normalised(fields))[0]
    taken = {*re.findall(r"env:\s*(\w+)", str(marked)), marked.get("secret_env")}
    variables: dict[str, str] = {}

    def variable(field: str, name: str | None) -> str:
        slot = f"{field}.{name}" if name else field
        if slot not in variables:
            stem = re.sub(r"[^A-Za-z0-9]+", "_", name or _STEMS.get(field, field)).upper()
            stem = f"API_{stem.removeprefix('API_')}"
            names = itertools.chain([stem], (f"{stem}_{n}" for n in itertools.count(2)))
            variables[slot] = next(one for one in names if one not in taken)
            taken.add(variables[slot])
        return variables[slot]

    def rename(field: str, text: str) -> str:
        return MARKER.sub(lambda m: f"<<keyring:{variable(field, m[1])}{m[2] or ''}>>", text)

    if marked.pop("secret", None):
        marked["secret_env"] = variable("secret", None)
    public = {n: map_texts(marked[n], functools.partial(rename, n)) for n in FIELDS if n in marked}
    return public, {name: slot for slot, name in variables.items()}


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, Mapping):
        return {map_texts(k, change): map_texts(v, change) for k, v in value.items()}
    if isinstance(value, list):
        return [map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _split_at_markers(text: str) -> Iterator[str | re.Match[str]]:
    at, text = 0, re.sub(r'"(<<keyring:[\w.-]+:json>>)"', r"\1", text)
    for marker in MARKER.finditer(text):
        yield from filter(None, [text[at : marker.start()], marker])
        at = marker.end()
    if text[at:] or not at:
        yield text[at:]


def _with_variables_in_python(value: Any) -> str:
    return to_python(value, _text_with_variables)


def _text_with_variables(text: str) -> str:
    joined = " + ".join(
        _python_text(piece) if isinstance(piece, str) else f'os.environ["{piece[1]}"]'
        for piece in _split_at_markers(text)
    )
    whole = MARKER.fullmatch(text)
    return f"json.loads({joined})" if whole and whole[2] else joined


def _python_text(text: str) -> str:
    return repr(text) if {"'", '"'} & set(text) else f'"{repr(text)[1:-1]}"'


def to_python(value: Any, of_text: Callable[[str], str] = _python_text) -> str:
    if callable(value):
        return "..."
    if isinstance(value, Mapping):
        items = (f"{to_python(k, of_text)}: {to_python(v, of_text)}" for k, v in value.items())
        return f"{{{', '.join(items)}}}"
    if isinstance(value, list):
        return f"[{', '.join(to_python(item, of_text) for item in value)}]"
    if isinstance(value, str):
        return of_text(value)
    if value is None or type(value) in (bool, int, float):
        return repr(value) if value == value else "None"
    text = as_json(value)
    return f'decimal.Decimal("{text}")' if hasattr(value, "as_tuple") else text


def _flags(public: Mapping[str, Any]) -> Iterator[str]:
    for name, value in public.items():
        flag = _SHORT_FLAGS.get(name, f"--{name.replace('_', '-')}")
        if isinstance(value, bool):
            yield flag if value else f"--no-{flag[2:]}"
        elif name in ("password", "refresh_token") and (marker := MARKER.fullmatch(value)):
            yield f"{flag}-env {marker[1]}"
        elif not callable(value):
            for text in _flag_texts(name, value, public.get("request_format")):
                yield f"{flag} {_to_shell(text)}"


def _flag_texts(name: str, value: Any, request_format: str | None) -> list[str]:
    if name == "headers":
        return [f"{header}: {text}".strip() for header, text in value.items()]
    if name in _SHORT_FLAGS:
        return _lines(value)
    if name == "body" and not isinstance(value, str):
        return [body_text(value, request_format)]
    if name in ("retry_when", "renew_when") and isinstance(value, list):
        return value
    # A lone comma is an empty list, where empty text would be the default.
    return [",".join(value) or ","] if isinstance(value, list) else [str(value)]


def body_text(body: Any, request_format: str | None) -> str:
    """A body of mappings and lists as the text that means the same."""
    if request_format in ("form", "multipart"):
        return "\n".join(_lines(body))
    return re.sub(r"\n *", "", as_json(body))


def _lines(pairs: Any) -> list[str]:
    return [name if value is None else f"{name}={value}" for name, value in parse_params(pairs)]


def _to_shell(text: str) -> str:
    return "".join(
        shell_quote(piece) if isinstance(piece, str) else f'"${piece[1]}"'
        for piece in _split_at_markers(text)
    )


def shell_quote(text: str) -> str:
    if text.replace("\n", "").isprintable():
        return shlex.quote(text)
    # Control characters are escaped, so that a terminal doesn't act on them.
    data = text.encode(errors="surrogateescape")
    plain = (chr(b) if 32 <= b < 127 and b not in b"'\\" else f"\\{b:03o}" for b in data)
    return f"$'{''.join(plain)}'"
