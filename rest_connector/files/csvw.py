"""The file beside a CSV file that says which columns are text, in the W3C's CSVW format."""

import json
import os
from collections.abc import Collection, Sequence

from rest_connector.errors import ConfigError
from rest_connector.files.atomic import is_file, read_text, whole_file
from rest_connector.files.objects import is_object, public, with_ending
from rest_connector.messages import printable


def path_beside(path: str | os.PathLike[str]) -> str:
    if is_object(path):
        return with_ending(path, "-metadata.json")
    return os.path.expanduser(f"{os.fspath(path)}-metadata.json")


def text_columns(path: str | os.PathLike[str]) -> list[str]:
    if not is_file(beside := path_beside(path)):
        return []
    try:
        columns = json.loads(read_text(beside))["tableSchema"]["columns"]
        return [str(column["titles"]) for column in columns if column.get("datatype") == "string"]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        detail = f"{printable(public(beside))} doesn't list the columns' types."
        raise ConfigError(detail, hint="Fix or delete it.") from None


def save_text_columns(path: str, names: Sequence[str], texts: Collection[str]) -> None:
    columns = [{"titles": name, "datatype": "string" if name in texts else "any"} for name in names]
    document = {
        "@context": "http://www.w3.org/ns/csvw",
        "url": os.path.basename(public(path)),
        "tableSchema": {"columns": columns},
    }
    with whole_file(path_beside(path)) as file:
        file.write(json.dumps(document, indent=2).encode())
