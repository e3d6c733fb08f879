"""The reconciler of a catalog: it sends the notices and starts the runs that Airflow has missed.

The sub-packages, from the bottom layer up, are ``model``, ``book``, ``status``, ``planner``, ``sync``,
``notify``, ``guard`` and ``runtime``. Start with ``runtime/executor.py`` for a run of the desk, and with
``guard/lifecycle.py`` for a report's task.
"""
