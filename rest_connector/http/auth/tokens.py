"""The secret, and the tokens that a server issues for it: one for all threads, and renewed."""

import contextlib
import hashlib
import logging
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from rest_connector.config import AuthFields, OAuthFields
from rest_connector.config.fields import REFRESH_GRANTS
from rest_connector.config.secret_fields import env_secret, shown_reference
from rest_connector.errors import AuthError, ConfigError, marked
from rest_connector.http.auth.token_stores import TokenFile, TokenStore
from rest_connector.http.cancel import POLL_INTERVAL, CancelToken
from rest_connector.http.error_messages import token_error
from rest_connector.http.models import HttpRequest, HttpResponse, Send
from rest_connector.secrets.redact import Redactor
from rest_connector.templates import secrets_in

log = logging.getLogger(__name__)

# How long an operation that is ending waits for the next refresh token.
RENEWAL_SECONDS = 30
_by_digest: dict[bytes, "Rotation"] = {}
# Sends a request for a token, with retries. It calls its argument to build each attempt.
SendTokenRequest = Callable[[Callable[[], HttpRequest]], HttpResponse]


def with_prefix(prefix: str | None, value: str) -> str:
    return f"{prefix}{'' if prefix.endswith('=') else ' '}{value}" if prefix else value


class Secret:
    """Call it for the value. `latest` is the value last read, or None."""

    def __init__(self, fields: AuthFields, redactor: Redactor) -> None:
        self._fields, self._redactor = fields, redactor
        self.latest = fields.secret
        self.is_set = bool(fields.secret or fields.secret_env or fields.secret_file)

    def __call__(self) -> str:
        return self.latest or self.reload()

    def reload(self) -> str:
        """Reads the variable or file again, since secrets are rotated."""
        file, value = self._fields.secret_file, self.latest
        # A pipe, such as a shell's <(command), can be read only once.
        is_pipe = file and os.path.exists(file) and not os.path.isfile(file)
        if value and (self._fields.secret or is_pipe):
            return value
        try:
            value = self._read()
        except ConfigError:
            self.latest = None
            raise
        self._redactor.add(value)
        self.latest = value
        return value

    def values_for(self, template: object) -> dict[str, str]:
        """What fills {{secret}} and each {{env:NAME}} in a field. The values are then masked."""
        return {
            name: self() if name == "secret" else env_secret(name, self._redactor)
            for name in secrets_in(template)
        }

    def prefixed(self, prefix: str | None) -> str:
        """The secret after its prefix, which users often paste along with it."""
        value = self()
        if not prefix:
            return value
        if value.lower().startswith(f"{prefix.lower()} "):
            self._redactor.add(value := value[len(prefix) :].strip())
        return with_prefix(prefix, value)

    def _read(self) -> str:
        variable, file = self._fields.secret_env, self._fields.secret_file
        if variable:
            if value := os.environ.get(variable, "").strip():
                return value
            shown = shown_reference("secret_env", variable)
            state = "is empty" if variable in os.environ else "isn't set"
            problem = f"names the variable {shown}, which {state}"
            hint = "Set it where this program runs, or give `secret_file` instead."
            raise ConfigError.of_field("secret_env", problem, hint)
        if not file:
            problem = marked("(or `secret_env` or `secret_file`) is needed, but none is set")
            raise ConfigError.of_field("secret", problem)
        shown = shown_reference("secret_file", file)
        try:
            value = Path(file).expanduser().read_text(encoding="utf-8-sig").strip()
        except (OSError, ValueError, RuntimeError) as error:
            why = getattr(error, "strerror", None) or "it isn't UTF-8 text"
            raise ConfigError.of_field("secret_file", f"{shown} can't be read: {why}") from None
        if not value:
            raise ConfigError.of_field("secret_file", f"{shown} is empty")
        return value


class Rotation:
    """A refresh token that the server replaces at each use. Each new one goes to all `stores`.

    Sending a spent token fails, and makes some servers revoke its successors. So every connection
    of the process that starts from one token goes on with the latest, even one that a loop builds
    anew from the same fields. That is why rotations are kept here and not in a session.
    """

    def __init__(
        self, token: str | None = None, issuer: str | None = None, file: TokenFile | None = None
    ) -> None:
        self.token, self._issuer, self._file = token, issuer, file
        # What each store held when it was last read or written.
        self.stores: dict[TokenStore, str | None] = {file: None} if file else {}
        self.has_rotated = False
        # The saved connection to name in a hint.
        self.saved_name: str | None = None
        self._warned = False
        self._write_error: ConfigError | None = None
        self._locks: dict[int, threading.Lock] = {}

    @property
    def lock(self) -> threading.Lock:
        """Held while the token is spent. A forked child doesn't wait for its parent's thread."""
        return self._locks.setdefault(os.getpid(), threading.Lock())

    def add_store(self, store: TokenStore, holds: str | None) -> None:
        self.stores.setdefault(store, holds)

    def check_writable(self) -> None:
        for store in list(self.stores):
            store.check_writable()

    def start(self, token: str) -> None:
        """Stores the token of a new consent, or raises."""
        with self.lock, self._stores_locked(lambda: None):
            self.token = token
            for store in list(self.stores):
                store.write(token)
                self.stores[store] = token

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Inside, `token` is the latest of any process, and nobody spends it."""
        with self.lock, self._stores_locked(lambda: None):
            self._read_stores()
            yield

    @contextlib.contextmanager
    def spending(self, cancel: CancelToken) -> Iterator[None]:
        """Inside, `token` is the latest of any process, and no other process spends it."""
        with self._stores_locked(cancel.check):
            self._read_stores()
            self._warn_if_unwritable()
            self._write_error = None
            yield
            self._check_stored()

    def advance(self, token: str, redactor: Redactor) -> None:
        """Call it inside `spending`, which raises at its end if the file didn't take the token."""
        self.has_rotated = True
        self._use(token)
        for store in list(self.stores):
            try:
                store.write(token)
                self.stores[store] = token
            except ConfigError as error:
                if store is self._file:
                    self._write_error = error
                else:
                    # The token in hand still works, so the operation goes on.
                    said = redactor.text(str(error))
                    log.warning(marked("The next run will need a new `refresh_token`. {}", said))

    def _use(self, token: str) -> None:
        self.token = token
        if self._issuer:
            _by_digest[_digest(self._issuer, token)] = self

    @contextlib.contextmanager
    def _stores_locked(self, check: Callable[[], None]) -> Iterator[None]:
        with contextlib.ExitStack() as held:
            # In one order everywhere, so that two processes can't wait for each other.
            for store in sorted(self.stores, key=repr):
                held.enter_context(store.locked(check))
            yield

    def _read_stores(self) -> None:
        for store, before in list(self.stores.items()):
            try:
                stored = self.stores[store] = store.read()
            except ConfigError as error:
                if store is self._file or not self.token:
                    raise
                log.warning("The refresh token may be out of date. %s", error)
                continue
            # An unchanged store may be behind, if a write to it failed.
            if stored and (stored != before or not self.token):
                self._use(stored)

    def _warn_if_unwritable(self) -> None:
        try:
            if self.token and not self._warned:
                self.check_writable()
        except ConfigError as error:
            self._warned = True
            log.warning("%s If the server rotates the token, the new one is lost.", error.detail)

    def _check_stored(self) -> None:
        if error := self._write_error:
            raise AuthError(
                f"The server replaced the refresh token, but {error.detail}",
                hint="Make `refresh_token_file` and its folder writable, and get a new token.",
            )


def rotation_of(oauth: OAuthFields) -> Rotation:
    """The rotation of refresh_token or refresh_token_file, or an empty one without either."""
    if oauth.oauth_grant not in REFRESH_GRANTS:
        return Rotation()
    token, issuer = oauth.refresh_token, f"{oauth.token_url} {oauth.client_id}"
    if oauth.refresh_token_file:
        file = TokenFile(oauth.refresh_token_file, must_exist=oauth.oauth_grant == "refresh_token")
        key = _digest(f"{issuer} {oauth.oauth_grant}", file.path)
        return _by_digest.setdefault(key, Rotation(file=file))
    if not token:
        return Rotation()
    return _by_digest.setdefault(_digest(issuer, token), Rotation(token, issuer))


def _digest(issuer: str, token: str) -> bytes:
    return hashlib.sha256(repr((issuer, token)).encode()).digest()


@dataclass(repr=False)
class Token:
    """`attach` puts it on a request. `renew_at` is by `time.time`, which runs on during sleep."""

    attach: Callable[[HttpRequest], HttpRequest]
    renew_at: float = math.inf
    number: int = 0
    uses: int = 0
    # Whether a request that carried it ended in anything but a 401.
    worked: bool = False
    previous_worked: bool = False
    in_flight: set[object] = field(default_factory=set)

    def send(self, request: HttpRequest, send: Send) -> HttpResponse:
        self.uses += 1
        self.in_flight.add(use := object())
        response = None
        try:
            response = send(self.attach(request))
            return response
        finally:
            if response is None or not response.refuses_token:
                self.worked = True
            self.in_flight.discard(use)

    def may_have_expired(self, cancel: CancelToken) -> bool:
        """False if a 401 means that the token was never good.

        Requests that share a token may use it up before any of their responses is back, so this
        waits for those in flight.
        """
        earlier = self.in_flight.copy()
        while not self.worked and not self.in_flight.isdisjoint(earlier):
            cancel.sleep(POLL_INTERVAL / 10)
        return self.worked or (self.previous_worked and self.uses > 1)


class TokenCache:
    """`fetch` runs under the rotation's lock. A request that sets `header` itself gets no token."""

    def __init__(
        self,
        fetch: Callable[[SendTokenRequest], Token],
        secret: Secret,
        rotation: Rotation,
        header: str,
    ) -> None:
        self._fetch, self._secret = fetch, secret
        self.rotation, self.header = rotation, header
        self.current: Token | None = None
        self._secret_used: str | None = None
        # Makes the last error anew, since each thread that raises one adds to it.
        self._refusal: Callable[[], AuthError] | None = None

    @property
    def is_fresh(self) -> bool:
        """A token goes with the secret that fetched it, and a variable or file may change."""
        token = self.current
        same_secret = self._secret_used == self._secret.latest
        return token is not None and same_secret and time.time() < token.renew_at

    def ensure(self, exchange: SendTokenRequest, cancel: CancelToken) -> None:
        """Threads that wait for a renewal share its outcome, so a bad password is tried once."""
        if self.is_fresh:
            return
        old, refusal, lock = self.current, self._refusal, self.rotation.lock
        while not lock.acquire(timeout=POLL_INTERVAL):
            cancel.check()
        try:
            if self.current is not old or self.is_fresh:
                return
            if self._refusal is not None and self._refusal is not refusal:
                raise self._refusal()
            cancel.check()
            secret, new = self._secret.latest, self._renew(exchange, cancel)
            if old is not None:
                new.number, new.previous_worked = old.number + 1, old.worked
            self.current, self._secret_used = new, secret
        except AuthError as error:
            parts = error.marked_detail, error.hint_template, error.status, error.body
            self._refusal = partial(token_error, *parts)
            raise
        finally:
            lock.release()

    def _renew(self, exchange: SendTokenRequest, cancel: CancelToken) -> Token:
        def renew() -> Token:
            with self.rotation.spending(cancel):
                return self._fetch(exchange)

        if self.rotation.stores and threading.current_thread() is threading.main_thread():
            return _outlasting_interrupt(renew, cancel)
        return renew()


def _outlasting_interrupt(renew: Callable[[], Token], cancel: CancelToken) -> Token:
    """Ctrl-C strikes the main thread, so another one receives and stores the next refresh token.

    The first Ctrl-C waits for a request that is on its way. A second one doesn't.
    """
    outcome: Future[Token] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(renew())
            except BaseException as error:
                outcome.set_exception(error)

    try:
        threading.Thread(target=run, name="rest-connector", daemon=True).start()
        while not wait([outcome], POLL_INTERVAL).done:
            pass
    except BaseException:
        cancel.cancel()
        if not outcome.cancel():
            wait([outcome], RENEWAL_SECONDS)
        raise
    return outcome.result()
