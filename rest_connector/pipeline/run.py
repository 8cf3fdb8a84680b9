"""`Pipeline`, and the result of running one."""

import contextlib
import dataclasses
import functools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from rest_connector.connection import session_of, settings_of, sharing_sessions
from rest_connector.errors import ConfigError, PipelineError
from rest_connector.http.group import Group
from rest_connector.messages import counted, listed, nearest
from rest_connector.pipeline.document import Document, Mistakes
from rest_connector.pipeline.schedule import Step, run_steps
from rest_connector.pipeline.tables import Table, build_tables, check_secrets, with_variables
from rest_connector.progress_bar import progress_bar
from rest_connector.sync import SyncResult, record_run
from rest_connector.sync.history import error_text

if TYPE_CHECKING:
    from rest_connector.diagnose import TestReport


@dataclass(frozen=True)
class RunResult:
    """Each table that was to run is in one of these. `skipped` are those whose parent failed."""

    results: dict[str, SyncResult]
    errors: dict[str, BaseException]
    skipped: list[str]
    # Each error as text. Another library's exception may quote a secret, which is masked here.
    messages: dict[str, str] = dataclasses.field(default_factory=dict, repr=False)

    @property
    def ok(self) -> bool:
        return not self.errors and not self.skipped

    def to_dict(self) -> dict[str, Any]:
        results = {name: dataclasses.asdict(result) for name, result in self.results.items()}
        return {"ok": self.ok, "results": results, "errors": self.messages, "skipped": self.skipped}

    def __str__(self) -> str:
        lines = []
        for name, result in self.results.items():
            lines += [str(result), *(f"{name}: {change}" for change in result.schema_changes)]
        lines += [f"{name}: failed" for name in self.errors]
        lines += [f"{name}: skipped, since its parent didn't load" for name in self.skipped]
        counts = {"failed": len(self.errors), "skipped": len(self.skipped)}
        rest = "".join(f", {count:,} {word}" for word, count in counts.items() if count)
        return "\n".join([*lines, f"{counted(len(self.results), 'table')} loaded{rest}."])


class Pipeline:
    """Tables to load into one target. Making one checks them all, and sends nothing.

    See docs/pipelines.md.
    """

    def __init__(self, mapping: Mapping[str, Any]) -> None:
        self._start(Document(mapping))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The pipeline in a TOML file. Its paths are relative to that file."""
        pipeline = cls.__new__(cls)
        pipeline._start(Document.read(path))
        return pipeline

    def _start(self, document: Document) -> None:
        self._source, self._target = document.source, document.target
        self._tables = build_tables(document)
        if document.mistakes.problems:
            # Otherwise a secret is needed only when its table runs.
            check_secrets(self._tables, document.mistakes)
        document.mistakes.raise_any()

    @property
    def tables(self) -> dict[str, tuple[str, ...]]:
        """Each table's name, with the names of those that must load before it."""
        return {name: table.needs for name, table in self._tables.items()}

    def run(
        self,
        only: str | Iterable[str] | None = None,
        full_refresh: bool = False,
        *,
        progress: bool = False,
    ) -> RunResult:
        """Loads the tables side by side. If any fails, raises PipelineError once all have ended.

        `only` names the tables to run, and adds neither their parents nor their children.
        """
        with self._opened(only) as tables:
            steps = {
                name: Step(
                    table.needs,
                    functools.partial(self._sync, name, table, full_refresh, progress),
                )
                for name, table in tables.items()
            }
            group = Group(settings_of(table.connection) for table in tables.values())
            results, errors = run_steps(steps, group)
        skipped = [name for name in steps if name not in results and name not in errors]
        messages = {}
        for name in (*errors, *skipped):
            table, redactor = (
                tables[name].arguments["table"],
                session_of(tables[name].connection).redactor,
            )
            if name in errors:
                messages[name] = error_text(errors[name], redactor)
                record_run(self._target, table, "failed", errors[name], redactor=redactor)
            else:
                record_run(self._target, table, "skipped", "Its parent didn't load.")
        result = RunResult(results, errors, skipped, messages)
        if errors:
            lines = [f"{name}: {message}" for name, message in messages.items()]
            lines += [f"Skipped: {listed(skipped, 'and')}."] if skipped else []
            heading = f"{len(errors):,} of {counted(len(steps), 'table')} failed:"
            raise PipelineError("\n  ".join([heading, *lines]), result=result)
        return result

    def test(self) -> dict[str, "TestReport"]:
        """Tests each table, a child with a row of its parent from the API. Writes nothing.

        Raises if the target can't be opened.
        """
        from rest_connector.pipeline.trial import check_target, try_tables

        with self._opened(None) as tables:
            check_target(self._target)
            return try_tables(tables)

    @contextlib.contextmanager
    def _opened(self, only: str | Iterable[str] | None) -> Iterator[dict[str, Table]]:
        """The chosen tables, on sessions of their own, so that stopping a run ends no other."""
        names = list(self._tables if only is None else [only] if isinstance(only, str) else only)
        if not names:
            raise ConfigError("only names no table.", hint="Leave it out to run them all.")
        if unknown := [str(name) for name in names if name not in self._tables]:
            hint = nearest(unknown[0], self._tables).strip()
            raise ConfigError(
                f"{self._source} has no table {listed(unknown)}.",
                hint=hint or f"It has {listed(self._tables, 'and')}.",
            )
        chosen = {name: table for name, table in self._tables.items() if name in names}
        copies = sharing_sessions([with_variables(table.connection) for table in chosen.values()])
        tables = {
            name: dataclasses.replace(table, connection=copy)
            for (name, table), copy in zip(chosen.items(), copies, strict=True)
        }
        with copies[0]:
            # On the run's own sessions, since a secret in a pipe can be read only once.
            check_secrets(tables, mistakes := Mistakes(self._source))
            mistakes.raise_any()
            yield tables

    def _sync(self, name: str, table: Table, full_refresh: bool, progress: bool) -> SyncResult:
        arguments = dict(table.arguments)
        if full_refresh:
            arguments["full_refresh"] = True
        with contextlib.ExitStack() as stack:
            if progress:
                # Where no bar can move, as in a log, each table leaves a line as it ends.
                bar = progress_bar(name, keep=not (sys.stderr and sys.stderr.isatty()))
                arguments["progress"] = stack.enter_context(bar)
            return table.connection.sync(self._target, **arguments)
