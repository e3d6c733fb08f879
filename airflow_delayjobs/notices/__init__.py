"""Who must hear what, and the wording."""
