"""The desk's time limits. Each has one purpose, even where two have the same value."""

from datetime import timedelta

# Edits of the report list

EDIT_DEBOUNCE = timedelta(minutes=2)
"""An edit takes effect once it is this old, because a half-written file can look like a valid edit."""
PARSE_LAG = timedelta(minutes=1)
"""The scheduler can act on an edit this long before the desk sees it."""
OLD_DAG_VERSION_LAG = timedelta(minutes=2)
"""For this long after an edit, Airflow may still start runs of the old or removed DAG."""
EDIT_RETENTION = timedelta(days=4)
"""How long a report's setup from before an edit is kept, since a run may still use it."""
LATE_ADDITION_GRACE = timedelta(minutes=15)
"""A due time that is added to the list more than this long after it has passed is not expected that day."""

# Transfers of a report between catalogs

TRANSFER_WINDOW = timedelta(minutes=5)
"""The removal from one catalog and the addition to another may be seen this far apart, because Airflow scans
for new DAG files at this interval."""
TRANSFER_SEARCH_WINDOW = timedelta(hours=1)
"""How long a row that is in two lists may still turn out to be a transfer: a person may remove it later."""
TRANSFER_POLL_INTERVALS = timedelta(seconds=30), timedelta(minutes=2)
"""How often the desk checks whether the other catalog has removed the row: while the report waits, and
afterwards."""
MAX_TRANSFER_GAP = timedelta(hours=24)
"""A report that was in no list for longer than this is not expected for the time in between."""
TRANSFER_RESUME_WINDOW = timedelta(hours=24)
"""A desk that crashed during a transfer resumes it only within this time of the report's removal."""
MAX_TRANSFER_BACKLOG = timedelta(days=4)
"""The new desk takes over the run dates that the old desk missed only if it was at most this far behind."""

# Starting runs

SCHEDULER_GRACE = timedelta(minutes=1)
"""How long Airflow gets to start a run, before the desk treats the run as missing."""
START_GRACE = timedelta(minutes=15)
"""Readers are notified of a report that no source holds no sooner than this long after its due time."""
MAKE_UP_GRACE = timedelta(minutes=2)
"""How long a report's first make-up run gets before the report is overdue."""
FIRST_RUN_BACKOFF = timedelta(minutes=1)
"""The delay between the first and second make-up or reissue run. It doubles with each further run."""
MAX_RUN_ATTEMPTS = 10
"""The most make-up runs per delivery, or runs per reissue. With the backoff, they span eight hours."""
START_RETRY_DELAY = timedelta(minutes=1)
"""The delay after Airflow rejects a new run, as it does until it has parsed an edit."""
MISSED_DELIVERY_AGE = timedelta(hours=24)
"""A delivery that still has no run after this long is missed, and gets no make-up run."""
LATE_RUN_REGISTRATION_WINDOW = timedelta(minutes=1)
"""Only the tasks that start this soon after a late run's start register the run with the desk."""
LATE_SEND_WINDOW = timedelta(days=4)
"""For this long after a due time, the desk follows manual and cleared runs that may still send the report."""

# The checks before a report is sent

MAX_RESULT_AGE = timedelta(minutes=15)
"""An older "ready" result is checked again before a delayed report is sent, as a load can be withdrawn."""
SHARED_CHECK_TIMEOUT = timedelta(minutes=2)
"""A task that is checking a source on behalf of all reports is presumed dead after this long."""
NOT_READY_CACHE_TIME = timedelta(minutes=1)
"""How long other reports reuse a result that was not "ready"."""
GUARD_RETRY_DELAY = timedelta(seconds=30)
"""The reschedule delay of a report's task that may not send yet."""
MAX_PACK_RETRY_DELAY = timedelta(minutes=2)
"""The longest reschedule delay of a pack. Its outcome can then still share a notice with its inputs'."""
BOOK_RETRY_SECONDS = (1, 3, 10, 20)
"""The delays between a task's attempts to reach the book. Each attempt includes the Task SDK's retries."""

# Slow reports

ON_TIME_GRACE = timedelta(minutes=15)
"""In the statistics, a report with no promised time is on time until this long after its due time."""
HANG_THRESHOLD = timedelta(hours=1)
"""A report counts as hung once it has taken this much longer than usual."""
GIVE_UP_GRACE = timedelta(hours=1)
"""The least time that a run gets to finish, once it counts as hung or its sensor's deadline has passed."""
USUAL_DURATION_SAMPLES = 5
"""A report's usual duration is the median of this many recent deliveries."""
USUAL_DURATION_LOOKBACK = timedelta(days=70)
"""How far back those deliveries are searched for. This covers two of a monthly report."""
OUTCOME_DEADLINE = timedelta(hours=23)
"""An unfinished delivery or reissue is given up after this long, so before the next day's is due."""

# Notices

BATCH_WINDOW = timedelta(seconds=30)
"""An event waits this long for other events, so that one notice covers them all."""
MAX_FIRST_CHECK_WAIT = timedelta(minutes=2)
"""The longest that a delay notice waits for the first checks of other reports, when workers are busy."""
MAX_OUTCOME_BATCH_WAIT = timedelta(minutes=5) - BATCH_WINDOW
"""The longest that outcomes wait for a report that is about to finish. Including the time to wake the desk,
they are then sent within five minutes."""
MIN_ESCALATION_DELAY = timedelta(seconds=30)
"""A source's owner is notified no sooner than this long after the incident opens."""
CLOSED_ALERT_RETENTION = timedelta(days=4)
"""How long a closed admin alert is kept, so that it is not sent again."""

# Checking a source that no sensor waits for

MIN_CHECK_INTERVAL = timedelta(seconds=30)
"""The shortest interval between checks. Each check costs a desk run."""
MAX_CHECK_INTERVAL_WHILE_OPEN = timedelta(minutes=5)
"""The longest interval while reports depend on the result."""
MAX_CHECK_INTERVAL_AFTERWARDS = timedelta(minutes=15)
"""The longest interval once only the owner's all-clear depends on the result."""
MIN_CHECK_WINDOW = timedelta(hours=6)
"""Checks continue until midnight, and for at least this long, as a wait may end just before midnight."""

# Wrong data

CORRECTION_WINDOW = timedelta(days=31)
"""How far back a run date can be recalled or reissued. This covers a monthly report's last delivery."""
CORRECTION_FOLLOW_UP = timedelta(days=4)
"""How long the desk follows a run date after a reissue or cancel, since someone may clear a failed run."""
DEFAULT_RECHECK = timedelta(hours=2)
"""The default ``recheck`` of a source with ``at_least``. A stalled load usually resumes within this time."""
MAX_RECHECK_WINDOW = timedelta(days=7)
"""The largest ``recheck``. It keeps the run date open, and each open day slows the watcher."""

# Watched DAGs

EARLY_RUN_TOLERANCE = timedelta(minutes=15)
"""A run that starts up to this long before a due time counts for that time."""
RUN_SEARCH_WINDOW = timedelta(days=8)
"""How far back a DAG's runs are fetched one by one. This covers the last run of a weekly DAG."""

# The watcher

BUSY_POLL_INTERVAL, IDLE_POLL_INTERVAL = timedelta(seconds=10), timedelta(seconds=20)
"""The poll interval while some run is open, and while none is."""
POLL_DELAY_PER_DELIVERY, MAX_BUSY_POLL_INTERVAL = timedelta(milliseconds=10), timedelta(seconds=40)
"""After a poll that found a change, the interval grows with the number of deliveries, as the cost does."""
POLL_INTERVAL_AFTER_WAKE = timedelta(seconds=5)
"""The poll interval while a desk run is expected."""
FULL_REFRESH_INTERVAL = timedelta(minutes=5)
"""How often everything is read again, because marking a task by hand leaves no trace in the book."""
MAX_PLAN_INTERVAL = timedelta(hours=1)
"""The planner runs this often even if nothing is due, so that it notices a new day."""
MIN_WAKE_RETRY_DELAY, MAX_WAKE_RETRY_DELAY = timedelta(minutes=2), timedelta(minutes=30)
"""The backoff for waking a desk that did not run. It grows because a watcher may outlive its desk."""
FIRST_PARSE_WAIT = timedelta(minutes=2)
"""How long a new watcher waits for the book to record when the catalog was first parsed."""
PAUSED_DAG_POLL_INTERVAL = timedelta(minutes=5)
"""How often the desk runs while a pause may affect a delivery. The watcher cannot see pauses."""

# The book

CALENDAR_LOOKBACK = timedelta(days=3)
"""How far back the book stores due times. This covers yesterday's run date in every time zone."""
CALENDAR_HORIZON = timedelta(days=40)
"""How far ahead the book stores due times."""
CALENDAR_REFRESH_INTERVAL = CALENDAR_HORIZON - timedelta(days=2)
"""An idle desk runs after this long, before the stored due times run out."""
UPGRADE_WINDOW = timedelta(days=2)
"""How long a new book searches for runs that started under 0.1.0, which have their own mail tasks."""
INACTIVE_DESK_AGE = timedelta(days=1)
"""Once a desk has not run for this long, other desks erase its expired days."""
BOOK_RETENTION = timedelta(days=400)
"""How long records are kept: a full year, and a month in which to review it."""
ERASE_BATCH_SIZE = 500
"""The most deliveries that one desk run erases. Each takes a few calls, and notices wait meanwhile."""
