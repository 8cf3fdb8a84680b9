"""Authentication. `base.py` has the protocol, and `modes.py` lists the classes that follow it."""
