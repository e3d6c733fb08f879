"""Tie each label in the literals to today's code. When code is renamed, the labels stay."""

from airflow_delayjobs.attachments import saving
from airflow_delayjobs.catalog import hooks, listing
from airflow_delayjobs.common import kept_assets, reissue_runs, retries, run_store, runs
from airflow_delayjobs.desk import (
    admin_acts,
    day_records,
    facts,
    plan,
    records,
    report_task,
    revisions,
    states,
)
from airflow_delayjobs.notices import correction_wording, lateness, news, reasons
from airflow_delayjobs.notices import records as notice_records
from airflow_delayjobs.operators import mail_task, query_ledger
from airflow_delayjobs.sending import sent
from airflow_delayjobs.sensors import waiting
from airflow_delayjobs.timetables import server_start
from airflow_delayjobs.waiting import answers, wait

RECORDS = {
    # In the book, where the label is the start of the key
    "book:acts": admin_acts.ActionLog,
    "book:announcement": day_records.Announcement,
    "book:answer": records.SharedCheck,
    "book:asked": records.ManualRuns,
    "book:calendar": records.CatalogCalendar,
    "book:changed": records.ChangeMark,
    "book:claim": revisions.Claim,
    "book:day": day_records.DayRecord,
    "book:head": records.Checkpoint,
    "book:landings": day_records.ArrivalHistory,
    "book:matters": records.AdminAlerts,
    "book:moves": records.Transfers,
    "book:parsed": records.ParsedCatalog,
    "book:receipts": revisions.MappedReceipts,
    "book:rows": records.RowPage,
    "book:sent": revisions.Revision,
    "book:sizes": day_records.LoadSizes,
    "book:summary": day_records.DaySummary,
    "book:told": day_records.SentNoticePage,
    "book:watched": records.WatchedRuns,
    # In XComs
    "xcom:notices": notice_records.NoticeSummary,
    "xcom:receipts": notice_records.MailReceipts,
    "xcom:status": wait.Wait,
    # In a task's state store, and among its copies
    "task:mail": notice_records.MailState,
    "task:saving": saving.SaveAttempt,
    "task:sent": sent.SentPage,
    "task:tries": retries.CountedTries,
    "task:unread": query_ledger.Unread,
    "task:wait": wait.SavedWait,
    "task:waiting": report_task.WaitingState,
    "copies:keys": run_store.KeyList,
    "copies:runs": run_store.RunList,
    # In a trigger's arguments or event
    "trigger:again": notice_records.WatchResume,
    "trigger:event": notice_records.SeenLate,
    "trigger:run": runs.Run,
    "trigger:spec": wait.DeferredWait,
    "trigger:watch": lateness.WatchSpec,
    # In a Variable
    "variable:list": listing.SavedList,
}

ENUMS = {
    "admin verb": admin_acts.Verb,
    "check failure": answers.Failure,
    "correction state": states.CorrectionState,
    "delivery state": states.DeliveryState,
    "incident state": states.IncidentState,
    "reason": reasons.Reason,
    "revision cause": revisions.SendReason,
    "row condition": plan.RowCondition,
    "wait phase": wait.Phase,
    # Stored in fields of type str
    "correction notice kind": correction_wording.CorrectionKind,
    "notice kind": news.NoticeKind,
}

NAMES = {
    "alias of the books": kept_assets.BOOKS_ALIAS,
    "asset of the copies": run_store.BACKUP_ASSET,
    "asset of the server start": server_start.ASSET_NAME,
    "conf key of a make-up run": hooks.MAKE_UP_TASKS,
    "conf key of a reissue": reissue_runs.NOTE_KEY,
    "recipient prefix of a saved file": sent.FILE_PREFIX,
    "report key of a single report": notice_records.THE_REPORT,
    "run id of a desk's probe": facts.STALENESS_PROBE_RUN_ID,
    "run id prefix of a make-up run": facts.MAKE_UP_PREFIX,
    "run id prefix of a reissue": reissue_runs.REISSUE_PREFIX,
    "skip cause: empty": facts.NOTHING_TO_SEND,
    "skip cause: not this run's": facts.SKIPPED_BY_GUARD,
    "task key: copy sent": report_task._COPY_KEY,
    "task key: inputs": report_task._INPUTS_KEY,
    "task key: late since": waiting._LATE_SINCE_KEY,
    "task key: mail": mail_task._STORE_KEY,
    "task key: max tries": report_task._MAX_TRIES_KEY,
    "task key: saving": saving._ATTEMPT_KEY,
    "task key: tries": retries._STORE_KEY,
    "task key: unread": query_ledger._UNREAD_KEY,
    "task key: wait": waiting._STORE_KEY,
    "task key: waiting": report_task._WAITING_KEY,
    "xcom key: error": facts.ERROR_KEY,
    "xcom key: notices": notice_records.NOTICES_KEY,
    "xcom key: receipts": notice_records.RECEIPTS_KEY,
    "xcom key: skipped": facts.SKIP_KEY,
    "xcom key: status": wait.STATUS_KEY,
}
