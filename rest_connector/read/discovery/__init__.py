"""Finds how an API pages, by asking it.

A `Prober` runs short, real reads through a cache. `prove` looks for faults in one set of settings,
and `Search` tries the usual conventions for settings that have none. `discover` runs it within the
budget that a first response earns, for a test and for `AutoPaging`, which switches a read over.
"""
