"""The flags that commands share, and the connection that a URL and the flags describe.

@connection_command()
@click.argument("url")
def read(url: str, flags: Flags) -> None:
    with connection_from(url, flags) as connection: ...
"""

import functools
import os
import re
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import click
from click import Option

from rest_connector.cli.output import flag_of, showing_log
from rest_connector.config import FIELDS, Field, validate
from rest_connector.config.merge import merge_fields
from rest_connector.config.read_arguments import ARGUMENTS
from rest_connector.config.sync_arguments import SYNC_ARGUMENTS
from rest_connector.config.validation import SECRET_SOURCES
from rest_connector.connection import Connection
from rest_connector.errors import ConfigError
from rest_connector.files.atomic import read_text
from rest_connector.urls import split_url, split_user

_SHORT_FORMS = {
    "method": ["-X"],
    "query_params": ["-p", "--param"],
    "headers": ["-H", "--header"],
    "token_params": ["--token-param"],
}
_METAVARS = {"params": "NAME=VALUE", "headers": "'NAME: VALUE'", "integer": "N", "number": "N"}
_REPEATED = ("params", "headers", "words", "texts")
_HELP = {
    "base_url": "Replaces a saved connection's base URL, or the part of URL before the path.",
    "query_params": "A parameter. Repeat the flag for more.",
    "headers": "A header. Repeat the flag for more. An empty one isn't sent.",
    "auth": "The kind of authentication.",
    "secret": FIELDS["secret"].help + " Others on this machine can see a flag's value.",
}
# --help shows these fields and arguments, and a command's own flags. --help-all shows the rest.
_COMMON = {
    *("query_params", "headers", "auth", "secret_env", "select", "mode", "primary_key"),
    *("incremental_field", "incremental_param", "full_refresh", "children"),
}
_COMMON_IN = {
    "read": ("records_path", "pagination", "explode", "parse_dates"),
    "write": ("method", "send_mode", "batch_size"),
    "push": ("method", "max_delete"),
}
# Fields whose value may come from a variable or a file, as `secret` does by its own fields.
_INDIRECT = {"body": ("file",), "password": ("env", "file"), "refresh_token": ("env",)}
# A single request or a download has no rows, so it has no flags for these.
ROW_FIELDS = [
    name
    for name, field in FIELDS.items()
    if field.group in ("Response", "Paging", "Sending")
    and name not in ("response_format", "response_encoding", "request_format", "idempotency_header")
]
TOO_MANY_ARGUMENTS = "There are too many arguments. Put quotes around a value that has spaces."
_SECRET_LABELS = {
    "aws": "Secret access key",
    "basic": "Password",
    "bearer": "Token",
    "api_key": "API key",
    "login": "Password",
    "oauth2": "Client secret",
}


@dataclass(frozen=True, repr=False)
class Flags:
    """`fields` holds only the fields that were given."""

    fields: Mapping[str, Any]
    ask_secret: bool = False

    def asked(self, fields: Mapping[str, Any]) -> dict[str, str]:
        """The secret, if --ask-secret was given. `fields` decide what the prompt calls it."""
        return {"secret": ask_for("secret", fields)} if self.ask_secret else {}

    def complete(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """`fields` under the flags, with the secrets that have to be asked for."""
        merged = merge_fields(fields, self.fields)
        merged |= self.asked(merged)
        return merged | _ask_for_missing(merged)


class _GroupedCommand(click.Command):
    allow_extra_args = True
    groups: dict[Option, str]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Click would quote the extra words, which are often the rest of an unquoted credential.
        if super().parse_args(ctx, args) and not ctx.resilient_parsing:
            ctx.fail(TOO_MANY_ARGUMENTS)
        return []

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        shows_all = ctx.meta.get("help_all")
        for option in self.get_params(ctx):
            if isinstance(option, Option) and (record := option.get_help_record(ctx)):
                if shows_all:
                    sections.setdefault(self.groups.get(option, "Options"), []).append(record)
                elif self._is_common(option):
                    sections["Options"].append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)

    def _is_common(self, option: Option) -> bool:
        if option.name in _COMMON_IN.get(self.name or "", ()):
            return True
        is_declared = option.name in ARGUMENTS or option.name in SYNC_ARGUMENTS
        return option.name in _COMMON or not (is_declared or option in self.groups)


def _show_all_help(ctx: click.Context, option: click.Parameter, is_given: bool) -> None:
    if is_given and not ctx.resilient_parsing:
        ctx.meta["help_all"] = True
        click.echo(ctx.get_help())
        ctx.exit()


def connection_command(
    *, without: Collection[str] = ()
) -> Callable[[Callable[..., Any]], click.Command]:
    """`click.command`, plus -v and the fields' flags, which the function receives as `flags`.

    `without` names fields whose flags the command declares itself, or has no use for.
    """
    fields = [field for field in FIELDS.values() if field.name not in without]

    def decorate(function: Callable[..., Any]) -> click.Command:
        @functools.wraps(function)
        def run(**values: Any) -> Any:
            given = {field.name: _pop_value(field, values) for field in fields}
            _read_piped_token(given)
            flags = Flags(without_none(given), values.pop("ask_secret", False))
            return function(flags=flags, **values)

        command = click.command(cls=_GroupedCommand)(verbose_option(run))
        command.groups = {one: field.group for field in fields for one in _field_options(field)}
        command.params.extend(command.groups)
        click.option(
            "--help-all",
            is_flag=True,
            is_eager=True,
            expose_value=False,
            callback=_show_all_help,
            help="Show every flag, by topic, and exit.",
        )(command)
        return command

    return decorate


def verbose_option(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds -v, and shows the package's log while the command runs."""

    @functools.wraps(function)
    def run(verbose: bool, **values: Any) -> Any:
        with showing_log(verbose):
            return function(**values)

    option = click.option("-v", "--verbose", is_flag=True, help="Log each request and decision.")
    return option(run)


def without_none(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def parse_pair_flags(texts: Sequence[str], flag: str, form: str) -> dict[str, str] | None:
    pairs = {}
    for text in texts:
        column, _, value = map(str.strip, text.rpartition("="))
        if not column or not value:
            raise ConfigError(f"{flag} needs the form {form}, which {text!r} lacks.")
        pairs[column] = value
    return pairs or None


def connection_from(url: str, flags: Flags, **defaults: Any) -> Connection:
    """The connection for a full URL or a saved name.

    `defaults` are fields for a full URL, such as a write's method, that flags override.
    """
    if is_url(url):
        return Connection(**fields_from(url, flags, **defaults))
    changes = {**flags.fields, **flags.asked(flags.fields)}
    if joined := changes.keys() & {"query_params", "headers"}:
        from rest_connector.saved import connections as saved

        # Before the secrets are looked up, so that one which a flag replaces isn't needed.
        fields = merge_fields(saved.show(url).fields, changes)
        changes |= {name: fields[name] for name in joined}
    return Connection.load(url, **changes)


def fields_from(url: str, flags: Flags, **defaults: Any) -> dict[str, Any]:
    """The fields of a full URL and the flags, not yet validated. It may ask for secrets."""
    own = split_url(url)
    if "resource_path" in flags.fields:
        # The flag is relative to the whole URL, as the field is to base_url.
        own["base_url"] += own.pop("resource_path", "")
    if flags.fields.get("auth", "basic").strip().lower() == "basic":
        own |= _basic_auth_in(own["base_url"], flags)
    return flags.complete(defaults | own)


def is_url(url: str) -> bool:
    """False for a saved connection's name. A mistyped URL is refused without being quoted."""
    if re.match(r"\s*https?://", url, re.I):
        return True
    if re.search(r"[/:?@=]", url):
        raise ConfigError("A URL must start with https:// or http://.")
    return False


def _basic_auth_in(base_url: str, flags: Flags) -> dict[str, str]:
    fields = split_user(base_url)
    if flags.fields.keys() & set(SECRET_SOURCES):
        fields.pop("secret", None)
    return fields


def _field_options(field: Field) -> list[Option]:
    flag, kind = flag_of(field.name), field.kind
    text = _HELP.get(field.name, field.help)
    if kind.choices:
        text += f" One of: {', '.join(kind.choices)}."
    default = field.unset if field.plain_default is None else field.plain_default
    if default not in ("", "required"):
        text += f"  [default: {str(default).lower() if kind.name == 'flag' else default}]"
    if kind.name == "flag":
        return [Option([f"{flag}/--no-{flag[2:]}", field.name], default=None, help=text)]
    names = [*_SHORT_FORMS.get(field.name, []), flag, field.name]
    metavar = _METAVARS.get(kind.name, "TEXT")
    options = [Option(names, metavar=metavar, multiple=kind.name in _REPEATED, help=text)]
    for source in _INDIRECT.get(field.name, ()):
        holder = "environment variable" if source == "env" else "file"
        options.append(Option([f"{flag}-{source}"], help=f"The {holder} that holds {flag}."))
    if field.name == "secret":
        options.append(Option(["--ask-secret"], is_flag=True, help="Ask for the secret, hidden."))
    return options


def _pop_value(field: Field, values: dict[str, Any]) -> Any:
    """Removes a field's flags from `values`, and gives its value or None."""
    value = values.pop(field.name)
    if field.kind.name == "words":
        return ",".join(value) if value else None
    if field.kind.name in _REPEATED:
        return list(value) or None
    for source in _INDIRECT.get(field.name, ()):
        if (where := values.pop(f"{field.name}_{source}")) is None:
            continue
        flag = f"{flag_of(field.name)}-{source}"
        if value is not None:
            raise ConfigError(f"{flag} can't be given beside another source of the same value.")
        if source == "file":
            value = read_text(where, called=f"The file that {flag} names" if field.secret else None)
        elif not (value := os.environ.get(where)):
            # The name isn't quoted: `--password-env $PASSWORD` is an easy mistake.
            raise ConfigError(f"The environment variable that {flag} names is empty or isn't set.")
    return value


def _read_piped_token(given: dict[str, Any]) -> None:
    """A pipe, such as a shell's <(command), ends with this command, so its path can't be saved."""
    path = given.get("refresh_token_file")
    if (
        path
        and not given.get("refresh_token")
        and os.path.exists(path)
        and not os.path.isfile(path)
    ):
        token = read_text(path, called="The file that --refresh-token-file names")
        given.update(refresh_token=token, refresh_token_file=None)


def ask_for(name: str, fields: Mapping[str, Any]) -> str:
    """Prompts for one field on a terminal; without one, takes a line from standard input."""
    if not sys.stdin.isatty():
        if line := sys.stdin.readline().strip():
            return line
        raise ConfigError("--ask-secret needs a terminal, or the secret on standard input.")
    if name == "secret":
        return _prompt(_SECRET_LABELS.get(_auth_mode(fields), "Secret"))
    label = name.replace("_", " ")
    return _prompt(label[0].upper() + label[1:])


def _ask_for_missing(fields: Mapping[str, Any]) -> dict[str, str]:
    """Asks for the secrets that are missing, on a terminal, and only if all else is valid."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return {}
    missing = []
    try:
        validate(fields)
    except ConfigError as error:
        missing = list(error.problems)
    if set(missing) - ({"secret", "password", "refresh_token"} - fields.keys()):
        return {}
    if _auth_mode(fields) == "basic" and not fields.keys() & set(SECRET_SOURCES):
        # Some APIs take a key as the user's name, with no password.
        return {"secret": _prompt("Password (empty for none)", default="")}
    return {name: ask_for(name, fields) for name in missing}


def _prompt(label: str, default: str | None = None) -> str:
    try:
        return str(click.prompt(label, default, hide_input=True, show_default=False, err=True))
    except click.Abort:
        raise KeyboardInterrupt from None


def _auth_mode(fields: Mapping[str, Any]) -> str:
    try:
        return str(FIELDS["auth"].kind.parse(fields.get("auth", "none")))
    except ValueError:
        return "none"
