"""Collects the checks of one test: times them, masks them, and parts a hint from a message."""

import re
import time

from rest_connector.diagnose.report import Check, Status
from rest_connector.messages import printable
from rest_connector.secrets.redact import Redactor

NAMES = (
    "settings", "dns", "connect", "tls", "auth", "response", "format", "records", "paging", "write",
)  # fmt: skip

_MEND = re.compile(
    r"(Check|Set|Raise|Give|If|Leave|Use|Pass|Make|Mend|Try|For|Ask|Export|Did you|It points|"
    r"It looks like|A sign-in page|The account may|The server may|Credentials go)\b"
)
_BEGAN = "\nThe answer began: "


class Checklist:
    """A check's time is that since the one before it."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._checks: dict[str, Check] = {}
        self._since = time.perf_counter()

    def note(self, name: str, status: Status, detail: str, hint: str = "") -> None:
        """A later note on the same check takes the place of the earlier, and adds to its time."""
        now, earlier = time.perf_counter(), self._checks.get(name)
        seconds = now - self._since + (earlier.seconds if earlier else 0)
        self._checks[name] = Check(name, status, detail, hint, round(seconds, 6))
        self._since = now

    def note_instant(self, name: str, status: Status, detail: str, hint: str = "") -> None:
        """For a verdict that follows from a request which another check is timing."""
        earlier = self._checks.get(name)
        self._checks[name] = Check(name, status, detail, hint, earlier.seconds if earlier else 0.0)

    def fail(self, name: str, error: Exception, usual_hint: str) -> None:
        detail, hint = parted(error)
        self.note(name, "failed", detail, hint or usual_hint)

    def warn(self, name: str, detail: str, hint: str) -> None:
        """Adds to a check that has passed."""
        if (earlier := self._checks[name]).status == "ok":
            self.note(name, "warning", f"{earlier.detail} {detail}", hint)

    def skip(self, reason: str, *names: str) -> None:
        for name in names:
            self._checks.setdefault(name, Check(name, "skipped", reason))

    def finish(self) -> list[Check]:
        """Masked last of all, when every token that sign-in obtained is known."""
        failed = [name for name, check in self._checks.items() if check.status == "failed"]
        self.skip(f"Not reached, since {failed[0]} failed." if failed else "Not reached.", *NAMES)
        return [
            Check(c.name, c.status, self._shown(c.detail), self._shown(c.hint), c.seconds)
            for c in map(self._checks.__getitem__, NAMES)
        ]

    def _shown(self, text: str) -> str:
        return "\n".join(map(printable, self._redactor.text(text).split("\n")))


def parted(error: Exception) -> tuple[str, str]:
    """What happened, and the closing sentences that say what would mend it."""
    message, mark, began = str(error).partition(_BEGAN)
    sentences = re.split(r"(?<=[.?]) ", message)
    cut = len(sentences)
    while cut > 1 and _MEND.match(sentences[cut - 1]):
        cut -= 1
    return " ".join(sentences[:cut]) + mark + began, " ".join(sentences[cut:])
