"""What a field's declaration holds."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rest_connector.config.kinds import Kind

# Field name -> the values under which another field applies. Every entry must hold.
When = Mapping[str, tuple[Any, ...]]


@dataclass(frozen=True)
class Field:
    """One setting. Validation, the flags, the form and the reference all come from these.

    `unset` says in words what a default of None means. A `decisive` field changes what a read
    or write means, so giving it while its switch was forgotten is an error, not a warning.
    """

    name: str
    group: str
    default: Any
    kind: Kind
    help: str
    when: When
    unset: str
    secret: bool
    decisive: bool

    @property
    def plain_default(self) -> Any:
        return None if self.default in (None, (), "") else self.kind.plain(self.default)

    def applies(self, values: Mapping[str, Any]) -> bool:
        """`values` must hold the value in force of each field that `when` names."""
        return all(values[name] in allowed for name, allowed in self.when.items())


def setting(
    default: Any,
    kind: Kind,
    help: str,
    *,
    when: When | None = None,
    unset: str = "",
    secret: bool = False,
    decisive: bool = False,
) -> Any:
    facts = {"kind": kind, "help": help, "when": when or {}, "unset": unset}
    return dataclasses.field(
        default=default, metadata=facts | {"secret": secret, "decisive": decisive}
    )


def declared(group: Any, title: str) -> list[Field]:
    return [Field(f.name, title, f.default, **f.metadata) for f in dataclasses.fields(group)]
