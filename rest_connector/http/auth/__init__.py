"""Authentication. A mode subclasses `modes.Auth`, and has a row in session.py's table."""
