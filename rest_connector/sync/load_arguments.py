"""The arguments that say how rows go into the table, checked before anything is sent."""

from collections.abc import Mapping, Sequence
from typing import Any

from rest_connector.errors import ConfigError
from rest_connector.read.window_arguments import given
from rest_connector.table.shaping import Shaping, parse_names


class LoadArguments:
    """`children` has the lists that were named, and `all_lists` says that "*" was among them."""

    def __init__(self, own: Mapping[str, Any]) -> None:
        names = parse_names("children", given(own.get("children")))
        self.children, self.all_lists = [name for name in names if name != "*"], "*" in names
        self.partial_rows = bool(own.get("partial_rows"))
        self.loaded_at = bool(own.get("loaded_at"))
        action = given(own.get("on_type_change")) or "widen"
        if (word := str(action).strip().lower()) not in ("widen", "fail"):
            raise ConfigError(f"on_type_change must be widen or fail, not {action!r}.")
        # A full refresh is the way to accept a new type.
        self.keeps_types = word == "fail" and not own.get("full_refresh")

    def source(self) -> list[Any]:
        """For digests. Nothing without children, so that stored ones still match."""
        names = sorted(self.children) + ["*"] * self.all_lists
        return [{"children": names}] if names else []

    def check(
        self, mode: str, key: Sequence[str], shaping: Shaping, exploded: Sequence[str]
    ) -> None:
        hint = 'Set `primary_key` and `mode="merge"`.'
        if self.partial_rows and mode != "merge":
            raise ConfigError("partial_rows needs a merge by primary_key.", hint=hint)
        if self.source() and not key:
            raise ConfigError("children needs primary_key, to tie each item to its row.", hint=hint)
        if self.source() and mode == "append":
            raise ConfigError("children can't go with an append, which repeats keys.", hint=hint)
        namer, selection = shaping.namer(), shaping.selection()
        for name in self.children:
            own = namer.own_name(name)
            is_kept = selection.may_keep(own) or (shaping.snake and not selection.excludes(own))
            is_kept = is_kept or name in shaping.optional
            problems = {
                "is in primary_key": name in key,
                "explode names too": own in exploded,
                "select or exclude leaves out": not is_kept,
                "is inside another of them": any(name.startswith(f"{n}.") for n in self.children),
            }
            for problem in filter(problems.get, problems):
                if name not in shaping.optional:
                    raise ConfigError(f"children names {name}, which {problem}.")
                self.children = [other for other in self.children if other != name]
