"""One `load` or `save`: Spark's options, which are all text, as a connection and arguments."""

import ast
import contextlib
import hashlib
import os
import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from rest_connector.config import FIELDS, Settings
from rest_connector.config.fields import REFRESH_GRANTS
from rest_connector.config.kinds import TEXT, choice, number
from rest_connector.config.read_arguments import ARGUMENTS
from rest_connector.config.secret_fields import env_placeholders, from_json
from rest_connector.connection import Connection, session_of, settings_of
from rest_connector.errors import ConfigError
from rest_connector.http import Session
from rest_connector.messages import listed, nearest, printable
from rest_connector.params import parse_field
from rest_connector.spark.coordinator import CoordinatorAddress, Link, RemoteWindow

_COUNT = number(1, whole=True).parse
# How a mapping or list begins, in JSON or in a Python value as PySpark prints it.
_STRUCTURE = re.compile(r"""[\[({\s]+["']""")
_NEVER_LINES = ("for_each", *(n for n, one in ARGUMENTS.items() if one.kind.name == "mapping"))
_STRUCTURED = {
    *(name for name, f in FIELDS.items() if f.kind.name in ("params", "headers", "words", "body")),
    *(name for name, argument in ARGUMENTS.items() if argument.kind.name == "names"),
    *("retry_when", "renew_when"),
    *("success_codes", "retry_codes", "scope", "params", *_NEVER_LINES),
}

_Parsers = Mapping[str, Callable[[Any], Any]]

READ_ARGUMENTS = ("params", "limit", "for_each", *ARGUMENTS)
FOR_READS: _Parsers = {
    **dict.fromkeys(READ_ARGUMENTS, lambda value: value),
    **{name: argument.kind.parse for name, argument in ARGUMENTS.items()},
    "partitions": _COUNT,
    "sample_rows": _COUNT,
    "other_columns": choice("fail", "ignore").parse,
}
FOR_WRITES: _Parsers = {"failed_rows_path": TEXT.parse}

# The options that can hold a credential, which Spark is told to leave out of what it shows.
PRIVATE = (
    *(name for name, field in FIELDS.items() if field.secret),
    *("base_url", "resource_path", "path", "query_params", "params", "headers", "body", "username"),
    *("token_url", "login_body", "token_params", "client_id", "client_cert", "ca_bundle", "proxy"),
    *("api_key_prefix", "for_each", "failed_rows_path", "job_status_path", "job_result_path"),
)


@dataclass(frozen=True, repr=False)
class SparkJob:
    """Travels to the executors. `own` has the options that aren't fields of the connection."""

    connection: Connection
    coordinator: CoordinatorAddress
    own: Mapping[str, Any] = field(default_factory=dict)
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    # The export jobs that the driver created, so that no task creates one again.
    exports: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, given: Mapping[str, str], known: _Parsers, coordinator: CoordinatorAddress) -> Self:
        texts = {name.strip().lower(): text for name, text in given.items() if text is not None}
        if any(name.startswith("option.") for name in texts):
            raise ConfigError(
                "A table would keep these options, and any secret in them, in Spark's catalog.",
                hint="Use CREATE TEMPORARY VIEW.",
            )
        if "path" in texts and "resource_path" not in texts:
            texts["resource_path"] = texts.pop("path")
        saved = texts.pop("connection", None)
        fields, own, problems = {}, {}, {}
        for name, text in texts.items():
            try:
                if name in FIELDS:
                    fields[name] = _parse_option(name, text, texts)
                elif name not in known:
                    problems[name] = _unknown_option(name, known)
                elif text.strip():
                    own[name] = parse_field(name, known[name], _parse_option(name, text, texts))
            except ConfigError as problem:
                problems[name] = problem
        if problems:
            messages = {name: str(problem) for name, problem in problems.items()}
            first, *others = problems.values()
            if others:
                raise ConfigError("\n".join(messages.values()), problems=messages)
            raise ConfigError(first.detail, hint=first.hint_template, problems=messages)
        connection = Connection(**fields) if saved is None else Connection.load(saved, **fields)
        return cls(connection, coordinator, own)

    @property
    def settings(self) -> Settings:
        return settings_of(self.connection)

    @contextlib.contextmanager
    def session(self) -> Iterator[Session]:
        pace = self.settings.pace
        with contextlib.ExitStack() as cleanup:
            if pace.rate_limit or pace.rate_limit_key:
                link = cleanup.enter_context(contextlib.closing(Link(self.coordinator)))
                key = hashlib.sha256(ascii(pace.rate_limit_key or self.name).encode()).hexdigest()
                session = Session(self.settings, RemoteWindow(link, key))
                # A consent's token is in no field, only in the connection's stores.
                tokens, own = session.auth.tokens, session_of(self.connection).auth.tokens
                if tokens and own:
                    for store in list(own.rotation.stores):
                        tokens.rotation.add_store(store, None)
            else:
                session = session_of(self.connection)
            session.export_jobs = self.exports
            yield cleanup.enter_context(contextlib.closing(session))

    def check_auth(self) -> None:
        """A refresh token that works only once can't be shared by the executors."""
        oauth = self.settings.oauth
        if oauth.oauth_grant not in REFRESH_GRANTS or not self.has_secret_here():
            return
        with self.session() as session:
            session.authenticate(retry=True)
            tokens = session.auth.tokens
        if tokens and tokens.rotation.has_rotated:
            raise ConfigError(
                "The server replaces the refresh_token at each use, so tasks can't share it.",
                hint='Use another `oauth_grant`, or an access token with `auth="bearer"`.',
            )

    def has_secret_here(self) -> bool:
        auth, file = self.settings.auth, self.settings.oauth.refresh_token_file
        if file and not os.path.exists(os.path.expanduser(file)):
            return False
        try:
            if auth.secret_env or auth.secret_file:
                session_of(self.connection).secret()
            for placeholder in env_placeholders(self.settings.given):
                session_of(self.connection).secret(placeholder)
        except ConfigError:
            return False
        return True


def _unknown_option(name: str, known: Mapping[str, Any]) -> ConfigError:
    if name == "path":
        return ConfigError("A path can't be given beside resource_path.")
    if name == "transform":
        return ConfigError("transform can't be an option.", hint="Transform the DataFrame instead.")
    if name in FOR_READS or name in FOR_WRITES:
        side = "reads" if name in FOR_READS else "writes"
        return ConfigError(f"{name} is an option of {side} only.")
    hint = nearest(name, [*FIELDS, *known, "connection"]).strip()
    others = f"Beside a connection's fields there are {listed(['connection', *known], 'and')}."
    return ConfigError(f"{printable(name)} isn't an option.", hint=hint or others)


def _parse_option(name: str, text: str, texts: Mapping[str, str]) -> Any:
    """Never quotes the text, which may hold a secret."""
    if name not in _STRUCTURED:
        return text
    if text.lstrip().startswith(("{", "[", "(")):
        try:
            value = from_json(text)
        except ConfigError:
            pass
        else:
            # A JSON body goes as it was written.
            is_form = texts.get("request_format", "").strip().lower() in ("form", "multipart")
            return text if name == "body" and not is_form else value
        try:
            return ast.literal_eval(text.strip())
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            pass
    # A body may be JSON but for its placeholders; Python's repr has single quotes.
    begun = _STRUCTURE.match(text.strip())
    if name in _NEVER_LINES or (begun and (name != "body" or begun[0].endswith("'"))):
        hint = "Give it as JSON, by json.dumps."
        raise ConfigError.of_field(name, "can't be read as a mapping or a list", hint)
    return text
