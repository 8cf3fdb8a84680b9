"""Finds how an API pages, by asking it."""
