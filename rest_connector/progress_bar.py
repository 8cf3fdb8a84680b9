"""The `progress` argument of an operation, and the bar that True asks for."""

from __future__ import annotations

import atexit
import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, Self

from rest_connector.errors import ConfigError
from rest_connector.progress import OnProgress, Progress

if TYPE_CHECKING:
    import rich.progress
    import rich.table

_SECONDS_BETWEEN_DRAWS = 0.2


class Reporter:
    """Checks `progress` at once. Inside `with`, a call goes to the function or to a bar."""

    def __init__(self, progress: OnProgress | bool | None, doing: str) -> None:
        if not (progress is None or isinstance(progress, bool) or callable(progress)):
            raise ConfigError("progress must be True, False or a function that takes a Progress.")
        self._report = progress if callable(progress) else None
        self._wants_bar, self._doing = progress is True, doing
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        if self._wants_bar:
            self._report = self._stack.enter_context(progress_bar(self._doing, keep=True))
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def __call__(self, state: Progress) -> None:
        if self._report is not None:
            self._report(state)


@contextlib.contextmanager
def progress_bar(doing: str, *, keep: bool) -> Iterator[OnProgress]:
    """A bar on stderr, which moves on a terminal or in a notebook. `keep` leaves its last state."""
    from rich.console import Console

    in_notebook = Console().is_jupyter
    on_terminal = not in_notebook and sys.stderr is not None and sys.stderr.isatty()
    display = _terminal.showing() if on_terminal else contextlib.nullcontext(_new_bars(plain=True))
    with display as bars:
        task = bars.add_task(doing, total=None, count="")
        next_draw, widest = 0.0, 0

        def row() -> rich.table.Table:
            return bars.make_tasks_table(one for one in bars.tasks if one.id == task)

        def draw(end: str) -> None:
            nonlocal next_draw, widest
            next_draw = time.monotonic() + _SECONDS_BETWEEN_DRAWS
            with bars.console.capture() as captured:
                bars.console.print(row())
            line = captured.get().rstrip()
            widest = max(widest, len(line))
            # A notebook knows the carriage return, but no cursor moves.
            _write(f"\r{line:{widest}}{end}" if in_notebook else line + end)

        def show(state: Progress) -> None:
            bars.update(task, completed=state.done, total=state.total, count=_count(state))
            if in_notebook and time.monotonic() >= next_draw:
                draw("")

        try:
            if in_notebook:
                draw("")
            yield show
        finally:
            # While Python shuts down, a frozen thread may hold one of rich's locks.
            if not sys.is_finalizing():
                if keep and on_terminal:
                    bars.console.print(row())
                elif keep:
                    draw("\n")
                elif on_terminal:
                    # A quick operation ends before the display's next redraw.
                    bars.refresh()
                bars.remove_task(task)


class _Terminal:
    """Operations that overlap share one display, since each would draw over the other."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._users = 0

    @contextlib.contextmanager
    def showing(self) -> Iterator[rich.progress.Progress]:
        with self._lock:
            if not self._users:
                self._bars = _new_bars()
                self._bars.start()
                # An iterator that is left open would leave the cursor hidden.
                atexit.register(self._bars.stop)
            self._users += 1
        try:
            yield self._bars
        finally:
            if not sys.is_finalizing():
                with self._lock:
                    self._users -= 1
                    if not self._users:
                        atexit.unregister(self._bars.stop)
                        self._bars.stop()


_terminal = _Terminal()


def _new_bars(*, plain: bool = False) -> rich.progress.Progress:
    from rich import progress
    from rich.console import Console

    # Rich's own notebook display needs ipywidgets, and colour codes would upset the redrawing.
    colours: Literal["auto"] | None = None if plain else "auto"
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=24),
        progress.TextColumn("{task.fields[count]}", markup=False),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True, soft_wrap=True, force_jupyter=False, color_system=colours),
        transient=True,
        redirect_stdout=False,
    )


def _count(state: Progress) -> str:
    from rich import filesize

    numbers = [state.done] if state.total is None else [state.done, state.total]
    if state.unit == "bytes":
        return " of ".join(map(filesize.decimal, numbers))
    return " of ".join(f"{number:,}" for number in numbers) + f" {state.unit}"


def _write(text: str) -> None:
    """A bar that can't be shown mustn't fail a write whose rows are sent."""
    if sys.stderr is not None:
        with contextlib.suppress(OSError, ValueError):
            sys.stderr.write(text)
            sys.stderr.flush()
