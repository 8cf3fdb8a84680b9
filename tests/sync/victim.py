"""Runs syncs in processes that are killed. Each is forked from this one, so it starts at once.

A line of input describes a sync, pipeline or push, and the step at which it gets SIGKILL.
A step is a statement sent to the database. The output is `killed`, or else the number of steps.
"""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
import threading

import rest_connector.push
import rest_connector.sync
import rest_connector.sync.destinations.duckdb  # noqa: F401
from rest_connector import Connection, Pipeline
from rest_connector.sync.destinations.database import Database


@contextlib.contextmanager
def started():
    """Gives a function that takes the arguments of `run`, and returns the output."""
    command = [sys.executable, __file__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as own:

        def ask(**order):
            print(json.dumps(order), file=own.stdin, flush=True)
            return own.stdout.readline().strip()

        yield ask


def run(step=0, delay=0, pipeline=None, push=None, url=None, target=None, arguments=None):
    steps, translating_errors = itertools.count(1), Database.translating_errors
    # From another thread, so that it may also strike in the middle of a statement.
    killer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL))

    def counting(database):
        if next(steps) == step:
            killer.start()
            if not delay:
                killer.join()
        return translating_errors(database)

    Database.translating_errors = counting
    if pipeline:
        Pipeline(pipeline).run()
    elif push:
        Connection(**push).push(**arguments)
    else:
        Connection(base_url=url, resource_path="/items").sync(target, **arguments)
    if killer.is_alive():
        killer.join()
    print(next(steps) - 1, flush=True)


if __name__ == "__main__":
    for line in sys.stdin:
        if not (child := os.fork()):
            run(**json.loads(line))
            os._exit(0)
        if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            print("killed" if code == -signal.SIGKILL else "failed", flush=True)
