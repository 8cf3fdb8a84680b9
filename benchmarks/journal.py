"""The CPU time that a journal adds to a write in batches of 1,000."""

import gc
import tempfile
import time

import pandas as pd

from rest_connector import Connection

_DISTINCT_ROWS = 100_000


def cpu_seconds(base: str, rows: int = 2_000_000, *, lazy: bool = False) -> tuple[float, float]:
    """With a journal and without, from a DataFrame or from lazy chunks of 1,000 rows."""
    params = {"rows": _DISTINCT_ROWS, "size": 1000}
    source = Connection(base_url=base, resource_path="json", query_params=params)
    batches = {"method": "POST", "send_mode": "batch", "batch_size": 1000}
    target = Connection(base_url=base, resource_path="sink", **batches)
    chunks = list(source.read_chunks()) if lazy else [source.read()]
    target.write(chunks[0].head())  # Loads the modules.
    chunks *= rows // _DISTINCT_ROWS
    frame = None if lazy else pd.concat(chunks, ignore_index=True)

    def timed(journal: str | None) -> float:
        gc.collect()
        start = time.process_time()
        result = target.write(iter(chunks) if lazy else frame, journal=journal)
        seconds = time.process_time() - start
        if result.accepted != rows:
            raise SystemExit(f"The write sent {result.accepted:,} rows, not {rows:,}")
        return seconds

    with tempfile.TemporaryDirectory() as folder:
        return timed(f"{folder}/x.journal"), timed(None)
