"""Errors shown to users of the page and the CLI."""


class RequestError(ValueError):
    """An invalid request, or one that exceeds a limit. The message explains how to fix it."""
