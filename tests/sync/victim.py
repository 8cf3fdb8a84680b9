"""Runs syncs in processes that are killed. Each is forked from this one, so it starts at once.

A line of input describes a sync, and the step at which its process gets SIGKILL. A step is a
statement sent to the database. The output is the number of steps, or `killed`.
"""

import json
import os
import signal
import sys
import threading

import rest_connector.sync
import rest_connector.sync.destinations.duckdb  # noqa: F401
from rest_connector import Connection
from rest_connector.sync.destinations.database import Database


def run(url, target, arguments, step, delay):
    steps, translating_errors = 0, Database.translating_errors

    def counting(database):
        nonlocal steps
        steps += 1
        if steps == step:
            # From another thread, so that it may also strike in the middle of a statement.
            killer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL))
            killer.start()
            if not delay:
                killer.join()
        return translating_errors(database)

    Database.translating_errors = counting
    Connection(base_url=url, resource_path="/items").sync(target, **arguments)
    while step:
        signal.pause()
    print(steps, flush=True)


if __name__ == "__main__":
    for line in sys.stdin:
        if not (child := os.fork()):
            run(**json.loads(line))
            os._exit(0)
        if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            print("killed" if code == -signal.SIGKILL else "failed", flush=True)
