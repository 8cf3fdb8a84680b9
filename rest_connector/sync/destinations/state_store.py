"""The tables in the target that hold a sync's state, and the rows of a read under way."""

import json
import struct
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from rest_connector.errors import ConfigError
from rest_connector.sync.destinations.database import OWN_PREFIX, Destination, digest
from rest_connector.table import Batch

FORMAT = 1

_STATE = f"{OWN_PREFIX}_state"
_SIZE = struct.Struct("<Q")
_CODEC = pa.Codec("lz4")


class StateStore:
    """Its changes take part in the caller's transaction."""

    def __init__(self, database: Destination) -> None:
        self._database = database
        self._key = database.folded(database.name)
        self._state = database.beside(_STATE)
        self._stage_name = f"{OWN_PREFIX}_stage_{digest(self._key)[:16]}"
        self._stage = database.beside(self._stage_name)

    def create(self) -> None:
        """In a transaction of its own."""
        with self._database.creating():
            if not self._database.columns(_STATE):
                self._database.run(
                    f"CREATE TABLE {self._state} "
                    "(table_name TEXT PRIMARY KEY, format INTEGER NOT NULL, state TEXT NOT NULL)"
                )

    def read(self) -> dict[str, Any] | None:
        database = self._database
        sql = f"SELECT format, state FROM {self._state} WHERE table_name = $1"
        if not database.columns(_STATE) or not (found := database.rows(sql, self._key)):
            return None
        [(version, state)] = found
        if not isinstance(version, int) or version > FORMAT:
            raise ConfigError(
                f"The sync state of {database.name} has format {version}, from a newer version of "
                f"rest-connector; this one reads format {FORMAT}. Upgrade it."
            )
        try:
            return dict(json.loads(state))
        except (ValueError, TypeError):
            raise self.damaged() from None

    def write(self, state: Any) -> None:
        values = self._key, FORMAT, json.dumps(state)
        update = f"UPDATE {self._state} SET format = $2, state = $3 WHERE table_name = $1"
        if not self._database.run(update, *values):
            self._database.run(f"INSERT INTO {self._state} VALUES ($1, $2, $3)", *values)

    def damaged(self) -> ConfigError:
        return ConfigError(
            f"The sync state of {self._database.name} is damaged. "
            f"Delete its row from {_STATE} to start over."
        )

    def cut_stage(self, count: int) -> bool:
        """Keeps the first `count` batches, and tells whether they are all there."""
        database = self._database
        if not count:
            self.drop_stage()
            key = ", PRIMARY KEY (batch, piece)" if database.needs_indexes else ""
            database.run(
                f"CREATE TABLE {self._stage} "
                f"(batch BIGINT, piece BIGINT, content {database.blob_type}{key})"
            )
            return True
        if not database.columns(self._stage_name):
            return False
        database.run(f"DELETE FROM {self._stage} WHERE batch >= $1", count)
        return database.rows(f"SELECT count(*) FROM {self._stage} WHERE piece = 0") == [(count,)]

    def drop_stage(self) -> None:
        self._database.run(f"DROP TABLE IF EXISTS {self._stage}")

    def stage(self, number: int, batch: Batch) -> None:
        plain = batch.to_bytes()
        content = _SIZE.pack(len(plain)) + _CODEC.compress(plain, asbytes=True)
        size = self._database.piece_size
        pieces = [content[at : at + size] for at in range(0, len(content), size)]
        rows = {"batch": [number] * len(pieces), "piece": range(len(pieces)), "content": pieces}
        self._database.insert(self._stage, pa.table(rows))

    def staged(self, count: int) -> Iterator[Batch]:
        sql = f"SELECT piece, content FROM {self._stage} WHERE batch = $1"
        for number in range(count):
            content = b"".join(piece for _, piece in sorted(self._database.rows(sql, number)))
            try:
                [size] = _SIZE.unpack_from(content)
                batch = Batch.from_bytes(_CODEC.decompress(content[_SIZE.size :], size))
            except (struct.error, OSError, ValueError, MemoryError):
                raise ConfigError(
                    f"The stored pages of {self._database.name} are damaged. Run the sync again."
                ) from None
            yield batch
