"""The ``airflow delayjobs`` commands.

``definition.py`` declares their arguments. Start with ``commands.py``.
"""
