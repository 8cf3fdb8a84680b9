"""Addresses, placeholders and bodies: how settings become a request. No I/O."""
