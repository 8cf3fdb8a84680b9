"""Leads from a response of an odd shape to the setting that reads it."""

from typing import Any

from rest_connector.detect import shapes
from rest_connector.errors import setting
from rest_connector.formats import Document
from rest_connector.paths import json_path


def column_fields(document: Document, path: str | None) -> dict[str, Any]:
    """The fields for an object of columns that the read takes for one row, or takes one list of."""
    if document.format != "json" or document.parsing.records_orient == "columns":
        return {}
    top, given = document.value(), document.parsing.records_path
    for place in shapes.column_objects(top):
        is_taken = path in (".", None, place) or (str(path).rpartition(".")[0] or ".") == place
        lists = [v for v in json_path.lookup(top, place).values() if isinstance(v, list)]
        if path != "" and is_taken and given in (None, place) and len(lists[0]) > 1:
            return {"records_path": place, "records_orient": "columns"}
    return {}


def shape_hint(document: Document, path: str | None) -> str | None:
    """Other rows that the response could give. Which are wanted is for the user to say."""
    is_xml_without_path = document.format == "xml" and not document.parsing.records_path
    if is_xml_without_path and (inner := shapes.string_with_records(document.value())):
        example = setting("records_path", f"./{inner.replace('.', '/')}//name")
        return f"For the records inside the string, go on to their name, as in {example}."
    if document.format != "json" or path is None or "*" in path:
        return None
    top = document.value()
    found = json_path.lookup(top, path)
    start = f"{path}." if path.strip(".") else ""
    if isinstance(found, list):
        if name := next(filter(None, map(shapes.inner_list, found[:20])), None):
            return (
                f"For a row for each item of a record's list, pass {setting('explode', name)}, or "
                f"for the items alone set {setting('records_path', f'{start}*.{name}')}."
            )
    elif document.parsing.records_orient == "columns":
        return None
    elif inner := shapes.string_with_records(found):
        return f"For the records inside the string, set {setting('records_path', start + inner)}."
    elif inner := shapes.keyed_object(found):
        return f"For a row for each key, set {setting('records_path', start + inner)}."
    return None
