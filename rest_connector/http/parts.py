"""What the operations of one connection share."""

from dataclasses import dataclass

from rest_connector.config import NetworkFields, PaceFields
from rest_connector.http.auth.static import Credentials
from rest_connector.http.breaker import Breaker
from rest_connector.http.error_messages import ErrorMessages
from rest_connector.http.rate_limit import Throttle
from rest_connector.http.transport import Transport
from rest_connector.secrets.redact import Redactor
from rest_connector.urls import Origin


@dataclass(frozen=True, repr=False)
class Parts:
    home: Origin
    network: NetworkFields
    pace: PaceFields
    redactor: Redactor
    wording: ErrorMessages
    credentials: Credentials
    transport: Transport
    throttle: Throttle
    breaker: Breaker
