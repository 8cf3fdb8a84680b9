"""The cookies of one server, for a login or a CSRF token. The caller keeps them to that server."""

import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from email.utils import mktime_tz, parsedate_tz
from urllib.parse import unquote

from rest_connector.http.models import HttpRequest, HttpResponse
from rest_connector.secrets.redact import Redactor

Cookies = Mapping[str, str]


def updated(cookies: Cookies, response: HttpResponse, redactor: Redactor) -> dict[str, str]:
    """`cookies` with those that the response sets, which are then masked, and none it deletes."""
    result = dict(cookies)
    for line in response.headers.get_all("set-cookie"):
        first, _, attributes = line.partition(";")
        for name, value in _pairs(first):
            if not value.strip('"') or _has_expired(attributes):
                result.pop(name, None)
                continue
            result[name] = value
            for form in {value, unquote(value.strip('"'))}:
                redactor.add_named([("cookie", f"{name}={form}")], "auth")
    return result


def with_cookies(request: HttpRequest, cookies: Cookies) -> HttpRequest:
    """Cookies that the request already has stay, unless one of these has the same name."""
    if not cookies:
        return request
    headers = {n: v for n, v in request.headers.items() if n.lower() != "cookie"}
    own = ";".join(v for n, v in request.headers.items() if n.lower() == "cookie")
    pairs = (dict(_pairs(own)) | dict(cookies)).items()
    return replace(request, headers=headers | {"Cookie": "; ".join(map("=".join, pairs))})


def _pairs(text: str) -> Iterator[tuple[str, str]]:
    """http.cookies drops a cookie for an attribute that it doesn't know, and quotes values anew."""
    for part in text.split(";"):
        name, equals, value = part.partition("=")
        if equals and name.strip():
            yield name.strip(), value.strip()


def _has_expired(attributes: str) -> bool:
    found = {name.lower(): value for name, value in _pairs(attributes)}
    if re.fullmatch(r"-?[0-9]{1,18}", found.get("max-age", "")):
        return int(found["max-age"]) <= 0
    date = parsedate_tz(found.get("expires", ""))
    return date is not None and date[0] <= 9999 and mktime_tz(date) < time.time()
