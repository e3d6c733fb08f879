"""Recipients, and the one loop that sends every mail and chat message.

Start with ``send_loop.py``.
"""
