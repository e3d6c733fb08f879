"""Database access to a catalog's book and run states, for the API server and the CLI."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any

from airflow.models.asset_state_store import AssetStateStoreModel
from airflow.models.dag import DagModel
from airflow.state import AssetScope, get_state_backend
from airflow.state.metastore import MetastoreBackend
from sqlalchemy import func, or_, select

from airflow_delayjobs.admin.db import private_api
from airflow_delayjobs.admin.db.connection import in_values
from airflow_delayjobs.admin.db.runs import RUN, TASK, XCOM, parse_record
from airflow_delayjobs.common.sdk.reissue import REISSUE_PREFIX
from airflow_delayjobs.common.storage.chunked import chunk_keys
from airflow_delayjobs.common.storage.portable_keys import portable_key
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.desk.book.book import BookUnreachableError
from airflow_delayjobs.desk.model.run_states import SKIP_KEY, RunId, TaskStates
from airflow_delayjobs.messaging.notices.records import NOTICES_KEY, RECEIPTS_KEY, MailReceipts, NoticeSummary
from airflow_delayjobs.readiness.history.partial_runs import EarlierRun
from airflow_delayjobs.readiness.wait_state import STATUS_KEY, Wait

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from airflow_delayjobs.desk.model.catalog_spec import ReportSetup

_ENTRY: Any = AssetStateStoreModel


class EarlierRuns:
    """Reads earlier runs one at a time, since only a successful run with a skipped task needs them."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def run_before(self, dag_id: str, before: datetime) -> EarlierRun | None:
        query = (
            select(RUN.logical_date, RUN.run_id)
            .where(RUN.dag_id == dag_id, RUN.logical_date < before)
            .order_by(RUN.logical_date.desc())
            .limit(1)
        )
        row = self._session.execute(query).first()
        return EarlierRun(*row) if row else None

    def task_states_if_succeeded(self, run: RunId) -> TaskStates:
        query = (
            select(TASK.task_id, TASK.state)
            .join_from(TASK, RUN, (TASK.dag_id == RUN.dag_id) & (TASK.run_id == RUN.run_id))
            .where(RUN.dag_id == run.dag_id, RUN.run_id == run.run_id, RUN.state == "success")
        )
        states: dict[str, list[str | None]] = {}
        for task_id, state in self._session.execute(query):
            states.setdefault(task_id, []).append(state)
        return states


class AssetStore:
    """An asset's state store, accessed through the same ``[state_store] backend`` that tasks use."""

    def __init__(self, session: Session, asset_id: int) -> None:
        self._session, self._asset_id = session, asset_id
        self._scope = AssetScope(asset_id=asset_id)
        self._cache: dict[str, str | None] = {}

    def prefetch(self, keys: Iterable[str]) -> None:
        """Cache these keys with one query, and the parts of large values with a second.

        This does nothing unless the backend is the metadata database. Keys are listed in full, because a
        prefix search would use no index and a book can have millions of keys.
        """
        missing = {key for key in map(portable_key, keys) if key not in self._cache}
        if not missing or type(get_state_backend()) is not MetastoreBackend:
            return
        query = select(_ENTRY.key, _ENTRY.value).where(
            _ENTRY.asset_id == self._asset_id, in_values(_ENTRY.key, missing)
        )
        values = {row.key: row.value for row in self._session.execute(query)}
        self._cache |= dict.fromkeys(missing) | values
        self.prefetch(part for key, text in values.items() for part in chunk_keys(key, text))

    def prefetch_sequences(self, sequences: Iterable[Iterator[str]]) -> None:
        """Cache each endless sequence of keys up to its first absent key, with a query for each position."""
        while by_key := {portable_key(next(keys)): keys for keys in sequences}:
            self.prefetch(by_key)
            sequences = [keys for key, keys in by_key.items() if self._cache.get(key)]

    def evict(self, *prefixes: str) -> None:
        """Drop the cached values whose keys start with one of the prefixes."""
        self._cache = {key: text for key, text in self._cache.items() if not key.startswith(prefixes)}

    def get(self, key: str, /) -> Any:
        if key in self._cache:
            text = self._cache.get(key)
        else:
            text = get_state_backend().get(self._scope, key, session=self._session)
        stored = json.loads(text) if text else None
        reference = private_api.get_external_ref(stored)
        return _load_from_worker_backend(reference) if reference else stored

    def set(self, key: str, value: Any, /) -> None:
        text = self._cache[key] = json.dumps(value)
        get_state_backend().set(self._scope, key, text, session=self._session)

    def delete(self, key: str, /) -> None:
        self._cache.pop(key, None)
        get_state_backend().delete(self._scope, key, session=self._session)

    def clear(self) -> None:
        self._cache.clear()
        get_state_backend().clear(self._scope, session=self._session)


def _load_from_worker_backend(reference: str) -> Any:
    """Load a value from ``[workers] state_store_backend``, given the reference in the database."""
    prefix = "The workers keep it in their [workers] state_store_backend"
    try:
        backend = private_api.get_worker_backend()
        if backend:
            return backend.deserialize_asset_state_store_from_ref(reference)
    except Exception as error:
        raise BookUnreachableError(
            f"{prefix}, which cannot be read from here: {one_line(str(error))}"
        ) from error
    raise BookUnreachableError(
        f"{prefix}, which is not set here. Give the API server and the CLI that setting too."
    )


class DatabaseRunStates(EarlierRuns):
    """The states and XComs of the recent runs that may contain these reports, loaded in three queries.

    :param reissues_since: An earlier limit for reissue runs. Such a run has the due time of the report that
        it corrects, which may be old.
    """

    def __init__(
        self, session: Session, setups: Collection[ReportSetup], since: datetime, reissues_since: datetime
    ) -> None:
        super().__init__(session)
        own_dags = {setup.dag_id for setup in setups if not setup.watched}
        whole_dags = own_dags | {setup.dag_id for setup in setups if not setup.task_id}
        dag_ids, watched_tasks = (
            {setup.dag_id for setup in setups},
            {setup.task_id for setup in setups if setup.watched},
        )
        is_reissue = RUN.run_id.startswith(REISSUE_PREFIX, autoescape=True) & (
            RUN.run_after >= reissues_since
        )
        recent = or_(RUN.run_after >= since, RUN.logical_date >= since, is_reissue)
        tasks = (
            select(RUN.dag_id, RUN.run_id, RUN.state, TASK.task_id, TASK.state)
            .join_from(TASK, RUN, (TASK.dag_id == RUN.dag_id) & (TASK.run_id == RUN.run_id))
            .where(in_values(RUN.dag_id, dag_ids), recent)
            .where(or_(in_values(RUN.dag_id, whole_dags), in_values(TASK.task_id, watched_tasks)))
        )
        self._runs: dict[str, dict[str, dict[str, list[str | None]]]] = defaultdict(dict)
        self._run_states: dict[RunId, str] = {}
        for dag_id, run_id, run_state, task_id, state in session.execute(tasks):
            self._runs[dag_id].setdefault(run_id, {}).setdefault(task_id, []).append(state)
            self._run_states[RunId(dag_id, run_id)] = run_state
        xcoms = (
            select(RUN.dag_id, RUN.run_id, XCOM.task_id, XCOM.key, XCOM.value)
            .join_from(RUN, XCOM, XCOM.dag_run_id == RUN.id)
            .join(XCOM.task)
            .where(in_values(RUN.dag_id, own_dags), recent)
            .where(XCOM.key.in_((STATUS_KEY, SKIP_KEY, RECEIPTS_KEY, NOTICES_KEY)))
        )
        self._xcoms = {tuple(key): value for *key, value in session.execute(xcoms)}
        self._records: dict[tuple[str, ...], Any] = {}
        paused = select(DagModel.dag_id).where(DagModel.is_paused, in_values(DagModel.dag_id, dag_ids))
        self.unreadable: dict[str, str] = {}
        self._paused = set(session.scalars(paused))

    def task_states(self, run: RunId) -> TaskStates:
        return self._runs[run.dag_id].get(run.run_id, {})

    def run_count(self, dag_id: str) -> int:
        """Count the loaded runs only. The exact count is needed just to decide when the desk runs."""
        return len(self._runs[dag_id])

    def failure_count(self, dag_id: str) -> int:
        counts = (
            select(func.count(model.run_id)).where(model.dag_id == dag_id, model.state == "failed")
            for model in (RUN, TASK)
        )
        return sum(self._session.scalar(count) or 0 for count in counts)

    def run_state(self, run: RunId) -> str:
        return self._run_states[run]

    def wait(self, run: RunId, sensor: str) -> Wait | None:
        return self._get_record(Wait, *run, sensor, STATUS_KEY)

    def skip_reason(self, run: RunId, task_id: str) -> str | None:
        return self._xcoms.get((*run, task_id, SKIP_KEY))

    def receipts(self, run: RunId, task_id: str) -> MailReceipts | None:
        return self._get_record(MailReceipts, *run, task_id, RECEIPTS_KEY)

    def notices(self, run: RunId, task_id: str) -> NoticeSummary | None:
        return self._get_record(NoticeSummary, *run, task_id, NOTICES_KEY)

    def is_paused(self, dag_id: str) -> bool:
        return dag_id in self._paused

    def _get_record(self, record_type: Any, *key: str) -> Any:
        if key not in self._records:
            self._records[key] = parse_record(record_type, self._xcoms[key]) if key in self._xcoms else None
        return self._records[key]
