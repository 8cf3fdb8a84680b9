"""Table -> records -> body. Each row is encoded once; a batch only joins its records."""
