"""Saved connections: fields in connections.toml, and secrets in the system's keyring."""

from rest_connector.saved.connections import (
    Saved,
    SavedAs,
    check_same_url,
    duplicate,
    edit,
    load,
    names,
    remove,
    rename,
    save,
    show,
    summaries,
    with_secrets,
)

__all__ = [
    "Saved",
    "SavedAs",
    "check_same_url",
    "duplicate",
    "edit",
    "load",
    "names",
    "remove",
    "rename",
    "save",
    "show",
    "summaries",
    "with_secrets",
]
