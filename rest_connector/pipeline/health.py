"""Whether the tables of a pipeline, or of a target, are up to date."""

import datetime
from typing import Any

from rest_connector.errors import ConfigError
from rest_connector.pipeline.document import Document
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


def health(source: str, max_age: str | None = None) -> dict[str, dict[str, Any]]:
    """`table_statuses` for a file or a target, each with a `problem` that may be None.

    Of a file only the target and the names are used, so the API's secrets aren't needed.
    """
    try:
        seconds = None if max_age is None else Lookback.given(max_age).amount
    except ConfigError:
        raise ConfigError("--max-age must be a span, such as 90m, 26h or 7d.") from None
    found = table_statuses(source) if "://" in source else _of_file(source)
    now = datetime.datetime.now(datetime.UTC)

    def problem(facts: dict[str, Any]) -> str | None:
        if (run := facts["last_run"]) is None:
            return "it has never run"
        if run["outcome"] != "complete":
            return _PROBLEMS[run["outcome"]]
        if facts["rows"] is None and run["read"]:
            return "the table is gone"
        age = now - datetime.datetime.fromisoformat(run["ended"])
        is_old = seconds is not None and age.total_seconds() > seconds
        return f"its last run is older than {max_age}" if is_old else None

    return {name: facts | {"problem": problem(facts)} for name, facts in found.items()}


def _of_file(path: str) -> dict[str, dict[str, Any]]:
    if path.lower().endswith((".db", ".sqlite", ".sqlite3", ".duckdb")):
        raise ConfigError("A target is a URL, such as sqlite:///shop.db or duckdb:///shop.duckdb.")
    document = Document.read(path)
    if not document.target or not document.tables:
        document.mistakes.raise_any()
    tables = {name: document.table_of(name) for name in document.tables}
    try:
        found = table_statuses(document.target, tables.values())
    except ConfigError as error:
        if error.kind != "absent":
            raise
        found = {}
    return {name: found.get(table, _NEVER_RAN) for name, table in tables.items()}
