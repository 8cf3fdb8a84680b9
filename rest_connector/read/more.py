"""Whether an answer shows that more remains, and which settings would reach it."""

from rest_connector.config import Paging
from rest_connector.errors import IncompleteReadError
from rest_connector.read.page_response import Seen
from rest_connector.read.state import Ledger


def sign_of_more(paging: Paging, ledger: Ledger, seen: Seen, *, tokens: bool, total: bool) -> str:
    """The sign in words, or nothing. `tokens` and `total` say whether those count as signs."""
    signs, format = seen.signs, seen.page.format
    if (said := seen.has_more(paging.has_more_path)) is not None:
        return f"{paging.has_more_path} says so" if said else ""
    if signs.flag and signs.flag.value:
        return f"{signs.flag.path(format)} says so"
    if tokens and not signs.flag and (found := signs.link or signs.token):
        return f"it has {found.path(format)}"
    if not paging.check_total or ledger.skipped != 0:
        return ""
    if total and ledger.missing:
        return f"its total is {ledger.smallest_total:,}, and {ledger.rows:,} rows came"
    pages = signs.page_count
    # An empty answer has one page by some counts, and pageCount is at times a page's rows.
    if pages and pages.value > ledger.pages and not ledger.total_confirms and ledger.rows:
        return f"{pages.path(format)} is {pages.value:,}"
    return ""


def check_nothing_more(paging: Paging, ledger: Ledger, seen: Seen, *, absent: bool) -> None:
    """For an answer that leads nowhere. `absent`: the path to the next page isn't in it at all."""
    if sign := sign_of_more(paging, ledger, seen, tokens=absent, total=absent):
        raise IncompleteReadError(
            f"The answer shows that more rows remain: {sign}. {_mend(paging, seen)}"
        )


def _mend(paging: Paging, seen: Seen) -> str:
    signs, format = seen.signs, seen.page.format
    if signs.link:
        path = signs.link.path(format)
        fields = (
            'pagination="link_header"'
            if path == "header:Link"
            else f'pagination="next_link" and next_link_path="{path}"'
        )
    elif signs.token:
        fields = f'pagination="cursor", cursor_path="{signs.token.path(format)}" and cursor_param'
    elif paging.pagination in ("cursor", "next_link"):
        field = "cursor_path" if paging.pagination == "cursor" else "next_link_path"
        fields = f"{field} to where the next page is named, or another pagination"
    else:
        fields = 'pagination to "page", "offset", "cursor" or "keyset", as the API pages'
    return f'Set {fields}; test() suggests settings. For one answer alone, set pagination="none".'
