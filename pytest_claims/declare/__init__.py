"""What a test declares, and what it may return."""
