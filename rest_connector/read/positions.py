"""{{page}}, {{offset}} and {{cursor}}: when one is the position, and a request that has none."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from rest_connector import urls
from rest_connector.config import EndpointFields, Settings
from rest_connector.errors import ConfigError
from rest_connector.http.endpoint import RESERVED
from rest_connector.params import Pairs, override_params, parse_field, parse_params
from rest_connector.read.arguments import ReadArguments, kept_rows
from rest_connector.read.window_bounds import ENDS
from rest_connector.templates import fill_path, json_template, names_in

_PLACEHOLDERS = {
    "auto": ("page", "offset", "cursor"),
    "page": ("page",),
    "offset": ("offset",),
    "cursor": ("cursor",),
    "keyset": ("cursor",),
}
_CURSOR = re.compile(r"\{\{\s*cursor\s*\}\}")
_CURSOR_SEGMENT = re.compile(rf"(?<![^/]){_CURSOR.pattern}/")


class Positioned(NamedTuple):
    """What to read with. `placeholder` is the one that takes the position, if any does."""

    settings: Settings
    arguments: ReadArguments
    placeholder: str | None


def find_position(settings: Settings, arguments: ReadArguments) -> Positioned:
    """With pagination="auto", {{page}} or {{offset}} chooses the paging."""
    fields, pagination = settings.endpoint, settings.paging.pagination
    given = arguments.get("params") or ()
    params = parse_field("params", lambda new: override_params(fields.query_params, new), given)
    named = names_in([fields.resource_path, params, fields.headers, fields.body])
    # Unless cursors are asked for, {{cursor}} there is a field of the job.
    of_result = names_in([settings.job.job_result_path, settings.result_url])
    in_use = named + [name for name in of_result if (name, pagination) != ("cursor", "auto")]
    found = [name for name in _PLACEHOLDERS.get(pagination, ()) if name in in_use]
    if found and arguments.get("for_each") is not None:
        rows = kept_rows(arguments["for_each"], named)
        arguments = {**arguments, "for_each": rows}
        for row in islice(rows, 1):
            found = [name for name in found if name not in _filled_by(row, named, fields.base_url)]
    if pagination in ("cursor", "keyset") and not (found or settings.paging.cursor_param):
        problem = "is required, since no {{cursor}} is left to take the position"
        raise ConfigError.of_field("cursor_param", problem)
    if pagination != "auto" or not found:
        return Positioned(settings, arguments, next(iter(found), None))
    if found not in (["page"], ["offset"]):
        raise ConfigError(
            f"Nothing fills {{{{{found[-1]}}}}}.",
            hint="For the position, set `pagination`, and for a cursor also `cursor_path`. "
            "Otherwise pass `for_each`, with that column.",
        )
    return Positioned(settings.replace(pagination=found[0]), arguments, found[0])


def position_placeholder(settings: Settings) -> str | None:
    """The one that takes the position in a read without for_each."""
    try:
        return find_position(settings, {}).placeholder
    except ConfigError:
        return None


def _filled_by(row: Any, named: list[str], base_url: str) -> list[str]:
    """A bare value fills the only placeholder, unless it is a URL to read."""
    if isinstance(row, Mapping):
        return [name for name in named if name in row]
    columns = [name for name in named if name not in (*RESERVED, "mark", *ENDS)]
    is_url = isinstance(row, str) and row.startswith(urls.resolve(base_url, "/"))
    return columns if len(columns) == 1 and not is_url else []


def without_cursor(fields: EndpointFields, request_format: str) -> EndpointFields:
    """For the first request. What holds only {{cursor}} is left out; in a text it stays empty."""
    body = fields.body
    if "cursor" in names_in(body) and request_format == "json":
        body = _without_keys(json_template(body))
    elif "cursor" in names_in(body) and request_format == "form":
        pairs = _without_pairs(parse_field("body", parse_params, body))
        body = [name if value is None else (name, value) for name, value in pairs]
    return replace(
        without_cursor_in_path(fields),
        query_params=_without_pairs(fields.query_params),
        headers=tuple(pair for pair in fields.headers if names_in(pair[1]) != ["cursor"]),
        body=body,
    )


def without_cursor_in_path(fields: EndpointFields) -> EndpointFields:
    path = _CURSOR.sub("", _CURSOR_SEGMENT.sub("", fields.resource_path))
    return replace(fields, resource_path=path)


def url_at(url: str, position: Mapping[str, Any]) -> str:
    """Fills a job's result URL. The first request has no cursor."""
    if position.get("cursor") == "":
        url = urls.drop_params(url, lambda _, value: _is_cursor(value))
        url = _CURSOR.sub("", _CURSOR_SEGMENT.sub("", url))
    return fill_path(url, position)


def _is_cursor(value: Any) -> bool:
    return isinstance(value, str) and bool(_CURSOR.fullmatch(value))


def _without_pairs(pairs: Pairs) -> Pairs:
    return tuple(pair for pair in pairs if not _is_cursor(pair[1]))


def _without_keys(node: Any) -> Any:
    if isinstance(node, list):
        return [_without_keys(item) for item in node if not _is_cursor(item)]
    if not isinstance(node, Mapping):
        return node
    # A list of only the cursor, such as search_after, goes with it.
    left_out = {k for k, v in node.items() if _is_cursor(v[0] if _has_one_item(v) else v)}
    return {key: _without_keys(item) for key, item in node.items() if key not in left_out}


def _has_one_item(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 1
