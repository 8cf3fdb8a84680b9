"""Copy as code: a script, a command and a pipeline that send what the page would send."""

import dataclasses
import shlex
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from rest_connector.config import PagingFields, Settings, snippets
from rest_connector.config.fields import TEMPLATE_FIELDS
from rest_connector.config.read_arguments import as_flags
from rest_connector.config.secret_fields import hide, normalised
from rest_connector.config.snippets import to_python
from rest_connector.errors import ConfigError, marked, setting
from rest_connector.files.read import PARSING_FIELDS
from rest_connector.http.endpoint import ACCEPT, RESERVED
from rest_connector.messages import listed
from rest_connector.pipeline.snippet import fits_toml, pipeline_snippet
from rest_connector.read.arguments import table_rows
from rest_connector.read.positions import position_placeholder
from rest_connector.read.window_bounds import PLACEHOLDERS
from rest_connector.templates import names_in
from rest_connector.web import form
from rest_connector.web.editor import Editor

_PAGING_FIELDS = [field.name for field in dataclasses.fields(PagingFields)]


class Code:
    """Pasted rows stand in the code. It reads a chosen file by its name."""

    def __init__(self, sent: form.CodeForm) -> None:
        self._editor = editor = Editor(sent)
        self._table, self._rows = sent.table, sent.rows
        self._fields, secrets = hide(editor.draft.fields, editor.draft.hidden_secrets())
        for secret in (*secrets.values(), *editor.draft.hidden_secrets()):
            editor.redactor.add(secret)
        self._notes: list[str] = []
        self._file, self._pasted = "rows.csv", None
        if sent.rows and not sent.rows.pasted:
            name = PurePath(sent.rows.name).name
            self._file = f"./{name}" if name.startswith(("-", "~")) else name
        elif sent.rows:
            text = sent.rows.content.decode(errors="replace")
            if editor.redactor.holds_secret(text):
                self._notes.append("The pasted rows hold a secret, so the code leaves them out.")
            else:
                self._pasted = text

    def to_dict(self) -> dict[str, Any]:
        editor = self._editor
        has_rows = not editor.reads or bool(self._rows) or _has_columns(editor.draft.settings)
        if has_rows and self._pasted is None:
            self._notes.append(f"The code reads its rows from {self._file}, where it is run.")
        code = self._read(has_rows) if editor.reads else self._write()
        if self._pasted is not None:
            rows = snippets.shell_quote(self._pasted)
            code["command"] = f"printf %s {rows} |\n{code['command']}"
        variables = snippets.with_variables(self._fields)[1]
        notes = [form.describe_text(note) for note in self._notes]
        return code | {"variables": variables, "notes": notes}

    def _read(self, has_rows: bool) -> dict[str, Any]:
        arguments, parents = self._editor.arguments, self._parents()
        keywords = [f"{name}={to_python(value)}" for name, value in arguments.items()]
        flags = [flag for item in arguments.items() for flag in as_flags(*item)]
        before = ""
        if has_rows:
            keywords.insert(0, "for_each=rows")
            flags = ["--for-each", self._source(), *flags]
            options = self._file_keywords()
            before = f"rows = read_parents({to_python(self._file)}, connection{options})\n"
            if options:
                self._notes.append(
                    "The command has no flags for “How the rows are read”, and a pipeline no keys. "
                    "Use the Python, or save the rows as plain CSV."
                )
        if parents:
            before = "".join(["rows = [\n", *(f"    {to_python(p)},\n" for p in parents), "]\n"])
        then = f"{before}frame = connection.read({', '.join(keywords)})"
        self._note_commas(self._fields)
        if not fits_toml(parents):
            self._notes.append(f"For the pipeline, save the pasted rows as {self._file}.")
            parents = []
        for_each = {"for_each": parents or self._file} if has_rows else {}
        return {
            "python": snippets.python_snippet(self._fields, then),
            "command": snippets.command_line(self._fields, shlex.join(["read", *flags])),
            **self._pipeline(arguments | for_each),
        }

    def _parents(self) -> list[Any]:
        """Those that were pasted, with only the columns that are sent."""
        if self._pasted is None:
            return []
        named = _placeholders(self._editor.draft.settings)
        with self._editor.connection() as connection:
            rows = table_rows(self._editor.rows(connection), named)
            return [{name: row[name] for name in named if name in row} for row in rows]

    def _pipeline(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        saved = self._editor.draft.saved
        is_saved = saved and normalised(saved.fields) == normalised(self._fields)
        chosen = {str(name): value for name, value in self._table.items() if value.strip()}
        keys = {**arguments, **chosen}
        try:
            name = saved.name if saved else None
            return {"pipeline": pipeline_snippet(self._fields, keys, name, bool(is_saved))}
        except ConfigError as error:
            return {
                "pipeline_problem": form.describe_text(
                    error.marked_message(), self._editor.redactor.text
                )
            }

    def _write(self) -> dict[str, Any]:
        rows = self._rows or form.RowsForm("", b"")
        parsing, dtypes = normalised(form.from_form(rows.parsing)), dict(rows.dtypes)
        source = to_python(self._file)
        if self._pasted is not None:
            source = f"io.BytesIO({to_python(self._pasted)}.encode())"
        keywords = self._file_keywords()
        then = f"rows = read_rows({source}, connection{keywords})\nresult = connection.write(rows)"
        words = ["write", self._source(), *(["--sheet", rows.sheet] if rows.sheet else [])]
        words += [word for pair in dtypes.items() for word in ("--dtype", "=".join(pair))]
        if delimiter := self._fields.get("csv_delimiter"):
            words += ["--send-delimiter", delimiter]
        self._note_commas(fields := self._sending_fields() | parsing)
        return {
            "python": snippets.python_snippet(self._fields, then),
            "command": snippets.command_line(fields, shlex.join(words)),
        }

    def _file_keywords(self) -> str:
        """How the rows are read, as the last arguments of a call."""
        rows = self._rows or form.RowsForm("", b"")
        parsing = normalised(form.from_form(rows.parsing))
        given = {"parsing": parsing, "sheet": rows.sheet, "dtypes": dict(rows.dtypes)}
        return "".join(f", {name}={to_python(v)}" for name, v in given.items() if v)

    def _sending_fields(self) -> dict[str, Any]:
        """`write` has no paging flags, and its Response flags are about its file."""
        method = self._editor.draft.settings.endpoint.method
        fields: dict[str, Any] = {"method": method, **self._fields}
        headers = fields.get("headers", {})
        if "response_format" in fields and "accept" not in map(str.lower, headers):
            fields["headers"] = {"Accept": ACCEPT[fields["response_format"]]} | headers
        if lost := [n for n in PARSING_FIELDS if n in fields and n != "csv_delimiter"]:
            self._notes.append(
                marked(
                    f"The command has no flag for {listed(map(setting, lost), 'and')} "
                    "of a response. It sends the same requests, and finds by itself how to read "
                    "their responses."
                )
            )
        return {n: v for n, v in fields.items() if n not in (*PARSING_FIELDS, *_PAGING_FIELDS)}

    def _note_commas(self, fields: Mapping[str, Any]) -> None:
        if any("," in value for value in fields.get("null_values", ())):
            self._notes.append(
                marked("The command splits `null_values` at each comma. Use the Python.")
            )

    def _source(self) -> str:
        return self._file if self._pasted is None else "-"


def _placeholders(settings: Settings) -> list[str]:
    return names_in([getattr(settings.endpoint, name) for name in TEMPLATE_FIELDS])


def _has_columns(settings: Settings) -> bool:
    """Whether a placeholder is left for for_each to fill."""
    filled = (*RESERVED, *PLACEHOLDERS, position_placeholder(settings))
    return any(name not in filled for name in _placeholders(settings))
