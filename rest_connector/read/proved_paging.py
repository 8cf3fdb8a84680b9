"""The paging that pagination="auto" proved, as plain data that can be stored and sent on."""

from dataclasses import dataclass, field
from typing import Any, Self

from rest_connector.config import Settings
from rest_connector.params import override_params, plain_pairs
from rest_connector.secrets.redact import Redactor


@dataclass(frozen=True)
class ProvedPaging:
    """`fields` are paging fields. `start` has the first offset, where rows count from one."""

    fields: dict[str, Any]
    start: dict[str, str | None] = field(default_factory=dict)

    @classmethod
    def between(cls, given: Settings, proved: Settings) -> Self:
        before = vars(given.paging)
        fields = {
            name: value
            for name, value in vars(proved.paging).items()
            if name != "max_pages"
            and (value != before[name] or (name in proved.given and name not in given.given))
        }
        params = given.endpoint.query_params
        return cls(fields, dict(p for p in proved.endpoint.query_params if p not in params))

    def changes(self, settings: Settings) -> dict[str, Any]:
        """The arguments for `replace` that pin it."""
        if not self.start:
            return dict(self.fields)
        params = override_params(settings.endpoint.query_params, self.start)
        return self.fields | {"query_params": plain_pairs(params)}

    def applied_to(self, settings: Settings) -> Settings:
        return settings.replace(**self.changes(settings))

    def masked_changes(self, settings: Settings, redactor: Redactor) -> dict[str, Any]:
        """For a report or a log. query_params can only be given whole, and may hold a secret."""
        changes = self.changes(settings)
        if self.start:
            params = override_params(settings.endpoint.query_params, self.start)
            masked = tuple((name, value and redactor.text(value)) for name, value in params)
            changes["query_params"] = plain_pairs(masked)
        return {
            name: redactor.text(value) if name.endswith(("_path", "_param")) and value else value
            for name, value in changes.items()
        }
