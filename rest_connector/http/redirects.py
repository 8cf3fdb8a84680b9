"""Follows redirects, and keeps what is private from other servers."""

from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from rest_connector.detect.vocabulary import SIGN_IN_URL
from rest_connector.errors import AuthError, RequestError, marked
from rest_connector.http.models import HttpRequest, HttpResponse, Send
from rest_connector.http.session import Session
from rest_connector.urls import drop_params, origin, resolve

_REDIRECTS = (301, 302, 303, 307, 308)
_MAX_REDIRECTS = 10
_PUBLIC_HEADERS = ("accept", "user-agent", "content-type")


def follow(request: HttpRequest, send: Send, session: Session) -> HttpResponse:
    hop, hops = request, 0
    doubtful = maybe_get = by_303 = to_login = False
    while True:
        try:
            response = send(_strip_for_other_server(hop, session))
        except RequestError as error:
            error.sent = error.sent or doubtful
            raise
        doubtful = doubtful or response.doubtful
        if maybe_get and response.status in (404, 405, 501):
            # After a POST, 302 means either "ask there" or "fetch the result there".
            response.close()
            hop, maybe_get = as_get(hop, hop.url), False
            continue
        following = _next_hop(hop, response, session) if response.status in _REDIRECTS else None
        if following is None:
            if to_login and _is_login_page(request, response):
                raise _login_page_error(response, session)
            response.request, response.doubtful, response.by_303 = request, doubtful, by_303
            return response
        if (hops := hops + 1) > _MAX_REDIRECTS:
            problem = f"That is more than {_MAX_REDIRECTS} redirects."
            hint = "Check `base_url` and `auth`."
            raise session.messages.response_error("redirect", response, problem, hint=hint)
        by_303, to_login = by_303 or response.status == 303, leads_to_sign_in(response)
        maybe_get = response.status == 302 and following.method == "POST"
        response.close()
        hop = following


def as_get(request: HttpRequest, url: str) -> HttpRequest:
    headers = {n: v for n, v in request.headers.items() if not n.lower().startswith("content-")}
    method = "HEAD" if request.method == "HEAD" else "GET"
    return replace(request, method=method, url=url, headers=headers, body=None)


def why_not_follow(current: str, target: str) -> str | None:
    """Why no request may go from one URL to the other, if none may."""
    scheme, host, _ = origin(target)
    if scheme not in ("http", "https") or not host:
        return "which isn't a URL that can be followed"
    if scheme == "http" and origin(current)[0] == "https":
        return "and a step from https to http is never taken"
    return None


def may_follow_success(response: HttpResponse) -> bool:
    """Whether this is a 302 that a server could send after it has stored a row.

    One to the same URL with another scheme, host or trailing slash only says that it has moved.
    """
    if response.status != 302:
        return False
    target = _target(response)
    # Back to the very same URL is how a form says that it is done.
    return target in ("", response.url) or _place(target) != _place(response.url)


def leads_to_sign_in(response: HttpResponse) -> bool:
    path, own_path = _place(_target(response))[0], _place(response.url)[0]
    # Beneath the resource is the new record, whatever the resource is called.
    if own_path and path.startswith(f"{own_path}/"):
        return False
    host = origin(_target(response))[1]
    other_host = host.partition(".")[0] if host != origin(response.url)[1] else ""
    return any(map(SIGN_IN_URL.search, (path, other_host)))


def _is_login_page(request: HttpRequest, final: HttpResponse) -> bool:
    """Whether a read's redirects ended at a login page that could pass for data, as HTML can't."""
    label = final.headers.get("content-type", "")
    if not (request.read and request.poll and 200 <= final.status < 300) or "html" in label:
        return False
    asked, reached = (_place(url)[0].rpartition("/")[2] for url in (request.url, final.url))
    return bool(SIGN_IN_URL.fullmatch(reached)) and not SIGN_IN_URL.search(asked)


def _login_page_error(response: HttpResponse, session: Session) -> AuthError:
    detail = f"{session.messages.summary(response)} A redirect led to this login page."
    response.close()
    return AuthError(detail, hint="Check `auth` and its credentials.", status=response.status)


def _target(response: HttpResponse) -> str:
    location = response.url_in("location")
    return resolve(response.url, location) if location else ""


def _place(url: str) -> tuple[str, str]:
    """The path and the query."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "", url
    return parts.path.rstrip("/"), parts.query


def _next_hop(hop: HttpRequest, response: HttpResponse, session: Session) -> HttpRequest | None:
    status, location = response.status, response.url_in("location")
    if not hop.read and (status == 303 or status in session.network.success_codes):
        return None
    if hop.has_rows and may_follow_success(response):
        return None
    if not location or not session.network.follow_redirects:
        return None
    target = resolve(hop.url, location)
    elsewhere = origin(target) != session.home
    why_not, hint = why_not_follow(hop.url, target), None
    if not hop.read and status in (301, 302):
        why_not = "where a write would lose its body"
        hint = "Put that URL in `base_url` and `resource_path`."
    elif hop.once and hop.method == "POST" and status in (301, 302):
        why_not = "where the POST would be sent a second time"
        hint = "If the API has moved there, put that URL in `base_url` and `resource_path`."
    elif not hop.read and elsewhere and not why_not:
        why_not, hint = "and a write never goes to another server", "Change `base_url`."
    if why_not:
        problem = f"It points to {session.messages.url(target or location)}, {why_not}."
        raise session.messages.response_error("redirect", response, problem, hint=hint)
    # A read by POST keeps its query: as a GET it could return other rows.
    if status == 303 or (status == 302 and elsewhere):
        return as_get(hop, target)
    return replace(hop, url=target)


def _strip_for_other_server(request: HttpRequest, session: Session) -> HttpRequest:
    if origin(request.url) == session.home:
        return request
    holds_secret = session.redactor.holds_secret
    url = request.url
    if holds_secret(url):
        url = drop_params(url, lambda name, value: holds_secret(value or name))
    body = request.body
    private_body = isinstance(body, Path) or (body and holds_secret(body.decode(errors="replace")))
    if private_body or holds_secret(url):
        why = marked("it would carry a secret to a server other than `base_url`'s")
        detail = marked("{} wasn't sent: {}.", session.messages.request(request), why)
        hint = "If the API has moved there, change `base_url`."
        raise RequestError(detail, hint=hint, kind="redirect", sent=False)
    public = (pair for pair in request.headers.items() if pair[0].lower() in _PUBLIC_HEADERS)
    headers = {name: value for name, value in public if not holds_secret(value)}
    return replace(request, url=url, headers=headers)
