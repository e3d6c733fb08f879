"""The watchdog, which alerts admins from the API server when a catalog's own desk cannot.

``checks`` finds each catalog's outages, ``state`` records who was alerted, and ``runner`` compares the two.
"""
