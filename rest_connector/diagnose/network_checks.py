"""The checks that need no request: the name, the socket and the certificate."""

import ipaddress
import math
from datetime import UTC, datetime

from rest_connector.config import NetworkFields
from rest_connector.diagnose.checklist import Checklist
from rest_connector.errors import ConfigError, setting
from rest_connector.http.cancel import CancelToken
from rest_connector.http.connect import PROXY_HINT, Connector, connect_tcp, look_up
from rest_connector.http.models import Failure
from rest_connector.messages import counted, listed
from rest_connector.secrets.redact import Redactor
from rest_connector.urls import Origin, origin

# Certificates that renew themselves do so about a month ahead.
_DAYS_OF_NOTICE = 21


def check_network(
    checks: Checklist,
    base_url: str,
    network: NetworkFields,
    redactor: Redactor,
    *,
    has_credentials: bool,
) -> bool:
    """Whether requests can go. Through a proxy, the name and the socket are the proxy's."""
    server = origin(base_url)
    connector, cancel = Connector(network, server, None, redactor), CancelToken()
    timeout = network.connect_timeout or math.inf
    stage, proxy = "connect", None
    try:
        proxy = connector.proxy_for(server)
        _, host, port = proxy.server if proxy else server
        called = f"The proxy {host}" if proxy else host
        stage = "dns"
        found = look_up(host, port, timeout, cancel)
        addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
        said = "is an IP address" if addresses == [host] else f"is {listed(addresses, 'and', 3)}"
        checks.note("dns", "ok", f"{called} {said}.")
        stage = "connect"
        connect_tcp(host, port, timeout, cancel).close()
        checks.note("connect", "ok", f"{called} listens on port {port}.")
        stage = "tls"
        if server[0] == "https":
            _check_certificate(checks, connector, server, network.verify_tls)
        elif has_credentials and not _is_this_machine(server[1]):
            said = "The credentials travel unencrypted."
            checks.note("tls", "warning", said, "Start `base_url` with https://.")
        else:
            checks.skip("The URL is plain http.", "tls")
    except ConfigError as error:
        checks.fail(
            stage, error, f"Check {listed(map(setting, error.problems or ['proxy']), 'and')}."
        )
        return False
    except Failure as failure:
        at_proxy = bool(proxy) and (stage != "tls" or failure.kind == "proxy")
        checks.note(
            "connect" if failure.kind in ("proxy", "connect") else stage,
            "failed",
            f"Reaching {'the proxy' if at_proxy else server[1]} {failure.what}.",
            PROXY_HINT if at_proxy else failure.hint or "Check `base_url`.",
        )
        return False
    return True


def _check_certificate(
    checks: Checklist, connector: Connector, server: Origin, verified: bool
) -> None:
    # The ssl module describes only certificates that it has verified.
    from cryptography import x509

    with connector.connect(server, CancelToken()) as secured:
        version, encoded = secured.version(), secured.getpeercert(binary_form=True)
    try:
        certificate = x509.load_der_x509_certificate(encoded)
        issuer, expiry = certificate.issuer.rfc4514_string(), certificate.not_valid_after_utc
    except (ValueError, TypeError, x509.InvalidVersion):
        said = f"{version}, with a certificate whose issuer and expiry can't be read."
        checks.note("tls", "warning", said, "Ask the server's owner for a standard certificate.")
        return
    days = (expiry - datetime.now(UTC)).days
    when = f"expired {expiry:%Y-%m-%d}"
    if days >= 0:
        when = f"expires {expiry:%Y-%m-%d}, in {counted(days, 'day')}"
    detail = f"{version}. Issuer: {issuer}. The certificate {when}."
    if not verified:
        hint = "With `verify_tls=False`, anyone can pose as the server. Set `ca_bundle` instead."
        checks.note("tls", "warning", detail, hint)
    elif days < _DAYS_OF_NOTICE:
        checks.note("tls", "warning", detail, "Unless it is renewed by then, requests will fail.")
    else:
        checks.note("tls", "ok", detail)


def _is_this_machine(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
