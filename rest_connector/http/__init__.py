"""The network: auth, retries, limits, redirects and TLS behind one `send`."""

from rest_connector.http.models import Headers, HttpRequest, HttpResponse
from rest_connector.http.operation import Operation, Sender
from rest_connector.http.session import Session

__all__ = ["Headers", "HttpRequest", "HttpResponse", "Operation", "Sender", "Session"]
