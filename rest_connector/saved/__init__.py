"""Saved connections: fields in connections.toml, and secrets in the system's keyring."""

from rest_connector.saved.connections import duplicate, edit, remove, save
from rest_connector.saved.loading import Saved, SavedAs, load, names, show, with_secrets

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
