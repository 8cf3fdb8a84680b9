"""One push, from its arguments to its result."""

import contextlib
from collections.abc import Iterator
from typing import Any

from rest_connector.config import Settings
from rest_connector.delete_limit import check_max_delete
from rest_connector.errors import ConfigError, RestConnectorError, WriteError
from rest_connector.http.session import Session
from rest_connector.messages import nearest
from rest_connector.progress import OnProgress, Progress
from rest_connector.push.arguments import REMOTE_ID, PushArguments, placeholders
from rest_connector.push.lookup import Lookup
from rest_connector.push.plan import Plan
from rest_connector.push.result import PushResult, Report, describe
from rest_connector.push.rows import Rows
from rest_connector.push.send import Pusher
from rest_connector.push.sending import Route
from rest_connector.push.state import CREATE, DELETE, UPDATE, PushState, open_state
from rest_connector.session_pool import session_beside
from rest_connector.sync.state import LastRun, now
from rest_connector.write.outcomes import restate
from rest_connector.write.prepare import has_column
from rest_connector.write.run import ENDED_AS, AuthErrorMidway, ConfigErrorMidway

_WITHOUT_VALUES = ("max_delete", "state")


def push(
    arguments: PushArguments,
    session: Session,
    rows: Any,
    *,
    dry_run: bool = False,
    progress: OnProgress | None = None,
) -> PushResult:
    run = _Push(arguments, session, dry_run, progress)
    try:
        with run.closing:
            opened = open_state(arguments.state, arguments.name, writing=not dry_run)
            state = run.closing.enter_context(opened)
            with contextlib.nullcontext() if dry_run else run.recorded(state):
                # The history has the run as failed, whether or not that raises.
                run.failure = failure = run.finish(state, rows)
    except RestConnectorError as error:
        run.scrub(error)
        raise
    if failure and arguments.raising and not dry_run:
        raise failure
    assert run.result is not None
    return run.result


class _Push:
    def __init__(
        self, arguments: PushArguments, session: Session, dry_run: bool, progress: OnProgress | None
    ) -> None:
        self._arguments, self._dry_run, self._progress = arguments, dry_run, progress
        self._sessions, self._size = [session], 0
        self._record = LastRun("push", now(), kind="push")
        self.closing = contextlib.ExitStack()
        self.result: PushResult | None = None
        self.failure: BaseException | None = None

    @contextlib.contextmanager
    def recorded(self, state: PushState) -> Iterator[None]:
        """Keeps the run's row in the history."""
        assert state.database is not None
        state.database.mask_with(self._sessions[0].redactor)
        record = self._record
        try:
            yield
        except BaseException as error:
            self.failure = error
            raise
        finally:
            record.ended, record.read = now(), self._size
            record.outcome = "failed" if self.failure else "complete"
            if result := self.result:
                record.inserted, record.updated = result.created, result.updated
                record.deleted, record.unchanged = result.deleted, result.unchanged
            if isinstance(self.failure, ConfigError) and self.failure.kind in _WITHOUT_VALUES:
                record.error = str(self.failure)
            elif self.failure:
                # An error's text may quote a row, and the state holds no values.
                record.error = f"{type(self.failure).__name__}{f': {result}' if result else ''}"
            with contextlib.suppress(*([RestConnectorError] if self.failure else [])):
                state.write_run(record)

    def finish(self, state: PushState, given: Any) -> WriteError | None:
        """Sets `result`, and gives the error for the first row that failed."""
        arguments, create = self._arguments, self._arguments.create
        place = create.endpoint.base_url, create.endpoint.resource_path
        state.claim(*place, arguments.key, writing=False)
        uploads = create.sending.request_format == "multipart"
        rows = Rows(given, arguments.key, self.closing, uploads=uploads)
        self._size = rows.size
        if not self._dry_run:
            # Only now, since a cursor that gives the rows may block writes to the same SQLite file.
            state.write_run(self._record)
            state.claim(*place, arguments.key)
        routes, lookup = self._routes(rows)
        plan = Plan(rows, state, self.closing)
        self._check_changed_keys(plan, routes.get(DELETE))
        gone = plan.gone if arguments.delete else 0
        check_max_delete(arguments.max_delete, gone, plan.known, f"the push {state.name}")

        def new_report() -> Report:
            return Report(
                arguments.key, rows.size, plan.unchanged, plan.creates + plan.updates + gone
            )

        def on_progress() -> None:
            if self._progress is not None:
                self._progress(Progress(report.decided, report.due))

        # Encoding is the check, so a dry run comes before any request.
        report = new_report()
        parts = routes, lookup, plan, state
        Pusher(*parts, report, on_progress, dry_run=True, shown=self._dry_run).run()
        if self._dry_run:
            self.result = PushResult(report, dry_run=True)
            return None
        report = new_report()
        pusher = Pusher(*parts, report, on_progress, dry_run=False)
        try:
            plan.clear_rejections()
            on_progress()
            pusher.run()
            on_progress()
        except BaseException as error:
            self.result = result = PushResult(report, dry_run=False)
            if not isinstance(error, RestConnectorError):
                # Ctrl-C stays Ctrl-C, so that no handler of ordinary errors swallows it.
                vars(error)["result"] = result
                error.add_note(f"Rows so far: {result}.")
                raise
            kind: type[WriteError] = (
                ConfigErrorMidway if isinstance(error, ConfigError) else WriteError
            )
            stopped = restate(error, kind, after=f"\nRows so far: {result}.")
            stopped.result = result
            raise stopped from error.__cause__
        self.result = result = PushResult(report, dry_run=False)
        if report.first_failure is None:
            return None
        change, outcome, cause = report.first_failure
        kind = AuthErrorMidway if pusher.refused_credentials else WriteError
        after = f"\nRows: {result}."
        if pusher.refused_credentials:
            after += " The push stopped, since its credentials were refused."
        failure = restate(cause, kind, f"{describe(change)} {ENDED_AS[outcome]}. ", after)
        failure.result = result
        self.scrub(failure)
        return failure

    def scrub(self, error: RestConnectorError) -> None:
        for session in self._sessions:
            session.redactor.scrub(error)

    def _check_changed_keys(self, plan: Plan, delete: Route | None) -> None:
        """Such a record could be created again, or deleted by its old key once it is written."""
        lookup = self._arguments.lookup
        if not (lookup and self._arguments.remote_id) and plan.has_retyped_key():
            raise ConfigError(
                "A key that was pushed as a number is now text, or the reverse.",
                hint="Give the key its earlier type, or set `lookup` and `remote_id`.",
                kind="state",
            )
        if delete and not (lookup or delete.needs_id) and plan.has_recased_key():
            raise ConfigError(
                "A new key differs only in letter case from one that is gone, so the delete may "
                "remove the new row's record.",
                hint="Set `lookup`. If the API tells the two apart, push once without `delete`.",
                kind="state",
            )

    def _routes(self, rows: Rows) -> tuple[dict[str, Route], Lookup | None]:
        arguments = self._arguments
        kinds = {CREATE: arguments.create, UPDATE: arguments.update, DELETE: arguments.delete}
        routes = {
            action: Route(action, settings, self._session_for(settings), arguments, rows.names)
            for action, settings in kinds.items()
            if settings
        }
        for kind, settings in (kinds | {"lookup": arguments.lookup}).items():
            for name in placeholders(settings) if settings and rows.size else ():
                is_id = name == REMOTE_ID and kind in (UPDATE, DELETE)
                if not has_column(rows.names, name) and not (is_id and arguments.remote_id):
                    hint = "Set `remote_id` to where a create's result has the id." if is_id else ""
                    raise ConfigError(
                        f"Nothing fills {{{{{name}}}}} in the {kind}.",
                        hint=hint or nearest(name, rows.names).strip(),
                    )
        found = arguments.lookup
        return routes, Lookup(arguments, found, self._session_for(found)) if found else None

    def _session_for(self, settings: Settings) -> Session:
        session = session_beside(self._sessions[0], self._arguments.create, settings, self.closing)
        self._sessions.append(session)
        return session
