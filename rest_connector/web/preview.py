"""A test's first rows, as the page shows them."""

import json
from typing import Any

from rest_connector.diagnose.report import TestReport, masked_preview, plain_preview
from rest_connector.exact_json import encode
from rest_connector.secrets.redact import MASK, Redactor
from rest_connector.table.dtypes import TYPE_NAMES


def preview_of(report: TestReport, redactor: Redactor) -> dict[str, Any]:
    """Every cell as text, since a browser would round numbers."""
    frame = masked_preview(report.preview, redactor)

    def format_cell(value: Any, place: tuple[int, int]) -> str | None:
        if isinstance(value, list | dict):
            return encode(frame.iat[place]).decode()
        return value if value is None or isinstance(value, str) else json.dumps(value)

    plain = plain_preview(frame)
    for column, name in zip(plain["columns"], report.preview.columns, strict=True):
        own = redactor.text(report.own_names.get(name, name))
        # In `exclude`, a mask would be a glob that fits other columns.
        column["own"] = None if MASK in own else own
    rows = [[format_cell(v, (y, x)) for x, v in enumerate(r)] for y, r in enumerate(plain["rows"])]
    return plain | {"rows": rows, "types": TYPE_NAMES}
