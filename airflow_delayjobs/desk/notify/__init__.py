"""Turns a plan's pending notices into messages for readers, owners and admins, and sends them.

Start with ``dispatch.py``.
"""
