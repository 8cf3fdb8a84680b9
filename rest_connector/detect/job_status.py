"""What the status of an export job says: its state, why it failed, and where its result is."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from rest_connector.detect.jobs import DONE, DONE_FLAGS, FAILED, RUNNING, STATUS_NAME
from rest_connector.detect.vocabulary import folded

_SUBJECT = re.compile("^(job|task|export|report|query)")
# Beside DONE and FAILED, which also have to tell a status from a record.
_ALSO_DONE = re.compile("available|generated|exported|processed")
_ALSO_FAILED = re.compile("fatal|timedout|timeout|rejected|killed|terminated|faulted")
# An envelope says these of the request for the status, whatever the job's state.
_ENVELOPE_WORD = re.compile(r"ok|success|\d*")
_ECHO = re.compile("request|filters?|param(eter)?s|query|criteria|options|input|config|user|owner")
_REASON = re.compile("error|reason|message|fail|cause|detail")
_NOT_A_RESULT = re.compile(
    "self|status|poll|cancel|delete|error|fail|callback|webhook|notif|schema|avatar|request"
    r"|(^|\.)logs?(url|file|\.|$)"
)
# The most telling come first.
_RESULT_NAMES = (
    re.compile("download|result|signed"),
    re.compile("output|file|part|chunk"),
    re.compile(r"(url|uri|href|link|location)s?$"),
)
_FILE_LIST = re.compile("(download|result|output|file)?(url|link|file|part|chunk)s|output")
_DEEPEST = 4


def is_done(state: str) -> bool:
    word = _word(state)
    return bool(DONE.fullmatch(word) or _ALSO_DONE.fullmatch(word))


def has_failed(state: str) -> bool:
    word = _word(state)
    return bool(FAILED.fullmatch(word) or _ALSO_FAILED.fullmatch(word))


def is_running(state: str) -> bool:
    return bool(RUNNING.fullmatch(_word(state)))


def levels(status: Any) -> Iterator[list[dict[str, Any]]]:
    """The objects that may describe the job, from the outside in. An echo of the request can't."""
    level = status if isinstance(status, list) and len(status) == 1 else [status]
    for _ in range(_DEEPEST):
        yield (objects := [node for node in level if isinstance(node, dict)])
        level = [
            value[0] if isinstance(value, list) and len(value) == 1 else value
            for node in objects
            for name, value in node.items()
            if len(node) == 1 or not _ECHO.fullmatch(folded(name))
        ]


def state_of(status: Any, own_words: frozenset[str]) -> str:
    """The outermost state that isn't an envelope's. `own_words` are the user's, in lower case."""

    def doubt(state: str) -> int:
        is_usual = is_done(state) or has_failed(state) or is_running(state)
        return 0 if state.lower() in own_words else 1 if is_usual else 2

    of_envelope = ""
    for objects in levels(status):
        states = sorted((state for node in objects for state in _states(node)), key=doubt)
        for state in states:
            is_own = state.lower() in own_words - {"ok", "success"}
            if is_own or not _ENVELOPE_WORD.fullmatch(state.lower()):
                return state
        of_envelope = next(iter(states), of_envelope)
    return of_envelope


def reason_in(status: Any) -> str:
    found = [
        value
        for objects in levels(status)
        for node in objects
        for name, value in node.items()
        if _REASON.search(folded(name))
    ]
    texts = (text for _, text in _leaves(found, "", _DEEPEST) if isinstance(text, str) and text)
    return "; ".join(dict.fromkeys(texts))


def result_links(status: Any) -> dict[str, list[str]]:
    """The URLs under the most telling names, by name. An empty list of files counts too."""
    links: dict[str, list[str]] = {}
    empty: dict[str, list[str]] = {}
    for name, value in _leaves(status, "", _DEEPEST + 2):
        if _NOT_A_RESULT.search(name):
            continue
        if is_link(value):
            links.setdefault(name, []).append(value)
        elif value == [] and _FILE_LIST.fullmatch(name.rpartition(".")[2]):
            empty[name] = []
    for pattern in _RESULT_NAMES:
        if best := {name: found for name, found in links.items() if pattern.search(name)}:
            return best
    return empty


def lists_more(status: Any) -> bool:
    """Whether the status is only the first page of a list of files."""
    leaves = _leaves(status, "", 2)
    return any(re.search(r"(^|\.)next", name) and is_link(value) for name, value in leaves)


def is_link(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(("/", "http://", "https://"))


def _word(state: str) -> str:
    return _SUBJECT.sub("", re.sub("[^a-z]", "", state.lower()))


def _states(node: Mapping[str, Any]) -> Iterator[str]:
    for name, value in node.items():
        if STATUS_NAME.fullmatch(folded(name)) and type(value) in (str, int) and value != "":
            yield str(value)
    for name, value in node.items():
        if isinstance(value, bool) and _word(name).removeprefix("is") in DONE_FLAGS:
            yield "running" if not value else "failed" if node.get("error") else "done"


def _leaves(node: Any, name: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Each value with its folded path. A list's items share a path, unless a `rel` names them."""
    if isinstance(node, dict) and depth:
        name += f".{folded(node['rel'])}" if isinstance(node.get("rel"), str) else ""
        for key, item in node.items():
            yield from _leaves(item, f"{name}.{folded(key)}".lstrip("."), depth - 1)
    elif isinstance(node, list) and node and depth:
        for item in node:
            yield from _leaves(item, name, depth - 1)
    else:
        yield name, node
