"""Runs steps side by side, each after those that it needs. It knows nothing of what they do."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, NamedTuple

from rest_connector.background import started
from rest_connector.http.group import Group

# Each holds a database connection and some pages.
MOST_AT_ONCE = 16


class Step(NamedTuple):
    needs: tuple[str, ...]
    run: Callable[[], Any]


def run_steps(
    steps: Mapping[str, Step], group: Group
) -> tuple[dict[str, Any], dict[str, BaseException]]:
    """The results and the errors, in the order of `steps`. A step in neither was skipped.

    A need that isn't among `steps` counts as met.
    """
    waiting = dict(steps)
    running: dict[Future[Any], str] = {}
    results: dict[str, Any] = {}
    errors: dict[str, BaseException] = {}

    def run(name: str, step: Step) -> Any:
        # A log's %(threadName)s then tells whose warning it is.
        threading.current_thread().name = name
        with group.joined():
            return step.run()

    try:
        while True:
            for name, step in list(waiting.items()):
                is_ready = all(need in results or need not in steps for need in step.needs)
                if is_ready and len(running) < MOST_AT_ONCE:
                    running[started(run, name, waiting.pop(name))] = name
            if not running:
                break
            # In steps, since Ctrl-C doesn't end a wait on Windows.
            for future in wait(running, 0.2, FIRST_COMPLETED).done:
                name = running.pop(future)
                if (error := future.exception()) is None:
                    results[name] = future.result()
                elif isinstance(error, KeyboardInterrupt):
                    raise error
                else:
                    errors[name] = error
    except BaseException:
        group.stop()
        wait(running)
        raise
    return (
        {name: results[name] for name in steps if name in results},
        {name: errors[name] for name in steps if name in errors},
    )
