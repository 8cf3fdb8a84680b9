"""The digest of all that may select rows. Its rules are part of the stored format.

A name such as `store_key` or `token` may be a filter's, so its value counts. It may as well be a
credential's, so a digest that could hold one is salted and slow to compute.
"""

import hashlib
import json
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from rest_connector.files.stored_list import StoredList
from rest_connector.secrets.detect import is_sensitive
from rest_connector.secrets.format_1 import pairs_in
from rest_connector.secrets.redact import MASK, Redactor

_PLAIN_CREDENTIAL = re.compile(
    r"(x|proxy)?authori[sz]ation|secret|pwd|.*(pass(word|wd|phrase)|(api|subscription)key|"
    r"(access|auth|api|bearer|refresh|private|security|session)token|"
    r"(client|api|app|consumer)secret|secret(access)?key)"
)
_PASSWORD_IN_URL = re.compile(r"(://[^/?#\s:@]*:)[^/?#\s]+@")
# Such a value is a filter's under any name, as in `has_password=true`.
_FLAGS = ("true", "false", "yes", "no", "1", "0")
# A shorter secret occurs inside other values by chance.
_DISTINCT = 8


class Filters:
    """`facts` is plain data, in which a mapping's key names its value."""

    def __init__(self, facts: Any, secret: str | None, redactor: Redactor) -> None:
        self._secret = secret or ""
        self._is_sensitive = False

        def inspect(text: str) -> None:
            self._is_sensitive = (
                self._is_sensitive or is_sensitive(text) or redactor.text(text) != text
            )

        self._plain = facts_digest(facts, self._without_credentials, inspect)
        self._digests: dict[str, str] = {}

    def digest(self) -> str:
        """To be stored, as `salt:hash`."""
        salt = next(filter(None, self._digests), "") or secrets.token_hex(16)
        return self._with_salt(salt if self._is_sensitive else "")

    def match(self, stored: str) -> bool:
        return self._with_salt(stored.partition(":")[0]) == stored

    def without_secret(self, text: str) -> str:
        """Only the connection's own: another credential may be all that tells two parents apart."""
        return text.replace(self._secret, MASK) if len(self._secret) >= _DISTINCT else text

    def _with_salt(self, salt: str) -> str:
        if salt not in self._digests:
            hashed = self._plain
            if salt:
                slow = hashlib.scrypt(hashed.encode(), salt=salt.encode(), n=2**14, r=8, p=1)
                hashed = slow[:32].hex()
            self._digests[salt] = f"{salt}:{hashed}"
        return self._digests[salt]

    def _without_credentials(self, value: Any, name: str = "") -> Any:
        if isinstance(value, Mapping):
            items = sorted(value.items(), key=lambda pair: str(pair[0]))
            return {str(key): self._without_credentials(item, str(key)) for key, item in items}
        if isinstance(value, list | tuple):
            return [self._without_credentials(item, name) for item in value]
        if _is_plain_credential(name) and str(value).lower() not in _FLAGS:
            return MASK
        if not isinstance(value, str):
            return value
        # A body or a URL has names of its own.
        named = pairs_in(value.replace("?", "&"))
        known = [self._secret, *(inner for key, inner in named if _is_plain_credential(key))]
        for credential in known:
            if len(credential) >= _DISTINCT:
                value = value.replace(credential, MASK)
        return _PASSWORD_IN_URL.sub(r"\1@", value)


def facts_digest(
    facts: Any, mask: Callable[[Any], Any], inspect: Callable[[str], object] = len
) -> str:
    """The digest of `mask(facts)` as JSON. `inspect` sees each piece of that text."""
    whole = hashlib.sha256()
    for text in _json_pieces(facts, mask):
        inspect(text)
        whole.update(text.encode())
    return whole.hexdigest()


def _json_pieces(value: Any, mask: Callable[[Any], Any]) -> Iterator[str]:
    """One piece, unless there is a stored list, whose text may not fit in memory."""
    if not _has_stored_list(value):
        yield json.dumps(mask(value), default=str)
        return
    parts: Iterable[Iterable[str]]
    if isinstance(value, StoredList):
        parts = ([json.dumps(mask(piece), default=str)[1:-1]] for piece in value.pieces())
    else:
        parts = (_json_pieces(item, mask) for item in value)
    yield "["
    for number, part in enumerate(parts):
        yield ", " if number else ""
        yield from part
    yield "]"


def _has_stored_list(value: Any) -> bool:
    is_list = isinstance(value, list | tuple)
    return any(map(_has_stored_list, value)) if is_list else isinstance(value, StoredList)


def _is_plain_credential(name: str) -> bool:
    return _PLAIN_CREDENTIAL.fullmatch(re.sub(r"[\W_]", "", name).lower()) is not None
