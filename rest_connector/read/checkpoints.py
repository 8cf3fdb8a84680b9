"""Where a read stands, as plain data. None where that would hold a secret or an excluded value."""

from dataclasses import asdict
from typing import Any
from urllib.parse import parse_qsl

from rest_connector.read.runs import Runs
from rest_connector.read.state import Position
from rest_connector.secrets.redact import Redactor
from rest_connector.table.shaping import Shaper


def run_checkpoint(
    runs: Runs, shaper: Shaper, redactor: Redactor, *, is_stored: bool
) -> dict[str, Any] | None:
    run = runs.current
    if run is None:
        return {}
    state = run.state
    position = runs.template.storable(state.position)
    if is_stored:
        run.note_last_page()
    previous = runs.template.storable(state.last_page.get("position"))
    last_page = state.last_page and state.last_page | {"position": previous}
    places = [*(position or {}).values(), *(previous or {}).values()]
    if any(map(redactor.holds_secret, map(str, places))):
        return None
    if shaper.has_dropped([*_values_in(position), *_values_in(previous)]):
        return None
    ledger = state.plain() | {"position": position, "last_page": last_page}
    return {"ledger": ledger} | ({"paging": asdict(runs.proved)} if runs.proved else {})


def storable(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Works out the last page's digest, which costs too much to do for every page."""
    page = checkpoint.get("ledger", {}).get("last_page") or {}
    if not callable(digest := page.get("digest")):
        return checkpoint
    ledger = checkpoint["ledger"] | {"last_page": page | {"digest": digest()}}
    return checkpoint | {"ledger": ledger}


def job_checkpoint(runs: Runs) -> dict[str, Any] | None:
    if runs.job is None:
        return {}
    state = runs.state
    places = (state.position, state.last_page.get("position")) if state else ()
    links = [(runs.template.storable(place) or {}).get("link") for place in places]
    fields = runs.job.storable()
    if fields is None or not all(map(runs.job.is_public, filter(None, links))):
        return None
    return {"job": {"fields": fields, "part": runs.part, "parts": runs.parts}}


def _values_in(position: Position | None) -> list[str]:
    """The values of a record that a cursor or a link may repeat."""
    link = str((position or {}).get("link") or "")
    cursor = str((position or {}).get("cursor") or "")
    values = [value for _, value in parse_qsl(link.partition("?")[2])]
    parts = (part.strip(' "') for part in cursor.strip("[]").split(","))
    return [*values, *parts, cursor[1:-1]]
