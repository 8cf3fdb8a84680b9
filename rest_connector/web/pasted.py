"""A curl line or a full URL. Its secrets stay in it: the page sends it again until it is saved."""

import re
from typing import Any

from rest_connector.config.curl import from_curl
from rest_connector.config.secret_fields import hide, normalised
from rest_connector.urls import split_url, split_user
from rest_connector.web.form import to_form


def pasted_fields(text: str) -> dict[str, Any]:
    return _url_fields(text) if re.match("https?://", text, re.I) else from_curl(text).fields


def import_url(url: str) -> dict[str, Any]:
    fields, secrets = hide(normalised(_url_fields(url)))
    return {"fields": to_form(fields), "has_secret": bool(secrets)}


def _url_fields(url: str) -> dict[str, Any]:
    fields = split_url(url)
    return fields | split_user(fields["base_url"])
