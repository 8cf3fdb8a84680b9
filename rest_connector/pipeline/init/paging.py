"""The paging fields that a document shows for sure. All else is left to `auto`."""

import re
from collections.abc import Iterator
from typing import Any

from rest_connector.detect.vocabulary import folded, holds_paging
from rest_connector.pipeline.init.api import Endpoint, Parameter
from rest_connector.pipeline.init.schemas import Shape

_PAGE = re.compile("page(number|num|no|index)?")
_OFFSET = re.compile("(page)?offset|skip|startat")
_CURSOR = re.compile("(next|page|start)?cursor|(next|page|nextpage|continuation)token")
_OTHER_POSITION = re.compile("(page)?(after|before)|startingafter|endingbefore|marker|skiptoken")
_SIZE = re.compile("(page)?(limit|size)|perpage|maxresults")
_NEXT_LINK = re.compile("(odata)?next(page)?(link|url|uri)|next")
_LARGEST_PAGE = 100


def is_position(name: str) -> bool:
    return any(kind.fullmatch(folded(name)) for kind in (_PAGE, _OFFSET, _CURSOR, _OTHER_POSITION))


def paging_fields(endpoint: Endpoint) -> dict[str, Any]:
    def named(pattern: re.Pattern[str]) -> list[Parameter]:
        return [one for one in endpoint.query if pattern.fullmatch(folded(one.name))]

    fields: dict[str, Any] = {}
    envelope = dict(_envelope(endpoint.response))
    positions = [one for one in endpoint.query if is_position(one.name)]
    has_link = endpoint.has_link_header or any(map(_NEXT_LINK.fullmatch, envelope))
    cursors = named(_CURSOR)
    wanted = "next" + folded(cursors[0].name).removeprefix("next") if cursors else ""
    # `auto` follows a link, but can't make a first request that needs a position.
    may_number = len(positions) == 1 and (positions[0].required or not has_link)
    if cursors and wanted in envelope:
        fields = {"pagination": "cursor", "cursor_param": cursors[0].name}
        fields["cursor_path"] = envelope[wanted]
    elif may_number and positions[0].is_number and (named(_PAGE) or named(_OFFSET)):
        fields["pagination"] = "page" if named(_PAGE) else "offset"
        fields["page_param"] = positions[0].name
        if named(_PAGE) and positions[0].starts_at_zero:
            fields["first_page"] = 0
    for size in named(_SIZE)[:1]:
        # Without a known maximum, a size of ours might be refused.
        largest = size.maximum if fields else ""
        limit = largest or size.value or ("20" if size.required else "")
        if limit.isdecimal() and int(limit[:9]) and (fields or size.required):
            fields |= {"size_param": size.name, "page_size": min(int(limit[:9]), _LARGEST_PAGE)}
    return fields


def _envelope(response: Shape) -> Iterator[tuple[str, str]]:
    """The folded name and the path of each field that may be about paging."""
    for name in response.properties:
        yield folded(name), name
        if holds_paging(name):
            for inner in response.field(name).properties:
                yield folded(inner), f"{name}.{inner}"
