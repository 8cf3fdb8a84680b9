"""Writes the chosen tables as a commented pipeline file."""

import re
from collections.abc import Iterator
from typing import Any

import tomlkit
from tomlkit.items import Item

from rest_connector.config import FIELDS, AuthFields, OAuthFields
from rest_connector.detect.vocabulary import folded
from rest_connector.pipeline.init.api import Api
from rest_connector.pipeline.init.tables import Table

_CHANGED = "(last)?(updated?|modified|changed)(at|on|time|date)?"
_CHANGED_SINCE = f"{_CHANGED}(since|after|from|min|gte?)|since"
_AUTH = [
    name for name in FIELDS if name in {*AuthFields.__annotations__, *OAuthFields.__annotations__}
]


def as_toml(
    api: Api, tables: list[Table], target: str, to_do: list[str], left_out: list[str]
) -> str:
    lines = [
        f"# {api.comment(api.title) or 'An API'}: a draft by rest-connector init.",
        "# Check it with `rest-connector test FILE`, and load it with `rest-connector run FILE`.",
        "# A table without `pagination` finds its paging by itself. One with a key is merged, and",
        '# keeps rows that the API has deleted unless it has `missing = "delete"`.',
        *_listing("Before the first run:", to_do),
        "",
        *settings_lines({"format_version": 1, "target": target}),
        "",
        "[defaults]",
    ]
    defaults = _defaults(tables)
    if not all("base_url" in table.fields for table in tables):
        lines.append('# base_url = "https://..."')
    lines += settings_lines(defaults)
    for table in tables:
        own = {name: value for name, value in table.fields.items() if name not in defaults}
        if "auth" in defaults and "auth" not in table.fields:
            own["auth"] = "none"
        comments = filter(None, map(api.comment, [table.endpoint.summary, *table.notes]))
        lines += ["", *(f"# {line}" for line in comments), f"[tables.{table.name}]"]
        lines += [*settings_lines(own), *_incremental(table)]
    return "\n".join([*lines, *_listing("Left out:", left_out)]) + "\n"


def _listing(heading: str, lines: list[str]) -> list[str]:
    return ["", f"# {heading}", *(f"# - {line}" for line in lines)] if lines else []


def settings_lines(fields: dict[str, Any]) -> Iterator[str]:
    for name, value in fields.items():
        yield f"{name} = {_inline(value).as_string()}"


def _inline(value: Any) -> Item:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(item) for key, item in value.items()})
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    item: Item = tomlkit.item(value)
    return item


def _defaults(tables: list[Table]) -> dict[str, Any]:
    """The server if all tables share it, and then the auth if no table has another."""

    def shared(names: list[str], among: list[Table]) -> dict[str, Any]:
        found = [{n: table.fields[n] for n in names if n in table.fields} for table in among]
        return found[0] if found and found.count(found[0]) == len(found) else {}

    if len({table.fields.get("base_url") for table in tables}) > 1:
        return {}
    auth = shared(_AUTH, [table for table in tables if "auth" in table.fields])
    return shared(["base_url"], tables) | auth | shared(["headers"], tables)


def _incremental(table: Table) -> Iterator[str]:
    """Only offered, since names don't prove that the parameter filters by the field."""
    columns = [n for n in table.record.properties if _is_named(n, _CHANGED)]
    params = [p.name for p in table.endpoint.query if _is_named(p.name, _CHANGED_SINCE)]
    if columns and params and "primary_key" in table.fields:
        yield "# To read only what has changed:"
        fields = {"incremental_field": columns[0], "incremental_param": params[0]}
        yield from (f"# {line}" for line in settings_lines(fields))


def _is_named(name: str, pattern: str) -> bool:
    return bool(re.fullmatch(r"[\w\[\].-]+", name) and re.fullmatch(pattern, folded(name)))
