"""The path language of records_path and the other path fields, for JSON, XML and headers."""


def header_name(path: str | None) -> str | None:
    """The header that a path such as `header:ETag` names. None for a path into the body."""
    prefix, colon, name = (path or "").partition(":")
    return name.strip() if colon and prefix.lower() == "header" else None
