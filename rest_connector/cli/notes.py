"""Everything that isn't data goes to stderr: notes, the package's log, and progress."""

import contextlib
import logging
import sys
from collections.abc import Iterator

from rest_connector.messages import printable
from rest_connector.progress import OnProgress, Progress


def note(text: str) -> None:
    """Writes lines to stderr, with control characters spelled out."""
    sys.stderr.write("".join(f"{printable(line)}\n" for line in text.split("\n")))
    sys.stderr.flush()


class _LogNotes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        with contextlib.suppress(OSError):
            note(prefix + record.getMessage())


@contextlib.contextmanager
def showing_log(verbose: bool) -> Iterator[None]:
    """Warnings, such as long waits, always show. `verbose` adds each request and decision."""
    logger, handler = logging.getLogger("rest_connector"), _LogNotes()
    level = logger.level
    logger.setLevel(logging.DEBUG if verbose else logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextlib.contextmanager
def showing_progress(doing: str) -> Iterator[OnProgress | None]:
    """Gives an operation's `progress` argument: a line that later vanishes, on a terminal only."""
    if not sys.stderr.isatty():
        yield None
        return

    from rich import filesize, progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=24),
        progress.TextColumn("{task.fields[count]}", markup=False),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task(doing, total=None, count="")

    def show(state: Progress) -> None:
        numbers = [state.done] if state.total is None else [state.done, state.total]
        if state.unit == "bytes":
            count = " of ".join(map(filesize.decimal, numbers))
        else:
            count = " of ".join(f"{number:,}" for number in numbers) + f" {state.unit}"
        bar.update(task, completed=state.done, total=state.total, count=count)

    with bar:
        yield show
