"""Turns a plan's notifications into messages for readers, owners and admins, and sends them.

Start with ``dispatch.py``.
"""
