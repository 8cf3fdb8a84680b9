"""Chooses the class for the `auth` field."""

from collections.abc import Callable

from rest_connector.http.auth.base import Auth, AuthContext
from rest_connector.http.auth.oauth2 import OAuth2
from rest_connector.http.auth.static import ApiKey, Basic, Bearer, NoAuth

_MODES: dict[str, Callable[[AuthContext], Auth]] = {
    "none": NoAuth,
    "basic": Basic,
    "bearer": Bearer,
    "api_key": ApiKey,
    "oauth2": OAuth2,
}


def create_auth(context: AuthContext) -> Auth:
    mode = context.settings.auth.auth
    if callable(mode):
        from rest_connector.http.auth.requests_auth import RequestsAuth

        return RequestsAuth(mode, context.redactor)
    return _MODES[mode](context)
