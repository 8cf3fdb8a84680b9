"""Finds how an API pages, by asking it.

A `Prober` runs short, real reads through a cache. `prove` looks for faults in one set of settings,
and `find_better` searches the usual conventions for settings that have none.
"""
