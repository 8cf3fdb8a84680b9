"""The signs of more pages in a response, judged by each one's key, value and place."""

import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from rest_connector import urls
from rest_connector.detect.envelope import Envelope
from rest_connector.detect.facts import Fact, envelope_facts, header_facts, next_link, whole_number
from rest_connector.detect.failures import is_false, is_true
from rest_connector.detect.key_meanings import (
    COUNT_WORDS,
    PAGING_WORDS,
    POSITION_WORDS,
    ROW_WORDS,
    TOKEN_WORDS,
    URL_KEYS,
    Role,
    meaning_of,
    subject_of,
)
from rest_connector.detect.vocabulary import folded, words

ID_NAMES = ("id", "uuid", "guid", "key")
PAGE_COUNTS = words(
    "totalpages pagecount pagescount pages lastpage maxpage numpages nbpages numberofpages "
    "totalpagecount totalnumberofpages"
)
_NO_TOKEN = ("", "0", "-1", "null", "none", "false", "true")
_URL = re.compile(r"https?://\S|\.{0,2}/|\?|[\w./-]+\?[^=]+=", re.I)
_DATE_OR_TIME = re.compile(
    r"\d{4}-\d\d-\d\d($|[T ]\d\d:[\d:.]*\s?(Z|[-+][\d:]+)?$)|[-+]?\d\d:\d\d$"
)
_OPAQUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.~-]+")
# Objects whose cursors lead back or repeat the request.
_NOT_ONWARD = words(
    "before prev previous first last self current request params parameters resumptiontoken"
)
# What comes next in time, and not in the list.
_SCHEDULE_WORDS = words(
    "date time timestamp at on run billing bill payment invoice charge renewal update due reset "
    "step steps action version release"
)
_ESTIMATES = words("estimate estimated approximate approx")
# Larger numbers are Unix times or ids.
_LARGEST_LIKELY_COUNT = 10**9
_NO_COUNT_WORDS = _SCHEDULE_WORDS | words(
    "ts year month day days season week took elapsed duration ms millis milliseconds seconds sec "
    "secs ttl expires age created updated modified generated latency qtime timeout interval "
    "status code cod errno error errors id version revision rev seq port zip size bytes length "
    "width height limit max min remaining quota rate credits cost tokens price amount score radius "
    "offset start from to end skip index next last current per hours minutes lat latitude lon lng "
    "longitude elevation"
)


class Signs:
    """What one response, which has `rows` rows, says about paging."""

    def __init__(self, envelope: Envelope, headers: Mapping[str, str], url: str, rows: int) -> None:
        self._headers, self._url, self._rows = headers, url, rows
        self._trail, self._is_record = envelope.trail, envelope.is_record
        self.facts = [*header_facts(headers), *envelope_facts(envelope)]

    @functools.cached_property
    def link(self) -> Fact | None:
        """The next page's URL, never a bare number or token."""
        if found := next_link(self._headers.get("Link", "")):
            return Fact("next", found, ("Link",), header=True)
        links = [fact for fact in self.facts if self._is_link(fact)]
        best = min(links, key=lambda f: (bool(f.meaning.subject), not f.near), default=None)
        return best and best._replace(value=self._below_base(best))

    def as_link(self, value: Any) -> Any:
        """`link`'s URL if the value is how the response spells it, and else the value."""
        is_link = self.link and any(
            f.keys == self.link.keys and f.value == value for f in self.facts
        )
        return self.link.value if self.link and is_link else value

    @functools.cached_property
    def total(self) -> Fact | None:
        """The number of all rows, as an int."""
        found = []
        for fact in [] if self._is_record else self._with_role(Role.TOTAL, Role.COUNT):
            said, is_total = fact.meaning.words, fact.meaning.role is Role.TOTAL
            is_bare = len(said) == 1
            # Among paging facts, `totalCourses` counts the rows whatever the list is called.
            is_placed = len(fact.meaning.subject) == 1 and _is_within(fact, "paging", "pagination")
            if not (self._is_about_rows(fact) or is_placed) or _is_within(fact, "pages"):
                continue
            is_named_in_full = "total" in said and not is_bare and not fact.own
            if (fact.own and is_bare) or not (fact.near or is_named_in_full) or said & _ESTIMATES:
                continue
            if counted := _as_count(fact):
                # Of a table's size and the rows that a filter left, the second is what comes.
                is_narrowed = "filtered" in said and counted.value >= self._rows
                is_guess = "filtered" in said and not is_narrowed
                rank = (
                    is_guess or not self._is_about_rows(fact),
                    not fact.near,
                    not is_total,
                    not is_narrowed,
                    is_bare,
                )
                found.append((rank, counted))
        return min(found, key=lambda pair: pair[0])[1] if found else None

    @functools.cached_property
    def possible_total(self) -> Fact | None:
        """An int larger than the page's row count that could be a count, whatever its name."""
        found = []
        for fact in self.facts if self._rows and not self._is_record else []:
            said = fact.meaning.words
            is_barred = said & _NO_COUNT_WORDS and not said & _ESTIMATES
            if fact.own or is_barred or fact.meaning.role in (Role.SIZE, Role.PAGES, Role.CURSOR):
                continue
            counted = _as_count(fact)
            if not counted or not self._rows < counted.value < _LARGEST_LIKELY_COUNT:
                continue
            if self.total and self.total.meaning.role is Role.TOTAL and fact.meaning.subject:
                continue
            is_placed = fact.near or ("total" in said and self._is_about_rows(fact))
            if said & (COUNT_WORDS | ROW_WORDS) and is_placed:
                return counted
            is_other = counted.value == 200 or "page" in said or str(fact.value) in self._sent
            if fact.near and not is_other and self.total is None:
                found.append(counted)
        return found[0] if found else None

    @functools.cached_property
    def echoed_size(self) -> Fact | None:
        """The page size that the response states, as an int."""
        for fact in [] if self._is_record else self._with_role(Role.SIZE):
            # A bare `size` or `rows` may only count the rows that came.
            is_size = fact.near and not fact.own and fact.name not in ("size", "rows")
            if is_size and self._is_about_rows(fact) and (size := whole_number(fact.value)):
                return fact._replace(value=size)
        return None

    @functools.cached_property
    def flag(self) -> Fact | None:
        """A flag that says whether more remains, as a bool. A yes beats a no."""
        found = []
        for fact in self._with_role(Role.MORE, Role.NEXT, Role.LAST):
            more = self._says_more(fact)
            # `truncated: false` is about this page alone.
            is_sure = fact.near and self._is_about_rows(fact) and fact.name != "truncated"
            if more or (more is False and is_sure):
                found.append(fact._replace(value=more))
        return max(found, key=lambda fact: fact.value, default=None)

    @functools.cached_property
    def token(self) -> Fact | None:
        """A next cursor, token, page number or offset."""
        onward = list(self._with_role(Role.NEXT, Role.CONTINUATION))
        for fact in onward:
            if _holds_something(fact.value) and self._leads_on(fact):
                inside = (f for f in self._cursors() if f.keys[:-1] == fact.keys)
                return next(inside, fact)
        if self.shows_more:
            # The way on is somewhere, so a value that would be no sign by itself is worth a try.
            return next(self._cursors(), None) or next(self._possible_tokens(), None)
        # Beside an empty `next_cursor`, a `cursor` is this page's own.
        if any(f.near and not f.meaning.subject and f.value in (None, "") for f in onward):
            return None
        return next((fact for fact in self._cursors() if not self._marks_an_edge(fact)), None)

    @functools.cached_property
    def page_count(self) -> Fact | None:
        for fact in [] if self._is_record else self.facts:
            role, said = fact.meaning.role, fact.meaning.words
            counts_pages = role is Role.PAGES or (role is Role.LAST and "page" in said)
            if counts_pages or (fact.name in ("total", "last") and _is_within(fact, "pages")):
                # A book has `pages` too.
                is_placed = "total" in said or (fact.near and not (fact.own and len(said) == 1))
                if is_placed and self._is_about_rows(fact) and (count := whole_number(fact.value)):
                    return fact._replace(value=count)
        return None

    @functools.cached_property
    def _sent(self) -> set[str | None]:
        return {value for _, value in urls.params_of(self._url)}

    @functools.cached_property
    def _subject(self) -> frozenset[str]:
        """What the rows are called, in the response and in the URL."""
        resource = urlsplit(self._url).path.rstrip("/").rpartition("/")[2].partition(".")[0]
        return subject_of(resource).union(*map(subject_of, self._trail))

    @property
    def shows_more(self) -> bool:
        if self.flag:
            return bool(self.flag.value)
        return bool(self.total and self.total.value > self._rows and not self._sent)

    def _with_role(self, *roles: Role) -> Iterator[Fact]:
        return (fact for fact in self.facts if fact.meaning.role in roles)

    def _is_about_rows(self, fact: Fact) -> bool:
        """`total_orders` is, where the rows are orders. `total_tax` isn't."""
        return not fact.meaning.subject or fact.meaning.subject <= self._subject

    def _is_a_field(self, fact: Fact) -> bool:
        return fact.own or self._is_record

    def _is_link(self, fact: Fact) -> bool:
        meaning = fact.meaning
        if fact.name in URL_KEYS or fact.name in ("path", "id"):
            outer = [key for key in fact.keys[:-1] if isinstance(key, str)]
            meaning = meaning_of(outer[-1]) if outer else meaning
        is_continuation = meaning.role is Role.CONTINUATION and meaning.words & URL_KEYS
        if not (meaning.role is Role.NEXT or is_continuation) or not _is_url(fact):
            return False
        # A token in Base64 may start with a slash.
        may_be_token = meaning.words & (TOKEN_WORDS | {"key"}) or fact.value.endswith("=")
        if may_be_token and not re.match(r"https?://|.*\?.+=", fact.value):
            return bool(fact.meaning.words & URL_KEYS)
        if fact.name in ("path", "id") and any(self._has_sibling(fact, key) for key in URL_KEYS):
            return False
        if fact.near and not meaning.subject:
            return True
        if self._is_a_field(fact) or meaning.words & _SCHEDULE_WORDS:
            return False
        # The scheme and port may differ behind a proxy.
        return urls.origin(urls.resolve(self._url, fact.value))[1] == urls.origin(self._url)[1]

    def _has_sibling(self, fact: Fact, name: str) -> bool:
        return any(f.name == name and f.keys[:-1] == fact.keys[:-1] for f in self.facts)

    def _below_base(self, link: Fact) -> str:
        """A relative link, below the base that the response gives for it."""
        text: str = link.value.strip()
        if re.match(r"https?:|//|\?", text, re.I):
            return text
        for fact in self.facts:
            is_around = link.keys[: len(fact.keys) - 1] == fact.keys[:-1]
            if fact.name in ("base", "baseurl", "baseuri") and is_around and _is_url(fact):
                base = urlsplit(urls.resolve(self._url, fact.value)).path.rstrip("/") + "/"
                # A base that this response isn't below is for something else, such as images.
                if urlsplit(self._url).path.startswith(base) and not text.startswith(base):
                    return base + text.lstrip("/")
        return text

    def _says_more(self, fact: Fact) -> bool | None:
        role, said, value = fact.meaning.role, fact.meaning.words, fact.value
        if isinstance(value, dict | list):
            return None
        is_boolean = str(value).strip().lower() in ("true", "false")
        asks = bool(said & {"has", "is", "available", "exists"})
        if role is Role.LAST:
            is_placed = fact.near and not self._is_record and not (fact.own and "done" in said)
            is_flag = is_boolean or (asks and (is_true(value) or is_false(value)))
            return is_false(value) if is_flag and is_placed and self._is_about_rows(fact) else None
        if not self._is_about_rows(fact):
            is_question = (asks and "more" in said) or (is_boolean and fact.name.startswith("more"))
            if not (is_question and fact.near) or self._is_a_field(fact) or "info" in said:
                return None
        elif "info" in said or (role is Role.NEXT and not (is_boolean or asks)):
            return None
        if is_true(value) or is_false(value):
            return is_true(value)
        # Some say how many rows remain.
        return True if fact.near and not self._is_a_field(fact) and whole_number(value) else None

    def _leads_on(self, fact: Fact) -> bool:
        """Whether a value under a key with `next` or the like is a place in this list."""
        said, value = fact.meaning.words, fact.value
        if said & {"has", "is", "size", "limit", "count"}:
            return False
        if isinstance(value, dict) and {"title", "name"} & set(map(folded, value)):
            return False
        names_token = bool(said & (TOKEN_WORDS | PAGING_WORDS))
        if self._is_a_field(fact) or not fact.near:
            is_named_so = names_token or (said & (POSITION_WORDS | URL_KEYS) and not fact.own)
            is_bare = len(said) == 1 and not self._is_a_field(fact)
            is_plain = bool(is_named_so or is_bare) and not _is_date(value)
            return self._is_about_rows(fact) and (is_plain or _is_url(fact))
        if not fact.meaning.subject:
            return names_token or not _is_date(value)
        if said & _SCHEDULE_WORDS or _is_url(fact):
            return names_token and not said & URL_KEYS
        names_place = said & (POSITION_WORDS | {"name", "since"}) or self._is_about_rows(fact)
        return bool(names_place or _OPAQUE.fullmatch(str(value))) and not _is_date(value)

    def _cursors(self) -> Iterator[Fact]:
        """The values under keys such as `cursor` and `after` that the request didn't send."""
        for fact in self._with_role(Role.CURSOR):
            said, value = fact.meaning.words, fact.value
            is_cursor = "cursor" in said or _is_within(fact, "cursor", "cursors")
            is_a_field = self._is_record or (fact.own and not said & TOKEN_WORDS)
            if is_a_field or _is_within(fact, *_NOT_ONWARD) or fact.name == "token":
                continue
            if not (self._is_about_rows(fact) and (fact.near or is_cursor)) or said == {"cookie"}:
                continue
            if isinstance(value, str):
                is_other = _is_date(value) and not is_cursor
                fits = not is_other and not (fact.name == "offset" and _is_number(value))
            else:
                fits = (is_cursor and type(value) is int) or fact.name == "lastkey"
            if fits and _holds_something(value) and str(value) not in self._sent:
                yield fact

    def _marks_an_edge(self, fact: Fact) -> bool:
        """Graph APIs give both ends of every page, and a link beside them if more follows."""
        return fact.keys[-3:-1] == ("paging", "cursors") and self._has_sibling(fact, "before")

    def _possible_tokens(self) -> Iterator[Fact]:
        for fact in self.facts:
            role, value = fact.meaning.role, fact.value
            is_named_so = role is Role.NEXT or (role is Role.CURSOR and fact.name != "offset")
            if is_named_so or (fact.name == "last" and _is_within(fact, "cursor", "cursors")):
                is_new = type(value) in (str, int) and str(value) not in self._sent
                is_placed = fact.near and not fact.own and not _is_within(fact, *_NOT_ONWARD)
                if is_new and is_placed and _holds_something(value) and not is_true(value):
                    yield fact


def means_last(key: str) -> bool:
    """Whether a flag under this key is true on the last page, as `isLast` is."""
    meaning = meaning_of(key)
    return meaning.role is Role.LAST and "not" not in meaning.words


def _is_within(fact: Fact, *names: str) -> bool:
    return len(fact.keys) > 1 and folded(fact.keys[-2]) in names


def _is_url(fact: Fact) -> bool:
    text = fact.value.strip() if isinstance(fact.value, str) else ""
    is_named_so = fact.name.endswith(tuple(URL_KEYS)) and re.search(r"[/.(]", text)
    return bool(_URL.match(text) or is_named_so)


def _is_date(value: Any) -> bool:
    return isinstance(value, str) and _DATE_OR_TIME.match(value) is not None


def _is_number(text: str) -> bool:
    return whole_number(text.lstrip("+-")) is not None


def _as_count(fact: Fact) -> Fact | None:
    if isinstance(fact.value, dict):
        # Elasticsearch stops counting, and says "at least": so there is likely more.
        count = whole_number(fact.value.get("value"))
        count = count and count + (fact.value.get("relation") == "gte")
        return None if count is None else fact._replace(value=count, keys=(*fact.keys, "value"))
    # "20.00" is an amount.
    if isinstance(fact.value, list) or str(fact.value).endswith(".00"):
        return None
    count = whole_number(fact.value)
    return None if count is None else fact._replace(value=count)


def _holds_something(value: Any) -> bool:
    if isinstance(value, dict):
        # An XML element whose text is gone and whose attributes remain, as OAI-PMH ends a list.
        return any(
            not key.startswith("@") and inner not in (None, "") for key, inner in value.items()
        )
    return value != [] and str(value).strip().lower() not in _NO_TOKEN
