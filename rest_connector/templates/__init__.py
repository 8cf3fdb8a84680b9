"""Placeholders and bodies: how settings become a request. No I/O."""
