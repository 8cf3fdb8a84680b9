"""Reads rows from a user's files, and writes tables to files."""
