"""Names for downloaded files. A name that a server suggests can't lead out of the folder."""

import contextlib
import email.errors
import email.header
import email.message
import email.utils
import mimetypes
import re
import unicodedata
from urllib.parse import unquote, urlsplit

# Room is left for a number, within the 255 bytes that file systems allow.
_LONGEST = 240
_RESERVED = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[\d¹²³]) *(\..*)?", re.I | re.S)
_EXTENSION = re.compile(r"(?<=.)(\.tar)?\.(?!\d+$)[A-Za-z0-9]{1,12}$")
_SCRIPT = re.compile(r"\.(php|as[hp]x?|jsp|cgi|do)$", re.I)
_OFFICE = "application/vnd.openxmlformats-officedocument"
# Where Python's table has no entry, or an odd one.
_EXTENSIONS = {
    "application/octet-stream": "",
    "application/xml": ".xml",
    "application/csv": ".csv",
    "application/gzip": ".gz",
    "application/x-gzip": ".gz",
    "application/x-zip-compressed": ".zip",
    "application/x-ndjson": ".jsonl",
    "application/jsonl": ".jsonl",
    "application/vnd.apache.parquet": ".parquet",
    "application/yaml": ".yaml",
    "image/webp": ".webp",
    "text/markdown": ".md",
    f"{_OFFICE}.spreadsheetml.sheet": ".xlsx",
    f"{_OFFICE}.wordprocessingml.document": ".docx",
    f"{_OFFICE}.presentationml.presentation": ".pptx",
}


def from_disposition(header: str) -> str:
    """`header` is as it arrives, a character for each byte. filename* beats filename."""
    with contextlib.suppress(UnicodeError):
        header = header.encode("latin-1").decode()
    message = email.message.Message()
    message["Content-Disposition"] = re.sub(r"[\r\n]", " ", header)
    found = []
    with contextlib.suppress(ValueError, TypeError):
        params = message.get_params([], "Content-Disposition")
        found = [value for name, value in params if name.lower() == "filename"]
    names = [_decode(value) for value in sorted(found, key=lambda value: isinstance(value, str))]
    return next(filter(None, map(safe, names)), "")


def from_url(url: str) -> str:
    last = urlsplit(url).path.rstrip("/").rpartition("/")[2].partition(";")[0]
    return _SCRIPT.sub("", safe(unquote(last)))


def safe(name: str) -> str:
    """A name that is visible, lies in its folder, and works on any system. It may be empty."""
    name = re.split(r"[/\\]", name)[-1]
    # Format characters can make `gpj.exe` read as `exe.jpg`.
    name = "".join(c for c in name if unicodedata.category(c) not in ("Cc", "Cf", "Cs", "Zl", "Zp"))
    name = re.sub(r'[<>:"|?*]', "_", name).lstrip(". -~").rstrip(". ")
    stem, extension = split_extension(f"_{name}" if _RESERVED.fullmatch(name) else name)
    cut = stem.encode()[: _LONGEST - len(extension)].decode(errors="ignore")
    return (stem if cut == stem else cut.rstrip(". ")) + extension


def with_extension(name: str, content_type: str) -> str:
    media_type = content_type.partition(";")[0].strip().lower()
    if split_extension(name)[1] or name.startswith("."):
        return name
    extension = _EXTENSIONS.get(media_type)
    if extension is None:
        suffix = re.search(r"\+(json|xml|zip)$", media_type)
        extension = mimetypes.MimeTypes().guess_extension(media_type)
        extension = extension or (f".{suffix[1]}" if suffix else "")
    return name + extension


def split_extension(name: str) -> tuple[str, str]:
    found = _EXTENSION.search(name)
    return (name[: found.start()], found[0]) if found else (name, "")


def _decode(value: str | tuple[str | None, str | None, str]) -> str:
    try:
        if not isinstance(value, str):
            return email.utils.collapse_rfc2231_value(value, fallback_charset="utf-8")
        if value.startswith("=?"):
            return str(email.header.make_header(email.header.decode_header(value)))
        # No standard allows escapes here, but servers send them and browsers read them.
        return unquote(value, errors="strict")
    except (ValueError, LookupError, email.errors.HeaderParseError):
        return value if isinstance(value, str) else ""
