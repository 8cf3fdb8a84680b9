"""Parses XML safely: whole, or a block at a time."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

from lxml import etree

from rest_connector.errors import ParseError
from rest_connector.exact_json import too_deep
from rest_connector.formats.encoding import BLOCK, read_head
from rest_connector.paths.xml_path import Element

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


class Tree:
    """`in_blocks` parses only the start; `grow` then adds to `root` until it `is_whole`."""

    def __init__(self, file: IO[bytes], in_blocks: bool) -> None:
        head = read_head(file)
        # Some servers send white space before the declaration, which libxml2 refuses.
        file.seek(len(head) - len(head.lstrip()))
        self._file = file
        self.is_whole = not in_blocks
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


def fully_parsed(records: list[Element]) -> list[Element]:
    """All but the last record and those around it, to which the parser may still add."""
    if not records:
        return []
    still_open = {records[-1], *records[-1].iterancestors()}
    return records[: next(n for n, element in enumerate(records) if element in still_open)]


def drop(elements: list[Element]) -> None:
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
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(step, *arguments).result()
        except etree.XMLSyntaxError as problem:
            raise _syntax_error(problem) from None


def _syntax_error(problem: Any) -> ParseError:
    if "depth" in problem.msg.lower():
        return too_deep()
    line, column = problem.position
    cause = re.sub(r",? line \d+, column \d+$", "", problem.msg).strip().rstrip(".")
    return ParseError(f"The XML is broken at line {line:,}, column {column:,}: {cause}.")
