"""Time limits that several modules of the desk use, each with its reason."""

from datetime import timedelta

# Edits of the list

EDIT_DEBOUNCE = timedelta(minutes=2)
"""An edit counts once it has stood this long. A file cut short in mid-row can read as any other edit."""
PARSE_LAG = timedelta(minutes=1)
"""The scheduler can act on an edit this long before the desk has heard of it."""
OLD_DAG_VERSION_LAG = timedelta(minutes=2)
"""For this long after an edit, Airflow may start runs of a DAG as it was, or of one that the edit removed."""
EDIT_RETENTION = timedelta(days=4)
"""How long a row's earlier schedule may still have a run that matters."""
TRANSFER_WINDOW = timedelta(minutes=5)
"""A report's leaving one catalog and its turning up in another may be seen this far apart. Airflow looks for
new DAG files that often."""
TRANSFER_SEARCH_WINDOW = timedelta(hours=1)
"""A person may add a row to one list, and take it off the other only later."""
TRANSFER_POLL_INTERVALS = timedelta(seconds=30), timedelta(minutes=2)
"""How often the desk looks whether the other catalog has let go: while the report waits, and after that."""

# Getting a report out

SCHEDULER_GRACE = timedelta(minutes=1)
"""Airflow gets this long to start a run by itself, before the desk starts one."""
START_GRACE = timedelta(minutes=15)
"""A report that no run has taken up by then is late. A time added later than that is not owed that day."""
MAX_MAKE_UP_RUNS = 10
"""With pauses that double, that many make-up runs cover eight hours."""
START_RETRY_DELAY = timedelta(minutes=1)
"""The pause after Airflow has refused to start a run, as it does until it has parsed an edit."""
MAX_RESULT_AGE = timedelta(minutes=15)
"""An older answer is asked anew before a report that waited for another source goes: loads get withdrawn."""
SHARED_CHECK_TIMEOUT = timedelta(minutes=2)
"""A report that is asking a source for all is taken to have died after this long."""
NOT_READY_CACHE_TIME = timedelta(minutes=1)
"""How long the other reports go by an answer that was not "ready"."""
GUARD_RETRY_DELAY = timedelta(seconds=30)
"""The pause of a report's task that may not send yet."""
MAX_PACK_RETRY_DELAY = timedelta(minutes=2)
"""Its ending can still go in one notice with those of the reports that it has waited for."""
BOOK_RETRY_SECONDS = (1, 3, 10, 20)
"""Seconds between a report's tries to reach the book. Each try has the Task SDK's own retries within it."""

# A report that hangs

HANG_THRESHOLD = timedelta(hours=1)
"""A report hangs once it has taken this much longer than it usually does."""
USUAL_DURATION_SAMPLE = 5, timedelta(days=70)
"""Its usual duration is the median of so many sendings, within so long. That has two of a monthly report."""
OUTCOME_DEADLINE = timedelta(hours=23)
"""From its due time, until its readers hear that it is not coming: before the next day's is due."""

# Notices

BATCH_WINDOW = timedelta(seconds=30)
"""News waits this long for other news, so that one notice tells it all."""
MAX_FIRST_CHECK_WAIT = timedelta(minutes=2)
"""A delay waits this long at most for the first checks of other reports, where workers are busy."""
MAX_OUTCOME_BATCH_WAIT = timedelta(minutes=5) - BATCH_WINDOW
"""Endings wait this long at most for a report that is being made. With the time that it takes to wake the
desk, they then go within five minutes."""

# Asking a source that no sensor waits for

MIN_CHECK_INTERVAL = timedelta(seconds=30)
"""Each question costs a run of the desk."""
MAX_CHECK_INTERVAL_WHILE_OPEN, MAX_CHECK_INTERVAL_AFTERWARDS = timedelta(minutes=5), timedelta(minutes=15)
"""The pauses grow up to these: reports depend on the first, and only the owner's all-clear on the second."""
MIN_CHECK_WINDOW = timedelta(hours=6)
"""It is asked until midnight, and for at least this long, as a wait may end just before midnight."""

# Wrong data

CORRECTION_WINDOW = timedelta(days=31)
"""How far back a run date can be recalled or reissued. That reaches the last sending of a monthly report."""
DEFAULT_RECHECK = timedelta(hours=2)
"""For a source with ``at_least``. A load that has only paused is likely to go on within this time."""
MAX_RECHECK_WINDOW = timedelta(days=7)
"""A run date stays open while its source is asked again, and each open day costs the watcher time."""

# Watched DAGs

EARLY_RUN_TOLERANCE = timedelta(minutes=15)
"""A run that starts this long before one of the row's times counts for that time."""
RUN_SEARCH_WINDOW = timedelta(days=8)
"""How far back a DAG's runs are fetched one by one. That reaches the last run of a weekly DAG."""

# The watcher

BUSY_POLL_INTERVAL, IDLE_POLL_INTERVAL = timedelta(seconds=10), timedelta(seconds=20)
"""The pause between two looks, while some run is open and while none is."""
POLL_DELAY_PER_DELIVERY, MAX_BUSY_POLL_INTERVAL = timedelta(milliseconds=10), timedelta(seconds=40)
"""After a look that found a change, the pause grows with the deliveries, as the cost of such a look does."""
POLL_INTERVAL_AFTER_WAKE = timedelta(seconds=5)
"""The pause between two looks while the desk is expected to run."""
FULL_REFRESH_INTERVAL = timedelta(minutes=5)
"""Everything is read anew this often, since marking a task by hand leaves no sign in the book."""
MAX_PLAN_INTERVAL = timedelta(hours=1)
"""The rule is asked this often even where nothing is due, so that it notices a new day."""
MIN_WAKE_RETRY_DELAY, MAX_WAKE_RETRY_DELAY = timedelta(minutes=2), timedelta(minutes=30)
"""A desk that has not run is woken again, ever less often: a watcher may outlive its desk."""
PAUSED_DAG_POLL_INTERVAL = timedelta(minutes=5)
"""Only the desk can see that a DAG is paused or unpaused, so it runs this often while that matters."""

# The book

CALENDAR_LOOKBACK = timedelta(days=3)
"""With the time zones of the world, yesterday's run date may be that far back."""
UPGRADE_WINDOW = timedelta(days=2)
"""A new book looks this long for runs that began under 0.1.0, with mail tasks of their own."""
CALENDAR_HORIZON = timedelta(days=40)
"""How far the book knows the due times."""
CALENDAR_REFRESH_INTERVAL = CALENDAR_HORIZON - timedelta(days=2)
"""An idle desk runs after this long, before those due times run out."""
INACTIVE_DESK_AGE = timedelta(days=1)
"""Once a desk has not run for this long, the other desks erase its old days."""
BOOK_RETENTION = timedelta(days=400)
"""A year's record is whole until the next year's first month has been reviewed."""
ERASE_BATCH_SIZE = 500
"""Deliveries. Each takes a few calls, and notices wait meanwhile."""
