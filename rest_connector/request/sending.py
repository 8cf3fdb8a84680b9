"""Sends one request."""

import contextlib
import time
from typing import Any

from rest_connector.config import Settings
from rest_connector.http import Client
from rest_connector.request.response import Response
from rest_connector.request.send import Call, composed

_CONDITIONS = {"if-none-match", "if-modified-since"}


def request(
    settings: Settings, client: Client, method: str | None, path: str | None, **arguments: Any
) -> Response:
    with client.operation() as operation:
        asked = composed(settings, client, Call(method, path, **arguments))
        conditional = not _CONDITIONS.isdisjoint(map(str.lower, asked.headers))
        started = time.monotonic()
        with contextlib.closing(operation.send(asked)) as answer:
            if not (conditional and answer.status == 304):
                operation.check(answer)
            return Response(answer, time.monotonic() - started, settings.parsing, client.redactor)
