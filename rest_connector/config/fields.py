"""Every field, declared once. A part of the package receives only the groups that it needs.

The groups have no repr, since headers, parameters and bodies can hold secrets.
"""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from rest_connector.config import kinds
from rest_connector.config.kinds import PARAMS, PEM, TEXT, Kind, Rate, choice, number
from rest_connector.params import HeaderPairs, Pairs

# Field name -> the values under which another field applies. Every entry must hold.
When = Mapping[str, tuple[Any, ...]]

PAIR_FIELDS = ("headers", "query_params", "token_params")
# The fields in which {{secret}} and other placeholders are filled.
TEMPLATE_FIELDS = ("resource_path", "query_params", "headers", "body")
JOB_PATH_FIELDS = ("job_status_path", "job_result_path")


@dataclass(frozen=True)
class Field:
    """One setting. Validation, the flags, the form and the reference all come from these.

    `unset` says in words what a default of None means. `when` names the fields that switch this
    one on. A `decisive` field changes what a read or write means, so giving it without them is an
    error, not a warning.
    """

    name: str
    group: str
    default: Any
    kind: Kind
    help: str
    when: When = dataclasses.field(default_factory=dict)
    unset: str = ""
    secret: bool = False
    decisive: bool = False

    @property
    def plain_default(self) -> Any:
        return None if self.default in (None, (), "") else self.kind.plain(self.default)

    def applies(self, values: Mapping[str, Any]) -> bool:
        """`values` must hold the value in force of each field that `when` names."""
        return all(values[name] in allowed for name, allowed in self.when.items())


def setting(default: Any, kind: Kind, help: str, needs: When | None = None, **more: Any) -> Any:
    """`more` goes to `Field`. `needs` is the `when` of a decisive field."""
    if needs:
        more |= {"when": needs, "decisive": True}
    return dataclasses.field(default=default, metadata={"kind": kind, "help": help, **more})


def text(help: str, kind: Kind = TEXT, default: str | None = None, **more: Any) -> Any:
    return setting(default, kind, help, **more)


def flag(default: bool | None, help: str, **more: Any) -> Any:
    return setting(default, kinds.FLAG, help, **more)


def count(
    default: int | None, help: str, low: int = 1, high: int | None = None, **more: Any
) -> Any:
    return setting(default, number(low, high, whole=True), help, **more)


def seconds(default: float, help: str) -> Any:
    return setting(default, number(0, 31_536_000), help)


def one_of(
    choices: list[str], help: str, aliases: dict[str, str] | None = None, **more: Any
) -> Any:
    """The first choice is the default."""
    return setting(choices[0], choice(*choices, aliases=aliases), help, **more)


_AWS = {"auth": ("aws",)}
_API_KEY = {"auth": ("api_key", "login")}
_KEY_OR_TOKEN = {"auth": ("api_key", "oauth2", "login")}
_OAUTH = {"auth": ("oauth2",)}
CONSENT_GRANTS = ("authorization_code", "device_code")
# The grants that live on a refresh token from one run to the next.
REFRESH_GRANTS = ("refresh_token", *CONSENT_GRANTS)
_LOGIN = {"auth": ("login",)}
_CSV = {"response_format": ("auto", "csv")}
_UNTYPED = {"response_format": ("auto", "csv", "xml")}
_BY_TOKEN = {"pagination": ("cursor", "keyset")}
_PAGED = {"pagination": ("auto", "next_link", "link_header", "page", "offset", "cursor", "keyset")}
_WRITES = {"method": ("POST", "PUT", "PATCH", "DELETE")}
_BATCHES = _WRITES | {"send_mode": ("batch",)}
_XML_OUT = _WRITES | {"request_format": ("xml",)}


@dataclass(frozen=True, repr=False)
class EndpointFields:
    base_url: str = setting(
        "",
        kinds.BASE_URL,
        "The API's URL. Its path is kept, and credentials go only to its server.",
        unset="required",
    )
    resource_path: str = setting(
        "", kinds.RESOURCE_PATH, "The path below base_url, without a query. May hold {{column}}."
    )
    method: str = one_of(
        ["GET", "POST", "PUT", "PATCH", "DELETE"], "GET and POST can read; all but GET can write."
    )
    post_for: str = one_of(
        ["auto", "reading", "writing"],
        "What a test takes a POST for. It sends one for reading, and never one for writing.",
        needs={"method": ("POST",)},
    )
    query_params: Pairs = setting(
        (), PARAMS, "Parameters, as a mapping or name=value lines. A list repeats the name."
    )
    headers: HeaderPairs = setting(
        (), kinds.HEADERS, "Headers, as a mapping or 'Name: value' lines. An empty one isn't sent."
    )
    body: Any = setting(
        None,
        kinds.BODY,
        "In request_format: the query of a POST read, a write's envelope around {{rows}}, or each "
        "row's body with {{column}}.",
        needs=_WRITES,
    )


@dataclass(frozen=True, repr=False)
class AuthFields:
    auth: str | Callable[..., Any] = setting(
        "none",
        kinds.auth_mode("none", "basic", "bearer", "api_key", "oauth2", "login", "aws"),
        "How to authenticate. In Python, also any requests auth object.",
    )
    username: str | None = text(
        "The user, for basic auth and OAuth's password and jwt_bearer grants. "
        "For aws, the access key id.",
        needs={"auth": ("basic", "oauth2", "aws")},
    )
    secret: str | None = text(
        "The password, token, API key, client secret or private key. Also fills {{secret}}.",
        secret=True,
    )
    secret_env: str | None = text("The environment variable that holds the secret.")
    secret_file: str | None = text("The file that holds the secret.", kinds.FILE)
    header_name: str = text(
        "The header that carries the API key, or a token in place of Authorization.",
        default="X-API-Key",
        needs=_KEY_OR_TOKEN,
    )
    api_key_prefix: str | None = text(
        "A word before the API key or token, such as Token.", when=_KEY_OR_TOKEN
    )
    api_key_param: str | None = text(
        "Sends the API key as this query parameter, not as a header.", needs=_API_KEY
    )
    aws_service: str | None = text(
        "The service's signing name, such as execute-api, s3 or es.", needs=_AWS
    )
    aws_region: str | None = text(
        "The region to sign for, such as eu-north-1.", needs=_AWS, unset="from AWS's own settings"
    )
    login_body: str | None = setting(
        None,
        kinds.LOGIN_BODY,
        "What the login posts to token_url. {{secret}} stands for the password.",
        needs=_LOGIN,
    )
    login_format: str = one_of(["json", "form"], "The format of login_body.", when=_LOGIN)
    token_path: str | None = text(
        "Where the login's response holds the token: a path, or header:Name.",
        needs=_LOGIN,
        unset="a usual name, or cookies alone",
    )
    csrf_header: str | None = text(
        "The header in which a CSRF token is fetched before writing, such as X-CSRF-Token."
    )


@dataclass(frozen=True, repr=False)
class OAuthFields:
    token_url: str | None = text(
        "Where tokens are issued.", kinds.SERVER_URL, needs={"auth": ("oauth2", "login")}
    )
    client_id: str | None = text("The client's id.", needs=_OAUTH)
    scope: str | None = text(
        "The scopes to ask for, with spaces between.", kinds.SCOPE, when=_OAUTH
    )
    oauth_grant: str = one_of(
        ["client_credentials", "password", "refresh_token", "jwt_bearer", *CONSENT_GRANTS],
        "How a token is obtained.",
        when=_OAUTH,
    )
    authorize_url: str | None = text(
        "The page where a person gives consent.",
        kinds.SERVER_URL,
        needs=_OAUTH | {"oauth_grant": ("authorization_code",)},
    )
    redirect_uri: str | None = text(
        "Where the browser goes after consent, as registered with the provider.",
        kinds.SERVER_URL,
        needs=_OAUTH | {"oauth_grant": ("authorization_code",)},
        unset="a free port of 127.0.0.1",
    )
    device_url: str | None = text(
        "Where device codes are issued.",
        kinds.SERVER_URL,
        needs=_OAUTH | {"oauth_grant": ("device_code",)},
    )
    password: str | None = text(
        "The user's password, for the password grant.",
        needs=_OAUTH | {"oauth_grant": ("password",)},
        secret=True,
    )
    refresh_token: str | None = text(
        "The first refresh token. A rotated one takes its place.",
        needs=_OAUTH | {"oauth_grant": REFRESH_GRANTS},
        secret=True,
    )
    refresh_token_file: str | None = text(
        "The file that holds the refresh token. A rotated one is written back.",
        kinds.FILE,
        needs=_OAUTH | {"oauth_grant": REFRESH_GRANTS},
    )
    client_auth: str = one_of(
        ["basic", "post", "private_key_jwt", "tls"],
        "How the client authenticates to token_url.",
        when=_OAUTH,
    )
    token_params: Pairs = setting(
        (), PARAMS, "More form fields for the token request, such as audience.", when=_OAUTH
    )


@dataclass(frozen=True, repr=False)
class NetworkFields:
    timeout: float = seconds(
        60, "Seconds for the whole of the headers, then for each MiB of the body. 0 for no limit."
    )
    connect_timeout: float = seconds(10, "Seconds to connect. 0 for no limit.")
    verify_tls: bool = flag(True, "Checks the server's certificate.")
    ca_bundle: str | None = text(
        "The certificate authorities to trust: a path or PEM text.",
        PEM,
        when={"verify_tls": (True,)},
    )
    client_cert: str | None = text("A client certificate: a path or PEM text.", PEM)
    client_key: str | None = text(
        "The client certificate's key: a path or PEM text.", PEM, secret=True
    )
    proxy: str | None = text(
        "The URL of an HTTP or SOCKS proxy.", kinds.PROXY_URL, unset="the usual variables"
    )
    follow_redirects: bool = flag(True, "Follows up to 10 redirects.")
    success_codes: frozenset[int] = setting(
        frozenset(range(200, 300)),
        kinds.STATUS_CODES,
        'Statuses that aren\'t errors, such as "2xx" or "200-299;404".',
    )
    max_response_bytes: int = count(
        4 * 1024**3, "The largest response, after decompression. Downloads have no limit."
    )


@dataclass(frozen=True, repr=False)
class PaceFields:
    max_retries: int = count(4, "How often a failed request is sent again.", low=0, high=1000)
    retry_delay: float = seconds(0.5, "Seconds before the first retry.")
    retry_backoff: str = one_of(["exponential", "linear", "fixed"], "How the delay grows.")
    retry_codes: frozenset[int] = setting(
        frozenset({408, 429, 500, 502, 503, 504}), kinds.STATUS_CODES, "Statuses worth another try."
    )
    retry_when: tuple[str, ...] = setting(
        (), kinds.TEXTS, "Texts that, outside a response's records, have it retried as a 429 is."
    )
    renew_when: tuple[str, ...] = setting(
        (), kinds.TEXTS, "Texts that, outside a response's records, renew the token as a 401 does."
    )
    max_retry_wait: float = seconds(
        3600, "The longest wait that a server may ask for; a longer one raises."
    )
    idempotent: bool | None = flag(
        None, "Whether sending a request twice is harmless.", unset="true for reads, else by method"
    )
    concurrency: int | None = count(
        None, "The most requests under way at once.", high=256, unset="5 for reads, 1 for writes"
    )
    rate_limit: Rate | None = setting(
        None, kinds.RATE, 'The most requests in a time, such as "10/s", "600/min" or "50/10s".'
    )
    rate_limit_key: str | None = text(
        "Connections of one process with the same key share one limit."
    )
    hedge_after: float | None = setting(
        None,
        number(0.001, 86_400),
        "Seconds after which a second copy of a slow idempotent request is sent.",
    )
    breaker_failures: int | None = count(
        None, "After this many failures in a row, requests fail at once for breaker_pause."
    )
    breaker_pause: float = seconds(30, "Seconds until an open breaker lets one request through.")


@dataclass(frozen=True, repr=False)
class ResponseFields:
    response_format: str = one_of(
        ["auto", "json", "xml", "csv", "jsonl"],
        "The response's format. auto goes by Content-Type and content.",
        aliases={"ndjson": "jsonl", "tsv": "csv"},
    )
    response_encoding: str = setting(
        "auto",
        kinds.ENCODING,
        "The response's text encoding. auto takes what the response declares, else UTF-8.",
    )
    records_path: str | None = text(
        "Where the records are: data.items, ./item, or . for the whole response as one row.",
        when={"response_format": ("auto", "json", "xml", "jsonl")},
        unset="found",
    )
    records_orient: str = one_of(
        ["records", "columns"],
        "columns reads an object at records_path that has a list for each column.",
        when={"response_format": ("auto", "json", "jsonl")},
    )
    xml_ancestors: bool = flag(
        True,
        "Adds the attributes of the elements above each record as columns.",
        when={"response_format": ("auto", "xml")},
    )
    csv_delimiter: str = one_of(
        ["auto", "comma", "semicolon", "tab", "pipe"],
        "What separates the cells.",
        aliases={",": "comma", ";": "semicolon", "\t": "tab", "\\t": "tab", "|": "pipe"},
        when=_CSV,
    )
    csv_header: bool = flag(
        True,
        "Whether the first row of CSV, or of a JSON array of arrays, holds the names.",
        when={"response_format": ("auto", "csv", "json", "jsonl")},
    )
    csv_skip_rows: int | None = count(
        None,
        "Lines to skip above the header, blank ones included.",
        low=0,
        when=_CSV,
        unset="titles are found",
    )
    csv_skip_footer: int | None = count(
        None, "Lines to skip at the end, up to the last that holds text.", low=0, when=_CSV
    )
    decimal: str = one_of(
        ["auto", "point", "comma"],
        "The decimal mark in CSV and XML.",
        aliases={".": "point", ",": "comma"},
        when=_UNTYPED,
    )
    null_values: tuple[str, ...] = setting(
        (), kinds.WORDS, "Texts that mean a missing value, such as NA."
    )
    infer_types: bool = flag(
        True,
        "Turns CSV and XML columns into numbers and booleans where nothing is lost.",
        when=_UNTYPED,
    )


@dataclass(frozen=True, repr=False)
class PagingFields:
    pagination: str = one_of(
        ["auto", "none", "next_link", "link_header", "page", "offset", "cursor", "keyset"],
        "How to reach the next page. auto follows links, or finds the paging by asking the server.",
    )
    next_link_path: str = text(
        "Where the response holds the next page's URL.",
        default="next",
        needs={"pagination": ("next_link",)},
    )
    page_param: str | None = text(
        "The parameter that takes the page number or offset.",
        needs={"pagination": ("page", "offset")},
        unset="page, or offset",
    )
    size_param: str | None = text(
        "The parameter that takes page_size. Without it, only auto paging sends a size."
    )
    page_size: int = count(100, "The rows to ask for in a page. The server may give fewer.")
    first_page: int | None = count(
        None,
        "The first page's number, or the first offset.",
        low=0,
        when={"pagination": ("page", "offset")},
        unset="1, and page 0 is checked; offset 0",
    )
    cursor_path: str | None = text(
        "Where the next position is: in the response for cursor, in the last record for keyset.",
        needs=_BY_TOKEN,
    )
    cursor_param: str | None = text("The parameter that takes the cursor or key.", needs=_BY_TOKEN)
    page_in: str = one_of(
        ["query", "body"],
        "Where the paging parameters go. In the body, their names are paths.",
        when={"method": ("POST",)},
    )
    has_more_path: str | None = text(
        "Where the response says whether more pages follow.", when=_PAGED
    )
    total_path: str | None = text(
        "Where the response gives the number of all rows.", when=_PAGED, unset="a usual name"
    )
    check_total: bool = flag(
        True, "Raises when fewer rows came than the server announced.", when=_PAGED
    )
    max_pages: int = count(10_000, "Raises when more remains after this many pages.", when=_PAGED)


@dataclass(frozen=True, repr=False)
class JobFields:
    job_status_path: str | None = text(
        "Where to ask about the job that the request creates. {{name}} is a field of the job.",
        kinds.JOB_PATH,
    )
    job_result_path: str | None = text(
        "Where the finished job's result is. {{name}} is a field of the job.",
        kinds.JOB_PATH,
        unset="a URL in the last status",
    )
    job_state_path: str | None = text("Where a status holds the job's state.", unset="a usual name")
    job_done: tuple[str, ...] = setting(
        (), kinds.WORDS, "The states of a job whose result is ready.", unset="the usual words"
    )
    job_failed: tuple[str, ...] = setting(
        (), kinds.WORDS, "The states of a job that has failed.", unset="the usual words"
    )


@dataclass(frozen=True, repr=False)
class SendingFields:
    request_format: str = one_of(
        ["json", "xml", "form", "csv", "jsonl", "multipart"],
        "The format of the bodies that are sent.",
        aliases={"ndjson": "jsonl"},
        when=_WRITES,
    )
    send_mode: str = one_of(
        ["row", "batch"], "One request for each row, or for each batch.", when=_WRITES
    )
    batch_size: int = count(100, "Rows in a batch.", high=10_000, when=_BATCHES)
    batch_key: str | None = text(
        "The key that holds a batch's array.", needs=_BATCHES | {"request_format": ("json",)}
    )
    row_key: str | None = text(
        "The key that holds a row's object.", when=_WRITES | {"request_format": ("json", "jsonl")}
    )
    xml_record: str = text("The element of a row.", default="record", when=_XML_OUT)
    xml_root: str = text("The element around a batch.", default="records", when=_XML_OUT | _BATCHES)
    nest_columns: bool = flag(
        True,
        "Nests dotted columns again in JSON and XML.",
        when=_WRITES | {"request_format": ("json", "jsonl", "xml")},
    )
    omit_nulls: bool | None = flag(
        None,
        "Leaves missing values out, instead of sending null.",
        when=_WRITES,
        unset="true when a table is sent by PATCH",
    )
    idempotency_header: str | None = text(
        "A header for a key that lets the server drop a repeat, such as Idempotency-Key.",
        when=_WRITES,
    )
    results_path: str | None = text(
        "Where the response lists each row's result.", when=_WRITES, unset="recognised"
    )
    result_error_path: str | None = text(
        "Where a row's result holds its error.", when=_WRITES, unset="recognised"
    )
    result_key: str | None = text(
        "The column that results echo, to match them to rows.", when=_WRITES, unset="by position"
    )
    split_rejected: bool = flag(
        False, "Halves a batch on 400 and 422, to find the bad rows.", when=_BATCHES
    )


GROUPS: dict[str, type] = {
    "Endpoint": EndpointFields,
    "Authentication": AuthFields,
    "OAuth 2": OAuthFields,
    "Network": NetworkFields,
    "Pace": PaceFields,
    "Response": ResponseFields,
    "Paging": PagingFields,
    "Export jobs": JobFields,
    "Sending": SendingFields,
}

FIELDS: dict[str, Field] = {
    field.name: Field(field.name, title, field.default, **field.metadata)
    for title, group in GROUPS.items()
    for field in dataclasses.fields(group)
}
