"""The JSON bodies that the page sends."""

from typing import Literal

import msgspec

MOST_ROW_BYTES = 2 * 1024**2
TOO_MANY_ROWS = "The page takes up to 2 MiB of rows. For more, use rest-connector write --dry-run."


class Rows(msgspec.Struct):
    """Pasted or uploaded. `name` is for messages; `content` comes in base64.

    The rest says how the rows of a write are read, as the flags of `write` do.
    """

    name: str
    content: bytes
    sheet: str | None = None
    dtypes: list[tuple[str, str]] = []
    parsing: dict[str, object] = {}


class Form(msgspec.Struct, kw_only=True):
    """The editor as it stands.

    `saved` names the connection that it was opened from, and `curl` is the line that filled it.
    Either may hold the secrets that `fields` has only markers for.
    """

    fields: dict[str, object]
    saved: str | None = None
    curl: str | None = None
    mode: Literal["read", "write"] | None = None
    rows: Rows | None = None


class Save(Form, kw_only=True):
    """Without a `revision`, changes that were saved elsewhere meanwhile are overwritten."""

    name: str
    revision: str | None = None


class Download(Form, kw_only=True):
    format: Literal["csv", "parquet", "xlsx"]


class Curl(msgspec.Struct):
    line: str


class Named(msgspec.Struct):
    name: str
