"""The Link header, by RFC 8288."""

import re

_PARAMETER = r"""\s*;\s*([^\s=;,]*)\s*(?:=\s*(?:"((?:[^"\\]|\\.)*)"|([^;,]*)))?"""
_LINK = re.compile(rf"<([^>]*)>((?:{_PARAMETER})*)")


def next_link(header: str) -> str | None:
    for link in _LINK.finditer(header):
        # Sentry always has a next link, and says beside it whether that holds anything.
        if 'results="false"' in link[2]:
            continue
        relations = [
            quoted or bare
            for name, quoted, bare in re.findall(_PARAMETER, link[2])
            if name.lower() == "rel"
        ]
        # Only the first rel counts, and it may name several relations.
        if relations and "next" in relations[0].lower().replace("'", "").split():
            return link[1].strip()
    return None
