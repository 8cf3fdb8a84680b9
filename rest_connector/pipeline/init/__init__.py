"""Drafts a pipeline file from an OpenAPI document or a Postman collection.

source.py loads the document. openapi.py and postman.py turn it into an `Api`, tables.py chooses
its tables, and toml_text.py writes them. The document is untrusted: it names no environment
variable, and none of its secrets or placeholders reaches the file.
"""

from typing import NamedTuple

from rest_connector.errors import ConfigError
from rest_connector.pipeline.document import has_password
from rest_connector.pipeline.init.api import Variables, mapping, text
from rest_connector.pipeline.init.openapi import read_openapi
from rest_connector.pipeline.init.postman import read_postman
from rest_connector.pipeline.init.tables import choose_tables
from rest_connector.pipeline.init.toml_text import as_toml


class Draft(NamedTuple):
    """`toml` is empty if there are no tables. `to_do` and `left_out` are comments in it too."""

    toml: str
    tables: list[str]
    to_do: list[str]
    left_out: list[str]


def draft(
    document: object, url: str, name: str, target: str | None, base_url: str | None = None
) -> Draft:
    """`url` is where the document came from, if any. `name` is the pipeline file's stem."""
    top, variables = mapping(document), Variables(name)
    # Postman's own API wraps a collection.
    collection = mapping(top.get("collection")) or top
    if text(top.get("openapi")).startswith("3") or text(top.get("swagger")).startswith("2"):
        api = read_openapi(top, url, base_url, variables)
    elif isinstance(collection.get("item"), list):
        api = read_postman(collection, base_url, variables)
    else:
        raise ConfigError(
            "The document isn't OpenAPI 2 or 3, or a Postman collection of version 2.",
            hint="Give the API's description itself, not a page that shows it.",
        )
    tables = choose_tables(api)
    to_do = list(dict.fromkeys(line for table in tables for line in table.to_do))
    target = target or f"sqlite:///{variables.prefix.lower()}.sqlite"
    if has_password(target):
        variable = variables.name("TARGET", target)
        target = f"{{{{env:{variable}}}}}"
        to_do.append(f"Set {variable} to the target, whose password can't stand in this file.")
    left_out = list(dict.fromkeys(map(api.comment, api.left_out)))
    to_do = list(map(api.comment, to_do))
    toml = as_toml(api, tables, target, to_do, left_out) if tables else ""
    return Draft(toml, [table.name for table in tables], to_do, left_out)
