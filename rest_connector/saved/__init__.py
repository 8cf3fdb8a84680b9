"""Saved connections: fields in connections.toml, and secrets in the system's keyring."""
