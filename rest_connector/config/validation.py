"""Turns what a user gave into validated groups, reporting every mistake together."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rest_connector.config import fields
from rest_connector.config.fields import FIELDS, GROUPS
from rest_connector.config.rules import SECRET_SOURCES, conflicts, without_effect
from rest_connector.errors import ConfigError
from rest_connector.messages import nearest, printable

_DEFAULTS = {name: field.default for name, field in FIELDS.items()}


@dataclass(frozen=True, repr=False)
class Settings:
    address: fields.Address
    sign_in: fields.SignIn
    oauth: fields.OAuth
    network: fields.Network
    pace: fields.Pace
    parsing: fields.Parsing
    paging: fields.Paging
    sending: fields.Sending
    given: Mapping[str, Any]
    # Field name -> a sentence, for each given field that the others switch off.
    warnings: Mapping[str, str]

    def plain(self) -> dict[str, Any]:
        """The given fields as plain data that `validate` takes again. Secrets are included."""
        return {name: FIELDS[name].kind.plain(value) for name, value in self.given.items()}

    def replace(self, **changes: Any) -> "Settings":
        """A changed copy. None resets a field; fields that the change switches off are dropped."""
        kept = self.plain()
        if any(changes.get(name) for name in SECRET_SOURCES):
            kept = {name: value for name, value in kept.items() if name not in SECRET_SOURCES}
        parsed, _ = _parse(kept | changes)
        before, after = _DEFAULTS | dict(self.given), _DEFAULTS | parsed
        for name in list(kept):
            # Sending fields stay: a copy that reads by GET is often turned back into a write.
            switched_off = FIELDS[name].applies(before) and not FIELDS[name].applies(after)
            if switched_off and (FIELDS[name].decisive or "method" not in FIELDS[name].when):
                del kept[name]
        return validate(kept | changes)


def validate(given: Mapping[str, Any]) -> Settings:
    """None and blank text count as not given."""
    parsed, problems = _parse(given)
    values = _DEFAULTS | parsed
    unreadable = set(problems)
    for name, problem in conflicts(values, parsed.keys() | (unreadable & FIELDS.keys())):
        problems.setdefault(name, _sentence(name, problem))
    if problems:
        lines = list(problems.values())
        heading = f"{len(lines)} settings can't be used:"
        message = lines[0] if len(lines) == 1 else "\n  ".join([heading, *lines])
        raise ConfigError(message, problems=problems)
    groups: list[Any] = [
        group(**{field.name: values[field.name] for field in dataclasses.fields(group)})
        for group in GROUPS.values()
    ]
    warnings = {n: _sentence(n, problem) for n, problem in without_effect(values, parsed.keys())}
    return Settings(*groups, given=parsed, warnings=warnings)  # type: ignore[misc]


def json_schema() -> dict[str, Any]:
    properties = {
        name: {**field.kind.schema, "description": field.help}
        | ({} if field.plain_default is None else {"default": field.plain_default})
        | ({"writeOnly": True} if field.secret else {})
        for name, field in FIELDS.items()
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "rest-connector connection",
        "type": "object",
        "properties": properties,
        "required": ["base_url"],
        "additionalProperties": False,
    }


def _parse(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    parsed, problems = {}, {}
    for name, value in given.items():
        if name not in FIELDS:
            problems[name] = f"{printable(name)} isn't a field.{nearest(name.lower(), FIELDS)}"
        elif not _blank(name, value):
            try:
                parsed[name] = FIELDS[name].kind.parse(value)
            except ValueError as problem:
                problems[name] = _sentence(name, str(problem))
    return parsed, problems


def _blank(name: str, value: Any) -> bool:
    # An empty secret is kept: saved, it means the stored one. Used, it is an error.
    if isinstance(value, str):
        return not value.strip() and (name, value) not in (("csv_delimiter", "\t"), ("secret", ""))
    return value is None


def _sentence(name: str, problem: str) -> str:
    return f"{name} {problem}" + ("" if problem.endswith((".", "?")) else ".")
