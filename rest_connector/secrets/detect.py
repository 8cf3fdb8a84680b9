"""Recognises credentials: by their name, by their shape, and by a value that is already known.

`holds_credential` decides about one name and value. `credentials_in` finds the pairs in a text
(a URL, JSON, XML, a form) and asks it about each. Masking, `repr`, saving, curl import and
snippets all use these two. They differ only in `Purpose`, since a wrong guess costs each of them
something else:

| Purpose | A wrong guess             | So                                                       |
|---------|---------------------------|----------------------------------------------------------|
| MESSAGE | garbles an explanation    | only URLs, JSON and XML count; short values only in URLs |
| SAVE    | makes a keyring necessary | any syntax counts, but no value with a {{placeholder}}   |
| SHOW    | hides a field in a `repr` | also a loose `name = value`, and text by a placeholder   |

The digests in sync state leave out what a save hides, so finding more or less for SAVE changes
stored data.

A value is scanned only after a name that may be a credential's, which keeps long texts fast.
"""

import bisect
import enum
import functools
import json
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus, unquote_plus
from xml.sax.saxutils import escape

from rest_connector.templates import PLACEHOLDER


class Purpose(enum.Flag):
    MESSAGE = enum.auto()
    SAVE = enum.auto()
    SHOW = enum.auto()


# Stands in a saved field for a credential that is in the keyring.
MARKER = re.compile(r"<<keyring(?::([\w.-]+))?(:json)?>>")

# Names. These count anywhere in a name, except inside one of the ordinary words.
_CREDENTIAL_PART = re.compile(
    r"key|token|secret|pass|auth|signature|cookie|credential|assertion|pwd|^appid$", re.I
)
_ORDINARY_WORDS = re.compile(
    r"author(s|ed|ity|ities|ship)?|coauthors?|keywords?|key(board|note|space|set)s?|"
    r"(mon|tur|hoc|don|whis|hot)keys?|passengers?|passed|passing|passive|bypass|compass|passages?"
)
# These count only as whole words.
_CREDENTIAL_WORDS = ("pw", "sig", "jwt", "bearer", "otp", "totp", "hmac")
# Only a credential has such a name, so even a short value is one.
_CERTAIN_NAME = re.compile(
    r"(?:pass(?:word|wd|phrase)|pwd|secret|api[\W_]?key|(?:access|auth|api)[\W_]?token)$", re.I
)
_CREDENTIAL_IF_LONG = re.compile(r"code|app id|(?P<session>(.* )?(sid|session|session ?id))")
_ANY_CREDENTIAL_NAME = re.compile(
    "|".join([_CREDENTIAL_PART.pattern, *_CREDENTIAL_WORDS, r"code|app[\W_]*id|sid|session"])
)
# These describe a credential, or hold a position in a list.
_ABOUT_A_CREDENTIAL = re.compile(
    r".* (type|method|mode|version|format|scheme|ttl|expiry|expires|count|length)|"
    r"((next )?page|next|continuation|pagination|resumption|delta|skip) ?token|"
    r"(max|min|total)( \w+)? tokens|(x )?idempotency key"
)
# Ordinary too, so never masked, but a save still hides them. The same goes for an issue's key.
_HIDDEN_ONLY_BY_SAVE = re.compile(
    r".* status|(paging|cursor|sync) ?token|(start|end|after|last) ?key"
)
# A key of this kind names a field or a record, so long as its value reads as a name.
_NAMING_KEY = re.compile(
    r"(.* )?(sort|order|group|partition|primary|foreign|row|range|project|issue|space|series|"
    r"field|column|tag|label|metric|board|category|parent) ?keys?( .*)?"
)

# Values.
_READS_AS_A_NAME = re.compile(
    r"(?=.)[-+]?((?>[A-Z]?[a-z]{1,14}|[A-Z]{1,10})(?![a-z])[-_., ]?){0,6}\d{0,6}"
)
_ISSUE_KEY = re.compile(r"[A-Z][A-Z\d_]{1,9}-\d{1,7}")
_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_ONLY_PLACEHOLDER = re.compile(r"(?:[A-Za-z]+ )?\{\{[^{}]*\}\}")
# {"project": {"key": "OPS"}}, and {"key": "env", "value": "prod"}
_BEFORE_A_NAMING_KEY = re.compile(r'"(project|issue|parent|space)"\s*:\s*\{\s*"key"\s*:\s*"\Z')
_AFTER_A_NAMING_KEY = re.compile(r'"\s*,\s*"value"|" value=|">[^<]')
_SHAPES = re.compile(
    # Only for speed: every shape is long, and most places in a text are ruled out by that.
    r"(?=-----|[\w.~+/=:%-]{8})(?:"
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)|"
    r"(?<=\bBearer )(?=[a-z]*[^a-z\s])[\w.~+/=-]{8,}|"
    r"(?<=\bBasic )(?=[A-Za-z][a-z]*[A-Z\d])[A-Za-z\d+/]{10,}={0,2}|"
    r"(?<=/bot)\d+(?::|%3A)[\w-]{20,}|"
    r"(?<=services/)T[A-Z0-9]+/B[A-Z0-9]+/\w{16,}|"
    r"(?<=webhooks/)\d+/[\w-]{30,}|"
    r"(?<![\w-])(?:eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|[sr]k_(?:live|test)_\w{8,}|gh[pousr]_\w{20,}|"
    r"github_pat_\w{20,}|glpat-[\w-]{16,}|xox[abeprs]-[\w-]{10,}|shp(?:at|ss)_\w{20,}|"
    r"sk-[\w-]{32,}|AIza[\w-]{35}))",
    re.S,
)
_USER_IN_URL = re.compile(r"(?<=://)(?:[^/?#\s\"<>:]*+:[^/?#\s]{1,500}|[^/?#\s\"'<>]+)(?=@)")
# Shorter values occur in ordinary text by chance.
_SHORTEST_KNOWN = 6
_SHORTEST_IN_A_MESSAGE = 8

# Pairs in text.
_NAME = r"(?<![\w.%\[\]-])(?P<name>[\w.%\[\]-]{1,100}+)"
_JSON_NAME = r'"(?P<name>(?:[^"\\\n]|\\.){1,100}+)"\s*:\s*'
_JSON_STRING = r'"(?P<value>(?:[^"\\]|\\.)*+)(?:"|\\?\Z)'
_QUOTED = r"(?P<quote>\\?['\"])(?P<value>.*?)(?:(?<!\\)(?P=quote)|\Z)"
_XML_TEXT = (
    r"(?:\s[^<>]*+)?(?<!/)>\s*+"
    r"(?P<value><!\[CDATA\[(?:(?!<!\[CDATA\[).)*?\]\]>|(?>[^<]*[^<\s]))\s*</"
)
_XML_NAME_ATTRIBUTE = r"\s(?:name|key)=['\"](?P<name>[^'\"]{1,100})['\"]"
_IN_URL = r"[?&](?P<name>[\w.%$\[\]-]{1,100}+)="
_HALF_ESCAPE = re.compile(r"(?<!\\)(\\\\)*\\(u[0-9a-f]{0,3})?\Z")
_PATH_PAIR = re.compile(r"(?<![^/])(?=(?P<name>[\w-]+)/(?P<value>(?=[^/]*\d)[^/]{6,}|[^/]{16,}))")
# Each syntax is a name and the value after it, under the purposes that it counts for.
_SYNTAXES = {
    Purpose.MESSAGE | Purpose.SHOW: [
        (_IN_URL, r"(?P<value>[^&\s\"<>#]*[^&\s\"<>#.,:;)'\\])"),
        (r"<(?P<name>[\w.-]{1,100}+):[\w.-]++", _XML_TEXT),
    ],
    Purpose.MESSAGE | Purpose.SAVE | Purpose.SHOW: [
        (_JSON_NAME, _JSON_STRING),
        (r'"(?:name|key)"\s*:\s*"(?P<name>[^"]{1,100})"\s*,\s*"value"\s*:\s*', _JSON_STRING),
        (r"<(?:[\w.-]++:)?(?P<name>[\w.-]{1,100}+)", _XML_TEXT),
        (_XML_NAME_ATTRIBUTE, r"[^<>]{0,1000}+(?<!/)>(?P<value>[^<]++)</"),
        (_XML_NAME_ATTRIBUTE, rf"\s+value={_QUOTED}"),
    ],
    Purpose.SAVE | Purpose.SHOW: [
        (r'\[\s*"(?P<name>[\w.\[\]-]{1,100})"\s*,\s*', rf"{_JSON_STRING}\s*\]"),
        # An attribute or a GraphQL argument, which may itself stand in a JSON string.
        (rf"{_NAME}\\?['\"]?\s*[:=]\s*", _QUOTED),
        # A form: as lines, as a JSON list of lines (which may be escaped again), or encoded.
        (rf"(?:^|\n)[ \t]*{_NAME}[ \t]*=[ \t]*", r"(?P<value>[^\s&][^\n]*)"),
        (rf'(?<!\\)"{_NAME}=', r'(?P<value>(?:[^"\\&]|\\.)++)"'),
        (rf'\\"{_NAME}=', r'(?P<value>[^"&]+?)\\?"'),
        (rf"(?:^|[?&;/\"]){_NAME}=", r"(?P<value>[^&;\s\"'<]+)"),
    ],
    Purpose.SHOW: [(rf"{_NAME}\s*=\s*", r"(?P<value>[^&\n\"][^&\n]*)")],
}
_PAIRS = [
    (purposes, re.compile(name), re.compile(value, re.S))
    for purposes, syntaxes in _SYNTAXES.items()
    for name, value in syntaxes
]


class Found(NamedTuple):
    """`text[start:end]` is a credential. `whole_json` marks a JSON value that isn't a string."""

    start: int
    end: int
    name: str
    whole_json: bool = False


def is_sensitive(text: str) -> bool:
    """A quick first test: false if nothing in `text` could be a credential's name."""
    return _ANY_CREDENTIAL_NAME.search(text.lower()) is not None


_is_sensitive_name = functools.lru_cache(maxsize=1024)(is_sensitive)


def is_certain_name(name: str) -> bool:
    return _CERTAIN_NAME.search(name) is not None


def holds_credential(name: str, value: str, purpose: Purpose = Purpose.SAVE) -> bool:
    """Whether a header, parameter or key of this name, with this value, is to be kept secret."""
    if not _is_sensitive_name(name) or value.strip().lower() in ("", "true", "false", "null"):
        return False
    if _only_refers(value, purpose):
        return False
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    phrase = " ".join(words)
    if any(word in _CREDENTIAL_WORDS for word in words):
        return True
    if if_long := _CREDENTIAL_IF_LONG.fullmatch(phrase):
        is_opaque = re.fullmatch(r"(?=.*\d[A-Za-z])[A-Za-z\d]{10,}", value)
        if len(value) >= 20 or (if_long["session"] and is_opaque):
            return True
        return purpose != Purpose.SAVE and _CREDENTIAL_PART.search(name) is not None
    if _ABOUT_A_CREDENTIAL.fullmatch(phrase):
        return False
    is_issue_key = phrase == "key" and _ISSUE_KEY.fullmatch(value)
    if purpose != Purpose.SAVE and (is_issue_key or _HIDDEN_ONLY_BY_SAVE.fullmatch(phrase)):
        return False
    if _NAMING_KEY.fullmatch(phrase) and _READS_AS_A_NAME.fullmatch(value):
        words = [re.sub("keys?$", "", word) for word in words]
    rest = "_".join(word for word in words if not _ORDINARY_WORDS.fullmatch(word))
    return _CREDENTIAL_PART.search(rest) is not None


def has_credential_shape(text: str) -> bool:
    return _SHAPES.search(text) is not None


def looks_like_token(name: str) -> bool:
    """Whether what was given as a variable's name is likelier to be its value."""
    return has_credential_shape(name) or any(map(_is_random, re.split(r"[\W_]+", name)))


def _is_random(word: str) -> bool:
    """A name is words, with perhaps a number after them or one digit inside, as in OAUTH2."""
    if len(word) < 8:
        return False
    inner_numbers = len(re.findall(r"\d[A-Za-z]", word))
    runs = _RUN.findall(word)
    if re.search("token|secret|key|pass|auth", word, re.I) and len(word) < 32:
        return inner_numbers > 2
    is_choppy = len(word) < 3 * len(runs) or inner_numbers > 0
    return (
        inner_numbers > 1 or (len(word) >= 12 and is_choppy) or max(map(len, runs), default=0) > 19
    )


def named_values(data: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Each text in nested mappings and lists, with the key that it stands under, if any."""
    if isinstance(data, Mapping):
        for key, item in data.items():
            yield from named_values(item, str(key))
    elif isinstance(data, list | tuple):
        for item in data:
            yield from named_values(item, name)
    elif isinstance(data, str):
        yield name, data


def credentials_in(
    text: str,
    known: Iterable[str] = (),
    *,
    purpose: Purpose = Purpose.SAVE,
    own_names: Container[str] = (),
    path: bool = False,
    is_json: bool = False,
) -> list[Found]:
    """In order, and without overlaps.

    `known` are secrets to find wherever they stand, and `own_names` are further names of
    credentials, in lower case. With `path`, a URL's /token/abc123 counts as a pair. With `is_json`,
    the text stays JSON when any credential is replaced by a marker.
    """
    candidates: list[Found] = []
    if own_names or is_sensitive(text):
        candidates += _find_pairs(text, purpose, own_names)
        candidates += _find_in_path(text) if path else ()
        candidates += _find_json_values(text, purpose) if purpose != Purpose.MESSAGE else ()
    candidates += _find_by_value(text, known, purpose)
    if is_json:
        candidates = list(_clip_to_json_values(text, candidates))
    markers = [m.span() for m in MARKER.finditer(text)] if purpose == Purpose.SAVE else []
    found: list[Found] = []
    for one in sorted(candidates, key=lambda one: (one.start, -one.end)):
        if any(start < one.end and one.start < end for start, end in markers):
            continue
        if found and one.start < found[-1].end:
            found[-1] = found[-1]._replace(end=max(one.end, found[-1].end))
        else:
            found.append(one)
    return found


def _only_refers(value: str, purpose: Purpose) -> bool:
    """True of `Token {{secret}}`, but not of a cookie header that has other cookies too."""
    if purpose != Purpose.SAVE:
        return _ONLY_PLACEHOLDER.fullmatch(value) is not None
    return all(PLACEHOLDER.search(part) or MARKER.search(part) for part in re.split("[;&]", value))


def _clip_to_json_values(text: str, candidates: list[Found]) -> Iterator[Found]:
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
    """Whether this is a `key` that names a project or a tag."""
    if found.name != "key" or not _READS_AS_A_NAME.fullmatch(text, found.start, found.end):
        return False
    before = _BEFORE_A_NAMING_KEY.search(text, max(0, found.start - 100), found.start)
    return bool(before or _AFTER_A_NAMING_KEY.match(text, found.end))


def _is_explanation(name: str, value: str) -> bool:
    """Whether a pair in a server's message is likelier to say what went wrong."""
    is_error_code = name.lower() == "code" and not re.fullmatch(r"(?=\D*\d)\S+", value)
    return is_error_code or len(value) < _SHORTEST_IN_A_MESSAGE


def _find_pairs(text: str, purpose: Purpose, own_names: Container[str]) -> Iterator[Found]:
    for purposes, name_pattern, value_pattern in _PAIRS:
        in_url, covered = name_pattern.pattern == _IN_URL, 0
        for head in name_pattern.finditer(text) if purpose in purposes else ():
            name = unquote_plus(head["name"]) if in_url else head["name"]
            is_own = name.lower() in own_names
            if head.end() < covered or not (is_own or _is_sensitive_name(name)):
                continue
            if not (tail := value_pattern.match(text, head.end())):
                continue
            value, found = tail["value"], Found(*tail.span("value"), name)
            if purpose == Purpose.MESSAGE and not in_url and _is_explanation(name, value):
                continue
            if is_own or (holds_credential(name, value, purpose) and not _is_label(text, found)):
                covered = found.end
                yield found


def _find_in_path(path: str) -> Iterator[Found]:
    for pair in _PATH_PAIR.finditer(path):
        name, value = pair.groups()
        # A path's own words, as in /oauth/access_token_v2 or /keys/42, are no credentials.
        is_route = re.search("auth|s$", name) and _READS_AS_A_NAME.fullmatch(value)
        if not is_route and holds_credential(name, value):
            yield Found(*pair.span("value"), name)


def _find_json_values(text: str, purpose: Purpose) -> Iterator[Found]:
    """Numbers, lists and objects under a credential's name."""
    decoder = json.JSONDecoder(strict=False)
    for head in re.finditer(_JSON_NAME, text):
        name, start = head["name"], head.end()
        if text.startswith('"', start) or not holds_credential(name, "a value"):
            continue
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            continue
        if value not in ([], {}) and holds_credential(name, text[start:end], purpose):
            yield Found(start, end, name, whole_json=True)


def _find_by_value(text: str, known: Iterable[str], purpose: Purpose) -> Iterator[Found]:
    for pattern in (_SHAPES, _USER_IN_URL):
        for match in pattern.finditer(text):
            if not _only_refers(match[0], purpose):
                yield Found(*match.span(), "credential")
    for secret in known:
        if len(secret) < _SHORTEST_KNOWN:
            continue
        as_json = json.dumps(secret, ensure_ascii=False)[1:-1]
        for form in {secret, quote(secret, safe=""), quote_plus(secret), escape(secret), as_json}:
            for match in re.finditer(re.escape(form), text):
                yield Found(*match.span(), "secret")
