"""The actions that an admin can take on a source or a report, such as release and recall.

``registry.py`` lists them. Each is previewed first, and then applied in one transaction by ``execute.py``.
Every ``airflow`` command imports this package, so this file must import nothing.
"""
