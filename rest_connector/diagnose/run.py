"""One test, stage by stage, with the checks that come before any request."""

import contextlib
import ipaddress
import math
from datetime import UTC, datetime
from typing import Any, cast

from rest_connector.config import FIELDS, Settings
from rest_connector.config.read_arguments import ARGUMENTS, COLUMN_ARGUMENTS
from rest_connector.diagnose.checklist import Checklist
from rest_connector.diagnose.posts import IF_IT_READS, SingleResponse, is_undecided_post, may_create
from rest_connector.diagnose.read_checks import check_read, check_unsent
from rest_connector.diagnose.report import TestReport
from rest_connector.diagnose.write_checks import check_by_head, check_write
from rest_connector.errors import ConfigError, RestConnectorError, setting
from rest_connector.http import Session
from rest_connector.http.cancel import CancelToken
from rest_connector.http.connect import PROXY_HINT, Connector, connect_tcp, look_up
from rest_connector.http.endpoint import RESERVED
from rest_connector.http.group import group_cancel_token
from rest_connector.http.models import Failure
from rest_connector.messages import counted, listed
from rest_connector.read import ReadArguments, Reader
from rest_connector.read.arguments import ReadOptions, table_rows
from rest_connector.read.discovery.cache import ResponseCache
from rest_connector.read.discovery.first_page import MUTATION, overrides_method
from rest_connector.read.discovery.prober import Prober
from rest_connector.read.positions import find_position, position_placeholder
from rest_connector.read.window_arguments import trial_window
from rest_connector.read.window_bounds import PLACEHOLDERS, Window
from rest_connector.templates import names_in
from rest_connector.urls import Origin, origin

_WRITING = "This is a test of writing."
_READ_CHECKS = ("format", "records", "paging")
# Certificates that renew themselves do so about a month ahead.
_DAYS_OF_NOTICE = 21


def diagnose(
    settings: Settings,
    session: Session,
    *,
    mode: str | None = None,
    rows: Any = None,
    given: ReadArguments | None = None,
) -> TestReport:
    """Raises only for a wrong argument. In a read, the first of `rows` fills {{column}}.

    `given` has the arguments of the read: its first window is tried, and its preview shaped.
    """
    given = given or {}
    for name in given.keys() - ARGUMENTS.keys():
        raise ConfigError(f"test() takes mode, rows, {listed(ARGUMENTS, 'and', 20)}, not {name}.")
    reads = is_read(settings, mode, rows)
    checks, report = Checklist(session.redactor, settings.auth), TestReport([])
    endpoint = settings.endpoint
    unfilled = _columns(settings, rows) if reads and rows is None else []
    unfilled = [name for name in unfilled if name not in PLACEHOLDERS]
    checked = _check_settings(checks, settings, session, rows, reads and not unfilled, given)
    if checked is not None and _check_access(checks, settings, session):
        arguments, window = checked
        if unfilled:
            said = f"Nothing fills {listed((f'{{{{{name}}}}}' for name in unfilled), 'and')}."
            checks.note(
                "response", "warning", said, "Pass `rows`: the first one fills the request."
            )
            checks.skip("No request was made.", "auth")
            checks.note_untested("No request was made.", *_READ_CHECKS)
        elif reads:
            cache_type = SingleResponse if _mode(mode) == "once" else ResponseCache
            with (
                session.operation(retry=False) as operation,
                contextlib.closing(cache_type(operation)) as cache,
            ):
                paged = find_position(settings, arguments).settings
                prober = Prober(session, cache, arguments, window)
                prober.shaping = _shaping(given)
                if settings.job.job_status_path:
                    job = Reader(settings, session, arguments, mark=window, sender=operation)
                    _check_job(checks, job, prober, report)
                elif may_create(settings, mode):
                    check_unsent(checks, prober, paged)
                else:
                    check_read(checks, prober, paged, report)
        else:
            check_by_head(checks, session, endpoint)
    if reads:
        checks.skip("This is a test of reading.", "write")
    else:
        if is_undecided_post(settings, mode):
            checks.note_instant(_READ_CHECKS[0], "skipped", _WRITING, IF_IT_READS)
        checks.skip(_WRITING, *_READ_CHECKS)
        check_write(checks, settings, session, rows)
    report.checks = checks.finish()
    return report


def is_read(settings: Settings, mode: str | None, rows: Any = None) -> bool:
    """Whether the connection is taken for one that reads."""
    if mode is not None:
        return _mode(mode) != "write"
    endpoint = settings.endpoint
    if endpoint.method == "POST" and endpoint.post_for != "auto":
        return endpoint.post_for == "reading"
    if settings.job.job_status_path:
        return True
    if overrides_method(settings):
        return False
    if endpoint.method == "GET":
        return rows is None or bool(_columns(settings, rows))
    # A POST that might change something is never sent on a guess.
    for_writing = any(FIELDS[n].group == "Sending" for n in settings.given if n != "request_format")
    body = endpoint.body
    is_query = not (body is None or "rows" in names_in(body) or MUTATION.search(str(body)))
    return endpoint.method == "POST" and is_query and rows is None and not for_writing


def _mode(mode: str | None) -> str | None:
    chosen = None if mode is None else str(mode).strip().lower()
    if chosen not in (None, "read", "write", "once"):
        raise ConfigError(f"mode must be once, read or write, not {mode!r}.")
    return chosen


def _shaping(given: ReadArguments) -> ReadArguments:
    names = {argument.name for argument in COLUMN_ARGUMENTS}
    return cast(ReadArguments, {name: value for name, value in given.items() if name in names})


def _check_job(checks: Checklist, job: Reader, prober: Prober, report: TestReport) -> None:
    """Runs one job, and then tests the read of its result."""
    try:
        with job:
            results = job.finish_job()
    except RestConnectorError as error:
        prober.session.redactor.scrub(error)
        checks.note_failure(error, None)
        return
    if not results:
        checks.note("response", "warning", "The job is done, with no files.", "Check `body`.")
        checks.note_untested("There is no data to look at.", *_READ_CHECKS)
        return
    check_read(checks, prober, results[0], report)
    # The result's parameters would take the place of those that create the job.
    if "query_params" in report.suggested:
        report.suggested = {}


def _columns(settings: Settings, rows: Any) -> list[str]:
    position = position_placeholder(settings) if rows is None else None
    fields = settings.endpoint
    named = names_in([fields.resource_path, fields.query_params, fields.headers, fields.body])
    return [name for name in dict.fromkeys(named) if name not in (*RESERVED, position)]


def _check_settings(
    checks: Checklist,
    settings: Settings,
    session: Session,
    rows: Any,
    reads: bool,
    given: ReadArguments,
) -> tuple[ReadArguments, Window | None] | None:
    """Gives the arguments and the window for a read, or None if the settings can't make one."""
    arguments: ReadArguments = {}
    window = None
    try:
        if reads:
            ReadOptions(_shaping(given))
            rows = None if rows is None else list(table_rows(rows, _columns(settings, rows)))
            window = trial_window(settings, {**given, "for_each": rows})
        if reads and set(_columns(settings, rows)).difference(window.values if window else ()):
            reader = Reader(settings, session, {"for_each": rows}, mark=window)
            arguments["for_each"] = reader.parents[:1]
            if not arguments["for_each"]:
                raise ConfigError("rows is empty.", hint="Pass a row that fills the placeholders.")
        elif reads:
            Reader(settings, session, arguments, mark=window)
    except RestConnectorError as error:
        checks.fail("settings", error, "Fix the field that is named.")
        return None
    if settings.warnings:
        unused = listed(map(setting, settings.warnings), "and")
        hint = f"Leave out {unused}, or set what switches it on."
        checks.note("settings", "warning", " ".join(settings.warnings.values()), hint)
    else:
        checks.note("settings", "ok", "Every field is valid and has an effect.")
    return arguments, window


def _check_access(checks: Checklist, settings: Settings, session: Session) -> bool:
    """Whether the server can be reached, and the credentials are at hand."""
    with group_cancel_token() as cancel:
        if not _check_network(checks, settings, session, cancel):
            return False
    try:
        session.authenticate()
    except RestConnectorError as error:
        checks.fail("auth", error, "Check `secret`, `secret_env` or `secret_file`.")
        return False
    if settings.auth.auth == "oauth2":
        checks.note("auth", "ok", "The token URL issued a token.")
    elif settings.auth.auth == "login":
        checks.note("auth", "ok", "The login succeeded.")
    return True


def _check_network(
    checks: Checklist, settings: Settings, session: Session, cancel: CancelToken
) -> bool:
    """Whether requests can go. Through a proxy, the name and the socket are the proxy's."""
    server, network = origin(settings.endpoint.base_url), settings.network
    has_secret = settings.auth.auth != "none" or settings.given.keys() & {"secret", "secret_env"}
    connector = Connector(network, server, None, session.redactor)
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
            _check_certificate(checks, connector, server, network.verify_tls, cancel)
        elif has_secret and not _is_this_machine(server[1]):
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
        stage = "connect" if failure.kind in ("proxy", "connect") else stage
        said = f"Reaching {'the proxy' if at_proxy else server[1]} {failure.what}."
        hint = PROXY_HINT if at_proxy else failure.hint or "Check `base_url`."
        checks.note(stage, "failed", said, hint)
        return False
    return True


def _check_certificate(
    checks: Checklist, connector: Connector, server: Origin, verified: bool, cancel: CancelToken
) -> None:
    # The ssl module describes only certificates that it has verified.
    from cryptography import x509

    with connector.connect(server, cancel) as secured:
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
