"""XML responses. The records of a large one are dropped from its tree once they are read."""

import re
from collections.abc import Callable, Iterator
from typing import IO, Any

from lxml import etree

from rest_connector.background import started
from rest_connector.config import ResponseFields
from rest_connector.detect.envelope import Envelope
from rest_connector.detect.failures import ReportedFailure, check_success, explains_absence
from rest_connector.detect.records import ambiguous_records, misplaced_records
from rest_connector.detect.vocabulary import XML_ERROR_ROOTS, folded
from rest_connector.detect.xml_records import find_xml_records, is_one_xml_record
from rest_connector.errors import ParseError, marked
from rest_connector.exact_json import encode, too_deep
from rest_connector.formats.column_lists import needs_json
from rest_connector.formats.document import Content, Document, Layout, Page
from rest_connector.formats.encoding import BLOCK, read_head
from rest_connector.formats.records import JsonRecords
from rest_connector.formats.xml_values import ANCESTOR, ElementConverter
from rest_connector.paths import xml_path
from rest_connector.paths.xml_path import Element, local_name, name_of

# Entities that the document defines are expanded, within libxml2's bounds; nothing is fetched.
# Leave collect_ids on: without it, libxml2 loads the outside DTD after all.
_SAFE = {
    "encoding": "utf-8",
    "resolve_entities": "internal",
    "no_network": True,
    "load_dtd": False,
    "huge_tree": True,
    "remove_comments": True,
    "remove_pis": True,
}
_LONG_RUN = 16


class XmlDocument(Document):
    format = "xml"
    media_types = r"^(?!.*html).*[/+]xml$"
    has_types = False
    is_tree = True

    def __init__(self, content: Content, parsing: ResponseFields) -> None:
        super().__init__(content, parsing)
        self._tree = _Tree(self.file, self.large)
        self.root = self._tree.root
        self._found_early = False
        self._count = 0
        self.is_error = folded(self.root.tag) in XML_ERROR_ROOTS | {"errors"}

    @classmethod
    def recognises(cls, content: Content) -> bool:
        # A first cell of CSV may start with < too.
        start = rb"<\?xml|<[^>]*>[^,;]*</" if content.label == "csv" else b"<"
        return re.match(start, content.head) is not None

    def get(self, path: str, default: Any = None) -> Any:
        self._tree.finish()
        if (found := xml_path.find_value(self.root, path)) is None:
            return default
        if isinstance(found, str):
            return found
        return ElementConverter({}).value(found) if len(found) else (found.text or "").strip()

    def parse_more(self) -> bool:
        """Adds to `root` from a large response. False if it was whole already."""
        if self._tree.is_whole:
            return False
        self._tree.grow()
        return True

    def top_names(self) -> list[str]:
        root = self.root
        attributes = [f"@{name}" for name in map(str, root.attrib) if not name.startswith("{")]
        text = ["text"] if (root.text or "").strip() else []
        children = (f"<{name_of(element)}>" for element in (root, *root))
        return list(dict.fromkeys([*children, *attributes, *text]))

    def has_list_at(self, path: str) -> bool:
        if xml_path.find_all(self.root, path):
            return True
        holder = path.rpartition("/")[0]
        holders = xml_path.find_all(self.root, holder) if holder.strip("./") else []
        return any(
            h is not self.root and not len(h) and not (h.text or "").strip() for h in holders
        )

    def value(self) -> Any:
        self._tree.finish()
        return ElementConverter({}).record(self.root)

    def page(self, layout: Layout) -> Page:
        given, root = self.parsing.records_path, self.root
        if given != ".":
            check_fault(root, given)
        if self.parsing.records_orient == "columns":
            raise needs_json("XML")
        if not layout.decided:
            layout.records_path = given or self._find_records()
            layout.root = name_of(root)
        elif name_of(root) != layout.root:
            raise ParseError(f"Earlier pages were <{layout.root}>, and this is <{name_of(root)}>.")
        self._converter = ElementConverter(layout.prefixes)
        self._records: list[Element] = []
        self._trail: tuple[str, ...] | None = None
        return Page(self, self._pieces(layout.records_path), lambda: self._envelope(layout))

    def _find_records(self) -> str | None:
        """Parses a large response only until a group of records shows."""
        while True:
            path = find_xml_records(self.root, self.resource_path, warn=self._tree.is_whole)
            if self._tree.is_whole or (path and len(xml_path.find_all(self.root, path)) > 1):
                self._found_early = not self._tree.is_whole
                return path
            self._tree.grow()

    def _check_found_early(self, chosen: str) -> None:
        """What is left of a large response must hold no group that outnumbers the one chosen."""
        other = find_xml_records(self.root, self.resource_path)
        if other and other != chosen and len(xml_path.find_all(self.root, other)) >= self._count:
            raise ambiguous_records([chosen, other])

    def _pieces(self, path: str | None) -> Iterator[JsonRecords]:
        if path in (None, ".") or xml_path.has_position(path or ""):
            self._tree.finish()
        while path is not None:
            self._records = xml_path.find_all(self.root, path)
            if self._records and self._trail is None:
                above = reversed(list(self._records[0].iterancestors())[:-1])
                self._trail = tuple(map(self._converter.tag, above))
            if self._tree.is_whole:
                yield self._convert(self._records)
                if self._found_early:
                    self._check_found_early(path)
                return
            whole, self._records = _fully_parsed(self._records), []
            yield self._convert(whole)
            _drop(whole)
            self._tree.grow()

    def _convert(self, elements: list[Element]) -> JsonRecords:
        record, items = self._converter.record, []
        above: dict[str, str] = {}
        parent, depth = None, 1
        for element in elements:
            if element.getparent() is not parent:
                parent = element.getparent()
                ancestors = list(element.iterancestors())[::-1]
                above, depth = self._ancestor_attributes(ancestors), len(ancestors) + 1
            fields = record(element, depth)
            items.append(encode(above | fields if above else fields))
        self._count += len(items)
        return JsonRecords(items, "xml")

    def _ancestor_attributes(self, ancestors: list[Element]) -> dict[str, str]:
        found, path = {}, ANCESTOR
        for level, ancestor in enumerate(ancestors if self.parsing.xml_ancestors else []):
            path += f"{name_of(ancestor)}." if level else ""
            for key, text in self._converter.attributes(ancestor).items():
                short = path + local_name(key)
                found[path + key if short in found else short] = text
        return found

    def _envelope(self, layout: Layout) -> Envelope:
        root, path = self.root, layout.records_path
        is_record = self._records[:1] == [root]
        data = self._converter.value(root, without={*self._records, None})
        data = data if isinstance(data, dict) else {}
        # OAI-PMH reports an empty list as an error.
        if isinstance(error := data.get("error"), dict) and error.get("@code") == "noRecordsMatch":
            return Envelope()
        trail = self._wrappers() if self._trail is None else self._trail
        envelope = Envelope(data, trail, is_record)
        if self.parsing.records_path != ".":
            for level in envelope.levels():
                check_success(level)
            layout.check_status(envelope, self._trail is not None)
        holder = self._trail or [self._converter.tag(record) for record in self._records[:1]]
        top_names = [local_name(name) for name in (*data, *holder[:1])]
        if not layout.decided or self._trail is not None:
            layout.top_names = list(dict.fromkeys(layout.top_names * layout.decided + top_names))
        if self._trail is None and path is not None:
            self._check_absence(path, layout, envelope)
        return envelope

    def _check_absence(self, path: str, layout: Layout, envelope: Envelope) -> None:
        root = self.root
        if layout.decided:
            layout.check_absence(path, map(name_of, root))
        holder = path.rpartition("/")[0]
        holders = xml_path.find_all(root, holder) if holder.strip("./") else []
        if holders and not any(map(len, holders)):
            return
        other = find_xml_records(root)
        if other == ".":
            is_elsewhere = not layout.decided and is_one_xml_record(root)
        else:
            # On a later page, the envelope's other parts were there beside the records before.
            is_beside = layout.decided and (other or "").split("/")[1:2] != path.split("/")[1:2]
            is_elsewhere = other is not None and not is_beside
        if is_elsewhere:
            detail = marked(
                "The content has no records at `records_path` {!r}. It has them at {}.", path, other
            )
            raise misplaced_records(detail, [str(other)] if other != "." else [])
        if not layout.decided and any(map(explains_absence, envelope.levels())):
            raise misplaced_records(
                marked("It has a message, and no records at `records_path` {!r}.", path)
            )

    def _wrappers(self) -> tuple[str, ...]:
        """For a response without records: the chain of only children, such as SOAP's Body."""
        trail, element = [], self.root
        while len(inner := [c for c in element if len(c) and name_of(c) != "Header"]) == 1:
            trail.append(self._converter.tag(element := inner[0]))
        return tuple(trail)


def check_fault(root: Element, given: str | None) -> None:
    fault = root.find("{*}Body/{*}Fault") if name_of(root) == "Envelope" else None
    lists_errors = folded(root.tag) == "errors" and len(root) and not given
    if fault is not None or lists_errors or folded(root.tag) in XML_ERROR_ROOTS:
        said = " ".join(" ".join((root if fault is None else fault).itertext()).split())
        what = "an error" if fault is None else "a SOAP fault"
        raise ReportedFailure(f"The content is {what}" + (f": {said}" if len(said) < 300 else "."))


class _Tree:
    """`in_blocks` parses only the start; `grow` then adds to `root` until it `is_whole`."""

    def __init__(self, file: IO[bytes], in_blocks: bool) -> None:
        head = read_head(file)
        # Some servers send white space before the declaration, which libxml2 refuses.
        file.seek(len(head) - len(head.lstrip()))
        self._file, self.is_whole = file, not in_blocks
        self.root: Element = _run_parser(self._parse_start if in_blocks else self._parse_whole)

    def grow(self) -> None:
        # A small block's tree stays in the processor's cache. But each block costs a search of
        # all that wasn't dropped, so blocks grow with that.
        size = max(BLOCK // 8, 16 * sum(1 for _ in self.root.iter()))
        if block := self._file.read(size):
            _run_parser(self._parser.feed, block)
            list(self._parser.read_events())
        else:
            _run_parser(self._parser.close)
            self.is_whole = True

    def finish(self) -> None:
        while not self.is_whole:
            self.grow()

    def _parse_whole(self) -> Element:
        return etree.fromstring(self._file.read(), etree.XMLParser(**_SAFE))

    def _parse_start(self) -> Element:
        file, start = self._file, self._file.tell()
        # Only the root's event is wanted. The parser filters events by name, so find that first.
        probe = etree.XMLPullParser(("start",), **_SAFE)
        while not (events := list(probe.read_events())):
            probe.feed(block) if (block := file.read(4096)) else probe.close()
        file.seek(start)
        self._parser = etree.XMLPullParser(("start",), tag=events[0][1].tag, **_SAFE)
        while (event := next(self._parser.read_events(), None)) is None:
            self._parser.feed(block) if (block := file.read(BLOCK)) else self._parser.close()
        return event[1]


def _fully_parsed(records: list[Element]) -> list[Element]:
    """All but the last record and those around it, to which the parser may still add."""
    if not records:
        return []
    still_open = {records[-1], *records[-1].iterancestors()}
    return records[: next(n for n, element in enumerate(records) if element in still_open)]


def _drop(elements: list[Element]) -> None:
    """Empties the list too: lxml frees an element at once only when Python has let go of it."""
    while elements:
        run = [elements.pop()]
        while elements and elements[-1] is run[-1].getprevious():
            run.append(elements.pop())
        parent = run[0].getparent()
        if len(run) < _LONG_RUN:
            for element in run:
                parent.remove(element)
        else:
            start, count = parent.index(run[-1]), len(run)
            run.clear()
            del parent[start : start + count]
        # An element that only bundled records goes with them. len() would count every child.
        is_empty = next(iter(parent), None) is None
        if is_empty and parent.getparent() is not None and parent not in elements[-1:]:
            elements.append(parent)


def _run_parser(step: Callable[..., Any], *arguments: Any) -> Any:
    """Runs a step of the parser on a new thread, so that the tree gets a name table of its own.

    lxml shares one table among all that a thread parses. A fetching thread would grow it while
    the reader searches an earlier page, and a parser that changes threads would swap it in
    mid-document. Either can crash the process.
    """
    try:
        return started(step, *arguments).result()
    except etree.XMLSyntaxError as problem:
        if "depth" in problem.msg.lower():
            raise too_deep() from None
        line, column = problem.position
        cause = re.sub(r",? line \d+, column \d+$", "", problem.msg).strip().rstrip(".")
        detail = f"The XML is broken at line {line:,}, column {column:,}: {cause}."
        raise ParseError(detail) from None
