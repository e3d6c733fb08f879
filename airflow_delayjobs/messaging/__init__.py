"""Everything that is sent to people.

``notices`` decides who is notified and with what text, ``attachments`` builds files, and ``transport``
delivers both. Start with ``transport/send_loop.py``.
"""
