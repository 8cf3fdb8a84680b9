"""Saved connections: fields in connections.toml, and secrets in the system's keyring."""

from rest_connector.saved.connections import (
    Saved,
    SavedAs,
    duplicate,
    edit,
    load,
    names,
    remove,
    save,
    show,
    with_secrets,
)

__all__ = [
    "Saved",
    "SavedAs",
    "duplicate",
    "edit",
    "load",
    "names",
    "remove",
    "save",
    "show",
    "with_secrets",
]
