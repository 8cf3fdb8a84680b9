"""Turns what a user gave into validated groups, reporting every mistake together."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any

from rest_connector.config import fields
from rest_connector.config.fields import FIELDS, GROUPS, JOB_PATH_FIELDS, TEMPLATE_FIELDS
from rest_connector.errors import ConfigError, marked, render_hint
from rest_connector.messages import listed, nearest, printable
from rest_connector.params import parse_field

SECRET_SOURCES = ("secret", "secret_env", "secret_file")
_GRANT_FIELDS = {
    "password": ["username", "password"],
    "refresh_token": ["refresh_token"],
    "authorization_code": ["client_id", "authorize_url"],
    "device_code": ["client_id", "device_url"],
}
DEFAULTS = {name: field.default for name, field in FIELDS.items()}

# A field's name, and the end of a sentence that starts with it.
# A field, and what is wrong with it, with other fields marked as in a hint.
Problem = tuple[str, str]


def _conflicts(values: Mapping[str, Any], given: Set[str]) -> Iterator[Problem]:
    """Each field that can't work beside the others."""
    if not values["base_url"]:
        yield "base_url", "is required"
    yield from _auth_conflicts(values, given)
    yield from _paging_conflicts(values)
    if values["send_mode"] == "batch" and values["request_format"] in ("form", "multipart"):
        yield "send_mode", f"must be row, since {values['request_format']} can't hold a batch"
    for name in ("job_result_path", "job_state_path", "job_done", "job_failed"):
        if values[name] and not values["job_status_path"]:
            yield "job_status_path", f"is required beside `{name}`"
    if values["client_key"] and not values["client_cert"]:
        yield "client_cert", "is required beside `client_key`"
    for name, switch, problem in _switched_off(values, given):
        if FIELDS[name].decisive and switch not in given:
            yield name, problem


def _without_effect(values: Mapping[str, Any], given: Set[str]) -> Iterator[Problem]:
    is_numbered = any(_stands_in_template(name, values) for name in ("page", "offset"))
    for name, _, problem in _switched_off(values, given):
        # Such a placeholder makes auto page by number.
        if not (name == "first_page" and is_numbered and values["pagination"] == "auto"):
            yield name, problem
    if "breaker_pause" in given and not values["breaker_failures"]:
        yield "breaker_pause", "has no effect without `breaker_failures`"
    uses_size = values["size_param"] or values["pagination"] in ("page", "offset")
    if "page_size" in given and not uses_size:
        yield "page_size", "has no effect without `size_param`"


def _switched_off(values: Mapping[str, Any], given: Set[str]) -> Iterator[tuple[str, str, str]]:
    """Each given field that another switches off, that other field, and the problem."""
    for name in given:
        for switch, allowed in FIELDS[name].when.items():
            if values[name] != FIELDS[name].default and values[switch] not in allowed:
                wanted = listed(map(str, allowed))
                yield name, switch, f"has no effect unless `{switch}` is {wanted}"
                break


def _stands_in_template(placeholder: str, values: Mapping[str, Any]) -> bool:
    templates = repr([values[name] for name in (*TEMPLATE_FIELDS, *JOB_PATH_FIELDS)])
    return bool(re.search(rf"\{{\{{\s*{placeholder}\s*\}}\}}", templates))


def _auth_conflicts(values: Mapping[str, Any], given: Set[str]) -> Iterator[Problem]:
    auth = values["auth"]
    sources = [name for name in SECRET_SOURCES if name in given and values[name] != ""]
    in_template = _stands_in_template("secret", values)
    if len(sources) > 1:
        yield sources[1], f"can't be given beside `{sources[0]}`"
    elif sources and "auth" not in given and not in_template:
        yield sources[0], "has no effect unless `auth` is set, or {{secret}} stands somewhere"
    needs_secret = auth in ("bearer", "api_key")
    if auth == "basic" and not sources and not values["username"]:
        yield "username", "is required when `auth` is basic"
    if auth == "login":
        for name in ("token_url", "login_body"):
            if not values[name]:
                yield name, "is required when `auth` is login"
        needs_secret = bool(re.search(r"\{\{\s*secret\s*\}\}", values["login_body"] or ""))
    if not re.fullmatch(r"[\w.-]*", values["csrf_header"] or "", re.ASCII):
        yield "csrf_header", "must be a header's name, such as X-CSRF-Token"
    if auth == "oauth2":
        grant, client_auth = values["oauth_grant"], values["client_auth"]
        by_secret = grant == "client_credentials" and client_auth != "tls"
        needs_secret = by_secret or grant == "jwt_bearer" or client_auth == "private_key_jwt"
        for name in ("token_url", *_GRANT_FIELDS.get(grant, ["client_id"])):
            if not values[name] and not (name == "refresh_token" and values["refresh_token_file"]):
                yield name, f"is required for OAuth's {grant} grant"
        if values["refresh_token"] and values["refresh_token_file"]:
            yield "refresh_token_file", "can't be given beside `refresh_token`"
        if client_auth == "tls" and not values["client_cert"]:
            yield "client_cert", "is required when `client_auth` is tls"
    if auth == "aws":
        needs_secret = bool(values["username"])
        if sources and not values["username"] and not in_template:
            yield "username", f"(the access key id) is required beside `{sources[0]}`"
        if not values["aws_service"]:
            yield "aws_service", "is required when `auth` is aws"
        for name in ("aws_service", "aws_region"):
            if not re.fullmatch(r"[\w.-]*", values[name] or "", re.ASCII):
                yield name, "must be a name of letters, digits and hyphens"
    if needs_secret and not sources and "secret" not in given:
        yield "secret", f"(or `secret_env` or `secret_file`) is required when `auth` is {auth}"


def _paging_conflicts(values: Mapping[str, Any]) -> Iterator[Problem]:
    if values["pagination"] in ("cursor", "keyset"):
        in_template = _stands_in_template("cursor", values)
        for name in ("cursor_path",) if in_template else ("cursor_path", "cursor_param"):
            if not values[name]:
                yield name, f"is required when `pagination` is {values['pagination']}"
    if values["page_in"] == "body":
        if values["method"] != "POST":
            yield "page_in", "can be body only when `method` is POST"
        elif values["job_status_path"]:
            yield "page_in", "can't be body beside `job_status_path`, since a result is read by GET"
        elif values["request_format"] not in ("json", "xml", "form"):
            yield "page_in", "can be body only when `request_format` is json, xml or form"


@dataclass(frozen=True, repr=False)
class Settings:
    endpoint: fields.EndpointFields
    auth: fields.AuthFields
    oauth: fields.OAuthFields
    network: fields.NetworkFields
    pace: fields.PaceFields
    parsing: fields.ResponseFields
    paging: fields.PagingFields
    job: fields.JobFields
    sending: fields.SendingFields
    given: Mapping[str, Any]
    # Field name -> a sentence, for each given field that the others switch off.
    warnings: Mapping[str, str]
    # Secrets that stand under ordinary names, so that nothing in the fields shows what they are.
    copied_secrets: tuple[str, ...] = ()
    # A job's result, which a read takes as it stands in place of base_url and resource_path.
    result_url: str = ""

    def plain(self) -> dict[str, Any]:
        """The given fields as plain data that `validate` takes again. Secrets are included."""
        return {name: FIELDS[name].kind.plain(value) for name, value in self.given.items()}

    def replace(self, **changes: Any) -> "Settings":
        """A changed copy. None resets a field; fields that the change switches off are dropped."""
        kept = without_replaced_secret(self.plain(), changes)
        parsed, _ = _parse(kept | changes)
        before, after = DEFAULTS | dict(self.given), DEFAULTS | parsed
        if {before["pagination"], after["pagination"]} == {"page", "offset"}:
            # A page's number is no offset: kept, it would skip rows.
            kept.pop("first_page", None)
        if before["auth"] != after["auth"]:
            # Where one mode's key went says nothing about another's token.
            for name in ("header_name", "api_key_prefix", "api_key_param"):
                kept.pop(name, None)
        for name in list(kept):
            # Sending fields stay: a copy that reads by GET is often turned back into a write.
            switched_off = FIELDS[name].applies(before) and not FIELDS[name].applies(after)
            if switched_off and (FIELDS[name].decisive or "method" not in FIELDS[name].when):
                del kept[name]
        return dataclasses.replace(
            validate(kept | changes), copied_secrets=self.copied_secrets, result_url=self.result_url
        )


def validate(given: Mapping[str, Any]) -> Settings:
    """None and blank text count as not given."""
    parsed, errors = _parse(given)
    values = DEFAULTS | parsed
    for name, problem in _conflicts(values, parsed.keys() | (errors.keys() & FIELDS.keys())):
        errors.setdefault(name, _conflict_error(name, problem))
    if len(errors) == 1:
        raise errors.popitem()[1]
    if errors:
        # Each hint stays on the line of its own field.
        problems = {name: error.problems[name] for name, error in errors.items()}
        heading = f"{len(problems)} settings can't be used:"
        gathered = ConfigError("\n  ".join([heading, *problems.values()]), problems=problems)
        gathered.by_field = errors
        raise gathered
    groups: list[Any] = [
        group(**{field.name: values[field.name] for field in dataclasses.fields(group)})
        for group in GROUPS.values()
    ]
    warnings = {name: render_hint(text) for name, text in marked_warnings(parsed).items()}
    return Settings(*groups, given=parsed, warnings=warnings)  # type: ignore[misc]


def marked_warnings(given: Mapping[str, Any]) -> dict[str, str]:
    """The warnings about parsed fields, with the other fields marked as in a hint."""
    found = _without_effect(DEFAULTS | dict(given), given.keys())
    return {name: f"{name} {problem}." for name, problem in found}


def _conflict_error(name: str, problem: str) -> ConfigError:
    return ConfigError.of_field(name, marked(problem))


def without_replaced_secret(given: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A new source of the secret, or of the refresh token, replaces the old one."""
    kept = dict(given)
    for sources in (SECRET_SOURCES, ("refresh_token", "refresh_token_file")):
        if any(changes.get(name) for name in sources):
            kept = {name: value for name, value in kept.items() if name not in sources}
    return kept


def is_blank(name: str, value: Any) -> bool:
    """Whether a value counts as not given. A tab is a delimiter, so it isn't blank there."""
    is_tab = isinstance(value, str) and (name, value) == ("csv_delimiter", "\t")
    return value is None or (isinstance(value, str) and not value.strip() and not is_tab)


def _parse(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, ConfigError]]:
    parsed, errors = {}, {}
    for name, value in given.items():
        if name not in FIELDS:
            hint = nearest(name.lower(), FIELDS).strip()
            errors[name] = error = ConfigError(f"{printable(name)} isn't a field.", hint=hint)
            error.problems[name] = error.message()
        # An empty secret is kept: saving takes it to mean the stored one, and using it is an error.
        elif not is_blank(name, value) or (name, value) == ("secret", ""):
            try:
                parsed[name] = parse_field(name, FIELDS[name].kind.parse, value)
            except ConfigError as invalid:
                errors[name] = invalid
    return parsed, errors
