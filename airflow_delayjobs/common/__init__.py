"""Only what several features use."""
