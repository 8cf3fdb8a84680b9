"""Reads any REST API into complete, exact tables, and writes rows back once."""

import importlib
from typing import TYPE_CHECKING, Any

from rest_connector.errors import (
    AuthError,
    ConfigError,
    IncompleteReadError,
    ParseError,
    PipelineError,
    RequestError,
    RestConnectorError,
    WriteError,
)
from rest_connector.progress import Progress
from rest_connector.version import VERSION as __version__

if TYPE_CHECKING:
    from rest_connector.connection import Connection
    from rest_connector.diagnose import TestReport
    from rest_connector.files.parents import read_parents
    from rest_connector.files.read import read_rows
    from rest_connector.pipeline import Pipeline, RunResult
    from rest_connector.push import PushResult
    from rest_connector.push.status import forget_push, push_status, settle_push
    from rest_connector.request import Response
    from rest_connector.sync import SyncResult
    from rest_connector.write import WriteResult

__all__ = [
    "AuthError",
    "ConfigError",
    "Connection",
    "IncompleteReadError",
    "ParseError",
    "Pipeline",
    "PipelineError",
    "Progress",
    "PushResult",
    "RequestError",
    "Response",
    "RestConnectorError",
    "RunResult",
    "SyncResult",
    "TestReport",
    "WriteError",
    "WriteResult",
    "__version__",
    "forget_push",
    "push_status",
    "read_parents",
    "read_rows",
    "settle_push",
]

# Imported on first use, so that the command line starts without pandas and pyarrow.
_LAZY = {
    "Connection": "connection",
    "Pipeline": "pipeline",
    "PushResult": "push",
    "Response": "request",
    "RunResult": "pipeline",
    "SyncResult": "sync",
    "TestReport": "diagnose",
    "WriteResult": "write",
    "read_parents": "files.parents",
    "read_rows": "files.read",
    **dict.fromkeys(("forget_push", "push_status", "settle_push"), "push.status"),
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return __all__
