"""A lending library with a few faults."""
