"""When to check, what counts as ready, and when to stop."""
