"""One request and its response."""

from rest_connector.request.response import Response
from rest_connector.request.send import request

__all__ = ["Response", "request"]
