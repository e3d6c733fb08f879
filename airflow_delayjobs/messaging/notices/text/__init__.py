"""The subject and body of each kind of notice, built from the translations in ``../sentences``.

Start with ``reader.py``.
"""
