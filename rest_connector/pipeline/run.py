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
from rest_connector.pipeline.pushes import Push, check_files
from rest_connector.pipeline.schedule import Step, run_steps
from rest_connector.pipeline.steps import build_steps
from rest_connector.pipeline.tables import Table, check_secrets, with_variables
from rest_connector.progress_bar import progress_bar
from rest_connector.push.report import as_dict, result_lines
from rest_connector.push.result import PushResult
from rest_connector.push.status import record_push
from rest_connector.sync import SyncResult, record_run
from rest_connector.sync.history import error_text
from rest_connector.sync.state import now

if TYPE_CHECKING:
    from rest_connector.diagnose import TestReport


@dataclass(frozen=True)
class RunResult:
    """Each table and push that was to run is in one of the first three.

    `skipped` are the tables whose parent failed, and all pushes if any table did.
    """

    results: dict[str, SyncResult | PushResult]
    errors: dict[str, BaseException]
    skipped: list[str]
    # Each error as text. Another library's exception may quote a secret, which is masked here.
    messages: dict[str, str] = dataclasses.field(default_factory=dict, repr=False)
    pushes: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    dry_run: bool = False

    @property
    def ok(self) -> bool:
        went_well = all(one.ok for one in self._pushed().values() if not one.dry_run)
        return went_well and not self.errors and not self.skipped

    def to_dict(self) -> dict[str, Any]:
        results = {
            n: dataclasses.asdict(r) for n, r in self.results.items() if isinstance(r, SyncResult)
        }
        results |= {name: as_dict(result) for name, result in self._pushed().items()}
        return {"ok": self.ok, "results": results, "errors": self.messages, "skipped": self.skipped}

    def __str__(self) -> str:
        lines, pushed = [], self._pushed()
        for name, result in self.results.items():
            if isinstance(result, SyncResult):
                lines += [str(result), *(f"{name}: {change}" for change in result.schema_changes)]
        lines += [line for name, one in pushed.items() for line in result_lines(name, one)]
        lines += [f"{name}: failed" for name in self.errors if name not in pushed]
        for name in self.skipped:
            cause = "a table" if name in self.pushes else "its parent"
            lines.append(f"{name}: skipped, since {cause} didn't load")
        if self.dry_run:
            return "\n".join([*lines, "Dry run: no table was loaded, and no row was sent."])
        done = sum(name in self.results for name in self.pushes)
        parts = [f"{counted(len(self.results) - done, 'table')} loaded"]
        parts += [f"{done:,} {'push' if done == 1 else 'pushes'} done"] if self.pushes else []
        counts = {"failed": len(self.errors), "skipped": len(self.skipped)}
        parts += [f"{count:,} {word}" for word, count in counts.items() if count]
        return "\n".join([*lines, f"{', '.join(parts)}."])

    def _pushed(self) -> dict[str, PushResult]:
        """Also of the pushes that failed after they had begun to send."""
        found = {
            n: self.results.get(n, getattr(self.errors.get(n), "result", 0)) for n in self.pushes
        }
        return {name: one for name, one in found.items() if isinstance(one, PushResult)}


class Pipeline:
    """Tables to load into one target, and pushes. Making one checks them all, and sends nothing.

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
        self._steps = build_steps(document)
        if document.mistakes.problems:
            # Otherwise a secret is needed only when its table runs.
            check_secrets(self._steps, document.mistakes)
            check_files(self._steps, document.mistakes)
        document.mistakes.raise_any()

    @property
    def tables(self) -> dict[str, tuple[str, ...]]:
        """Each table's name, with the names of those that must load before it."""
        return {name: table.needs for name, table in _parted(self._steps)[0].items()}

    @property
    def pushes(self) -> list[str]:
        """The names of the pushes, in the order in which they run."""
        return list(_parted(self._steps)[1])

    def run(
        self,
        only: str | Iterable[str] | None = None,
        full_refresh: bool = False,
        *,
        dry_run: bool = False,
        progress: bool = False,
    ) -> RunResult:
        """Loads the tables side by side, and then runs the pushes, one after another.

        If any fails, raises PipelineError once all have ended. `only` names those to run, and
        adds neither parents nor children. `dry_run` loads nothing, and gives each push's plan.
        """
        started = now()
        with self._opened(only, dry_run) as steps:
            tables, pushes = _parted(steps)
            group = Group(settings_of(step.connection) for step in steps.values())
            more = {"full_refresh": True} if full_refresh else {}
            results, errors = self._run(tables, group, more, progress)
            for name, push in () if errors else pushes.items():
                more = {"dry_run": True} if dry_run else {}
                done, failed = self._run({name: push}, group, more, progress and not dry_run)
                results, errors = results | done, errors | failed
        skipped = [name for name in steps if name not in results and name not in errors]
        messages = {}
        for name in (*errors, *skipped):
            arguments, error = steps[name].arguments, errors.get(name)
            redactor = session_of(steps[name].connection).redactor
            outcome = "failed" if error else "skipped"
            if error:
                messages[name] = error_text(error, redactor)
            if name in tables:
                problem = error or "Its parent didn't load."
                record_run(self._target, arguments["table"], outcome, problem, redactor=redactor)
            elif not dry_run and not arguments.get("dry_run"):
                # Not the message, which may quote a row: a state holds no values.
                cause = f"{type(error).__name__}." if error else "A table didn't load."
                record_push(arguments["state"], arguments["name"], outcome, cause, started)
        result = RunResult(results, errors, skipped, messages, tuple(pushes), dry_run)
        if errors:
            lines = [f"{name}: {message}" for name, message in messages.items()]
            lines += [f"Skipped: {listed(skipped, 'and')}."] if skipped else []
            heading = (
                f"{len(errors):,} of {counted(len(steps), 'step' if pushes else 'table')} failed:"
            )
            raise PipelineError("\n  ".join([heading, *lines]), result=result)
        return result

    def test(self) -> dict[str, "TestReport"]:
        """Tests each table, a child with a row of its parent from the API, and each push.

        Writes nothing, and sends no row. Raises if the target can't be opened.
        """
        from rest_connector.pipeline.trial import check_target, try_push, try_tables

        with self._opened(None) as steps:
            check_target(self._target)
            tables, pushes = _parted(steps)
            names = [table.arguments["table"] for table in tables.values()]
            return try_tables(tables) | {n: try_push(push, names) for n, push in pushes.items()}

    @contextlib.contextmanager
    def _opened(
        self, only: str | Iterable[str] | None, dry_run: bool = False
    ) -> Iterator[dict[str, Table]]:
        """The chosen steps, on sessions of their own, so that stopping a run ends no other."""
        names = list(self._steps if only is None else [only] if isinstance(only, str) else only)
        if not names:
            raise ConfigError("only names no table.", hint="Leave it out to run them all.")
        if unknown := [str(name) for name in names if name not in self._steps]:
            hint = nearest(unknown[0], self._steps).strip()
            raise ConfigError(
                f"{self._source} has no table {'or push ' * bool(self.pushes)}{listed(unknown)}.",
                hint=hint or f"It has {listed(self._steps, 'and')}.",
            )
        chosen = {
            n: self._steps[n] for n in (self.pushes if dry_run else self._steps) if n in names
        }
        if not chosen:
            yield {}
            return
        copies = sharing_sessions([with_variables(step.connection) for step in chosen.values()])
        steps = {
            name: dataclasses.replace(step, connection=copy)
            for (name, step), copy in zip(chosen.items(), copies, strict=True)
        }
        with copies[0]:
            # On the run's own sessions, since a secret in a pipe can be read only once.
            check_secrets(steps, mistakes := Mistakes(self._source))
            check_files(steps, mistakes)
            mistakes.raise_any("can't run")
            yield steps

    def _run(
        self, steps: Mapping[str, Table], group: Group, more: Mapping[str, Any], progress: bool
    ) -> tuple[dict[str, Any], dict[str, BaseException]]:
        def run(name: str) -> SyncResult | PushResult:
            step, added = steps[name], dict(more)
            with contextlib.ExitStack() as stack:
                if progress:
                    # Where no bar can move, as in a log, each step leaves a line as it ends.
                    bar = progress_bar(name, keep=not (sys.stderr and sys.stderr.isatty()))
                    added["progress"] = stack.enter_context(bar)
                if isinstance(step, Push):
                    return step.run(**added)
                return step.connection.sync(self._target, **step.arguments | added)

        runs = {name: Step(one.needs, functools.partial(run, name)) for name, one in steps.items()}
        return run_steps(runs, group)


def _parted(steps: Mapping[str, Table]) -> tuple[dict[str, Table], dict[str, Push]]:
    pushes = {name: step for name, step in steps.items() if isinstance(step, Push)}
    return {name: step for name, step in steps.items() if name not in pushes}, pushes
