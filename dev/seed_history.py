"""Give the clock-driven DAGs of a local Airflow six weeks of made-up history, to fill the Delays page.

Run ``python -m dev.seed_history`` with that Airflow's environment, once its DAGs are parsed.
The tests and the benchmark write their rows with ``store_dags`` and ``Rows``.
"""

import argparse
import random
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise, product
from uuid import uuid4

import pendulum
from airflow.dag_processing.dagbag import DagBag
from airflow.models import DagModel, DagRun, TaskInstance, TaskReschedule, xcom
from airflow.models.dag_version import DagVersion
from airflow.models.dagbundle import DagBundleModel
from airflow.models.serialized_dag import SerializedDagModel
from airflow.serialization.definitions.dag import SerializedDAG
from airflow.serialization.serialized_objects import LazyDeserializedDAG
from airflow.timetables.base import TimeRestriction
from airflow.utils.cli import suppress_logs_and_warning
from airflow.utils.session import create_session
from sqlalchemy import func, insert, select, update

from airflow_delayjobs.admin.db.dags import MAIL_ROLES, load_dags
from airflow_delayjobs.common.run import Run
from airflow_delayjobs.common.sdk.context import utc
from airflow_delayjobs.readiness.result import CheckResult
from airflow_delayjobs.readiness.wait_state import STATUS_KEY
from dev.seed_books import seed_book

HISTORY = timedelta(weeks=6)
MOST_RUNS = 1500
RUN, TASK, RESCHEDULE = (model.__table__ for model in (DagRun, TaskInstance, TaskReschedule))
_TABLES = xcom.XComModel.metadata.tables
XCOM = _TABLES["xcom_v2" if "xcom_v2" in _TABLES else "xcom"]  # from Airflow 3.4 on, the model is read-only
SECOND, MINUTE = timedelta(seconds=1), timedelta(minutes=1)


def store_dags(dags, paused=False):
    """Write authored DAGs to the metadata database, as the DAG processor does."""
    with create_session() as session:
        session.merge(DagBundleModel(name="seeded"))
        session.flush()
        serialized = [LazyDeserializedDAG.from_dag(dag) for dag in dags]
        SerializedDAG.bulk_write_to_db("seeded", None, serialized, session=session)
        for dag in serialized:
            SerializedDagModel.write_dag(dag, "seeded", session=session)
            session.execute(update(DagModel).where(DagModel.dag_id == dag.dag_id).values(is_paused=paused))


class Rows:
    """Collects runs, task instances and XComs, and inserts them in bulk."""

    def __init__(self):
        self._rows = defaultdict(list)

    def run(self, dag_id, due, end, state="success", run_type="scheduled", conf=None, interval=None):
        first, last = interval or (due, due)
        run = {
            "dag_id": dag_id,
            "run_id": f"{run_type}__{due.isoformat()}",
            "run_type": run_type,
            "state": state,
            "conf": conf or {},
            "run_after": due,
            "logical_date": first,
            "data_interval_start": first,
            "data_interval_end": last,
            "start_date": None if state == "queued" else due,
            "end_date": end,
        }
        self._rows[RUN].append(run)
        return run

    def task(self, run, task_id, state, start=None, end=None, operator=None, xcoms=None, **columns):
        key = {"dag_id": run["dag_id"], "run_id": run["run_id"], "task_id": task_id}
        task = {
            **key,
            "id": uuid4(),
            "state": state,
            "operator": operator,
            "start_date": start,
            "end_date": end,
            "duration": end and (end - start).total_seconds(),
            "try_number": int(bool(start)),
            "pool": "default_pool",
            "queue": "default",
            "priority_weight": 1,
            "max_tries": 0,
            "executor_config": {},
            "hostname": "",
            "next_method": None,
            "task_display_name": task_id,
            **columns,
        }
        self._rows[TASK].append(task)
        key |= {"map_index": -1, "task_instance_id": task["id"]}
        self._rows[XCOM] += [{**key, "key": name, "value": value} for name, value in (xcoms or {}).items()]
        return task

    def reschedule(self, task, checked, again):
        times = {"start_date": checked, "end_date": checked, "duration": 0, "reschedule_date": again}
        self._rows[RESCHEDULE].append({"ti_id": task["id"], **times})

    def save(self):
        with create_session() as session:
            versions = select(DagVersion.dag_id, DagVersion.id).order_by(DagVersion.version_number)
            version = dict(session.execute(versions).all())

            def write(table, more):
                if rows := self._rows.pop(table, None):
                    session.execute(insert(table), [row | more(row) for row in rows])

            write(RUN, lambda row: {"created_dag_version_id": version[row["dag_id"]]})
            write(TASK, lambda row: {"dag_version_id": version[row["dag_id"]]})
            runs = session.execute(select(DagRun.dag_id, DagRun.run_id, DagRun.id))
            ids = {(dag_id, run_id): key for dag_id, run_id, key in runs}
            write(XCOM, lambda row: {"dag_run_id": ids[row["dag_id"], row["run_id"]]})
            write(RESCHEDULE, lambda row: {})


def past_schedule(outline, now):
    """What the timetable would have run in the last six weeks; for a frequent one, its latest runs."""
    earliest = max(pendulum.instance(now - HISTORY), outline.restriction.earliest or pendulum.DateTime.EPOCH)
    restriction = TimeRestriction(earliest, outline.restriction.latest, catchup=True)
    infos, info = [], None
    while (
        info := outline.timetable.next_dagrun_info_v2(last_dagrun_info=info, restriction=restriction)
    ) and (info.run_after < now):
        infos.append(info)
    return infos[-MOST_RUNS:]


def interval_of(info):
    return info.data_interval and tuple(map(utc, info.data_interval))


def is_ours(task):
    return hasattr(task, "limits")


def is_catalogs(dag):
    return any(task_id.startswith("wait__") for task_id in dag.task_ids)


def waits_for_data(dag):
    return any(is_ours(task) and task.max_checks != 1 for task in dag.tasks)


def made_up_wait(sensor, run, start, first_due=None):
    """Sensors of one source agree on which days it is late, and how long after the day's ``first_due``."""
    source = sensor.source or sensor.task_display_name
    habit, today = random.Random(source), random.Random(f"{source} {run.date}")
    wait = sensor.limits.begin(source, run, start)
    is_late = today.random() < habit.uniform(0.25, 0.45)
    delay = habit.uniform(70, 150) * today.lognormvariate(0, 0.6) * MINUTE
    if not is_late or (landing := (first_due or start) + delay) <= start:
        return wait.after_check(CheckResult(True, 1), start, start)
    end = max(start, min(landing, wait.gives_up_at))
    wait = replace(
        wait.after_check(CheckResult(False, 0), start, start), checks=int((end - start) / MINUTE) + 1
    )
    landed = end == landing
    return replace(wait, phase="ready" if landed else "gave_up", checked_at=end, value=int(landed))


def add_run(rows, dag, zone, info, room, now, first_dues):
    """One finished run, unless it would still be going on. ``room`` is the least time between two.

    Returns what :func:`seed_book` needs of it.
    """
    due = utc(info.run_after)
    run = Run(dag.dag_id, f"scheduled__{due.isoformat()}", "scheduled", due, due, zone)
    luck, waits = random.Random(f"{dag.dag_id} {due}"), {}
    minutes = (3, 8) if is_catalogs(dag) else (12, 75)
    usual = min(random.Random(dag.dag_id).uniform(*minutes) * MINUTE, room / 3) / len(dag.tasks)
    ended, tasks, late = {}, [], False
    for task in dag.topological_sort():
        before = [ended[name] for name in task.upstream_task_ids]
        start = max((end for _, end in before), default=due) + SECOND
        states, xcoms = {state for state, _ in before}, {}
        if getattr(task, "delayjobs_role", None) in MAIL_ROLES:
            state, end = "mail", start
        elif states - {"success", "mail"}:
            state, end = "skipped" if "skipped" in states else "upstream_failed", start
        elif is_ours(task):
            wait = waits[task.task_id] = made_up_wait(task, run, start, first_dues[task.source, run.date])
            state = {"succeed": "success", "skip": "skipped", "fail": "failed"}[wait.outcome]
            end, xcoms, late = wait.checked_at, {STATUS_KEY: wait.to_stored()}, late or wait.late
        else:
            state = "failed" if luck.random() < 0.01 * min(room / timedelta(hours=2), 1) else "success"
            end = start + usual * luck.lognormvariate(0, 0.2) * (2 if before else 1)
        ended[task.task_id] = (state, end)
        tasks.append((task, state, start, end, xcoms))
    if (run_end := max(end for _, end in ended.values())) < now:
        failed = any(state == "failed" for state, _ in ended.values())
        row = rows.run(
            dag.dag_id, due, run_end, "failed" if failed else "success", interval=interval_of(info)
        )
        for task, state, start, end, xcoms in tasks:
            state = ("success" if late else "skipped") if state == "mail" else state
            name = task.task_display_name
            rows.task(row, task.task_id, state, start, end, task.task_type, xcoms, task_display_name=name)
        return run, {name: (state, end, waits.get(name)) for name, (state, end) in ended.items()}
    return None


def seed(authored, now, leave_today=False):
    """Seed those of the ``authored`` DAGs that a clock drives and that have no history. Returns their ids.

    :param leave_today: Leave today's runs of DAGs that wait for data to the scheduler.
    """
    rows, runs = Rows(), []
    with create_session() as session:
        began = dict(
            session.execute(select(DagRun.dag_id, func.min(DagRun.run_after)).group_by(DagRun.dag_id)).all()
        )
        stored = load_dags(
            session, [one for one in authored if now - began.get(one, now) < timedelta(days=1)]
        )
    schedules = {
        dag_id: infos
        for dag_id, (_, outline) in stored.items()
        if not outline.problem and outline.timetable.periodic
        if (infos := past_schedule(outline, began.get(dag_id, now)))
    }
    seeded, first_dues = sorted(schedules), {}
    for dag_id, infos in schedules.items():
        for sensor, info in product(filter(is_ours, authored[dag_id].tasks), infos):
            due = utc(info.run_after)
            key = sensor.source, due.astimezone(stored[dag_id].summary.zone).date()
            first_dues[key] = min(first_dues.get(key, due), due)
    for dag_id in seeded:
        dag, zone, infos = authored[dag_id], stored[dag_id].summary.zone, schedules[dag_id]
        dues = [utc(info.run_after) for info in infos]
        room = min((later - due for due, later in pairwise(dues)), default=HISTORY)
        if leave_today and waits_for_data(dag):
            infos = [
                one for one in infos if one.run_after.astimezone(zone).date() < now.astimezone(zone).date()
            ]
        runs += [add_run(rows, dag, zone, info, room, now, first_dues) for info in infos if dag.tasks]
    rows.save()
    for task in (task for dag in authored.values() for task in dag.tasks) if seeded else ():
        if getattr(task, "delayjobs_role", None) == "desk":
            seed_book(task, filter(None, runs))
    carry_on(seeded)
    return seeded


def carry_on(dag_ids):
    """Have the scheduler go on from the last seeded run, as the next parse would."""
    with create_session() as session:
        for dag_id in dag_ids:
            scheduled = (DagRun.dag_id == dag_id, DagRun.run_type == "scheduled")
            latest = select(func.max(DagRun.run_after)).where(*scheduled).scalar_subquery()
            last = session.scalar(select(DagRun).where(*scheduled, DagRun.run_after == latest))
            dag = SerializedDagModel.get_dag(dag_id, session=session)
            session.get(DagModel, dag_id).calculate_dagrun_date_fields(dag, reference_run=last)


@suppress_logs_and_warning
def main(args):
    with create_session() as session:
        files = {dag.model.fileloc for dag in load_dags(session, args.dag_ids or None).values()}
    authored = {dag_id: dag for file in files for dag_id, dag in DagBag(file, safe_mode=False).dags.items()}
    authored = {dag_id: authored[dag_id] for dag_id in args.dag_ids or authored}
    print(f"Wrote history for {len(seed(authored, datetime.now(UTC), args.leave_today))} DAGs.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dag_ids", nargs="*", help="only these DAGs")
    parser.add_argument("--leave-today", action="store_true", help="let today's waits be real ones")
    parser.add_argument("--verbose", action="store_true", help="show Airflow's log")
    main(parser.parse_args())
