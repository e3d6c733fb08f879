"""Saying no to someone at the page or the command line."""


class RequestError(ValueError):
    """A request that is wrong or past a limit. The message is for the user, and says what to do."""
