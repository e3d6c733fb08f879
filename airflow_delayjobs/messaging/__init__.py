"""Everything that is sent to people.

``notices`` decides who is notified and in which words, ``attachments`` makes files, and ``transport``
delivers both. Start with ``transport/send_loop.py``.
"""
