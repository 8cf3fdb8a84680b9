"""Authentication: one file for each mode."""
