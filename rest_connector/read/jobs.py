"""Creates an export job, waits for it, and says where its result is.

The result is then an ordinary read by GET, with settings that have no job. So nothing that pages,
probes or repeats a request can create the job again.
"""

import contextlib
import hashlib
import logging
import re
import uuid
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from rest_connector import urls
from rest_connector.config import ResponseFields, Settings
from rest_connector.detect import job_status
from rest_connector.errors import ConfigError, ParseError, RequestError
from rest_connector.formats import Document, parse
from rest_connector.http import HttpRequest, HttpResponse, Session
from rest_connector.http.operation import Sender
from rest_connector.http.polling import PollTimer
from rest_connector.http.redirects import why_not_follow
from rest_connector.messages import listed
from rest_connector.params import plain_pairs
from rest_connector.paths.json_path import lookup
from rest_connector.read.discovery.first_page import METHOD_OVERRIDE
from rest_connector.read.page_requests import PageRequests, RequestTemplate
from rest_connector.templates import PLACEHOLDER, fill, fill_path, names_in, secrets_in, text_of

log = logging.getLogger(__name__)

_ONLY_FOR_CREATING = re.compile("content-.*|.*idempotency.*", re.I)
# Stands for the position while the rest of a URL is escaped.
_POSITION = uuid.uuid4().hex
_FAILED_HINT = "Check `body` and `query_params` against the reason."
_LONGEST_REASON = 1000
_SHORTEST_SIGNATURE = 16


def creating_settings(settings: Settings, placeholder: str | None = None) -> Settings:
    """Paging and the format describe the result, so the request for a job has neither."""
    plain = settings.replace(pagination="none", size_param=None)
    headers = tuple(p for p in plain.endpoint.headers if placeholder not in names_in(p[1]))
    endpoint = replace(plain.endpoint, headers=headers)
    return replace(plain, endpoint=endpoint, parsing=ResponseFields())


def result_settings(settings: Settings) -> Settings:
    """What the reads of all the results share. Without a job, the settings themselves."""
    if not settings.job.job_status_path:
        return settings
    headers = tuple(
        (name, value)
        for name, value in settings.endpoint.headers
        if not (_ONLY_FOR_CREATING.fullmatch(name) or METHOD_OVERRIDE.fullmatch(name))
    )
    unset = dict.fromkeys([*vars(settings.job), "body", "resource_path", "query_params"])
    if settings.paging.pagination in ("cursor", "keyset"):
        # Validation can't see a {{cursor}} that has moved to result_url.
        unset["cursor_param"] = settings.paging.cursor_param or "cursor"
    if "auth" not in settings.given:
        # Nor a {{secret}} that stood only in the request for the job.
        unset["auth"] = "none"
    return settings.replace(**unset, method="GET", headers=plain_pairs(headers) or None)


class ExportJob:
    """The job of one for_each row, or of a read without it.

    `template` has the `creating_settings`, and `template_for` makes that of any others.
    `placeholder` takes the position in the result's pages.
    """

    def __init__(
        self,
        settings: Settings,
        session: Session,
        template: RequestTemplate,
        template_for: Callable[[Settings], RequestTemplate],
        parent: Mapping[str, Any] | str,
        placeholder: str | None,
    ) -> None:
        self._settings, self._session, self._template = settings, session, template
        self._template_for, self._placeholder = template_for, placeholder
        self._fields, self._for_results = settings.job, result_settings(settings)
        self._row = {**template.fixed, **({} if isinstance(parent, str) else parent)}
        requests = PageRequests(template, parent)
        self._request = requests.at(requests.start.position)
        self._status_path = str(self._fields.job_status_path)
        paths = [self._status_path, self._fields.job_result_path]
        self._names = [name for name in names_in(paths) if name not in ("secret", placeholder)]
        self._secret = {name: session.secret(name) for name in secrets_in(paths)}
        self._done = frozenset(word.lower() for word in self._fields.job_done)
        self._failed = frozenset(word.lower() for word in self._fields.job_failed)
        # The fields that the paths name, each from the latest response that had it.
        self.values: dict[str, Any] = {}
        self._latest: _Status | None = None

    def create(self, sender: Sender) -> None:
        """Sends nothing if the session has been handed this job."""
        request, known = self._request, self._session.export_jobs
        key = hashlib.sha256(repr(vars(request)).encode()).hexdigest()
        if known is not None and key in known:
            self.resume(known[key])
            return
        if name := self._settings.sending.idempotency_header:
            request = replace(request, headers={name: str(uuid.uuid4()), **request.headers})
        is_get, is_harmless = request.method == "GET", bool(name or self._settings.pace.idempotent)
        # A POST goes as a write does, so that no redirect repeats it.
        request = replace(request, read=is_get, has_rows=not is_get, poll=False, hedge=False)
        with contextlib.closing(sender.send(replace(request, idempotent=is_harmless))) as response:
            if response.status != 302:
                sender.check(response)
            status = self._take(response)
            self._check_not_failed(self._state_in(status), status)
            self._urls(self._status_path, "job_status_path")
        if known is not None:
            known[key] = dict(self.values)

    def resume(self, values: Mapping[str, Any]) -> None:
        self.values = dict(values)

    def is_alive(self, sender: Sender) -> bool:
        """Whether a stored job may still give a result. An outage raises."""
        try:
            with contextlib.closing(sender.send(self._status_request())) as response:
                sender.check(response)
                if not response.by_303:
                    status = self._take(response)
                    self._check_not_failed(self._state_in(status), status)
        except RequestError as error:
            if error.kind == "job" or error.status in (400, 403, 404, 410):
                log.warning("The stored job is of no use, so another is created: %s", error)
                self.values = {}
                return False
            raise
        finally:
            self._latest = None
        return True

    def storable(self) -> dict[str, Any] | None:
        """What `resume` takes. None where that would be a credential or a signed URL."""
        url, redactor = self._urls(self._status_path, "job_status_path")[0], self._session.redactor
        needed = names_in(self._status_path)
        # The path's own parameters aren't stored, so only those that the job fills count.
        pairs = urls.params_of(self._status_path)
        own = {name for name, value in pairs if set(names_in(value)) <= {"secret"}}
        if not self.is_public(urls.drop_params(url, lambda name, _: name in own)):
            return None
        kept = {
            name: text_of(name, self.values)
            for name, value in self.values.items()
            if not isinstance(value, list | dict)
            and (
                name in needed
                or not (job_status.is_link(value) or redactor.hides(name, str(value)))
            )
        }
        return None if any(map(redactor.holds_secret, kept.values())) else kept

    def is_public(self, url: str) -> bool:
        """On another server, any query may be a signature."""
        is_home = urls.origin(url) == self._session.home
        return self._session.redactor.url(url) == url and (is_home or "?" not in url)

    def results(self, sender: Sender) -> list[Settings]:
        """Waits for the job. Gives the settings that read each part of its result."""
        timer = PollTimer(self._session, sender.sleep)
        state = ""
        while True:
            if self._latest:
                said = f" Its state is {self._session.messages.text(state)!r}." if state else ""
                is_usual = job_status.is_running(state)
                advice = "" if is_usual else " If it has ended, set `job_state_path` or `job_done`."
                try:
                    timer.wait(self._latest.response, said, advice)
                except RequestError as error:
                    # No response is at fault, and a later run may still find the job done.
                    error.status = None
                    raise
            response = sender.send(self._status_request())
            try:
                sender.check(response)
                if response.by_303 and not self._fields.job_result_path:
                    return [self._reading(response.url)]
                status = self._take(response)
                state = self._state_in(status)
                self._check_not_failed(state, status)
                if response.by_303 or self._is_done(state, status):
                    return [self._reading(url) for url in self._result_urls(status)]
            finally:
                response.close()

    def _take(self, response: HttpResponse) -> "_Status":
        self._latest = status = _Status(response)
        for links in job_status.result_links(status.content).values():
            for link in links:
                self._mask_signature(urls.resolve(response.url, link))
        for name in self._names:
            if (value := status.field(name)) not in (None, ""):
                self.values[name] = value
        return status

    def _mask_signature(self, url: str) -> None:
        """Under any name, since a sync stores its last error."""
        if urls.origin(url) != self._session.home:
            for _, value in urls.params_of(url):
                if value and len(value) >= _SHORTEST_SIGNATURE:
                    self._session.redactor.add(value, "detected")

    def _state_in(self, status: "_Status") -> str:
        if path := self._fields.job_state_path:
            state = status.at(path)
            return "" if state is None else str(state).strip()
        return job_status.state_of(status.content, self._done | self._failed)

    def _check_not_failed(self, state: str, status: "_Status") -> None:
        word = state.lower()
        has_failed = word in self._failed if self._failed else job_status.has_failed(state)
        if has_failed and word not in self._done:
            reason = job_status.reason_in(status.content)
            said = self._session.messages.text(f"{state}: {reason}" if reason else state)
            raise self._error(f"The job failed ({said[:_LONGEST_REASON]}).", _FAILED_HINT)

    def _is_done(self, state: str, status: "_Status") -> bool:
        if self._done:
            return state.lower() in self._done
        if state or self._fields.job_state_path:
            return state.lower() == "true" or job_status.is_done(state)
        # With no state at all, the result's URL appears when it is ready.
        links = job_status.result_links(status.content)
        is_named = any(re.search("download|result|output|file", name) for name in links)
        return status.response.status != 202 and is_named and any(links.values())

    def _status_request(self) -> HttpRequest:
        settings = self._reading(self._urls(self._status_path, "job_status_path")[0])
        template = self._template_for(creating_settings(settings, self._placeholder))
        requests = PageRequests(template, self._row)
        return replace(requests.at(requests.start.position), poll=False, idempotent=True)

    def _result_urls(self, status: "_Status") -> list[str]:
        response, hint = status.response, "Set `job_result_path`."
        if path := self._fields.job_result_path:
            found = self._urls(path, "job_result_path")
        else:
            named = {
                name: [self._resolved(link) for link in links]
                for name, links in job_status.result_links(status.content).items()
            }
            own = response.url.partition("?")[0]
            choices = {
                tuple(links) for links in named.values() if links not in ([own], [response.url])
            }
            if not choices and (location := response.url_in("location")):
                choices = {(self._resolved(location),)}
            if not choices:
                raise self._error("The job is done, and names no URL for its result.", hint)
            if len(choices) > 1:
                names = self._session.messages.text(listed(named))
                raise self._error(f"The job is done, and its result could be at {names}.", hint)
            found = list(choices.pop())
        is_listed = not path or len(found) > 1
        if is_listed and job_status.lists_more(status.content):
            problem = "The job is done, and this lists only the first of its files."
            raise self._error(problem, "Ask for all of them in the query of `job_status_path`.")
        return list(dict.fromkeys(found))

    def _urls(self, path: str, field: str) -> list[str]:
        """One URL, or one for each item where a field is a list."""
        position = {self._placeholder: _POSITION} if self._placeholder else {}
        values: Any = ChainMap(self._secret, position, self.values, self._row)
        if missing := [name for name in names_in(path) if name not in values]:
            problem = f"It has no {missing[0]}, which {field} takes."
            raise self._error(problem, f"Check `{field}`.")
        lists = [name for name in names_in(path) if isinstance(values[name], list)]
        is_result = field == "job_result_path"
        try:
            if len(lists) == 1 and is_result:
                return [self._url(path, values.new_child({lists[0]: v})) for v in values[lists[0]]]
            return [self._url(path, values)]
        except ConfigError as problem:
            raise self._error(problem.detail, f"Check `{field}`.") from None

    def _url(self, template: str, values: Mapping[str, Any]) -> str:
        """A field at the start may be a URL. Any other is escaped."""
        first = PLACEHOLDER.match(template)
        link = values.get(first[1]) if first else None
        rest = template[first.end() :] if first and job_status.is_link(link) else template
        path, _, query = rest.partition("?")
        if rest == template:
            url = urls.join(self._settings.endpoint.base_url, fill_path(path, values))
        else:
            url, mark, own = self._resolved(str(link)).partition("?")
            url = (url.rstrip("/") + fill_path(path, values) if path else url) + mark + own
        filled = [
            (name, value and fill(value, values)) for name, value in urls.params_of(f"?{query}")
        ]
        return urls.add_params(url, filled)

    def _resolved(self, link: str) -> str:
        current = self._latest.response.url if self._latest else self._request.url
        self._mask_signature(url := urls.resolve(current, link))
        if why_not := why_not_follow(current, url):
            raise self._error(f"It names {self._session.messages.url(url or link)}, {why_not}.")
        return url

    def _reading(self, url: str) -> Settings:
        """Of the connection's parameters, only credentials go on, and only to its own server."""
        template = self._template
        if urls.origin(url) == self._session.home:
            params = tuple(
                (name, value)
                for name, value in template.fields.query_params
                if template.is_credential(name, value) or secrets_in(value)
            )
            settings = self._for_results.replace(query_params=plain_pairs(params) or None)
        else:
            settings = self._for_results.replace(base_url="/".join(url.split("/")[:3]))
        return replace(settings, result_url=url.replace(_POSITION, f"{{{{{self._placeholder}}}}}"))

    def _error(self, problem: str, hint: str | None = None) -> RequestError:
        if self._latest is None:
            return RequestError(f"The stored job is of no use. {problem}", kind="job", status=200)
        return self._session.messages.response_error(
            "job", self._latest.response, problem, hint=hint
        )


class _Status:
    """A response about the job, in JSON or XML. One that has no such content may have headers."""

    def __init__(self, response: HttpResponse) -> None:
        self.response = response
        self._document: Document | None = None
        self.content: Any = None
        try:
            label = response.headers.get("Content-Type", "")
            self._document = parse(response.file, label, ResponseFields())
            self.content = self._document.value()
        except ParseError:
            self._document = None

    def at(self, path: str) -> Any:
        if path.lower().startswith("header:"):
            return self.response.url_in(path.partition(":")[2].strip()) or None
        before, star, after = path.partition(".*")
        if star and isinstance(items := self.at(before), list):
            return [lookup(item, after[1:]) if after else item for item in items]
        found = lookup(self.content, path)
        return self._document.get(path) if found is None and self._document else found

    def field(self, name: str) -> Any:
        """At that path, else inside a wrapper such as {"job": {...}}."""
        if (found := self.at(name)) is not None:
            return found
        for objects in job_status.levels(self.content):
            if len(objects) != 1 or ("id" in objects[0] and name not in objects[0]):
                break
            if name in objects[0]:
                return objects[0][name]
        return None
