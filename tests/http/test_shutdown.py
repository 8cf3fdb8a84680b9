"""Python exits although an iterator is open and a frozen thread holds a lock."""

import subprocess
import sys

import pytest

# Once Python shuts down, any lock that the read made may belong to a frozen thread.
SCRIPT = """
import os, sys, threading
import rest_connector.read
from rest_connector import Connection

class Watched:
    def __init__(self, lock):
        self.lock = lock
    def acquire(self, *arguments, is_finalizing=sys.is_finalizing, leave=os._exit, **options):
        if is_finalizing():
            leave(9)
        return self.lock.acquire(*arguments, **options)
    __enter__ = acquire
    def __exit__(self, *exception):
        self.lock.release()
    def __getattr__(self, name):
        return getattr(self.lock, name)

def chunks(write=os.write):
    try:
        with Connection(base_url=sys.argv[1], pagination="page") as connection:
            yield from connection.read_chunks(progress=sys.argv[2] == "bar")
    finally:
        write(1, b"closed")

Lock, RLock = threading.Lock, threading.RLock
threading.Lock, threading.RLock = lambda: Watched(Lock()), lambda: Watched(RLock())
# Python clears sys itself, whatever the frozen threads refer to.
sys.open_iterator = chunks()
next(sys.open_iterator), next(sys.open_iterator)
"""


@pytest.mark.parametrize("progress", ["none", "bar"])
def test_no_cleanup_waits_for_a_lock_at_exit(serve, progress):
    api = serve(lambda call: [{"id": call.integer("page", 1)}])
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, api.url, progress], capture_output=True, timeout=40
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"closed", b"")
