"""The command line. Each command turns arguments into a library call."""
