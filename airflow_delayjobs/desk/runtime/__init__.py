"""The two processes of the desk: the watcher that wakes it, and the run that carries out a plan.

Start with ``executor.py``.
"""
