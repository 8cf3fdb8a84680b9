"""Reads the secret from its field, environment variable or file."""

import os
from pathlib import Path

from rest_connector.config import AuthFields
from rest_connector.config.secret_fields import shown_reference
from rest_connector.errors import ConfigError
from rest_connector.secrets.redact import Redactor


class Secret:
    """Call it for the value. `latest` is the value last read, or None."""

    def __init__(self, fields: AuthFields, redactor: Redactor) -> None:
        self._fields, self._redactor = fields, redactor
        self.latest = fields.secret
        self.is_set = bool(fields.secret or fields.secret_env or fields.secret_file)

    def __call__(self) -> str:
        return self.latest or self.reload()

    def reload(self) -> str:
        """Reads the variable or file again, since secrets are rotated."""
        file, value = self._fields.secret_file, self.latest
        # A pipe, such as a shell's <(command), can be read only once.
        is_pipe = file and os.path.exists(file) and not os.path.isfile(file)
        if value and (self._fields.secret or is_pipe):
            return value
        try:
            value = self._read()
        except ConfigError:
            self.latest = None
            raise
        self._redactor.add(value)
        self.latest = value
        return value

    def _read(self) -> str:
        variable, file = self._fields.secret_env, self._fields.secret_file
        if variable:
            if value := os.environ.get(variable, "").strip():
                return value
            shown = shown_reference("secret_env", variable)
            state = "is empty" if variable in os.environ else "isn't set"
            raise ConfigError.of_field("secret_env", f"names the variable {shown}, which {state}")
        if not file:
            problem = "(or secret_env or secret_file) is needed, but none is set"
            raise ConfigError.of_field("secret", problem)
        shown = shown_reference("secret_file", file)
        try:
            value = Path(file).expanduser().read_text(encoding="utf-8-sig").strip()
        except (OSError, ValueError, RuntimeError) as error:
            why = getattr(error, "strerror", None) or "it isn't UTF-8 text"
            raise ConfigError.of_field("secret_file", f"{shown} can't be read: {why}") from None
        if not value:
            raise ConfigError.of_field("secret_file", f"{shown} is empty")
        return value
