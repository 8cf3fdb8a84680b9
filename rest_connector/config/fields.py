"""Every field, declared once. A part of the package receives only the groups that it needs.

The groups have no repr, since headers, parameters and bodies can hold secrets.
"""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from rest_connector.config import kinds
from rest_connector.config.kinds import FLAG, PARAMS, PEM, TEXT, Kind, Rate, choice, number
from rest_connector.params import Headers, Pairs

# Field name -> the values under which another field applies. Every entry must hold.
When = Mapping[str, tuple[Any, ...]]

PAIR_FIELDS = ("headers", "query_params", "token_params")
# The fields in which {{secret}} and other placeholders are filled.
TEMPLATE_FIELDS = ("resource_path", "query_params", "headers", "body")
# Each auth mode, with the fields that it always requires. `secret` stands for any of its sources.
AUTH_MODES: dict[str, tuple[str, ...]] = {
    "none": (),
    "basic": (),
    "bearer": ("secret",),
    "api_key": ("secret",),
    "oauth2": ("token_url",),
}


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
    when: When
    unset: str
    secret: bool
    decisive: bool

    @property
    def plain_default(self) -> Any:
        return None if self.default in (None, (), "") else self.kind.plain(self.default)

    def applies(self, values: Mapping[str, Any]) -> bool:
        """`values` must hold the value in force of each field that `when` names."""
        return all(values[name] in allowed for name, allowed in self.when.items())


def setting(
    default: Any,
    kind: Kind,
    help: str,
    *,
    when: When | None = None,
    unset: str = "",
    secret: bool = False,
    decisive: bool = False,
) -> Any:
    metadata = {"kind": kind, "help": help, "when": when or {}, "unset": unset}
    return dataclasses.field(
        default=default, metadata=metadata | {"secret": secret, "decisive": decisive}
    )


_SECONDS = number(0, 31_536_000)
_API_KEY = {"auth": ("api_key",)}
_OAUTH = {"auth": ("oauth2",)}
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
    method: str = setting(
        "GET",
        choice("GET", "POST", "PUT", "PATCH", "DELETE"),
        "GET and POST can read; all but GET can write.",
    )
    query_params: Pairs = setting(
        (), PARAMS, "Parameters, as a mapping or name=value lines. A list repeats the name."
    )
    headers: Headers = setting(
        (), kinds.HEADERS, "Headers, as a mapping or 'Name: value' lines. An empty one isn't sent."
    )
    body: Any = setting(
        None,
        kinds.BODY,
        "In request_format: the query of a POST read, or a write's envelope around {{rows}}.",
        when=_WRITES,
        decisive=True,
    )


@dataclass(frozen=True, repr=False)
class AuthFields:
    auth: str | Callable[..., Any] = setting(
        "none",
        kinds.auth_mode(*AUTH_MODES),
        "How to authenticate. In Python, also any requests auth object.",
    )
    username: str | None = setting(
        None,
        TEXT,
        "The user, for basic auth and OAuth's password and jwt_bearer grants.",
        when={"auth": ("basic", "oauth2")},
        decisive=True,
    )
    secret: str | None = setting(
        None,
        TEXT,
        "The password, token, API key, client secret or private key. Also fills {{secret}}.",
        secret=True,
    )
    secret_env: str | None = setting(None, TEXT, "The environment variable that holds the secret.")
    secret_file: str | None = setting(None, kinds.FILE, "The file that holds the secret.")
    header_name: str = setting(
        "X-API-Key", TEXT, "The header that carries the API key.", when=_API_KEY, decisive=True
    )
    api_key_prefix: str | None = setting(
        None, TEXT, "A word before the API key, such as Token.", when=_API_KEY
    )
    api_key_param: str | None = setting(
        None,
        TEXT,
        "Sends the API key as this query parameter, not as a header.",
        when=_API_KEY,
        decisive=True,
    )


@dataclass(frozen=True, repr=False)
class OAuthFields:
    token_url: str | None = setting(
        None, kinds.SERVER_URL, "Where tokens are issued.", when=_OAUTH, decisive=True
    )
    client_id: str | None = setting(None, TEXT, "The client's id.", when=_OAUTH, decisive=True)
    scope: str | None = setting(
        None, kinds.SCOPE, "The scopes to ask for, with spaces between.", when=_OAUTH
    )
    oauth_grant: str = setting(
        "client_credentials",
        choice("client_credentials", "password", "refresh_token", "jwt_bearer"),
        "How a token is obtained.",
        when=_OAUTH,
    )
    password: str | None = setting(
        None,
        TEXT,
        "The user's password, for the password grant.",
        when=_OAUTH | {"oauth_grant": ("password",)},
        secret=True,
        decisive=True,
    )
    refresh_token: str | None = setting(
        None,
        TEXT,
        "The first refresh token. A rotated one takes its place.",
        when=_OAUTH | {"oauth_grant": ("refresh_token",)},
        secret=True,
        decisive=True,
    )
    client_auth: str = setting(
        "basic",
        choice("basic", "post", "private_key_jwt", "tls"),
        "How the client authenticates to token_url.",
        when=_OAUTH,
    )
    token_params: Pairs = setting(
        (), PARAMS, "More form fields for the token request, such as audience.", when=_OAUTH
    )


@dataclass(frozen=True, repr=False)
class NetworkFields:
    timeout: float = setting(
        60,
        _SECONDS,
        "Seconds for the whole of the headers, then for each MiB of the body. 0 for no limit.",
    )
    connect_timeout: float = setting(10, _SECONDS, "Seconds to connect. 0 for no limit.")
    verify_tls: bool = setting(True, FLAG, "Checks the server's certificate.")
    ca_bundle: str | None = setting(
        None,
        PEM,
        "The certificate authorities to trust: a path or PEM text.",
        when={"verify_tls": (True,)},
    )
    client_cert: str | None = setting(None, PEM, "A client certificate: a path or PEM text.")
    client_key: str | None = setting(
        None, PEM, "The client certificate's key: a path or PEM text.", secret=True
    )
    proxy: str | None = setting(
        None, kinds.PROXY_URL, "The URL of an HTTP or SOCKS proxy.", unset="the usual variables"
    )
    follow_redirects: bool = setting(True, FLAG, "Follows up to 10 redirects.")
    success_codes: frozenset[int] = setting(
        frozenset(range(200, 300)),
        kinds.STATUS_CODES,
        'Statuses that aren\'t errors, such as "2xx" or "200-299;404".',
    )
    max_response_bytes: int = setting(
        4 * 1024**3,
        number(1, whole=True),
        "The largest response, after decompression. Downloads have no limit.",
    )


@dataclass(frozen=True, repr=False)
class PaceFields:
    max_retries: int = setting(
        4, number(0, 1000, whole=True), "How often a failed request is sent again."
    )
    retry_delay: float = setting(0.5, _SECONDS, "Seconds before the first retry.")
    retry_backoff: str = setting(
        "exponential", choice("exponential", "linear", "fixed"), "How the delay grows."
    )
    retry_codes: frozenset[int] = setting(
        frozenset({408, 429, 500, 502, 503, 504}), kinds.STATUS_CODES, "Statuses worth another try."
    )
    max_retry_wait: float = setting(
        3600, _SECONDS, "The longest wait that a server may ask for; a longer one raises."
    )
    idempotent: bool | None = setting(
        None,
        FLAG,
        "Whether sending a request twice is harmless.",
        unset="true for reads, else by method",
    )
    concurrency: int | None = setting(
        None,
        number(1, 256, whole=True),
        "The most requests under way at once.",
        unset="5 for reads, 1 for writes",
    )
    rate_limit: Rate | None = setting(
        None, kinds.RATE, 'The most requests in a time, such as "10/s", "600/min" or "50/10s".'
    )
    rate_limit_key: str | None = setting(
        None, TEXT, "Connections of one process with the same key share one limit."
    )
    hedge_after: float | None = setting(
        None,
        number(0.001, 86_400),
        "Seconds after which a second copy of a slow idempotent request is sent.",
    )
    breaker_failures: int | None = setting(
        None,
        number(1, whole=True),
        "After this many failures in a row, requests fail at once for breaker_pause.",
    )
    breaker_pause: float = setting(
        30, _SECONDS, "Seconds until an open breaker lets one request through."
    )


@dataclass(frozen=True, repr=False)
class ResponseFields:
    response_format: str = setting(
        "auto",
        choice("auto", "json", "xml", "csv", "jsonl", aliases={"ndjson": "jsonl", "tsv": "csv"}),
        "The response's format. auto goes by Content-Type and content.",
    )
    response_encoding: str = setting(
        "auto",
        kinds.ENCODING,
        "The response's text encoding. auto takes what the response declares, else UTF-8.",
    )
    records_path: str | None = setting(
        None,
        TEXT,
        "Where the records are: data.items, ./item, or . for the whole response as one row.",
        when={"response_format": ("auto", "json", "xml", "jsonl")},
        unset="found",
    )
    xml_ancestors: bool = setting(
        True,
        FLAG,
        "Adds the attributes of the elements above each record as columns.",
        when={"response_format": ("auto", "xml")},
    )
    csv_delimiter: str = setting(
        "auto",
        choice(
            "auto",
            "comma",
            "semicolon",
            "tab",
            "pipe",
            aliases={",": "comma", ";": "semicolon", "\t": "tab", "\\t": "tab", "|": "pipe"},
        ),
        "What separates the cells.",
        when=_CSV,
    )
    csv_header: bool = setting(
        True,
        FLAG,
        "Whether the first row of CSV, or of a JSON array of arrays, holds the names.",
        when={"response_format": ("auto", "csv", "json", "jsonl")},
    )
    csv_skip_rows: int | None = setting(
        None,
        number(0, whole=True),
        "Lines to skip above the header, blank ones included.",
        when=_CSV,
        unset="titles are found",
    )
    csv_skip_footer: int | None = setting(
        None,
        number(0, whole=True),
        "Lines to skip at the end, up to the last that holds text.",
        when=_CSV,
    )
    decimal: str = setting(
        "auto",
        choice("auto", "point", "comma", aliases={".": "point", ",": "comma"}),
        "The decimal mark in CSV and XML.",
        when=_UNTYPED,
    )
    null_values: tuple[str, ...] = setting(
        (), kinds.WORDS, "Texts that mean a missing value, such as NA."
    )
    infer_types: bool = setting(
        True,
        FLAG,
        "Turns CSV and XML columns into numbers and booleans where nothing is lost.",
        when=_UNTYPED,
    )


@dataclass(frozen=True, repr=False)
class PagingFields:
    pagination: str = setting(
        "auto",
        choice("auto", "none", "next_link", "link_header", "page", "offset", "cursor", "keyset"),
        "How to reach the next page. auto follows links, and raises if more remains without one.",
    )
    next_link_path: str = setting(
        "next",
        TEXT,
        "Where the response holds the next page's URL.",
        when={"pagination": ("next_link",)},
        decisive=True,
    )
    page_param: str | None = setting(
        None,
        TEXT,
        "The parameter that takes the page number or offset.",
        when={"pagination": ("page", "offset")},
        unset="page, or offset",
        decisive=True,
    )
    size_param: str | None = setting(
        None, TEXT, "The parameter that takes page_size. Without it no size is sent."
    )
    page_size: int = setting(
        100, number(1, whole=True), "The rows to ask for in a page. The server may give fewer."
    )
    first_page: int | None = setting(
        None,
        number(0, whole=True),
        "The first page's number.",
        when={"pagination": ("page",)},
        unset="1, and page 0 is checked",
    )
    cursor_path: str | None = setting(
        None,
        TEXT,
        "Where the next position is: in the response for cursor, in the last record for keyset.",
        when=_BY_TOKEN,
        decisive=True,
    )
    cursor_param: str | None = setting(
        None, TEXT, "The parameter that takes the cursor or key.", when=_BY_TOKEN, decisive=True
    )
    page_in: str = setting(
        "query",
        choice("query", "body"),
        "Where the paging parameters go. In the body, their names are paths.",
        when={"method": ("POST",)},
    )
    has_more_path: str | None = setting(
        None, TEXT, "Where the response says whether more pages follow.", when=_PAGED
    )
    total_path: str | None = setting(
        None,
        TEXT,
        "Where the response gives the number of all rows.",
        when=_PAGED,
        unset="a usual name",
    )
    check_total: bool = setting(
        True, FLAG, "Raises when fewer rows came than the server announced.", when=_PAGED
    )
    max_pages: int = setting(
        10_000,
        number(1, whole=True),
        "Raises when more remains after this many pages.",
        when=_PAGED,
    )


@dataclass(frozen=True, repr=False)
class SendingFields:
    request_format: str = setting(
        "json",
        choice("json", "xml", "form", "csv", "jsonl", "multipart", aliases={"ndjson": "jsonl"}),
        "The format of the bodies that are sent.",
        when=_WRITES,
    )
    send_mode: str = setting(
        "row", choice("row", "batch"), "One request for each row, or for each batch.", when=_WRITES
    )
    batch_size: int = setting(100, number(1, 10_000, whole=True), "Rows in a batch.", when=_BATCHES)
    batch_key: str | None = setting(
        None,
        TEXT,
        "The key that holds a batch's array.",
        when=_BATCHES | {"request_format": ("json",)},
        decisive=True,
    )
    row_key: str | None = setting(
        None,
        TEXT,
        "The key that holds a row's object.",
        when=_WRITES | {"request_format": ("json", "jsonl")},
    )
    xml_record: str = setting("record", TEXT, "The element of a row.", when=_XML_OUT)
    xml_root: str = setting(
        "records", TEXT, "The element around a batch.", when=_XML_OUT | _BATCHES
    )
    nest_columns: bool = setting(
        True,
        FLAG,
        "Nests dotted columns again in JSON and XML.",
        when=_WRITES | {"request_format": ("json", "jsonl", "xml")},
    )
    omit_nulls: bool | None = setting(
        None,
        FLAG,
        "Leaves missing values out, instead of sending null.",
        when=_WRITES,
        unset="true when a table is sent by PATCH",
    )
    idempotency_header: str | None = setting(
        None,
        TEXT,
        "A header for a key that lets the server drop a repeat, such as Idempotency-Key.",
        when=_WRITES,
    )
    results_path: str | None = setting(
        None, TEXT, "Where the response lists each row's result.", when=_WRITES, unset="recognised"
    )
    result_error_path: str | None = setting(
        None, TEXT, "Where a row's result holds its error.", when=_WRITES, unset="recognised"
    )
    result_key: str | None = setting(
        None,
        TEXT,
        "The column that results echo, to match them to rows.",
        when=_WRITES,
        unset="by position",
    )
    split_rejected: bool = setting(
        False, FLAG, "Halves a batch on 400 and 422, to find the bad rows.", when=_BATCHES
    )


GROUPS: dict[str, type] = {
    "Endpoint": EndpointFields,
    "Authentication": AuthFields,
    "OAuth 2": OAuthFields,
    "Network": NetworkFields,
    "Pace": PaceFields,
    "Response": ResponseFields,
    "Paging": PagingFields,
    "Sending": SendingFields,
}

FIELDS: dict[str, Field] = {
    field.name: Field(field.name, title, field.default, **field.metadata)
    for title, group in GROUPS.items()
    for field in dataclasses.fields(group)
}
