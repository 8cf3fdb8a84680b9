"""Every field declared once, and its validation."""

from rest_connector.config.fields import (
    FIELDS,
    GROUPS,
    Address,
    Field,
    Network,
    OAuth,
    Pace,
    Paging,
    Parsing,
    Sending,
    SignIn,
)
from rest_connector.config.validation import Settings, json_schema, validate

__all__ = [
    "FIELDS",
    "GROUPS",
    "Address",
    "Field",
    "Network",
    "OAuth",
    "Pace",
    "Paging",
    "Parsing",
    "Sending",
    "Settings",
    "SignIn",
    "json_schema",
    "validate",
]
