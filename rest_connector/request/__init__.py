"""One request and its response."""

from rest_connector.request.response import Response
from rest_connector.request.sending import request

__all__ = ["Response", "request"]
