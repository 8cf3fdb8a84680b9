"""Chooses a table for each GET that lists records, with its name, key and parent."""

import itertools
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from rest_connector.config import FIELDS, validate
from rest_connector.config.secret_fields import hide
from rest_connector.detect import vocabulary
from rest_connector.detect.vocabulary import folded
from rest_connector.errors import ConfigError
from rest_connector.messages import listed
from rest_connector.pipeline.init.api import PATH_PARAMETER, Api, Endpoint, LeftOut, Template
from rest_connector.pipeline.init.paging import paging_fields
from rest_connector.pipeline.init.schemas import Shape
from rest_connector.sync.added_columns import parent_key_column

_EXTENSION = re.compile(r"\.(json|xml|csv|\{\w*\})$")
_PLURAL = re.compile(r".*([^sui]s|people|children|data|media|history|inventory|list|all)", re.I)
# Some APIs act on a GET, and a table would send it on every run.
_ACTION = re.compile(
    r"(^|_)(delete|remove|destroy|purge|clear|flush|reset|cancel|revoke|send|resend|create"
    r"|update|restart|stop|disable|enable|approve|logout|unsubscribe)(_|$)"
)
_ID = re.compile(r"(.*?)(uuid|guid|id|pk)\d*")
_KEYS = ("id", "uuid", "guid", "pk", "gid", "sid")
# Nothing that a placeholder could take for more than a column.
_COLUMN = re.compile(r"(?!secret$)[\w-]+")
_WRAPPERS = vocabulary.LIKELY_LISTS | {"response", "d", "embedded", "payload"}
_LONGEST_NAME = 48


@dataclass
class Table:
    """`columns` has, for each parameter of the path, the column of this table that holds it."""

    name: str
    endpoint: Endpoint
    record: Shape
    fields: dict[str, Any]
    columns: list[str | None]
    notes: list[str]
    to_do: list[str]


def choose_tables(api: Api) -> list[Table]:
    """Parents come before their children. Adds what gives no table to `api.left_out`."""
    tables: dict[str, Table] = {}
    by_path: dict[tuple[str, str], Table] = {}

    def order(endpoint: Endpoint) -> tuple[int, int]:
        # Of several requests for one path, the one with the fewest filters is the parent.
        filters = sum(one.value is not None for one in endpoint.query)
        return endpoint.path.count("{"), filters

    for endpoint in sorted(api.endpoints, key=order):
        try:
            table = _table(endpoint, by_path)
            _check(table, api)
            first = by_path.setdefault((endpoint.base_url, _pattern(endpoint.path)), table)
            if first is not table and first.fields == table.fields:
                raise LeftOut(f"it repeats {first.name}")
        except LeftOut as reason:
            api.leave_out(f"GET {endpoint.path}", reason)
        except RecursionError:
            api.leave_out(f"GET {endpoint.path}", "its schema is nested too deeply")
        else:
            numbered = (f"{table.name}_{number}" for number in itertools.count(2))
            table.name = next(n for n in itertools.chain([table.name], numbered) if n not in tables)
            tables[table.name] = table
    return list(tables.values())


def _pattern(path: str) -> str:
    """The same for /orders/, /orders.json and the /order of /order/{id}."""
    return PATH_PARAMETER.sub("{}", _EXTENSION.sub("", path.rstrip("/"))).removesuffix("s")


def _words(path: str) -> list[str]:
    """The path's own segments."""
    segments = _EXTENSION.sub("", path.rstrip("/")).split("/")
    return [word for segment in segments if (word := PATH_PARAMETER.sub("", segment))]


def _name(path: str) -> str:
    words = _words(path)
    while words[1:] and re.fullmatch(r"api|rest|v?\d[\d.-]*((alpha|beta)\d*)?", words[0], re.I):
        del words[0]
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", "_".join(words)).lower()
    name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    name = re.sub(r"[^a-z0-9]+", "_", name)[-_LONGEST_NAME:].strip("_") or "records"
    return re.sub(r"^(?=\d|sqlite_|pg_)", "t_", name)


def _table(endpoint: Endpoint, by_path: dict[tuple[str, str], Table]) -> Table:
    records_path, record = _records(endpoint)
    auth = endpoint.auth
    table = Table(_name(endpoint.path), endpoint, record, {}, [], [], list(auth.to_do))
    fields = table.fields
    if endpoint.base_url:
        fields["base_url"] = endpoint.base_url
    else:
        table.to_do.insert(0, "Set base_url: the document doesn't show the API's whole URL.")
    fields |= auth.fields
    _add_path(table, by_path)
    paging = paging_fields(endpoint)
    paged = [value for name, value in paging.items() if name.endswith("_param")]
    query = [one for one in endpoint.query if one.name not in paged]
    if lacking := [one.name for one in query if one.required and one.value is None]:
        raise LeftOut(f"it needs a value for {listed(lacking, 'and')}")
    sent: dict[str, Any] = dict(auth.fields.get("query_params", {}))
    for one in query:
        if values := [o.value for o in query if o.name == one.name and o.value is not None]:
            sent[one.name] = values if values[1:] else values[0]
        if one.has_choices:
            table.to_do.append(f"Check {one.name} in {table.name}: its other values aren't read.")
    headers = auth.fields.get("headers", {}) | endpoint.headers
    more = {"query_params": sent, "headers": headers, "records_path": records_path}
    fields |= {name: value for name, value in more.items() if value} | paging
    if key := _key(endpoint.path, record):
        fields["primary_key"] = key
    if not record.properties:
        table.notes.append("The document doesn't show these records' fields.")
    return table


def _records(endpoint: Endpoint) -> tuple[str | None, Shape]:
    """The path of the list, if it needs one, and the shape of a record."""
    shape, keys = endpoint.response, list[str]()
    last = folded("".join(_words(endpoint.path)[-1:]))
    names_one = _EXTENSION.sub("", endpoint.path.rstrip("/")).endswith("}")
    if shape.kind in ("", "object") and not shape.properties:
        if any(_ACTION.search(_name(word)) for word in _words(endpoint.path)[-2:]):
            raise LeftOut("its name suggests an action, and nothing shows that it lists records")
        is_paged = "pagination" in paging_fields(endpoint)
        said = re.match(r"(list|get all)\b", endpoint.summary, re.I)
        if names_one or not (_PLURAL.fullmatch(last) or is_paged or said):
            raise LeftOut("nothing shows that it lists records")
        return None, Shape(shape.schemas)
    while shape.kind != "array":
        # A record's own lists, such as an order's lines, don't make the response a list.
        is_record = vocabulary.has_own_id(shape.properties) or names_one
        if len(keys) == 3 or (is_record and not vocabulary.is_paged(shape.properties)):
            raise LeftOut("it gives one record, not a list")
        keys.append(_holder(shape, last))
        shape = shape.field(keys[-1])
    if shape.item().kind not in ("object", ""):
        raise LeftOut("it lists plain values, not records")
    return ".".join(keys) or None, shape.item()


def _holder(shape: Shape, last: str) -> str:
    """The field that holds the records, or an object around them."""
    names = [n for n in shape.properties if folded(n) not in vocabulary.NEVER_RECORDS - {last}]
    lists = [n for n in names if shape.field(n).kind == "array"]
    lists = [n for n in lists if shape.field(n).item().kind in ("object", "")]
    objects = [name for name in names if shape.field(name).properties]
    is_record = any(folded(name) in vocabulary.IDENTIFYING for name in names)
    for found in (
        [name for name in lists if folded(name) == last],
        [name for name in lists if folded(name) in vocabulary.RECORD_LISTS],
        [name for name in lists if folded(name) in vocabulary.LIKELY_LISTS],
        [] if is_record else lists,
        [name for name in objects if folded(name) in (*_WRAPPERS, last) or len(names) == 1],
    ):
        if found[1:]:
            raise LeftOut(f"any of {listed(found)} may hold its records")
        if found:
            return found[0]
    raise LeftOut("it gives one record, not a list")


def _scalars(record: Shape) -> dict[str, str]:
    """The fields that every record has a plain value in, by folded name."""
    return {
        folded(name): name
        for name in sorted(record.properties, key=len, reverse=True)
        if _COLUMN.fullmatch(name) and name not in record.partial
        if record.field(name).kind not in ("object", "array", "boolean")
        if not record.field(name).nullable
    }


def _singulars(path: str) -> list[str]:
    last = folded("".join(_words(path)[-1:]))
    return [last.removesuffix("s"), last.removesuffix("es"), re.sub("ies$", "y", last)]


def _key(path: str, record: Shape) -> str | None:
    """Only a name that is surely a key, since a merge on a wrong one would lose rows."""
    scalars = _scalars(record)
    names = (*_KEYS, *(f"{word}id" for word in _singulars(path)))
    return next((scalars[name] for name in names if name in scalars), None)


def _add_path(table: Table, by_path: dict[tuple[str, str], Table]) -> None:
    """The last parameter that follows a table's path comes from that table's rows."""
    endpoint = table.endpoint
    path, parent = endpoint.path, None
    if re.search("[{}]", PATH_PARAMETER.sub("", path)):
        raise LeftOut("its path has stray braces")
    found = list(PATH_PARAMETER.finditer(path))
    columns: list[str | None] = [None] * len(found)
    for number, one in reversed(list(enumerate(found))):
        if parent := by_path.get((endpoint.base_url, _pattern(path[: one.start()]))):
            if not _words(path[one.end() :]):
                raise LeftOut(f"it reads one of {parent.name}")
            columns[: number + 1] = [*parent.columns, _parent_column(parent, one[1])]
            table.fields["parent"] = parent.name
            break
    filled = iter(columns)

    def fill(parameter: re.Match[str]) -> str:
        if column := next(filled):
            return f"{{{{{column}}}}}"
        if parameter[1] not in endpoint.path_values:
            raise LeftOut(f"no table or default gives {parameter[0]}")
        return quote(endpoint.path_values[parameter[1]], safe="/", errors="replace")

    if parent and "" in columns:
        raise LeftOut(f"the rows of {parent.name} lack a value that its path needs")
    table.fields["resource_path"] = Template(PATH_PARAMETER.sub(fill, path))
    # A child's rows keep only the parent's key. An empty name marks a value that is lost.
    kept = [*parent.columns, parent.fields["primary_key"]] if parent else []
    table.columns = [one and (parent_key_column(one) if one in kept else "") for one in columns]


def _parent_column(parent: Table, parameter: str) -> str:
    """The parent's column for a parameter such as id, orderId or slug. It may become its key."""
    scalars, name = _scalars(parent.record), folded(parameter)
    short = [name.removeprefix(word) for word in _singulars(parent.endpoint.path)]
    column = next((scalars[one] for one in (*short, name) if one in scalars), None)
    key = parent.fields.get("primary_key")
    is_id = _ID.fullmatch(name) or "" in short
    if not (column or key or parent.record.properties) and is_id:
        column = "id"
    if not (column := column or (key if is_id else None)):
        raise LeftOut(f"no field of {parent.name} is known to give {{{parameter}}}")
    if not key:
        parent.fields["primary_key"] = column
        parent.notes.append("The key comes from a path below this one. Check that it is unique.")
    return column


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for one in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(one)


def _check(table: Table, api: Api) -> None:
    """The one gate between the document's text and the file's settings."""
    for value in _texts(table.fields):
        if not value.isprintable() or ("{{" in value and not isinstance(value, Template)):
            raise LeftOut("its text has a placeholder or a control character")
    fields = {name: value for name, value in table.fields.items() if name in FIELDS}
    try:
        settings = validate({"base_url": "https://example.com"} | fields)
    except ConfigError as error:
        raise LeftOut(f"it gives no valid {listed(error.problems, 'and')}") from None
    secrets = hide(settings.plain())[1]
    if secrets or any(api.has_secret(v) or "<<keyring" in v for v in _texts(table.fields)):
        api.secrets.update(secrets.values())
        raise LeftOut("a secret stands in its URL")
