"""Tie each label in the literals to today's code. When code is renamed, the labels stay."""

from airflow_delayjobs.admin.watchdog.state import VARIABLE, WatchdogState
from airflow_delayjobs.catalog import list_loader, task_callbacks
from airflow_delayjobs.common import run
from airflow_delayjobs.common.sdk import asset_pinning, durable_task_store, reissue, retries
from airflow_delayjobs.desk.guard import lifecycle
from airflow_delayjobs.desk.model import (
    admin_actions,
    admin_contacts,
    archive_records,
    catalog_records,
    catalog_spec,
    day_records,
    revisions,
    run_states,
    states,
)
from airflow_delayjobs.messaging.attachments import storage
from airflow_delayjobs.messaging.notices import events, lateness, records
from airflow_delayjobs.messaging.notices.text import correction, watchdog
from airflow_delayjobs.messaging.transport import sent_log
from airflow_delayjobs.operators import base, query_ledger, upstream_sensors
from airflow_delayjobs.readiness import result, wait_state
from airflow_delayjobs.sensors import wait_store
from airflow_delayjobs.timetables import server_start

RECORDS = {
    # In the book, where the label is the start of the key
    "book:acts": admin_actions.ActionLog,
    "book:admins": admin_contacts.AdminContacts,  # and in the serialized desk DAG
    "book:announcement": day_records.Announcement,
    "book:answer": catalog_records.SharedCheck,
    "book:archive": archive_records.ArchiveState,
    "book:archive_fault": archive_records.ArchiveFault,
    "book:asked": catalog_records.ManualRuns,
    "book:calendar": catalog_records.CatalogCalendar,
    "book:changed": catalog_records.ChangeMark,
    "book:claim": revisions.Claim,
    "book:day": day_records.DayRecord,
    "book:draining": catalog_records.DrainingDags,
    "book:head": catalog_records.Checkpoint,
    "book:landings": day_records.ArrivalHistory,
    "book:matters": catalog_records.AdminAlerts,
    "book:moves": catalog_records.Transfers,
    "book:parsed": catalog_records.ParsedCatalog,
    "book:receipts": revisions.ReceiptPage,
    "book:rows": catalog_records.RowPage,
    "book:sent": revisions.Revision,
    "book:sizes": day_records.LoadSizes,
    "book:summary": day_records.DaySummary,
    "book:told": day_records.SentNoticePage,
    "book:unarchived": archive_records.UnarchivedDay,
    "book:watched": catalog_records.WatchedRuns,
    # In XComs
    "xcom:notices": records.NoticeSummary,
    "xcom:receipts": records.MailReceipts,
    "xcom:status": wait_state.Wait,
    # In a task's state store, and among its copies
    "task:mail": records.MailState,
    "task:saving": storage.SaveAttempt,
    "task:sent": sent_log.SentPage,
    "task:tries": retries.CountedTries,
    "task:unread": query_ledger.Unread,
    "task:wait": wait_store.SavedWait,
    "task:waiting": lifecycle.WaitingState,
    "copies:keys": durable_task_store.KeyList,
    "copies:runs": durable_task_store.RunList,
    # In a trigger's arguments or event
    "trigger:again": records.WatchResume,
    "trigger:event": records.SeenLate,
    "trigger:run": run.Run,
    "trigger:spec": wait_state.DeferredWait,
    "trigger:watch": lateness.WatchSpec,
    # In a Variable
    "variable:watchdog": WatchdogState,
    "variable:list": list_loader.SavedList,
}

ENUMS = {
    "admin verb": admin_actions.ActionKind,
    "check failure": result.Failure,
    "correction state": states.CorrectionState,
    "delivery state": states.DeliveryState,
    "evidence": revisions.Evidence,
    "incident state": states.IncidentState,
    "outage": watchdog.Outage,
    "reason": events.Reason,
    "revision cause": revisions.SendReason,
    "row condition": catalog_spec.RowCondition,
    "wait phase": wait_state.Phase,
    # Stored in fields of type str
    "correction notice kind": correction.CorrectionKind,
    "notice kind": events.NoticeKind,
}

NAMES = {
    "alias of the books": asset_pinning.BOOKS_ALIAS,
    "asset of the copies": durable_task_store.BACKUP_ASSET,
    "asset of the server start": server_start.ASSET_NAME,
    "conf key of a make-up run": task_callbacks.MAKE_UP_TASKS,
    "conf key of a reissue": reissue.NOTE_KEY,
    "recipient prefix of a saved file": sent_log.FILE_PREFIX,
    "report key of a single report": records.THE_REPORT,
    "run id of a desk's probe": run_states.STALENESS_PROBE_RUN_ID,
    "run id prefix of a make-up run": run_states.MAKE_UP_PREFIX,
    "run id prefix of a reissue": reissue.REISSUE_PREFIX,
    "skip cause: empty": run_states.NOTHING_TO_SEND,
    "skip cause: not this run's": run_states.SKIPPED_BY_GUARD,
    "task key: copy sent": lifecycle._MAP_INDEX_SENT_KEY,
    "task key: inputs": lifecycle._INPUTS_KEY,
    "task key: late since": wait_store._LATE_SINCE_KEY,
    "task key: mail": base._STORE_KEY,
    "task key: max tries": lifecycle._MAX_TRIES_KEY,
    "task key prefix: recheck": upstream_sensors._STORE_KEY_PREFIX,
    "task key: saving": storage._ATTEMPT_KEY,
    "task key: tries": retries._STORE_KEY,
    "task key: unread": query_ledger._UNREAD_KEY,
    "task key: wait": wait_store._STORE_KEY,
    "task key: waiting": lifecycle._WAITING_KEY,
    "variable of the watchdog": VARIABLE,
    "xcom key: error": run_states.ERROR_KEY,
    "xcom key: notices": records.NOTICES_KEY,
    "xcom key: receipts": records.RECEIPTS_KEY,
    "xcom key: skipped": run_states.SKIP_KEY,
    "xcom key: status": wait_state.STATUS_KEY,
}
