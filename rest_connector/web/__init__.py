"""The local page: a thin HTTP API over the library, and the assets that draw it."""
