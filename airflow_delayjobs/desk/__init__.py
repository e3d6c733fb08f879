"""A catalog's book, the account of its days, and the desk that acts on that account.

Airflow comes in through ``triggers/desk.py`` (the watcher), ``catalog/desk_task.py`` (a run of the desk) and
``catalog/hooks.py`` (a report's task). The first two call ``rule.build_plan``, which reads ``account.compute_day_status``
and asks ``gathering`` for the news. A run then records that, and ``notifying.send_notices`` sends it.

Read in this order. Only ``live`` touches Airflow.

| To learn | Read |
|---|---|
| what is stored | ``book``, then ``records``, ``day_records`` and ``revisions`` |
| what the list says | ``plan``, ``slots``, ``intake`` |
| how a report moves | ``moves``, ``copying``, ``departures``, ``homes`` |
| what Airflow says | ``facts``, ``watched``, ``live`` |
| where a day stands | ``states``, ``deliveries``, ``status``, ``in_runs``, ``deadlines``, ``account`` |
| what holds a report | ``incidents``, ``packs``, ``planned`` |
| how a day went | ``results``, ``recording``, ``expiry`` |
| what must be done | ``rule``, ``gathering``, ``decision`` |
| when the desk runs | ``watcher`` |
| what a run does | ``desk_run``, ``starting``, ``notifying``, ``post``, ``notice_writer``, ``admins`` |
| what a report's task does | ``report_task``, ``permission``, ``source_answers``, ``worker`` |
| what can stop that task | ``edited_rows``, ``rivals``, ``pack_permission``, ``pauses`` |
| what is taken back | ``admin_acts``, ``corrections``, ``correcting``, ``reissuing``, ``rechecks`` |

``limits`` has every time limit, with its reason.
"""
