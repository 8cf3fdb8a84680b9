"""Keeps a read exact while rows are inserted and deleted.

A numbered page is a slice of the list as it was at one moment, and prefetched pages are served in
any order. An insert before a boundary makes a row come twice, and a deletion makes one fall between
two pages. As long as the rows keep their order, a page leaves no gap if one of these holds:

1. It has the same total as the page before. (An insert and a deletion that cancel, or a deletion
   where there is no total, leave no trace.)
2. It holds a row that was already read, and so starts at or before the boundary.
3. It starts with the same row before and after a second look at the page before, and that look
   holds a row that was read. This is how a log that grows at its end goes on.

For any other page, the boundary is looked for: where it was, and then as far away as the total has
changed. The read goes on from the first page that holds a row that was read, without those rows.
After three tries it raises. Whatever was prefetched before a shift is asked for again.

A row is dropped only if it has an id, and equals a row of the page before, or the total or a second
look shows that it moved. Rows without an id can't be dropped, and a partition can't move its
bounds, so these go on only if the page before is still in its place. Links with a page number or
offset are treated alike, but can go back only one page. Other links and cursors can't be asked for
twice, and only lose the rows that the page before had.

A checkpoint keeps a digest of the last page's ids, or of its rows. A resumed run asks for that page
first, and raises if it differs. Of a page that is too large to hold, only a digest of the last row
is kept, and a second look shows whether that row is in its place.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from rest_connector.errors import IncompleteReadError
from rest_connector.formats import Records
from rest_connector.http import HttpResponse
from rest_connector.read.completeness import CompletenessCheck
from rest_connector.read.paginators import Keyset
from rest_connector.read.repeats import RecentPages, Remembered, Rows, digest
from rest_connector.read.state import PageResponse, Position

_TRIES = 3
# How many pages one try asks for between the places where the boundary is likeliest.
_MOST_STEPS = 8
_NUMBERED_LINK = re.compile(r"(?i)[?&][^=&]*(page|offset|skip|start)[^=&]*=\d{1,7}(&|$)")


@dataclass
class Served:
    """A page as it was served. Of a streamed one, `rows` has the first piece alone."""

    position: Position
    http: HttpResponse
    response: PageResponse
    total: int | None = None
    # The places of the rows that aren't passed on.
    dropped: set[int] = field(default_factory=set)
    is_second_look: bool = False
    # A row to look for in the later pieces of a streamed page, and whether one held it.
    sought: bytes = b""
    holds_sought: bool = False

    def __post_init__(self) -> None:
        page = self.response.page
        self._rest = page.pieces()
        self.rows = Rows([next(self._rest)] if page.streamed and page.first else list(self._rest))

    def pieces(self) -> Iterator[Records]:
        yield from self.rows.without(self.dropped)
        for piece in self._rest:
            self.holds_sought |= bool(self.sought) and Rows([piece]).may_hold(self.sought)
            yield piece


class ShiftRepair:
    """For each response, call `align` before its rows go out, and `count` before the next.

    `look` asks for a position now, and gives None where there is no page that can be held.
    `row_at` asks for one row of a page of any size.
    """

    def __init__(
        self,
        check: CompletenessCheck,
        look: Callable[[Position], Served | None],
        row_at: Callable[[Position, int], bytes | None],
        is_bounded: bool,
    ) -> None:
        self._check, self._look, self._row_at = check, look, row_at
        self._is_bounded = is_bounded
        # That of the page before, if it was too large to hold.
        self._large_position: Position | None = None
        # The last row of the latest page, and whether it was passed on.
        self._last_row, self._last_is_new = b"", False
        self._state, self._paginator = check.state, check.paginator
        self._recent = RecentPages(is_partial=bool(self._state.pages or self._state.skipped != 0))
        # A second look has shown one id on two pages, so an id that comes again says nothing.
        self._ids_are_shared = False
        # The page before had rows that were dropped, so this one may have more.
        self._is_catching_up = False
        self._pages_without_news = self._pages_to_catch_up = 0

    def note_last_page(self) -> None:
        """Call it before the state is stored. The digest is still a function, for `storable`."""
        state, pages = self._state, self._recent.pages
        if state.position is None or not self._is_numbered(state.position):
            state.last_page = {}
        elif self._large_position is not None:
            state.last_page = {"position": self._large_position, "digest": None}
        elif pages:
            state.last_page = {"position": pages[-1].position, "digest": pages[-1].rows.digest}

    def check_last_page(self) -> None:
        """Raises unless the page at which a numbered run stopped still holds the same rows."""
        state, stored = self._state, self._state.last_page
        if not (state.rows and state.position and (stored or self._paginator.numbered)):
            return
        position = stored["position"] if stored else self._previous_position
        if stored and stored["digest"] is None:
            self._large_position = position
            is_same = not self._large_page_has_moved()
        elif (look := self._look(position)) and (first := look.response.page.first):
            # A checkpoint of format 1 has only the fingerprint of the rows.
            number = state.fingerprints.get(first.fingerprint())
            is_latest = number == max(state.fingerprints.values(), default=0)
            is_same = look.rows.digest() == stored["digest"] if stored else is_latest
            self._recent.add(position, look.rows)
        else:
            is_same = False
        if not is_same:
            raise _shift_error("the last stored page no longer holds the same ones")

    def align(self, served: Served) -> Served:
        """The page to go on with, which may be another, with its repeats marked."""
        state = self._state
        if not (state.rows and self._paginator.paged) or isinstance(self._paginator, Keyset):
            return served
        self._recall(served)
        served.sought = self._last_row if self._is_numbered(state.position) else b""
        has_changed = self._total_changed(served)
        if has_changed or self._is_catching_up or self._recent.may_overlap(served.rows):
            served.dropped = self._repeats(served, has_changed)
        if served.dropped or served.response.page.streamed or not self._can_look_back:
            return served
        if self._large_position is not None and has_changed and served.rows:
            return served  # `count` checks it, since no boundary can be found in a large page.
        if has_changed and not served.rows and state.total_confirms:
            served.total = None  # The page before was the last when it was served.
            return served
        if has_changed or (served.total is None and self._may_be_edited(served.rows)):
            return self._bridge(served) or served
        if not served.rows and served.total is None:
            return self.before_end() or served
        return served

    def before_end(self) -> Served | None:
        """For an end with no total, where the last total promised more: the page to go on with."""
        state = self._state
        if not (state.missing or (state.latest_total and state.moved)) or state.total_reached:
            return None
        if not (self._check.paging.check_total and self._can_look_back and state.position):
            return None
        earlier = self._look(self._previous_position)
        if earlier and earlier.total in (None, state.latest_total):
            # The end may have been prefetched before the rows were added.
            later = self._look(state.position)
            return self.align(later) if later and later.rows else None
        return self._bridge(None)

    def count(self, served: Served) -> None:
        """Moves the state to the page, for `CompletenessCheck.advance` to count all its rows."""
        state, page, dropped = self._state, served.response.page, len(served.dropped)
        if page.streamed and state.rows:
            served.total = self._check.total_of(served.response)
        is_large = page.streamed or self._large_position is not None
        needs_look = is_large and page.count and not (dropped or served.is_second_look)
        may_have_moved = needs_look and (served.holds_sought or self._total_changed(served))
        if may_have_moved and self._large_page_has_moved():
            raise _shift_error("the pages are too large to compare")
        if self._total_changed(served) and self._can_look_back:
            state.excuse_deleted(served.total or 0)
        if served.position != state.position:
            self._move_to(served.position)
        state.rows -= dropped
        state.moved += dropped if self._is_numbered(served.position) else 0
        self._is_catching_up = bool(dropped) and self._is_numbered(served.position)
        is_stale = bool(dropped) and dropped == page.count
        self._pages_without_news = self._pages_without_news + 1 if is_stale else 0
        if self._pages_without_news > _TRIES + self._pages_to_catch_up:
            raise _shift_error("the pages hold only rows that were read")
        if not is_stale:
            self._pages_to_catch_up = len(self._recent.pages) + 1
        if page.last is None or not self._paginator.paged:
            return
        self._large_position = served.position if page.streamed else None
        self._last_is_new = page.count - 1 not in served.dropped
        if page.streamed:
            self._recent = RecentPages(is_partial=True)
        else:
            self._recent.add(served.position, served.rows, has_shifted=bool(dropped))
        self._last_row = Rows([page.last]).last if page.streamed else served.rows.last
        state.last_row = {digest(self._last_row): state.pages + 1}

    def _is_numbered(self, position: Position | None) -> bool:
        link = (position or {}).get("link", "")
        return self._paginator.numbered or _NUMBERED_LINK.search(link) is not None

    @property
    def _can_look_back(self) -> bool:
        state = self._state
        if self._paginator.numbered:
            return bool(self._recent.pages) or state.pages in state.last_row.values()
        return bool(self._recent.pages) and self._is_numbered(state.position)

    @property
    def _previous_position(self) -> Position:
        return self._position_of(-self._state.last_size)

    def _total_changed(self, served: Served) -> bool:
        totals = served.total, self._state.latest_total
        counts = self._check.paging.check_total and self._is_numbered(self._state.position)
        return counts and None not in totals and totals[0] != totals[1]

    def _recall(self, served: Served) -> None:
        """With no page in memory, takes the rows up to the last one read for the page before."""
        state, rows = self._state, served.rows
        if self._recent.pages or state.pages not in state.last_row.values():
            return
        digests = (digest(text) in state.last_row for text in rows.texts)
        if end := next((place for place, found in enumerate(digests, 1) if found), 0):
            position = self._previous_position if self._paginator.numbered else {}
            self._recent.add(position, Rows(list(rows.without(set(range(end, len(rows)))))))

    def _repeats(self, served: Served, has_changed: bool) -> set[int]:
        """The rows that came before. Equal rows that may be two are left to `accept`, or stay."""
        rows, recent = served.rows, self._recent
        if not (found := recent.repeats(rows)):
            return set()
        previous, (place, origin) = recent.pages[-1], next(iter(found.items()))
        near = {place for place, page in found.items() if page is previous}
        is_same_page = rows.texts == previous.rows.texts
        have_ids = rows.can_be_told_apart and origin.rows.can_be_told_apart
        are_unique = rows.has_unique_ids and origin.rows.has_unique_ids
        if not self._is_numbered(self._state.position):
            return near if have_ids and rows.has_own_ids and not is_same_page else set()
        if self._is_bounded or not have_ids:
            # The bridge checks a page whose total has changed.
            is_suspect = place == 0 and near and len(set(rows.texts)) == len(rows) > 1
            if is_suspect and not has_changed and self._has_moved(origin, rows.first):
                raise self._unrepairable()
            if not (are_unique and near and not has_changed and not is_same_page):
                return set()
        is_expected = has_changed or self._is_catching_up
        is_plain = are_unique and len(found) < len(rows) and (near or served.total is not None)
        # Wrong settings make pages overlap from the first step on, with no shift.
        may_be_settings = self._paginator.numbered and self._state.pages == 1 and place == 0
        if is_same_page or not (is_expected or (is_plain and not may_be_settings)):
            if is_same_page and not has_changed and self._check.may_end_here:
                return set()
            if not self._has_moved(origin, rows.texts[place]):
                if is_plain and may_be_settings and not self._paginator.counts_rows:
                    raise IncompleteReadError(
                        "It starts with rows of the page before, which haven't moved.",
                        hint='If `page_param` counts rows, set `pagination="offset"`.',
                        kind="overlap",
                    )
                return near if is_plain and rows.first != previous.rows.last else set()
        return self._known(rows)

    def _known(self, rows: Rows) -> set[int]:
        """The rows that need no passing on, in a page that is known to have shifted."""
        equal = set(self._recent.repeats(rows))
        known = equal | self._recent.edited(rows, equal)
        if equal and self._recent.before_memory(rows, min(equal)):
            known.update(range(min(equal)))
        return known

    def _has_moved(self, origin: Remembered, text: bytes) -> bool:
        """Whether a row has left the place where it was read."""
        if self._large_position is not None:
            return self._large_page_has_moved()
        again, place = self._look(origin.position), origin.rows.texts.index(text)
        return again is not None and again.rows.texts[place : place + 1] != [text]

    def _may_be_edited(self, rows: Rows) -> bool:
        """Whether the page starts with an id that the page before has since lost."""
        if not (rows and self._recent.pages and rows.has_own_ids):
            return False
        return len(rows) > 1 and self._has_left(self._recent.pages[-1], rows, rows.first)

    def _has_left(self, origin: Remembered, rows: Rows, text: bytes) -> bool:
        """Whether one of these rows was read on that page with other values, and has left it."""
        place = None if self._ids_are_shared else origin.rows.place_of_id(text)
        if place is None or origin.rows.texts[place] == text or not rows.has_unique_ids:
            return False
        again = self._look(origin.position)
        self._ids_are_shared = again is not None and origin.rows.ids[place] in again.rows.ids
        return again is not None and not self._ids_are_shared

    def check_end(self, on_skipped_row: Callable[[], None] | None) -> None:
        """An edit that sends a row to the end keeps the total, and makes another row slip by.

        That raises, unless there is a function to tell.
        """
        if not self._last_is_new or len(self._recent.pages) < 2:
            return
        *earlier, latest = self._recent.pages
        if self._is_numbered(latest.position) and any(
            self._has_left(page, latest.rows, latest.rows.last) for page in earlier
        ):
            if on_skipped_row is None:
                raise _shift_error("one that was read has changed and come again at the end")
            on_skipped_row()

    def _large_page_has_moved(self) -> bool:
        """Whether the last row of the page before, which was too large to hold, is elsewhere."""
        position = self._previous_position if self._large_position is None else self._large_position
        text = self._row_at(position, self._state.last_size - 1)
        return text is None or digest(text) not in self._state.last_row

    def _bridge(self, later: Served | None) -> Served | None:
        """A page that leaves no gap. None if there is still no page at the position."""
        state = self._state
        position, total = state.position or {}, later.total if later else None
        for _ in range(_TRIES):
            earlier, total = self._find_boundary(total)
            if earlier is None:
                continue
            if len(earlier.dropped) < len(earlier.rows) or not self._ends_at_boundary(earlier):
                return earlier
            before, later = later, self._look(position)
            if later is None:
                return earlier if earlier.total != state.latest_total else None
            if later.total == earlier.total and not self._recent.repeats(later.rows):
                later.dropped = self._edited_start(later.rows, earlier.rows)
                return later
            if later.total == earlier.total or (before and before.rows.first == later.rows.first):
                later.dropped = self._known(later.rows) if self._may_drop(later.rows) else set()
                return later
        raise _shift_error(f"{_TRIES} tries didn't find where the page before now ends")

    def _edited_start(self, later: Rows, earlier: Rows) -> set[int]:
        """Of two pages served together, an id on both belongs to two rows."""
        edited = self._recent.edited(later, set()) if self._may_drop(later) else set()
        return {place for place in edited if later.ids[place] not in earlier.ids}

    def _may_drop(self, rows: Rows) -> bool:
        previous = self._recent.pages[-1].rows if self._recent.pages else rows
        return not self._is_bounded and rows.can_be_told_apart and previous.can_be_told_apart

    def _find_boundary(self, total: int | None) -> tuple[Served | None, int | None]:
        """One try for a page that holds a row that was read. Also gives the latest total."""
        state, pages = self._state, self._recent.pages
        if self._is_bounded or (pages and not pages[-1].rows.can_be_told_apart):
            return self._unmoved_page(), total
        asked: list[Position] = []
        for _ in range(2 * _MOST_STEPS):
            change = 0 if total is None else total - (state.latest_total or 0)
            position = next((p for p in self._likely_positions(change) if p not in asked), None)
            if position is None:
                break
            asked.append(position)
            if (look := self._look(position)) is None:
                continue
            total = total if look.total is None else look.total
            self._recall(look)
            if look.rows and not self._may_drop(look.rows):
                return self._unmoved_page(), total
            look.dropped = self._known(look.rows)
            # Nothing lies before the first row, so a run with all its rows in memory can restart.
            if look.dropped or (position == self._check.start and not self._recent.is_partial):
                return look, total
        return None, total

    def _unmoved_page(self) -> Served:
        """The page before, which may have grown at its end. Raises if its rows have moved."""
        look = self._look(self._previous_position)
        if look:
            self._recall(look)
        if look and self._recent.pages:
            read, size = self._recent.pages[-1].rows, self._state.last_size
            if len(read) == size and (look.rows.texts[:size] == read.texts or _same(look, read)):
                look.dropped = set(range(size))
                return look
        raise self._unrepairable()

    def _likely_positions(self, change: int) -> Iterator[Position]:
        """The boundary has moved by anything from no rows to the change in the total."""
        size = self._state.largest_size
        back = max(1, size // 4) if self._paginator.counts_rows else 1
        stride = max(size, abs(change) // _MOST_STEPS) * (1 if change > 0 else -1)
        if self._paginator.counts_rows and -size // 2 < change < 0:
            yield self._position_of(change - back)
        for distance in (0, change, -size, *islice(range(stride, change, stride), _MOST_STEPS)):
            yield self._position_of(distance - back)
        if self._paginator.numbered:
            # It gives the total, where the pages near the boundary are gone.
            yield self._check.start

    def _position_of(self, distance: int) -> Position:
        """That of the row so far from the boundary. -1 is the last row read."""
        state = self._state
        if not self._paginator.numbered:
            return self._recent.pages[-1].position
        ((key, number),) = (state.position or {}).items()
        if not self._paginator.counts_rows:
            distance = (state.last_size + distance) // state.largest_size - 1 - state.empty_run
        lowest = self._check.start[key] if state.skipped in (0, None) else 0
        return {key: max(lowest, number + distance)}

    def _ends_at_boundary(self, served: Served) -> bool:
        if not self._paginator.counts_rows:
            return served.position == self._previous_position
        return {"offset": served.position["offset"] + len(served.rows)} == self._state.position

    def _move_to(self, position: Position) -> None:
        state, previous = self._state, self._previous_position
        if self._paginator.counts_rows:
            state.moved += position["offset"] - (state.position or {})["offset"]
        else:
            pages = position["page"] - previous["page"] if self._paginator.numbered else 0
            state.moved += pages * state.largest_size - state.last_size
            state.pages = max(0, state.pages + pages - 1 - state.empty_run)
        state.position = position

    def _unrepairable(self) -> IncompleteReadError:
        if self._is_bounded:
            detail = "Rows have moved during the read, perhaps from one partition to another."
            hint = "Load again, ask for rows that no longer change, or set `partitions=1`."
            return IncompleteReadError(detail, hint=hint, kind="shift")
        return _shift_error("they have no id that tells them apart")


def _same(look: Served, read: Rows) -> bool:
    return read.has_unique_ids and look.rows.ids[: len(read)] == read.ids


def _shift_error(why: str) -> IncompleteReadError:
    return IncompleteReadError(
        f"Rows have moved between pages during the read, and {why}.",
        hint='Read again, or page by a unique key with `pagination="keyset"` or a cursor.',
        kind="shift",
    )
