"""Whether the tables and pushes of a pipeline, or of a target, are up to date."""

import datetime
from typing import Any

from rest_connector.errors import ConfigError
from rest_connector.messages import counted, listed, nearest
from rest_connector.pipeline.document import Document
from rest_connector.push.status import known_pushes, push_status
from rest_connector.sync import table_statuses
from rest_connector.sync.watermark import Lookback

_PROBLEMS = {
    "failed": "its last run failed",
    "skipped": "its last run was skipped",
    "unfinished": "its last run is under way, or was killed",
}
_NEVER_RAN: dict[str, Any] = {
    **dict.fromkeys(("mark", "last_run", "last_complete", "rows")),
    "runs": [],
    "schema_changes": [],
}


Statuses = dict[str, dict[str, Any]]


def health(
    source: str, max_age: str | None = None, most_keys: int | None = None
) -> tuple[Statuses, Statuses]:
    """`table_statuses` and each `push_status`, of a file or a target, with a `problem` or None.

    Of a file only the databases and the names are used, so the API's secrets aren't needed.
    """
    try:
        seconds = None if max_age is None else Lookback.given(max_age).amount
    except ConfigError:
        raise ConfigError("--max-age must be a span, such as 90m, 26h or 7d.") from None
    if "://" in source:
        tables, states = table_statuses(source), {n: (source, n) for n in known_pushes(source)}
    else:
        document = _read(source)
        tables, states = _tables_of(document), {n: document.state_of(n) for n in document.pushes}
    pushes = {name: push_status(*state, limit=most_keys) for name, state in states.items()}
    now = datetime.datetime.now(datetime.UTC)

    def problem(facts: dict[str, Any]) -> str | None:
        if failed := [word for word in ("unknown", "rejected") if facts.get(word)]:
            return listed((counted(facts[word], f"{word} key") for word in failed), "and")
        if (run := facts["last_run"]) is None:
            return "it has never run"
        if run["outcome"] != "complete":
            return _PROBLEMS[run["outcome"]]
        if facts.get("rows", 0) is None and run["read"]:
            return "the table is gone"
        age = now - datetime.datetime.fromisoformat(run["ended"])
        is_old = seconds is not None and age.total_seconds() > seconds
        return f"its last run is older than {max_age}" if is_old else None

    for found in (tables, pushes):
        found.update({name: facts | {"problem": problem(facts)} for name, facts in found.items()})
    return tables, pushes


def state_of(source: str, name: str) -> tuple[str, str]:
    """The database and the stored name of a push, given a pipeline's file or that database."""
    if "://" in source:
        return source, name
    document = _read(source)
    if name not in document.pushes:
        hint = nearest(name, document.pushes).strip()
        raise ConfigError(f"{document.source} has no push {name}.", hint=hint)
    return document.state_of(name)


def _read(path: str) -> Document:
    if path.lower().endswith((".db", ".sqlite", ".sqlite3", ".duckdb")):
        raise ConfigError("A target is a URL, such as sqlite:///shop.db or duckdb:///shop.duckdb.")
    document = Document.read(path)
    lacks_state = any(place.endswith((".state", ".name")) for place in document.refused)
    if not document.target or lacks_state or not (document.tables or document.pushes):
        document.mistakes.raise_any()
    return document


def _tables_of(document: Document) -> Statuses:
    tables = {name: document.table_of(name) for name in document.tables}
    try:
        found = table_statuses(document.target, tables.values())
    except ConfigError as error:
        if error.kind != "absent":
            raise
        found = {}
    return {name: found.get(table, _NEVER_RAN) for name, table in tables.items()}
