"""Holds a response against where earlier reads found their records, so that a notice is no row."""

import copy
from dataclasses import dataclass, field

from rest_connector.detect.envelope import Envelope
from rest_connector.detect.failures import explains_absence
from rest_connector.detect.paging import Signs
from rest_connector.detect.vocabulary import TOTALS, folded
from rest_connector.errors import ParseError
from rest_connector.formats.document import Document, Layout, Page
from rest_connector.messages import listed, printable


@dataclass
class KnownRecords:
    """Reading updates it. `names` are the top-level names of the responses that had the list.

    With `may_move`, the request has changed, so a list in another place is accepted. Until
    `had_rows`, the path is only that of an empty list.
    """

    format: str | None = None
    path: str | None = None
    names: list[str] = field(default_factory=list)
    may_move: bool = False
    had_rows: bool = True

    def page(self, document: Document, layout: Layout) -> Page:
        """For a response that no earlier page of its read has decided the layout of."""
        path, is_alike = self.path, document.format == self.format
        if path is None or document.large or document.format in ("empty", "jsonl"):
            return document.page(layout)
        if is_alike and document.has_list_at(path):
            self._add_names(document)
            return document.page(layout)
        found = copy.deepcopy(layout)
        if is_alike and document.parsing.records_path and self._is_quiet(document):
            # Read as a later page, where a list may be left out.
            found.format, found.records_path = self.format, path
            found.top_names = document.top_names()
        page = document.page(found)
        is_list = found.records_path not in (None, ".") or (page.count and not document.is_tree)
        # An empty list may have been mistaken for the records, beside their real place.
        was_mistaken = not self.had_rows and set(document.top_names()) <= set(self.names)
        if (self.may_move or was_mistaken) and is_list:
            return document.page(layout)
        envelope = Envelope(page.envelope.data, page.envelope.trail)
        if not _has_zero_total(envelope):
            if not is_alike:
                raise self._error("text" if document.format == "csv" else document.format.upper())
            if new := [name for name in document.top_names() if name not in self.names]:
                raise self._error(listed(new, "and", 5))
            if page.count and self._lies_in_its_place(found.records_path or "."):
                raise self._error(f"records at {found.records_path}")
        return Page(document, [], envelope)

    def learn(self, document: Document, layout: Layout) -> None:
        """From the page that decided `layout`."""
        self.had_rows = True
        path = layout.records_path if document.is_tree and layout.records_path != "." else None
        if path is not None and not (document.large or document.has_list_at(path)):
            path = None
        if (document.format, path) != (self.format, self.path):
            self.format, self.path, self.names = document.format, path, []
        if path is not None:
            self._add_names(document)

    def learn_from_empty(self, document: Document, layout: Layout) -> None:
        """An empty list shows where the records will be, if nothing else has."""
        path = layout.records_path
        if self.format is None and path not in (None, ".") and document.is_tree:
            self.learn(document, layout)
            self.had_rows = False
            self.format = None if self.path is None else self.format

    def _add_names(self, document: Document) -> None:
        # Under a wildcard, the top-level names are the records' own keys.
        if not (self.path or "").startswith("*"):
            self.names = list(dict.fromkeys([*self.names, *document.top_names()]))

    def _is_quiet(self, document: Document) -> bool:
        if document.format != "json" or not isinstance(top := document.value(), dict):
            return False
        is_familiar = top.keys() <= set(self.names) and not explains_absence(top)
        return is_familiar or _has_zero_total(Envelope(top))

    def _lies_in_its_place(self, other: str) -> bool:
        """Whether this is another list under the same top-level name, and so no known neighbour."""
        mark, depth = ("/", 2) if self.format == "xml" else (".", 1)
        old, new = (path.strip("/").split(mark) for path in (self.path or "", other))
        return other != "." and old[:depth] == new[:depth] and old[: len(new)] != new

    def _error(self, instead: str) -> ParseError:
        where = f"at {self.path}" if self.path else "as an array"
        return ParseError(
            printable(
                f"Earlier runs found their records {where}. This response has none there, and has "
                f"{instead} instead."
            ),
            hint="If it is a notice, try again later. If the records have moved, set "
            "`records_path`.",
            kind="records_path",
        )


def _has_zero_total(envelope: Envelope) -> bool:
    if total := Signs(envelope, {}, "", 0).total:
        return bool(total.value == 0)
    # An estimate is no total for paging, but one of zero does say that there are no rows.
    return any(
        str(value) == "0" and (folded(name) in TOTALS or folded(name) == "resultsizeestimate")
        for level in envelope.levels()
        for name, value in level.items()
    )
