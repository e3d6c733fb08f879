"""A catalog's deliveries and incidents, its book, and the rule that compares the book with the facts."""
