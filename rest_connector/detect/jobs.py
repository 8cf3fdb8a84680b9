"""Recognises a response that announces a job, where the data was expected."""

import re
from typing import Any

from rest_connector.detect.failures import ReportedFailure
from rest_connector.detect.vocabulary import IDENTIFIER, folded, has_own_id, is_envelope_name, words

STATUS_NAME = re.compile(r"(job|task|export|report|query|async|processing|run)?(status|state)")
RUNNING = re.compile(
    r"pending|queued|running|(in)?progress|processing|accepted|(not)?started|submitted|waiting"
    r"|scheduled|created|preparing|working|inqueue|starting|initializing|executing|generating"
    r"|building|exporting"
)
FAILED = re.compile(r"failed|failure|error|errored|cancell?ed|aborted|expired")
DONE = re.compile(r"succeeded|success|successful|completed?|done|finished|ready")
DONE_FLAGS = ("done", "ready", "complete", "completed", "finished")
_UNFINISHED = words("queued enqueued inqueue running inprogress executing notstarted jobrunning")
# An order or a payment may be in these states too.
_MAYBE_UNFINISHED = words(
    "pending processing accepted submitted started scheduled waiting created preparing"
)
_JOB_WORD = re.compile("job|task|export|operation|async|progress|percent|poll|execution")
_TIME_NAME = re.compile("creat|updat|submit|start")


def check_not_a_job(content: Any, resource_path: str) -> None:
    """Looks at the top object, and through wrappers, but not into lists: those hold data."""
    place = resource_path
    while isinstance(content, dict):
        if status := _unfinished_status(content, place):
            raise ReportedFailure(
                f"The content is a job that is still {status}, not its data.",
                hint="Set `job_status_path` to wait for the job. If this is the data, set "
                '`records_path="."`.',
            )
        inner = [name for name in content if not is_envelope_name(name)]
        if len(inner) != 1 or has_own_id(content):
            return
        content, place = content[inner[0]], f"{place}/{inner[0]}"


def _unfinished_status(fields: dict[str, Any], place: str) -> str | None:
    for name, value in fields.items():
        if not STATUS_NAME.fullmatch(folded(name)):
            continue
        status = value.get("state") if isinstance(value, dict) else value
        word = folded(status) if isinstance(status, str) and len(status) < 20 else ""
        if word in _UNFINISHED or (word in _MAYBE_UNFINISHED and _is_job(fields, name, place)):
            return str(status)
    return None


def _is_job(fields: dict[str, Any], status_name: str, place: str) -> bool:
    """Whether its names speak of a job, or it has no fields but an id, a status and times."""
    if _JOB_WORD.search(" ".join([place, *fields]).lower()):
        return True
    return all(
        IDENTIFIER.fullmatch(name) or is_envelope_name(name) or _TIME_NAME.match(folded(name))
        for name, value in fields.items()
        if value and name != status_name
    )
