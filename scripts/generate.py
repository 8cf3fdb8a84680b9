"""Writes what derives from the field declaration. With --check, fails if any of it is stale."""

import json
import sys
from pathlib import Path

from rest_connector.config import FIELDS, GROUPS, Field
from rest_connector.messages import listed
from rest_connector.pipeline import keys

ROOT = Path(__file__).parent.parent

KEYWORDS_HEAD = '''"""The fields as keywords for editors. Written by scripts/generate.py."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict


class Fields(TypedDict, total=False):
'''

REFERENCE_HEAD = """# Fields

<!-- Written by scripts/generate.py from rest_connector/config/fields.py. -->

Each field is a keyword of `Connection(...)`, a key of a saved connection and, with dashes, a flag
of the command line. [connection.schema.json](connection.schema.json) has them as JSON Schema.

- Times are seconds. Values are taken as people type them: `"100"`, `"post"`, `" JSON "`.
  `None` and blank text mean the default.
- All mistakes are reported together in one `ConfigError`; its `problems` maps field to message.
- A field that the others switch off (the last column) is logged as a warning. It is an error
  where the switch looks forgotten, such as `cursor_path` without `pagination`.
- `replace(**fields)` gives a changed copy, and drops the fields that the change switches off.
"""


def keywords() -> str:
    lines = (f"    {name}: {field.kind.accepts} | None\n" for name, field in FIELDS.items())
    return KEYWORDS_HEAD + "".join(lines)


def code(value: object) -> str:
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def reference_row(field: Field) -> str:
    default = field.unset if field.plain_default is None else code(field.plain_default)
    meaning = field.help.replace("{{", "`{{").replace("}}", "}}`")
    if field.kind.choices:
        meaning += f" One of {listed(map(code, field.kind.choices))}."
    if "maximum" in field.kind.schema and field.kind.name == "integer":
        meaning += f" From {field.kind.schema['minimum']} to {field.kind.schema['maximum']:,}."
    when = "; ".join(f"`{name}` is {listed(map(code, v))}" for name, v in field.when.items())
    return f"| `{field.name}` | {default} | {meaning} | {when} |\n"


def reference() -> str:
    head = "| Field | Default | Meaning | Applies when |\n|---|---|---|---|\n"
    return REFERENCE_HEAD + "".join(
        f"\n## {title}\n\n{head}"
        + "".join(reference_row(field) for field in FIELDS.values() if field.group == title)
        for title in GROUPS
    )


def json_schema() -> dict[str, object]:
    properties = {
        name: {**field.kind.schema, "description": field.help}
        | ({} if field.plain_default is None else {"default": field.plain_default})
        | ({"writeOnly": True} if field.secret else {})
        for name, field in FIELDS.items()
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "rest-connector connection",
        "type": "object",
        "properties": properties,
        "required": ["base_url"],
        "additionalProperties": False,
    }


def main() -> None:
    outputs = {
        "rest_connector/config/keywords.py": keywords(),
        "docs/fields.md": reference(),
        "docs/connection.schema.json": json.dumps(json_schema(), indent=2) + "\n",
        "docs/pipeline.schema.json": json.dumps(keys.json_schema(), indent=2) + "\n",
    }
    for name, text in outputs.items():
        if "--check" not in sys.argv:
            (ROOT / name).write_text(text, encoding="utf-8")
        elif (ROOT / name).read_text(encoding="utf-8") != text:
            sys.exit(f"{name} is stale: run python scripts/generate.py")


if __name__ == "__main__":
    main()
