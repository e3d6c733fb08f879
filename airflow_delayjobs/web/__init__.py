"""The Delays page in the Airflow UI.

Start with the routes in ``app.py``. The browser's code is in ``assets``.
"""
