"""Decides from a read's arguments and placeholders whether it goes by windows."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from rest_connector.config import Settings
from rest_connector.http.endpoint import RESERVED
from rest_connector.params import override_params, parse_field
from rest_connector.read.arguments import ReadArguments, kept_rows
from rest_connector.read.marks import epoch_unit
from rest_connector.read.window_bounds import PLACEHOLDERS, Span, Window, in_utc, parse_end
from rest_connector.templates import names_in, placeholders_in


def window_placeholders(
    settings: Settings, arguments: ReadArguments
) -> tuple[ReadArguments, list[str]]:
    """Those that no column of for_each fills, with their patterns, and the arguments to use."""
    fields, given = settings.endpoint, arguments.get("params") or ()
    params = parse_field("params", lambda new: override_params(fields.query_params, new), given)
    texts = [fields.resource_path, params, fields.headers, fields.body]
    found = [text for text in placeholders_in(texts) if text.partition(":")[0] in PLACEHOLDERS]
    if not found or arguments.get("for_each") is None:
        return arguments, found
    rows = kept_rows(arguments["for_each"], named := names_in(texts))
    for row in islice(rows, 1):
        columns = [name for name in named if name not in (*RESERVED, "mark")]
        # A bare value fills the only placeholder, unless it is a URL to read.
        is_value = len(columns) == 1 and not str(row).startswith(("http:", "https:", "/"))
        own = row if isinstance(row, Mapping) else columns if is_value else ()
        found = [text for text in found if text.partition(":")[0] not in own]
    return {**arguments, "for_each": rows}, found


def find_span(settings: Settings, arguments: ReadArguments) -> tuple[ReadArguments, Span | None]:
    start, until, window = (given(arguments.get(name)) for name in ("start", "until", "window"))
    if start is None and until is None and window is None:
        return arguments, None
    arguments, placeholders = window_placeholders(settings, arguments)
    return arguments, Span(start, until, window, placeholders)


def trial_window(settings: Settings, arguments: ReadArguments) -> Window | None:
    """For test(): the first window, or with no `start` the last day."""
    arguments, placeholders = window_placeholders(settings, arguments)
    has_mark = any(text.partition(":")[0] == "mark" for text in placeholders)
    if placeholders and given(arguments.get("start")) is None:
        until, now = given(arguments.get("until")), datetime.now(UTC).replace(microsecond=0)
        end = in_utc(now) if until in (None, "now") else parse_end("until", until)
        if isinstance(value := end.value, datetime):
            start = end.at(value - timedelta(days=1))
        else:
            start = end.at(value - (86_400 * unit if (unit := epoch_unit(value)) else 1))
        if has_mark:
            # This checks `window`, though the last day is tried whole.
            span = Span(start, until, given(arguments.get("window")), placeholders)
            return span.window(span.start, span.end)
        arguments = {**arguments, "until": end}
    _, found = find_span(settings, arguments)
    return found.first if found else None


def given(value: Any) -> Any:
    """An empty text, as from a form or a variable that isn't set, is no value."""
    return None if isinstance(value, str) and not value.strip() else value
