"""Waits for the result of a request that returned 202, and paces the polling of any job."""

import logging
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from rest_connector.detect.jobs import DONE, DONE_FLAGS, FAILED, RUNNING
from rest_connector.errors import marked
from rest_connector.http.cancel import CancelToken
from rest_connector.http.limit_headers import retry_after
from rest_connector.http.models import HttpRequest, HttpResponse, Send
from rest_connector.http.rate_limit import LONG_WAIT, format_seconds
from rest_connector.http.redirects import as_get, why_not_follow
from rest_connector.http.session import Session
from rest_connector.urls import resolve

log = logging.getLogger(__name__)

_STATUS_HEADERS = ("location", "operation-location", "azure-asyncoperation", "content-location")
_STATUS_NAME = re.compile(
    r"(links)?(status|poll|polling|monitor|job|location|statusqueryget)(url|uri|href|link)?"
    r"|(links)?self(href)?|url|href"
)
_RESULT_NAME = re.compile(
    r"(links)?(result|results|download|output|file|resource)(url|uri|href|link|location)?"
    r"|location|url"
)
# These name a result even where nothing says that the job is done.
_SURE_RESULT_NAME = re.compile(r"(result|results|download)(url|uri|href|link|location)")
_LONGEST_INTERVAL = 30


class PollTimer:
    """The growing waits between the requests for one job's status."""

    def __init__(self, session: Session, sleep: Callable[[float], None]) -> None:
        self._messages, self._sleep = session.messages, sleep
        self._limit = session.pace.max_retry_wait
        self._started, self._interval = time.monotonic(), max(session.pace.retry_delay, 0.01)
        self._warned = False

    def wait(
        self, response: HttpResponse, said: str = "", advice: str = "", *, at_once: bool = False
    ) -> None:
        """Closes the response. Past max_retry_wait it raises, and adds `said` and `advice`."""
        wait, limit = 0.0, self._limit
        if not at_once:
            wait = retry_after(response.headers) or self._interval
            self._interval = min(self._interval * 1.5, max(self._interval, _LONGEST_INTERVAL))
        waited = time.monotonic() - self._started
        if waited + wait > limit:
            problem = marked(
                "The result won't be there within `max_retry_wait` ({:g} s).{}", limit, said
            )
            hint = f"Raise `max_retry_wait`.{advice}"
            raise self._messages.response_error("job", response, problem, hint=hint)
        is_long = not self._warned and waited + wait >= LONG_WAIT
        self._warned = self._warned or is_long
        message = "The server is preparing the result. Asking again in %s, for at most %s in all."
        level = logging.WARNING if is_long else logging.INFO
        log.log(level, message, format_seconds(wait), format_seconds(limit))
        response.close()
        self._sleep(wait)


def await_result(
    accepted: HttpResponse, send: Send, session: Session, cancel: CancelToken
) -> HttpResponse:
    """Polls for at most max_retry_wait seconds."""
    request = accepted.request
    with ExitStack() as files:
        # The job's status must not land in a download's file.
        scratch = files.enter_context(tempfile.TemporaryFile()) if request.sink else None
        result = _poll(accepted, replace(request, sink=scratch), send, session, cancel)
        if request.sink is not None and result.file is scratch:
            request.sink.seek(0)
            request.sink.truncate()
            shutil.copyfileobj(result.file, request.sink)
            request.sink.seek(0)
            result.file = request.sink
    result.request = request
    return result


def _poll(
    response: HttpResponse, request: HttpRequest, send: Send, session: Session, cancel: CancelToken
) -> HttpResponse:
    error = partial(session.messages.response_error, "job")
    timer, status_url = PollTimer(session, cancel.sleep), ""
    while _may_be_job_status(response, status_url):
        job = _job_in(response.small_json())
        state = _state(job)
        if FAILED.fullmatch(state):
            raise error(response, "The server's job failed, so there is no result.")
        if response.status != 202 and not RUNNING.fullmatch(state):
            found = _result_url(response, job)
            if not found or response.url.rstrip("/") != status_url.rstrip("/"):
                break
            target = resolve(response.url, found)
            if target == status_url:
                break
            status_url = ""
        else:
            found = next(filter(None, map(response.url_in, _STATUS_HEADERS)), "")
            found = found or ("" if status_url else _best_link(job, _STATUS_NAME))
            target = status_url = resolve(response.url, found) if found else status_url
        if not target:
            problem = "The result isn't ready, and the response names no URL to ask for it."
            raise error(response, problem)
        if why_not := why_not_follow(response.url, target):
            raise error(response, f"It names {session.messages.url(target)}, {why_not}.")
        timer.wait(response, at_once=not status_url)
        response = send(as_get(request, target))
    return response


def _may_be_job_status(response: HttpResponse, status_url: str) -> bool:
    """What a result's link or a 303 leads to is the result, whatever its own fields say."""
    is_status = bool(status_url) and 200 <= response.status < 300 and not response.by_303
    return response.status == 202 or is_status


def _job_in(job: Mapping[str, Any]) -> Mapping[str, Any]:
    """Unwraps {"job": {...}} and the like."""
    inner = next(iter(job.values())) if len(job) == 1 else None
    return inner if isinstance(inner, dict) and _state(inner) else job


def _state(job: Mapping[str, Any]) -> str:
    if named := job.get("status") or job.get("state"):
        return _letters_only(str(named))
    flags = [job[name] for name in DONE_FLAGS if isinstance(job.get(name), bool)]
    return ("done" if flags[0] else "running") if flags else ""


def _result_url(response: HttpResponse, job: Mapping[str, Any]) -> str:
    if DONE.fullmatch(_state(job)):
        return response.url_in("location") or _best_link(job, _RESULT_NAME)
    has_rows = any(isinstance(value, list) and value for value in job.values())
    return "" if has_rows else _best_link(job, _SURE_RESULT_NAME)


def _best_link(job: Mapping[str, Any], names: re.Pattern[str]) -> str:
    """The URL under the most telling name: a bare `url` or `self` comes last."""
    found = [(name, link) for name, link in _links(job, "", 3) if names.fullmatch(name)]
    found.sort(key=lambda pair: pair[0] in ("url", "href") or "self" in pair[0])
    return found[0][1] if found else ""


def _links(node: Any, name: str, depth: int) -> Iterator[tuple[str, str]]:
    if isinstance(node, str) and node.startswith(("/", "http://", "https://")):
        yield name, node
    elif isinstance(node, dict) and depth:
        for key, item in node.items():
            yield from _links(item, name + _letters_only(key), depth - 1)


def _letters_only(text: str) -> str:
    return re.sub(r"[^a-z]", "", text.lower())
