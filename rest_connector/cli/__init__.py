"""The command line: one module for each command, which turns arguments into a library call."""
