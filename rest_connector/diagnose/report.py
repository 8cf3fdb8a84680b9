"""A test's report, and its display as text and HTML. Everything in it is already masked."""

import decimal
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from html import escape
from typing import Any, Literal

import pandas as pd

from rest_connector.errors import SettingStyle, as_keyword, render_hint
from rest_connector.messages import counted, listed, printable
from rest_connector.secrets.redact import Redactor

Status = Literal["ok", "warning", "failed", "skipped"]
# A report, or a part of one, as to_dict() gives it.
Data = Mapping[str, Any]

SHOWN_ROWS = 20
# Types are chosen over more rows than are shown.
TYPED_ROWS = 1000
# JavaScript rounds larger integers.
_EXACT_IN_JSON = 2**53
_TEXT_ROWS, _TEXT_WIDTH, _WIDEST_CELL = 5, 100, 28
_INDENT = " " * 28
_COLOURS = {"ok": "#1a7f37", "warning": "#b36b00", "failed": "#d1242f", "skipped": "#808080"}


@dataclass(frozen=True)
class Check:
    """One stage. `hint` says what would fix it; its template marks settings as an error's does.

    An `untested` check is one that applies to the connection, and that the test couldn't prove.
    """

    name: str
    status: Status
    detail: str
    hint_template: str = ""
    seconds: float = 0.0
    untested: bool = False
    marked_detail: str = field(default="", repr=False, compare=False)

    @property
    def hint(self) -> str:
        return printable(render_hint(self.hint_template))

    def to_dict(self, style: SettingStyle = as_keyword) -> dict[str, Any]:
        result = {"name": self.name, "status": self.status, "detail": self.detail}
        hint = printable(render_hint(self.hint_template, style))
        return {**result, "hint": hint, "seconds": self.seconds}


@dataclass(frozen=True)
class RecordList:
    """A list that could be the records. The path of a response that is itself one is empty."""

    path: str
    length: int


@dataclass(frozen=True)
class Encoding:
    """One that may fit a response, with a line as it reads. It is empty if it may hold a secret."""

    name: str
    line: str


@dataclass(frozen=True)
class FirstResponse:
    """`text` is the start of the body, and `truncated` says that there was more."""

    status: int
    content_type: str
    text: str
    truncated: bool
    lists: list[RecordList]


@dataclass(repr=False, eq=False)
class TestReport:
    """`suggested` holds fields that were seen to work, for `replace(**suggested)`."""

    __test__ = False  # pytest collects classes by their names

    checks: list[Check]
    preview: pd.DataFrame = field(default_factory=pd.DataFrame)
    suggested: dict[str, Any] = field(default_factory=dict)
    response: FirstResponse | None = None
    encodings: list[Encoding] = field(default_factory=list)
    # For each renamed column of the preview, the name that `exclude` and `dtypes` know it by.
    own_names: dict[str, str] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        """Whether no check failed."""
        return all(check.status != "failed" for check in self.checks)

    @property
    def untested(self) -> list[str]:
        """The checks that apply, and that were neither passed nor failed."""
        return [check.name for check in self.checks if check.untested]

    def to_dict(self, style: SettingStyle = as_keyword) -> dict[str, Any]:
        """The whole report as data that `json.dumps` takes. `style` formats settings in hints."""
        return {
            "ok": self.ok,
            "untested": self.untested,
            "checks": [check.to_dict(style) for check in self.checks],
            "preview": plain_preview(self.preview),
            "suggested": dict(self.suggested),
            "response": asdict(self.response) if self.response else None,
            "encodings": list(map(asdict, self.encodings)),
        }

    def __repr__(self) -> str:
        report = self.to_dict()
        parts = ["\n".join(line for check in report["checks"] for line in check_lines(check))]
        if report["preview"]["columns"]:
            parts.append("\n".join(preview_lines(report["preview"])))
        if self.suggested:
            parts.append(f"Suggested: {self._replacement()}")
        return "\n\n".join([*parts, verdict(report)])

    def _repr_html_(self) -> str:
        report = self.to_dict()
        parts = [f"<p><strong>{escape(verdict(report))}</strong></p>"]
        parts.append(_table(["Check", "Status", "Time", "Detail"], map(_check_row, self.checks)))
        if columns := report["preview"]["columns"]:
            heads = [f"{_html(c['name'])}<br><small>{_html(c['type'])}</small>" for c in columns]
            parts.append(_table(heads, (map(_html, row) for row in report["preview"]["rows"])))
        if self.suggested:
            parts.append(f"<p>Suggested: <code>{escape(self._replacement())}</code></p>")
        # The classes keep a notebook from reading $...$ as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _replacement(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self.suggested.items())
        return printable(f"connection.replace({fields})")


def check_lines(check: Data) -> list[str]:
    """The first line starts with the status."""
    took = "" if check["status"] == "skipped" else f"{check['seconds'] * 1000:,.0f} ms"
    first, *rest = check["detail"].split("\n")
    rest += [f"Hint: {check['hint']}"] if check["hint"] else []
    head = f"{check['status']:<8}{check['name']:<9}{took:>9}  {first}"
    return [printable(line).rstrip() for line in (head, *(_INDENT + line for line in rest))]


def preview_lines(preview: Data) -> Iterator[str]:
    """The names, the types and the first rows, of the columns that fit."""
    columns: list[list[str]] = []
    room = _TEXT_WIDTH
    for place, column in enumerate(preview["columns"]):
        values = (row[place] for row in preview["rows"][:_TEXT_ROWS])
        cells = [_cell(v, _WIDEST_CELL) for v in (column["name"], column["type"], *values)]
        width = max(map(len, cells)) + 2
        if (room := room - width) < 0:
            break
        columns.append([cell.ljust(width) for cell in cells])
    yield from ("".join(line).rstrip() for line in zip(*columns, strict=True))
    if others := preview["columns"][len(columns) :]:
        named = (f"{_cell(c['name'], 60)} ({printable(c['type'])})" for c in others)
        yield f"Also {listed(named, 'and', 30)}"


def verdict(report: Data) -> str:
    statuses = [check["status"] for check in report["checks"]]
    if failed := [check["name"] for check in report["checks"] if check["status"] == "failed"]:
        return f"Failed: {listed(failed, 'and')}."
    warnings = statuses.count("warning")
    if untested := report["untested"]:
        warned = f", with {counted(warnings, 'warning')}" if warnings else ""
        return f"Not tested: {listed(untested, 'and')}. No check failed{warned}."
    return f"Passed, with {counted(warnings, 'warning')}." if warnings else "Passed."


def _check_row(check: Check) -> list[str]:
    detail = "<br>".join(escape(line) for line in check.detail.split("\n"))
    hint = f"<br><em>{escape(check.hint)}</em>" if check.hint else ""
    status = f'<strong style="color:{_COLOURS[check.status]}">{check.status}</strong>'
    return [check.name, status, f"{check.seconds * 1000:,.0f}&nbsp;ms", detail + hint]


def _table(heads: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    def row(tag: str, cells: Iterable[str]) -> str:
        inside = "".join(f'<{tag} style="text-align:left">{cell}</{tag}>' for cell in cells)
        return f"<tr>{inside}</tr>"

    return f"<table>{row('th', heads)}{''.join(row('td', cells) for cells in rows)}</table>"


def _html(value: Any) -> str:
    return escape(_cell(value, 200))


def _cell(value: Any, widest: int) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = printable(text[: widest + 1])
    return text if len(text) <= widest else f"{text[: widest - 3]}..."


def masked_preview(frame: pd.DataFrame, redactor: Redactor) -> pd.DataFrame:
    """A server may echo a credential in any cell or name."""

    def mask(value: Any) -> Any:
        if isinstance(value, str):
            return redactor.text(value)
        is_number = isinstance(value, int | decimal.Decimal)
        return "***" if is_number and redactor.holds_secret(str(value)) else value

    shown = frame.head(SHOWN_ROWS).copy()
    shown.attrs = {}
    for name in frame.columns:
        values = shown[name].tolist()
        masked = [_mapped(value, mask) for value in values]
        if any(new is not old and new != old for new, old in zip(masked, values, strict=True)):
            dtype = shown[name].dtype if isinstance(shown[name].dtype, pd.StringDtype) else object
            shown[name] = pd.Series(masked, shown.index, dtype)
    return shown.rename(columns=redactor.text)


def plain_preview(frame: pd.DataFrame) -> dict[str, Any]:
    """Numbers that a reader of JSON would round are given as text."""
    series = [column for _, column in frame.items()]
    rows = zip(*(column.tolist() for column in series), strict=True)
    return {
        "columns": [{"name": str(column.name), "type": _type(column)} for column in series],
        "rows": [[_mapped(value, _plain) for value in row] for row in rows],
    }


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {change(key): _mapped(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, change) for item in value]
    return change(value)


def _plain(value: Any) -> Any:
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, int):
        return value if abs(value) <= _EXACT_IN_JSON else str(value)
    if isinstance(value, float) and math.isfinite(value):
        return value
    return str(value)


def _type(column: "pd.Series[Any]") -> str:
    kind = str(column.dtype).lower()
    if kind == "object":
        kinds = {type(value) for value in column.dropna()}
        names: dict[type, str] = {list: "list", int: "integer", decimal.Decimal: "decimal"}
        return names.get(kinds.pop(), "json") if len(kinds) == 1 else "json"
    known = ("integer", "float", "boolean", "decimal", "list", "datetime")
    return next((name for name in known if kind.startswith(name[:3])), "string")
