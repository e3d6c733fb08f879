"""The listings that the commands and the REST API share.

``registry.py`` declares their filters, and ``queries.py`` finds their rows.
"""
