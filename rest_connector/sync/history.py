"""Records the runs that load nothing. A load records its own run, in its transaction."""

import contextlib

from msgspec.structs import replace

from rest_connector.errors import RestConnectorError
from rest_connector.messages import printable
from rest_connector.secrets.redact import Redactor
from rest_connector.sync.destinations import open_destination
from rest_connector.sync.state import LastRun, now

# Set on an exception whose run has its row.
_RECORDED = "_rest_connector_recorded"


def record_run(
    target: str,
    table: str,
    outcome: str,
    error: BaseException | str | None = None,
    *,
    mode: str = "",
    kind: str = "sync",
    redactor: Redactor | None = None,
) -> None:
    """Records a run that was "skipped", or that "failed" before it had opened the table.

    It does nothing for an `error` that a sync has recorded, so it may be called for any. Nor does
    it if the target can't be written, or if another run has the table.
    """
    if getattr(error, _RECORDED, False):
        return
    text = error_text(error, redactor or Redactor()) if isinstance(error, BaseException) else error
    with contextlib.suppress(RestConnectorError), open_destination(target, table) as destination:
        destination.prepare()
        destination.write_run(LastRun(mode, now(), outcome, now(), error=text, kind=kind))


def failed(run: LastRun, problem: BaseException, redactor: Redactor, is_private: bool) -> LastRun:
    """`run`, ended by `problem`. `is_private` says that some of the rows' values aren't stored."""
    setattr(problem, _RECORDED, True)
    error = error_text(problem, redactor)
    if is_private:
        status = f" (HTTP {code})" if (code := getattr(problem, "status", None)) else ""
        error = f"{type(problem).__name__}{status}. Its message isn't stored, since it may "
        error += "quote a value that select or exclude leaves out."
    return replace(run, outcome="failed", ended=now(), error=error)


def error_text(problem: BaseException, redactor: Redactor) -> str:
    text = str(problem)
    if not isinstance(problem, RestConnectorError):
        text = ": ".join(filter(None, [type(problem).__name__, text]))
    # Not every database takes NUL or half a surrogate pair.
    return "\n".join(map(printable, redactor.text(text).splitlines()))
