"""The documentation's tools: ``reference`` generates docs/reference/, and ``site`` builds the site."""
