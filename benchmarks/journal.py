"""The CPU time that a journal adds to a write in batches of 1,000."""

import gc
import tempfile
import time

import pandas as pd

from rest_connector import Connection

_ROWS, _DISTINCT_ROWS = 2_000_000, 100_000


def cpu_seconds(base: str) -> tuple[float, float]:
    """With a journal and without, from a DataFrame."""
    params = {"rows": _DISTINCT_ROWS, "size": 1000}
    source = Connection(base_url=base, resource_path="json", query_params=params)
    batches = {"method": "POST", "send_mode": "batch", "batch_size": 1000}
    target = Connection(base_url=base, resource_path="sink", **batches)
    frame = pd.concat([source.read()] * (_ROWS // _DISTINCT_ROWS), ignore_index=True)
    target.write(frame.head())  # Loads the modules.

    def timed(journal: str | None) -> float:
        gc.collect()
        start = time.process_time()
        result = target.write(frame, journal=journal)
        seconds = time.process_time() - start
        if result.accepted != _ROWS:
            raise SystemExit(f"The write sent {result.accepted:,} rows, not {_ROWS:,}")
        return seconds

    with tempfile.TemporaryDirectory() as folder:
        return timed(f"{folder}/x.journal"), timed(None)
