"""What on-call admins see and do, behind the command line and the Delays page.

``db`` reads Airflow's metadata database, ``forecast`` and ``views`` turn that into rows and cards, and
``actions`` changes it. Start with ``views/now.py`` or ``actions/execute.py``.
"""
