"""Sets of holidays, and the files that list them."""
