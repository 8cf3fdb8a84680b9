"""Splits a pasted command line into words as a shell would, without expanding or running anything.

shlex isn't enough for the lines that browsers and API docs give. It has no $'...' strings (Chrome's
"Copy as cURL"), curly quotes, or line continuations of cmd and PowerShell, and it returns "$TOKEN"
and '$TOKEN' alike, though only one is a variable.

A variable or a command's output stays in its word as a token that `VARIABLE` matches.
"""

import codecs
import re

from rest_connector.errors import ConfigError

# NUL marks a variable, since no command line can hold it. The name is empty for $(...).
VARIABLE = re.compile(r"\x00(\w*)\x00")

_EXPANSION = (
    r"\$\((?:[^()]|\([^()]*\))*\)|`[^`]*`|\$\{(?:env:)?(?P<braced>\w+)[^}]*\}|"
    r"\$(?:env:)?(?P<bare>[A-Za-z_]\w*)|%(?P<windows>(?![0-9A-F]{2}\w?%)[A-Z_][A-Z0-9_]{3,})%"
)
# `?$top=5` in an API's docs is a parameter, not a variable.
_PARAMETER = r"(?P<parameter>(?<=[?&])\$\w+=)"
_IN_DOUBLE_QUOTES = re.compile(rf'\\\n|\\(?P<escaped>[$`"\\])|{_PARAMETER}|{_EXPANSION}')
_TOKEN = re.compile(
    r"(?P<joined>\\[ \t]*\n)|(?P<space>\s+|[`^][ \t]*\n|(?<!\S)\\[ \t]+(?=\S)|(?<!\S)#[^\n]*|\\\Z)|"
    r"'(?P<single>[^']*)'|\$'(?P<ansi>(?:[^'\\]|\\.)*)'|"
    r'"(?P<double>(?:\$\([^()]*\)|[^"\\]|\\.)*)"|'
    r"‘(?P<curly_single>[^’]*)’|“(?P<curly_double>[^”]*)”|"
    rf"\\(?P<escaped>.)|{_PARAMETER}|{_EXPANSION}|(?P<example><\w[\w .-]*>)|"
    r"(?P<end>[|;<>]|&&|&(?!\S)|(?<!\S)\d>)|(?P<open>['\"])|.",
    re.S,
)


def split_words(line: str) -> tuple[list[str], str | None]:
    """The words, and any operator, such as `|`, that ends the command before the text does."""
    if "\x00" in line:
        raise ConfigError("The curl line holds a NUL character.", hint="Is it UTF-16?")
    line = line.replace("\r\n", "\n")
    for_cmd = re.search(r'\s\^"', line) is not None
    if for_cmd:
        # As a browser copies it for Windows' cmd: a caret escapes, and nothing is expanded.
        line = re.sub(r"\^\n(\n?)|\^(.)", lambda m: m[2] or m[1], line)
    words: list[str] = []
    in_word = False
    for token in _TOKEN.finditer(line):
        if token["end"]:
            return words, token["end"]
        if token["open"]:
            raise ConfigError(f"The curl line opens a quote ({token[0]}) and doesn't close it.")
        if token["space"]:
            in_word = False
        elif not token["joined"]:
            text = _text_of(token, for_cmd)
            words += [words.pop() + text if in_word else text]
            in_word = True
    return words, None


def _text_of(token: re.Match[str], for_cmd: bool) -> str:
    for literal in ("single", "curly_single", "example"):
        if token[literal] is not None:
            return token[literal]
    if token["ansi"] is not None:
        return _unescape(token["ansi"])
    quoted = token["double"] if token["curly_double"] is None else token["curly_double"]
    if quoted is None:
        return _expand(token) if len(token[0]) > 1 else token[0]
    if for_cmd:
        return re.sub(r'\\(["\\])', r"\1", quoted)
    return _IN_DOUBLE_QUOTES.sub(_expand, quoted)


def _expand(token: re.Match[str]) -> str:
    if token[0] == "\\\n":
        return ""
    name = token["braced"] or token["bare"] or token["windows"] or ""
    return token["escaped"] or token["parameter"] or f"\x00{name}\x00"


def _unescape(text: str) -> str:
    """The inside of $'...', where \\xHH is a byte and \\uHHHH a character."""

    def unescape_one(found: re.Match[bytes]) -> bytes:
        if not re.match(rb"\\[uUx0-7abfnrtv\\'\"]", found[0]):
            return found[0]
        character = codecs.decode(found[0], "unicode_escape")
        wide = found[0][1:2] in b"uU"
        return character.encode("utf-8" if wide else "latin-1", "surrogatepass")

    escape = rb"\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[0-7]{1,3}|.)"
    try:
        decoded = re.sub(escape, unescape_one, text.encode()).decode(errors="surrogatepass")
        # Browsers write a character above U+FFFF as a surrogate pair.
        whole = decoded.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        whole = "\x00"
    if "\x00" in whole:
        raise ConfigError("The curl line holds binary data, which a connection can't.")
    return whole
