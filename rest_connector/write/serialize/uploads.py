"""The files that multipart rows name."""

import os
from collections.abc import Sequence
from pathlib import Path

from rest_connector.errors import ConfigError
from rest_connector.write.serialize import Record, Unsendable, Upload


def check(records: Sequence[Record]) -> None:
    for row, fields in enumerate(records):
        for column, value in fields:
            path = value.content if isinstance(value, Upload) else None
            if isinstance(path, Path) and not (os.path.isfile(path) and os.access(path, os.R_OK)):
                raise Unsendable(f"names {str(path)!r}, which is no readable file", row, column)


def read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ConfigError(f"The file {str(path)!r} can't be read: {error.strerror}.") from None
