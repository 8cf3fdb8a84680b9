"""What a test reports. Everything in it is already masked."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import pandas as pd

from rest_connector.diagnose import rendering
from rest_connector.diagnose.preview import plain_preview

Status = Literal["ok", "warning", "failed", "skipped"]


@dataclass(frozen=True)
class Check:
    """One stage. `hint` says what would mend it."""

    name: str
    status: Status
    detail: str
    hint: str = ""
    seconds: float = 0.0


@dataclass(frozen=True)
class RecordList:
    """A list that could be the records. The path of an answer that is itself one is empty."""

    path: str
    length: int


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

    @property
    def ok(self) -> bool:
        """Whether no check failed."""
        return all(check.status != "failed" for check in self.checks)

    def to_dict(self) -> dict[str, Any]:
        """The whole report as data that `json.dumps` takes."""
        return {
            "ok": self.ok,
            "checks": [asdict(check) for check in self.checks],
            "preview": plain_preview(self.preview),
            "suggested": dict(self.suggested),
            "response": asdict(self.response) if self.response else None,
        }

    def __repr__(self) -> str:
        return rendering.as_text(self.to_dict())

    def _repr_html_(self) -> str:
        return rendering.as_html(self.to_dict())
