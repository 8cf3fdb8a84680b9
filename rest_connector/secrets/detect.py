"""Finds the credentials that were typed into a text: a URL, a header's value, a body.

`redact` masks whatever might be a credential, since a wrong guess costs it nothing. Here a wrong
guess makes a keyring necessary, so names and values that are plainly ordinary are let through.
"""

import bisect
import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import quote, quote_plus
from xml.sax.saxutils import escape

from rest_connector.secrets.redact import is_sensitive
from rest_connector.templates.placeholders import PLACEHOLDER

# What stands where a credential was taken out. No JSON, XML or address holds this by itself.
MARKER = re.compile(r"<<keyring(?::([\w.-]+))?(:json)?>>")

_ORDINARY_WORDS = re.compile(
    r"author(s|ed|ity|ities|ship)?|coauthors?|keywords?|key(board|note|space|set)s?|"
    r"(mon|tur|hoc|don|whis|hot)keys?|passengers?|passed|passing|passive|bypass|compass|passages?"
)
_MORE_CREDENTIAL_WORDS = {"pw", "sig", "jwt", "bearer", "otp", "totp", "hmac"}
_CREDENTIAL_IF_LONG = re.compile(r"code|app id|(?P<session>(.* )?(sid|session|session ?id))")
# These describe a credential or a position without being one.
_ABOUT_A_CREDENTIAL = re.compile(
    r".* (type|method|mode|version|format|scheme|ttl|expiry|expires|count|length)|"
    r"((next )?page|next|continuation|pagination|resumption|delta|skip) ?token|"
    r"(max|min|total)( \w+)? tokens|(x )?idempotency key"
)
# A key of this kind names a field or a record, so long as its value reads as a name.
_NAMING_KEY = re.compile(
    r"(.* )?(sort|order|group|partition|primary|foreign|row|range|project|issue|space|series|"
    r"field|column|tag|label|metric|board|category|parent) ?keys?( .*)?"
)
_READS_AS_A_NAME = re.compile(
    r"(?=.)[-+]?((?>[A-Z]?[a-z]{1,14}|[A-Z]{1,10})(?![a-z])[-_., ]?){0,6}\d{0,6}"
)
# {"project": {"key": "OPS"}}, and {"key": "env", "value": "prod"}
_BEFORE_A_NAMING_KEY = re.compile(r'"(project|issue|parent|space)"\s*:\s*\{\s*"key"\s*:\s*"\Z')
_AFTER_A_NAMING_KEY = re.compile(r'"\s*,\s*"value"|" value=|">[^<]')
_SHAPES = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)|"
    r"(?<=\bBearer )(?=[a-z]*[^a-z\s])[\w.~+/=-]{8,}|"
    r"(?<=\bBasic )(?=[A-Za-z][a-z]*[A-Z\d])[A-Za-z\d+/]{10,}={0,2}|"
    r"(?<=/bot)\d+(?::|%3A)[\w-]{20,}|"
    r"(?<=services/)T[A-Z0-9]+/B[A-Z0-9]+/\w{16,}|"
    r"(?<=webhooks/)\d+/[\w-]{30,}|"
    r"(?<![\w-])(?:eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|[sr]k_(?:live|test)_\w{8,}|gh[pousr]_\w{20,}|"
    r"github_pat_\w{20,}|glpat-[\w-]{16,}|xox[abeprs]-[\w-]{10,}|shp(?:at|ss)_\w{20,}|"
    r"sk-[\w-]{32,}|AIza[\w-]{35})",
    re.S,
)
_USER_IN_ADDRESS = re.compile(r"(?<=://)[^/?#\s\"'<>]+(?=@)")
_JSON_NAME = re.compile(r'"((?:[^"\\\n]|\\.){1,100})"\s*:\s*')
_JSON_STRING = r'"(?P<value>(?:[^"\\]|\\.)*)"'
_HALF_ESCAPE = re.compile(r"(?<!\\)(\\\\)*\\(u[0-9a-f]{0,3})?\Z")
_NAME = r"(?<![\w.%\[\]-])(?P<name>[\w.%\[\]-]{1,100})"
# Each only looks ahead, since one value can hold another.
_NAMED_VALUES = [
    re.compile(f"(?={pattern})", re.S)
    for pattern in (
        # {"name": "password", "value": "..."} and ["password", "..."]
        rf'"(?:name|key)"\s*:\s*"(?P<name>[^"]{{1,100}})"\s*,\s*"value"\s*:\s*{_JSON_STRING}',
        rf'\[\s*"(?P<name>[\w.\[\]-]{{1,100}})"\s*,\s*{_JSON_STRING}\s*\]',
        # An attribute or a GraphQL argument, which may itself stand in a JSON string.
        rf"{_NAME}\\?['\"]?\s*[:=]\s*(?P<quote>\\?['\"])(?P<value>.*?)(?<!\\)(?P=quote)",
        r"<(?:[\w.-]+:)?(?P<name>[\w.-]+)(?:\s[^<>]*)?(?<!/)>\s*"
        r"(?P<value><!\[CDATA\[.*?\]\]>|[^<\s][^<]*?)\s*</",
        r"\s(?:name|key)=['\"](?P<name>[^'\"]+)['\"][^<>]*(?<!/)>(?P<value>[^<]+)</",
        r"\s(?:name|key)=['\"](?P<name>[^'\"]+)['\"]\s+value=(['\"])(?P<value>.*?)\2",
        rf"(?:^|\n)[ \t]*{_NAME}[ \t]*=[ \t]*(?P<value>[^\s&][^\n]*)",
        rf'"{_NAME}=(?P<value>(?:[^"\\&]|\\.)+)"',
        rf"(?:^|[?&;/\"]){_NAME}=(?P<value>[^&;\s\"'<]+)",
    )
]
_AFTER_ITS_NAME_IN_A_PATH = re.compile(
    r"(?<![^/])(?=(?P<name>[\w-]+)/(?P<value>(?=[^/]*\d)[^/]{6,}|[^/]{16,}))"
)
_SHORTEST_RECOGNISED = 6


class Found(NamedTuple):
    """`text[start:end]` is a credential. `whole_json` marks a JSON value that isn't a string."""

    start: int
    end: int
    name: str
    whole_json: bool = False


def holds_credential(name: str, value: str) -> bool:
    """Whether a header, parameter or key of this name, with this value, is to be kept secret."""
    if value.strip().lower() in ("", "true", "false", "null") or _only_refers(value):
        return False
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    words = re.findall(r"[^\W_]+", spaced.lower())
    phrase = " ".join(words)
    if not _MORE_CREDENTIAL_WORDS.isdisjoint(words):
        return True
    if if_long := _CREDENTIAL_IF_LONG.fullmatch(phrase):
        is_opaque = re.fullmatch(r"(?=.*\d[A-Za-z])[A-Za-z\d]{10,}", value)
        return len(value) >= 20 or bool(if_long["session"] and is_opaque)
    if not is_sensitive(name) or _ABOUT_A_CREDENTIAL.fullmatch(phrase):
        return False
    if _NAMING_KEY.fullmatch(phrase) and _READS_AS_A_NAME.fullmatch(value):
        words = [re.sub("keys?$", "", word) for word in words]
    return is_sensitive("_".join(word for word in words if not _ORDINARY_WORDS.fullmatch(word)))


def has_credential_shape(text: str) -> bool:
    return _SHAPES.search(text) is not None


def credentials_in(
    text: str, known: Iterable[str] = (), *, path: bool = False, is_json: bool = False
) -> list[Found]:
    """In order, and without overlaps. `known` are secrets to find wherever they stand.

    With `is_json`, the text stays JSON when any of them is replaced by a marker.
    """
    named = [one for one in (*_by_name(text, path), *_in_json(text)) if not _is_label(text, one)]
    candidates = [*named, *_by_value(text, known)]
    if is_json:
        candidates = list(_within_values(text, candidates))
    markers = [marker.span() for marker in MARKER.finditer(text)]
    found: list[Found] = []
    for one in sorted(candidates, key=lambda one: (one.start, -one.end)):
        if any(start < one.end and one.start < end for start, end in markers):
            continue
        if found and one.start < found[-1].end:
            found[-1] = found[-1]._replace(end=max(one.end, found[-1].end))
        else:
            found.append(one)
    return found


def _only_refers(value: str) -> bool:
    """True of `Token {{secret}}`, but not of a cookie header that has other cookies too."""
    return all(PLACEHOLDER.search(part) or MARKER.search(part) for part in re.split("[;&]", value))


def _within_values(text: str, candidates: list[Found]) -> Iterator[Found]:
    strings = [match.span("value") for match in re.finditer(_JSON_STRING, text)]
    for one in candidates:
        place = bisect.bisect(strings, (one.start, len(text))) - 1
        start, end = strings[place] if place >= 0 else (0, -1)
        if one.whole_json:
            if one.start > end:
                yield one
        elif one.start < end:
            cut = min(one.end, end)
            splits_escape = any(_HALF_ESCAPE.search(text, start, at) for at in (one.start, cut))
            yield Found(start, end, one.name) if splits_escape else Found(one.start, cut, one.name)


def _is_label(text: str, found: Found) -> bool:
    if found.name != "key" or not _READS_AS_A_NAME.fullmatch(text, found.start, found.end):
        return False
    before = _BEFORE_A_NAMING_KEY.search(text, max(0, found.start - 100), found.start)
    return bool(before or _AFTER_A_NAMING_KEY.match(text, found.end))


def _by_name(text: str, path: bool) -> Iterator[Found]:
    for pattern in [*_NAMED_VALUES, *([_AFTER_ITS_NAME_IN_A_PATH] if path else [])]:
        for match in pattern.finditer(text):
            # A path's words, as in /oauth/access_token_v2 or /keys/42, are no credentials.
            in_path = pattern is _AFTER_ITS_NAME_IN_A_PATH and re.search("auth|s$", match["name"])
            if in_path and _READS_AS_A_NAME.fullmatch(match["value"]):
                continue
            if holds_credential(match["name"], match["value"]):
                yield Found(*match.span("value"), match["name"])


def _in_json(text: str) -> Iterator[Found]:
    decoder = json.JSONDecoder(strict=False)
    for match in _JSON_NAME.finditer(text):
        if not holds_credential(match[1], "a value"):
            continue
        try:
            value, end = decoder.raw_decode(text, match.end())
        except (ValueError, RecursionError):
            continue
        spelled = text[match.end() : end]
        if isinstance(value, str):
            if holds_credential(match[1], value):
                yield Found(match.end() + 1, end - 1, match[1])
        elif value not in ([], {}) and holds_credential(match[1], spelled):
            yield Found(match.end(), end, match[1], whole_json=True)


def _by_value(text: str, known: Iterable[str]) -> Iterator[Found]:
    for pattern in (_SHAPES, _USER_IN_ADDRESS):
        for match in pattern.finditer(text):
            if not _only_refers(match[0]):
                yield Found(*match.span(), "credential")
    for secret in known:
        if len(secret) < _SHORTEST_RECOGNISED:
            continue
        as_json = json.dumps(secret, ensure_ascii=False)[1:-1]
        for spelling in {
            secret,
            quote(secret, safe=""),
            quote_plus(secret),
            escape(secret),
            as_json,
        }:
            for match in re.finditer(re.escape(spelling), text):
                yield Found(*match.span(), "secret")
