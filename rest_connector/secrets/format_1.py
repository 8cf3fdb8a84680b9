"""The rule for credentials that stored data of format 1 depends on. It must never change.

Journals and sync state hold digests of a connection's fields with the credentials left out. If
another rule left out more or less, they would no longer be recognised. To decide what is masked or
saved, use `detect`.
"""

import functools
import re
from collections.abc import Container, Iterator
from urllib.parse import unquote_plus

_SENSITIVE = re.compile(
    r"key|token|secret|pass|auth|signature|cookie|credential|assertion|pwd|^sig$|^appid$", re.I
)
_HARMLESS = re.compile(
    r"author(?!i[sz])|keywords?|passenger|passed|bypass|compass|(?:mon|tur|hoc)key"
    r"|(?:sort|order|group|partition|primary|foreign|project|issue|row|start|end|after|last|max"
    r"|idempotency)[\W_]?(?:by[\W_]?)?keys?"
    r"|(?:page|paging|pagination|next|continuation|resumption|skip|sync|delta|cursor|max)"
    r"[\W_]?tokens?|(?:key|token|auth)[\W_]?(?:type|field|name|method|mode)",
    re.I,
)
_PARAMETER = re.compile(r"(?<=[?&])([\w.%$\[\]-]{1,100})=([^&\s\"<>#]*[^&\s\"<>#.,:;)'\\])")
_JSON_MEMBER = re.compile(r'"([\w.-]{1,100})"\s*:\s*"((?:[^"\\]|\\.){8,}+)"')
_XML_ELEMENT = re.compile(r"<([\w.:-]{1,100})(?:\s[^<>]{0,300})?>([^<]{8,}+)</")
_FORM_FIELD = re.compile(r"(?:^|&)[^\S\n]*([\w.-]+)\s*=\s*([^&\n]+)", re.M)


@functools.lru_cache(maxsize=1024)
def names_credential(name: str) -> bool:
    return _SENSITIVE.search(_HARMLESS.sub("", name)) is not None


def pairs_in(text: str) -> Iterator[tuple[str, str]]:
    for pattern in (_JSON_MEMBER, _XML_ELEMENT, _FORM_FIELD):
        yield from pattern.findall(text)


def mask_by_name(text: str, own_names: Container[str]) -> str:
    def mask(pair: re.Match[str]) -> str:
        in_url = pair.re is _PARAMETER
        name = unquote_plus(pair[1]) if in_url else pair[1]
        if name.lower() in own_names or (_SENSITIVE.search if in_url else names_credential)(name):
            return f"{text[pair.start() : pair.start(2)]}***{text[pair.end(2) : pair.end()]}"
        return pair[0]

    text = re.sub(r"(?<=://)[^/\s?#]{1,500}@", "***@", text)
    for pattern in (_PARAMETER, _JSON_MEMBER, _XML_ELEMENT):
        text = pattern.sub(mask, text)
    return text
