"""The network: sign-in, retries, limits, redirects and TLS behind one `send`."""

from rest_connector.http.failures import failure_kind
from rest_connector.http.models import Headers, Request, Response
from rest_connector.http.operation import Operation
from rest_connector.http.session import Client

__all__ = ["Client", "Headers", "Operation", "Request", "Response", "failure_kind"]
