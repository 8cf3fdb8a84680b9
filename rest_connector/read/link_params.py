"""Which of the connection's parameters a next link gets."""

import re
from collections.abc import Callable
from urllib.parse import urlsplit

from rest_connector.detect.vocabulary import folded
from rest_connector.params import Pairs
from rest_connector.urls import add_params, params_of

_POSITION_OR_SIZE = re.compile(
    r"(page|result)?(offset|skip|top|limit|size|start|from|number|num|no|index|after|before)|"
    r"p|page|perpage|count|rows|take|first|(since|after|max)id|resultrecordcount|"
    r"start(at|index|row|position|record|ingafter)|max(results|items|keys|records)"
)
_TOKEN_NAME = re.compile(r".*(token|cursor|marker)|continu.*|pageinfo|scroll(id)?")
_PLACE_NAME = re.compile(r"(page)?(after|before|next|marker|offset|page|bookmark)")
_OPAQUE_VALUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.~-]{20,}")


def completed_link(
    link: str, first_url: str, params: Pairs, is_credential: Callable[[str, str | None], bool]
) -> str:
    """The link as given, plus the parameters that it lacks and that can't disturb it."""
    own = params_of(link)
    present = {name for name, _ in own}
    given = {name for name, _ in params}
    moved = urlsplit(link).path.rstrip("/") != urlsplit(first_url).path.rstrip("/")
    opaque = moved or any(_is_token(name, value or "") for name, value in own if name not in given)
    return add_params(
        link,
        (
            (name, value)
            for name, value in params
            if name not in present
            and (is_credential(name, value) or not (opaque or _is_position(name, value or "")))
        ),
    )


def _is_position(name: str, value: str) -> bool:
    """`from=20` is one; `from=2030-01-01` and `size=XL` are filters, and so is a Unix time."""
    if _POSITION_OR_SIZE.fullmatch(folded(name)) and value.isdecimal():
        return len(value) < 8 or folded(name).endswith(("id", "offset", "skip"))
    is_named_so = _TOKEN_NAME.fullmatch(folded(name)) or re.search("after|before", folded(name))
    return bool(is_named_so) and _is_token(name, value)


def _is_token(name: str, value: str) -> bool:
    """A token carries the whole query, and servers refuse or misread parameters beside it."""
    if _TOKEN_NAME.fullmatch(folded(name)):
        return True
    if _PLACE_NAME.fullmatch(folded(name)):
        return not re.fullmatch(r"[-+\d.:TZ ]*", value)
    return _OPAQUE_VALUE.fullmatch(value) is not None and not re.match(r"\d{4}-\d\d-", value)
