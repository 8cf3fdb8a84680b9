"""TLS: which authorities to trust, which certificate to show, and why a handshake failed."""

import contextlib
import os
import ssl
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rest_connector.config import NetworkFields
from rest_connector.errors import ConfigError, marked
from rest_connector.http.models import Failure

_PEM_START = "-----BEGIN"
_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_WANTS_CERTIFICATE = ("CERTIFICATE", "UNKNOWN_CA", "HANDSHAKE_FAILURE", "ACCESS_DENIED")
_WRONG_NAME = "Use the name that the certificate was issued for in `base_url`."
# By OpenSSL's code for the reason why it wasn't trusted.
_CERTIFICATE_HINTS = {
    9: "Check this machine's clock.",
    10: "The server needs a new certificate, unless this machine's clock is wrong.",
    62: _WRONG_NAME,
    64: _WRONG_NAME,
}


def make_context(network: NetworkFields, *, public: bool, identify: bool) -> ssl.SSLContext:
    """`public` trusts the usual authorities beside ca_bundle. `identify` shows client_cert."""
    from requests.utils import DEFAULT_CA_BUNDLE_PATH
    from urllib3.util import create_urllib3_context

    required = ssl.CERT_REQUIRED if network.verify_tls else ssl.CERT_NONE
    context = create_urllib3_context(cert_reqs=required)
    if network.verify_tls and not context.check_hostname:
        detail = "A server's name can't be verified while pyOpenSSL is injected into urllib3."
        hint = "Call urllib3.contrib.pyopenssl.extract_from_urllib3() first."
        raise ConfigError(detail, hint=hint)
    if network.verify_tls and network.ca_bundle:
        _load_authorities(context, network.ca_bundle, "ca_bundle")
    if network.verify_tls and (public or not network.ca_bundle):
        if variable := next((name for name in _CA_VARIABLES if os.environ.get(name)), None):
            _load_authorities(context, os.environ[variable], variable)
        else:
            context.load_default_certs()
            context.load_verify_locations(DEFAULT_CA_BUNDLE_PATH)
    if identify and network.client_cert:
        _load_client_certificate(context, network.client_cert, network.client_key)
    return context


def tls_failure(error: ssl.SSLError) -> Failure | None:
    """The failure of a handshake that won't go better next time, if the error is one."""
    reason = getattr(error, "reason", None) or ""
    words = reason.lower().replace("_", " ")
    if isinstance(error, ssl.SSLCertVerificationError):
        problem = (getattr(error, "verify_message", None) or str(error)).rstrip(".")
        what = f"failed: the server's TLS certificate isn't trusted ({problem})"
        usual = "If a private authority issued it, set `ca_bundle`."
        hint = _CERTIFICATE_HINTS.get(getattr(error, "verify_code", 0), usual)
        hint += " `verify_tls=False` skips the check."
    elif refuses_client(error):
        what = f"failed: the server refused the TLS handshake ({words})"
        hint = "If it wants a client certificate, check `client_cert` and `client_key`."
    elif any(word in reason for word in ("VERSION", "PROTOCOL", "RECORD_LAYER", "TOO_LONG")):
        what = f"failed: the server doesn't speak TLS 1.2 or newer ({words})"
        hint = "Check the port, and whether `base_url` should start with http://."
    else:
        return None
    return Failure("tls", what, hint, lasting=True)


def refuses_client(error: ssl.SSLError) -> bool:
    reason = getattr(error, "reason", None) or ""
    return "ALERT" in reason and any(word in reason for word in _WANTS_CERTIFICATE)


def _load_authorities(context: ssl.SSLContext, bundle: str, name: str) -> None:
    try:
        if _PEM_START in bundle:
            context.load_verify_locations(cadata=pem_text(bundle))
        elif (path := Path(bundle).expanduser()).is_dir():
            context.load_verify_locations(capath=path)
        else:
            context.load_verify_locations(_existing_path(bundle, name))
    except (OSError, ValueError):
        raise ConfigError.of_field(name, "holds no certificate in PEM form") from None


def _load_client_certificate(context: ssl.SSLContext, certificate: str, key: str | None) -> None:
    def no_prompt() -> str:
        hint = "Give the key without a passphrase."
        raise ConfigError.of_field("client_key", "is encrypted", hint)

    with contextlib.ExitStack() as files:
        certificate_file = files.enter_context(_as_file(certificate, "client_cert"))
        key_file = files.enter_context(_as_file(key, "client_key")) if key else None
        try:
            context.load_cert_chain(certificate_file, key_file, no_prompt)
        except OSError:
            problem = marked("and `client_key` must be a certificate and its own key, in PEM form")
            raise ConfigError.of_field("client_cert", problem) from None


@contextlib.contextmanager
def _as_file(value: str, name: str) -> Iterator[str]:
    """OpenSSL takes keys only from files. Where it can, this one never touches a disk."""
    if _PEM_START not in value:
        yield _existing_path(value, name)
    elif hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd"):
        with open(os.memfd_create(name), "w") as file:
            file.write(pem_text(value))
            file.flush()
            yield f"/proc/self/fd/{file.fileno()}"
    else:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, name)).write_text(pem_text(value))
            yield str(path)


def pem_text(value: str) -> str:
    """PEM as it is pasted: indented, with comments, or on one line with \\n for its breaks."""
    lines = value.encode("ascii", "ignore").decode().replace("\\n", "\n").splitlines()
    return "".join(f"{line.strip()}\n" for line in lines)


def _existing_path(value: str, name: str) -> str:
    path = os.path.expanduser(value)
    if not os.path.isfile(path):
        # A key that lost its first line isn't to be quoted as if it were a path.
        shown = "" if name == "client_key" else f": {path[:200]}"
        raise ConfigError.of_field(name, f"is neither PEM text nor a file that exists{shown}")
    return path
