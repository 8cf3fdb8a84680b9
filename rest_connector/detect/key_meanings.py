"""What the words of a key or a header's name say about paging. Its value and place decide later."""

import functools
import re
from enum import Enum, auto
from typing import NamedTuple

from rest_connector.detect import vocabulary
from rest_connector.detect.vocabulary import folded, words
from rest_connector.paths.xml_path import local_name


class Role(Enum):
    NONE = auto()
    NEXT = auto()  # A link, a token or a flag, as its value shows.
    CONTINUATION = auto()  # A token that only stands where more follows.
    CURSOR = auto()  # A token that may also echo the request, or stay on a last page.
    MORE = auto()
    LAST = auto()  # A flag that is true on the last page, or that page's number.
    TOTAL = auto()
    COUNT = auto()  # The rows of one page or of all pages.
    PAGES = auto()
    SIZE = auto()


class Meaning(NamedTuple):
    """`subject` has the words that aren't about paging, such as `order` in `total_orders`."""

    role: Role = Role.NONE
    words: frozenset[str] = frozenset()
    subject: frozenset[str] = frozenset()


URL_KEYS = words("href url uri link")
SIZE_NAMES = words(
    "limit size perpage pagesize maxresults maxkeys maxrecords top rows take pagelimit pagelen "
    "itemsperpage hitsperpage resultsperpage"
)
ROW_WORDS = words(
    "result results record records item items row rows element elements entry entries hit hits "
    "object objects doc docs documents data match matches resource resources entities values list "
    "collection"
)
TOKEN_WORDS = words("token cursor marker bookmark continuation locator cookie")
POSITION_WORDS = TOKEN_WORDS | words(
    "page offset key id start starting index position pos after from skip batch set mark pointer"
)
COUNT_WORDS = words("total count counts num number nb cnt found matched matching filtered")
PAGING_WORDS = words("page pages paging pagination paged pager")
_KNOWN = (
    ROW_WORDS | POSITION_WORDS | COUNT_WORDS | PAGING_WORDS | URL_KEYS
    | words(
        "next more has have is are can load fetch get of in the to per all full overall available "
        "exist exists last final end done no max min size limit len length path query search "
        "param params parameters state continue resume resumption evaluated truncated exceeded "
        "transfer additional remaining stream complete finished forward scroll info odata hydra"
    )
)  # fmt: skip
_KNOWN_WORD = re.compile("|".join(sorted(_KNOWN, key=lambda word: (-len(word), word))))
_JOINED = re.compile(rf"({_KNOWN_WORD.pattern})(?=(?:{_KNOWN_WORD.pattern})*$)")
# These lead back, repeat the request, grant access, or start a later read of what has changed.
_NO_SIGN = words(
    "prev previous self current used sync delta poll polling refresh access auth csrf "
    "xsrf session rate ratelimit quota retry cache middleware"
)
_NAMES_A_PAGE = TOKEN_WORDS | PAGING_WORDS | URL_KEYS | {"range", "offset", "id"}
# Headers with these count what the client has used up, not rows.
_USAGE = words("credit credits call calls request requests usage cost")
_HEADER_POSITIONS = words("next cursor marker continuation resumption scroll locator")


@functools.lru_cache(maxsize=4096)
def key_words(key: str | int) -> tuple[str, ...]:
    """`nextPageURL`, `next_page_url`, `nextpageurl` and `@a.b.NextPageUrl` have the same three."""
    *prefixes, name = local_name(str(key)).split(".")
    if "@" not in str(key):
        name = " ".join([*(prefix for prefix in prefixes if prefix.lower() in _KNOWN), name])
    found: list[str] = []
    for word in map(str.lower, re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)):
        parts = _JOINED.findall(word) if len(word) < 40 else []
        found += parts if "".join(parts) == word else [word]
    return tuple(found)


@functools.lru_cache(maxsize=4096)
def subject_of(key: str | int) -> frozenset[str]:
    """The words that aren't about paging, spelled alike in the singular and the plural."""
    own = (word for word in key_words(key) if word not in _KNOWN)
    return frozenset(re.sub(r"(?<=..)[iesy]+$", "", word) for word in own)


@functools.lru_cache(maxsize=4096)
def meaning_of(key: str) -> Meaning:
    said, name = frozenset(key_words(key)), folded(key)
    if name in vocabulary.TOTALS:
        return Meaning(Role.COUNT if name in vocabulary.PAGE_OR_ALL else Role.TOTAL, said)
    role = Role.NONE if said & _NO_SIGN else _role(said, "".join(key_words(key)))
    return Meaning(role, said, subject_of(key))


@functools.lru_cache(maxsize=1024)
def meaning_of_header(name: str) -> Meaning:
    """A header may start with a vendor's name, as `opc-next-page` and `X-WP-Total` do."""
    said = key_words(re.sub("^x-", "", name, flags=re.I))
    own = next((said[at:] for at, word in enumerate(said) if word in _KNOWN), ())
    if not own or (_NO_SIGN | _USAGE).intersection(said):
        return Meaning()
    # One word after an unknown one is too little: `X-Error-Count`, `X-Varnish-Hits`.
    if len(own) == 1 < len(said) and own[0] not in ("total", "continuation", "cursor", "locator"):
        return Meaning()
    # `Set-Cookie`, `X-Token` and a database's bookmark carry a session, not a position.
    is_position = not PAGING_WORDS.union(_HEADER_POSITIONS).isdisjoint(own)
    if not is_position and {"cookie", "token", "bookmark", "offset"} & set(own):
        return Meaning()
    if own in (("records",), ("results",)):
        return Meaning(Role.COUNT, frozenset(own))
    meaning = meaning_of("_".join(own))
    # Next.js starts its own headers with that word.
    if meaning.role is Role.NEXT and meaning.subject and not meaning.words & _NAMES_A_PAGE:
        return Meaning()
    return Meaning() if "query" in own and meaning.role is Role.COUNT else meaning


def _role(said: frozenset[str], name: str) -> Role:
    if "next" in said:
        return Role.NEXT
    if said & {"before", "first"}:
        return Role.NONE
    if "more" in said:
        return Role.LAST if "no" in said else Role.MORE
    if "truncated" in said or {"exceeded", "transfer"} <= said:
        return Role.MORE
    if said & {"additional", "remaining"} and said & (ROW_WORDS | {"pages"}):
        return Role.MORE
    if said & {"continuation", "resumption", "locator"} or {"last", "evaluated"} <= said:
        return Role.CONTINUATION
    if said & {"continue", "scroll"} and not said & URL_KEYS:
        return Role.CONTINUATION
    if said & {"paging", "resume"} and said & {"token", "state", "cookie", "key"}:
        return Role.CONTINUATION
    if said & TOKEN_WORDS or "after" in said or name in ("offset", "lastkey", "pagekey"):
        return Role.NONE if "start" in said and "after" not in said else Role.CURSOR
    if name in SIZE_NAMES or {"per", "page"} <= said:
        return Role.SIZE
    if said & {"page", "batch"} and said & {"size", "limit", "length"}:
        return Role.SIZE
    return _role_of_number(said, name)


def _role_of_number(said: frozenset[str], name: str) -> Role:
    if name == "pages" or ("pages" in said and said & (COUNT_WORDS | {"max", "available"})):
        return Role.PAGES
    if said & {"last", "end", "done"} or {"final", "page"} <= said:
        return Role.NONE if said & (POSITION_WORDS - {"page", "batch", "set"}) else Role.LAST
    if said & {"complete", "finished"} and said & (ROW_WORDS | PAGING_WORDS):
        return Role.LAST
    if "page" in said:
        # `pageTotal` and `page_item_count` may count rows, and `pageNumber` is this page's.
        counts_pages = said & {"total", "count", "max"} and not said & ROW_WORDS
        return Role.PAGES if counts_pages and name != "pagetotal" else Role.NONE
    if said & (POSITION_WORDS - {"set"} | {"max", "min", "limit", "length"}):
        return Role.NONE
    if said & {"total", "found", "matched", "matching", "filtered"}:
        return Role.TOTAL
    is_count = said & {"count", "cnt"} or (said & {"num", "nb"} and len(said) > 1)
    return Role.COUNT if is_count or {"number", "of"} <= said else Role.NONE
