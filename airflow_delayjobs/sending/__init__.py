"""Recipients, mail and the send loop."""
