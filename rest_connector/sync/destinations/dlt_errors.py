"""Turns dlt's errors into ours, without the secrets of its settings."""

import re
from typing import Any

from dlt.common.configuration.exceptions import ConfigFieldMissingException
from dlt.common.configuration.specs import AwsCredentials
from dlt.common.destination.exceptions import UnknownDestinationModule
from dlt.common.exceptions import MissingDependencyException

from rest_connector.errors import ConfigError, RestConnectorError
from rest_connector.files.objects import public
from rest_connector.messages import listed, printable, shortened
from rest_connector.secrets.redact import Redactor
from rest_connector.sync.destinations import Unavailable

_SECRET_FIELD = re.compile("password|secret|token|key|passphrase")
# As object stores say it.
_NO_BUCKET = re.compile("NoSuchBucket|ContainerNotFound|bucket does not exist")
_REFUSED = re.compile("401 Unauthorized|403 Forbidden|ExpiredToken|InvalidToken")
_WHERE = "Set them in .dlt/secrets.toml or in dlt's environment variables."


def secrets_of(config: Any) -> list[str]:
    settings = [*dict(config.credentials or {}).items()]
    if config.destination_type == "filesystem":
        settings += (config.deltalake_storage_options or {}).items()
    if isinstance(config.credentials, AwsCredentials):
        # Keys from AWS's own variables and files aren't among dlt's settings.
        settings += config.credentials.to_session_credentials().items()
    return [v for name, v in settings if isinstance(v, str) and _SECRET_FIELD.search(name.lower())]


def translated(
    error: BaseException, kind: str, config: Any, redactor: Redactor
) -> RestConnectorError:
    """`kind` names the destination. `config` is None until dlt has read its settings."""
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    for cause in causes:
        if isinstance(cause, RestConnectorError):
            return cause
        if isinstance(cause, UnknownDestinationModule):
            hint = "Name one of dlt's, such as snowflake, bigquery, postgres or filesystem."
            return ConfigError(f"dlt has no destination {kind}.", hint=hint)
        if isinstance(cause, MissingDependencyException | ModuleNotFoundError):
            needed = getattr(cause, "dependencies", None) or [getattr(cause, "name", "")]
            detail = f"dlt's {kind} needs {listed(needed, 'and')}."
            return ConfigError(detail, hint="Install dlt's extra for this destination.")
        if isinstance(cause, ConfigFieldMissingException):
            fields = listed(cause.fields, "and")
            return ConfigError(f"dlt's {kind} lacks the settings {fields}.", hint=_WHERE)
    if config is None:
        # The message may quote credentials, and they aren't known yet.
        detail = f"dlt can't use its settings for {kind} ({type(error).__name__})."
        return ConfigError(detail, hint=_WHERE)
    text = re.split(r"\n(?:LINE |DETAIL:|CONTEXT:|Traceback )", str(causes[-1]))[0]
    # Delta's messages have colour codes.
    text = re.sub(r"\x1b\[\d+m", "", text)
    text = " ".join(redactor.text(text).split())
    if config.destination_type == "filesystem":
        place = printable(redactor.text(public(config.bucket_url)))
        if _NO_BUCKET.search(text):
            detail = f"{place} can't be reached: its bucket doesn't exist."
            return ConfigError(detail, hint="Check dlt's bucket_url, or create the bucket.")
        if refusal := _REFUSED.search(text):
            code = re.search(r"<Code>(\w+)<", text)
            reason = code[1] if code else refusal[0]
            detail = f"{place} can't be reached: the credentials were refused ({reason})."
            return ConfigError(detail, hint=f"{_WHERE} They must list, read and write there.")
    return Unavailable(f"dlt's {kind} failed: {printable(shortened(text, 600))}")
