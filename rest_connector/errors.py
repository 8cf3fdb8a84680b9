"""Every error that the package raises.

An error holds its parts, and its message is made from them:

    {places}: {detail} {hint}
    The response began: {excerpt}

Code decides by an error's type, `kind` and `suggested`, never by its text. A server's words may
stand in `detail` and `excerpt`, and never in `hint`.

A hint marks each setting with backticks, as in "Check `base_url`, or set `first_page=0`.", so that
a front end can show it as a keyword, a flag or a label. `setting` marks one whose value varies.
A detail or a warning may quote others, so it is never searched for marks: `marked` builds one that
knows where its settings are.
"""

from __future__ import annotations

import json
import logging
import re
import string
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    import pandas as pd

# Gives the text for a setting's name and its value, which is None if the hint names none.
SettingStyle = Callable[[str, Any], str]

_SETTING = re.compile(r'`(\w+)(?:=(True|False|-?\d+(?:\.\d+)?|"(?:[^"\\]|\\.)*"))?`')


def as_keyword(name: str, value: Any) -> str:
    """A setting as Python takes it."""
    if value is None:
        return name
    return f"{name}={json.dumps(value, ensure_ascii=False) if isinstance(value, str) else value}"


def setting(name: str, value: Any = None) -> str:
    """A setting, marked for a hint."""
    return f"`{as_keyword(name, value)}`"


def hint_parts(template: str) -> Iterator[str | tuple[str, Any]]:
    """The hint's texts, and between them each setting's name and value."""
    end = 0
    for found in _SETTING.finditer(template):
        text = found[2] or "null"
        yield template[end : found.start()]
        yield found[1], json.loads(text if text[0] == '"' else text.lower(), strict=False)
        end = found.end()
    yield template[end:]


def render_hint(template: str, style: SettingStyle = as_keyword) -> str:
    return "".join(p if isinstance(p, str) else style(*p) for p in hint_parts(template))


class Marked(str):
    """A text as Python shows it, with the `parts` that it was made of."""

    parts: list[str | tuple[str, Any]]

    @classmethod
    def of(cls, pieces: Iterable[str | tuple[str, Any]]) -> Self:
        parts = [part for piece in pieces for part in parts_of(piece) if part]
        text = cls("".join(p if isinstance(p, str) else as_keyword(*p) for p in parts))
        text.parts = parts
        return text


def parts_of(text: str | tuple[str, Any]) -> list[str | tuple[str, Any]]:
    return text.parts if isinstance(text, Marked) else [text]


def marked(template: str, *values: Any) -> str:
    """`template` is our own words, marked as a hint is. `values` fill it as in str.format.

    A value stays as it is, whatever it holds. Only one that was made here keeps its settings.
    """
    if not values:
        return Marked.of(hint_parts(template))
    pieces: list[str | tuple[str, Any]] = []
    formatter, remaining = string.Formatter(), iter(values)
    for words, name, spec, conversion in formatter.parse(template):
        pieces += hint_parts(words)
        if name is not None:
            value = formatter.convert_field(next(remaining), conversion)
            pieces.append(value if isinstance(value, Marked) else format(value, spec or ""))
    return Marked.of(pieces)


def masked(text: str, mask: Callable[[str], str]) -> str:
    """Keeps the settings, unless a secret reaches across or into one."""
    whole = mask(str(text))
    in_parts = Marked.of(mask(p) if isinstance(p, str) else p for p in parts_of(text))
    return in_parts if isinstance(text, Marked) and in_parts == whole else whole


class RestConnectorError(Exception):
    """The base of all the package's errors.

    `detail` says what happened, `hint` what to do about it, and `suggested` has the fields for
    `replace()` that would do it. `kind` tells the causes of one type of error apart.
    """

    def __init__(
        self,
        detail: str = "",
        *,
        hint: str | None = None,
        suggested: Mapping[str, Any] | None = None,
        kind: str | None = None,
    ) -> None:
        self.marked_detail, self.kind = detail, kind
        self.hint_template = hint or None
        self.suggested = dict(suggested or {})
        self.places: list[str] = []
        self.excerpt = ""
        super().__init__(self.message())

    @property
    def detail(self) -> str:
        return str(self.marked_detail)

    @property
    def hint(self) -> str | None:
        return self.hint_template and render_hint(self.hint_template)

    def message(self, style: SettingStyle = as_keyword, *, with_hint: bool = True) -> str:
        hint = render_hint(self.hint_template, style) if self.hint_template and with_hint else ""
        text = " ".join(filter(None, [": ".join([*self.places, self.detail]), hint]))
        return f"{text}\nThe response began: {self.excerpt}" if self.excerpt else text

    def marked_message(self, *, with_hint: bool = True) -> str:
        """`message()`, for a front end that shows its settings in its own way."""
        pieces = [*(f"{place}: " for place in self.places), self.marked_detail]
        if self.hint_template and with_hint:
            pieces += [" " if any(pieces) else "", marked(self.hint_template)]
        return Marked.of([*pieces, self.excerpt and f"\nThe response began: {self.excerpt}"])

    def at(self, place: str, excerpt: str = "") -> Self:
        """Adds where it happened, for a caller that knows more than the code that raised."""
        self.places.insert(0, place)
        self.excerpt = self.excerpt or excerpt
        self.args = (self.message(),)
        return self

    def redact(self, mask: Callable[[str], str]) -> None:
        """Passes every text through `mask`, and drops a suggestion that it would change."""
        self.marked_detail, self.excerpt = masked(self.marked_detail, mask), mask(self.excerpt)
        self.hint_template = self.hint_template and mask(self.hint_template)
        self.places = list(map(mask, self.places))
        if any(mask(str(value)) != str(value) for value in self.suggested.values()):
            self.suggested = {}
        self.args = (self.message(),)


def logged_message(record: logging.LogRecord, style: SettingStyle) -> str:
    """A warning with a hint is logged as an error object, so that its settings can be styled."""
    error = record.msg
    return error.message(style) if isinstance(error, RestConnectorError) else record.getMessage()


class ConfigError(RestConnectorError):
    """Settings or rows that can't be used. `problems` maps a field's name to what is wrong."""

    def __init__(
        self, detail: str = "", *, problems: Mapping[str, str] | None = None, **parts: Any
    ) -> None:
        super().__init__(detail, **parts)
        self._given_problems = dict(problems or {})
        self.problems = {name: str(text) for name, text in self._given_problems.items()}
        # Where this error gathers several: each field's own, with its hint still marked.
        self.by_field: dict[str, ConfigError] = {}

    @classmethod
    def of_field(cls, name: str, problem: str, hint: str | None = None) -> Self:
        """`problem` ends a sentence that starts with the field's name."""
        error = cls(Marked.of([(name, None), " ", problem, "."]), hint=hint)
        error.problems[name] = str(error)
        return error

    def marked_problems(self) -> dict[str, str]:
        """`problems`, each with its settings marked where they are known."""
        errors = [self, *self.by_field.values()]
        known = [*self._given_problems.values(), *(error.marked_message() for error in errors)]
        by_text: dict[str, str] = {text: text for text in known if isinstance(text, Marked)}
        return {name: by_text.get(text, text) for name, text in self.problems.items()}

    def redact(self, mask: Callable[[str], str]) -> None:
        super().redact(mask)
        self.problems = {name: mask(problem) for name, problem in self.problems.items()}
        self._given_problems = {n: masked(text, mask) for n, text in self._given_problems.items()}
        for error in self.by_field.values():
            error.redact(mask)


class RequestError(RestConnectorError):
    """A request failed, or its response reports a failure.

    `status` is None when no response came. `sent` is false only when it is certain that the
    request never left this machine. `kind` is None for a refusal by status, and else one of dns,
    connect, proxy, tls, timeout, cut, protocol, size, token, login, redirect, wait, breaker, job
    and cancelled.
    """

    def __init__(
        self,
        detail: str = "",
        *,
        status: int | None = None,
        body: str = "",
        sent: bool = True,
        **parts: Any,
    ) -> None:
        super().__init__(detail, **parts)
        self.status, self.body, self.sent = status, body, sent

    def redact(self, mask: Callable[[str], str]) -> None:
        super().redact(mask)
        self.body = mask(self.body)


class AuthError(RequestError):
    """The server, or its token endpoint, refused the credentials."""


class ParseError(RestConnectorError):
    """A response or a file that can't be turned into rows.

    `kind` is the name of the field that could fix it, if there is one.
    """


class IncompleteReadError(RestConnectorError):
    """A read can't be shown to hold every row. `partial` has the rows so far.

    Streaming reads keep no rows, so their `partial` is an empty frame.
    """

    def __init__(
        self, detail: str = "", *, partial: pd.DataFrame | None = None, **parts: Any
    ) -> None:
        super().__init__(detail, **parts)
        self.partial = partial


class WriteError(RestConnectorError):
    """A row wasn't accepted. `result` is the `WriteResult` with every row's outcome."""

    def __init__(self, detail: str = "", *, result: Any = None, **parts: Any) -> None:
        super().__init__(detail, **parts)
        self.result = result


class PipelineError(RestConnectorError):
    """A table of a pipeline failed. `result` is the `RunResult` with every table's outcome."""

    def __init__(self, detail: str = "", *, result: Any = None, **parts: Any) -> None:
        super().__init__(detail, **parts)
        self.result = result
