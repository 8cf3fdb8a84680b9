"""From the settings that worked to the fields that a report suggests."""

from typing import Any

from rest_connector.config import FIELDS, Settings
from rest_connector.config.masked import masked_fields
from rest_connector.secrets.redact import Redactor


def changes(given: Settings, better: Settings) -> dict[str, Any]:
    """The fields for which `given.replace(**fields)` is `better`. None resets one."""
    old, new = given.plain(), better.plain()
    changed = {name: value for name, value in new.items() if old.get(name) != value}
    reset = [name for name in old if name not in new]
    # Those that a change switches off go by themselves.
    values = {name: field.default for name, field in FIELDS.items()} | dict(better.given)
    changed |= {name: None for name in reset if FIELDS[name].applies(values)}
    return {name: changed[name] for name in FIELDS if name in changed}


def without_secrets(fields: dict[str, Any], redactor: Redactor) -> dict[str, Any]:
    """A server may echo a secret in a name. Paging goes whole, since a part would lose rows."""
    private = [
        name
        for name, value in fields.items()
        if not FIELDS[name].kind.choices and redactor.holds_secret(str(value))
    ]
    if any(FIELDS[name].group == "Paging" for name in private):
        private += [n for n in fields if FIELDS[n].group == "Paging" or n == "query_params"]
    return {name: value for name, value in fields.items() if name not in private}


def is_private(settings: Settings, redactor: Redactor) -> bool:
    """Whether query_params holds anything that a report would mask."""
    params = settings.plain().get("query_params")
    values = (value or "" for _, value in settings.address.query_params)
    return params != masked_fields(settings).get("query_params") or any(
        map(redactor.holds_secret, values)
    )
