"""The digest of all that may select rows. Its rules are part of the stored format.

A name such as `store_key` or `token` may be a filter's, so its value counts. It may as well be a
credential's, so a digest that could hold one is salted and slow to compute.
"""

import hashlib
import json
import re
import secrets
from collections.abc import Mapping
from typing import Any

from rest_connector.secrets.detect import is_sensitive
from rest_connector.secrets.format_1 import pairs_in
from rest_connector.secrets.redact import MASK, Redactor
from rest_connector.sync.state import digest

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
        text = self._text = json.dumps(self._without_credentials(facts), default=str)
        self._is_sensitive = is_sensitive(text) or redactor.text(text) != text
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
            hashed = digest(self._text)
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


def _is_plain_credential(name: str) -> bool:
    return _PLAIN_CREDENTIAL.fullmatch(re.sub(r"[\W_]", "", name).lower()) is not None
