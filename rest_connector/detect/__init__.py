"""What a response says of itself: where its records are, whether more follow, and failures."""
