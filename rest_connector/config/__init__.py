"""Every field declared once, and its validation."""

from rest_connector.config.fields import (
    FIELDS,
    GROUPS,
    AuthFields,
    EndpointFields,
    Field,
    NetworkFields,
    OAuthFields,
    PaceFields,
    PagingFields,
    ResponseFields,
    SendingFields,
)
from rest_connector.config.validation import Settings, json_schema, validate

__all__ = [
    "FIELDS",
    "GROUPS",
    "AuthFields",
    "EndpointFields",
    "Field",
    "NetworkFields",
    "OAuthFields",
    "PaceFields",
    "PagingFields",
    "ResponseFields",
    "SendingFields",
    "Settings",
    "json_schema",
    "validate",
]
