"""Time limits that several modules of the desk use. Each has one purpose, even where values are equal."""

from datetime import timedelta

# Edits of the report list

EDIT_DEBOUNCE = timedelta(minutes=2)
"""An edit takes effect once it is this old, because a half-written file can look like a valid edit."""
EDIT_RETENTION = timedelta(days=4)
"""How long a report's setup from before an edit is kept, since a run may still use it."""
LATE_ADDITION_GRACE = timedelta(minutes=15)
"""A due time that is added to the list more than this long after it has passed is not expected that day."""

# Transfers of a report between catalogs

TRANSFER_WINDOW = timedelta(minutes=5)
"""The removal from one catalog and the addition to another may be seen this far apart, because Airflow scans
for new DAG files at this interval."""

# Starting runs

SCHEDULER_GRACE = timedelta(minutes=1)
"""How long Airflow gets to start a run, before the desk treats the run as missing."""
START_GRACE = timedelta(minutes=15)
"""Readers are notified of a report that no source holds no sooner than this long after its due time."""
MISSED_DELIVERY_AGE = timedelta(hours=24)
"""A delivery that still has no run after this long is missed, and gets no make-up run."""
LATE_SEND_WINDOW = timedelta(days=4)
"""For this long after a due time, the desk follows manual and cleared runs that may still send the report."""

# The checks before a report is sent

MAX_RESULT_AGE = timedelta(minutes=15)
"""An older "ready" result is checked again before a delayed report is sent, as a load can be withdrawn."""
GUARD_RETRY_DELAY = timedelta(seconds=30)
"""The reschedule delay of a report's task that may not send yet."""

# Slow reports

ON_TIME_GRACE = timedelta(minutes=15)
"""In the statistics, a report with no promised time is on time until this long after its due time."""
GIVE_UP_GRACE = timedelta(hours=1)
"""The least time that a run gets to finish, once it counts as hung or its sensor's deadline has passed."""
OUTCOME_DEADLINE = timedelta(hours=23)
"""An unfinished delivery or reissue is given up after this long, so before the next day's is due."""

# Notices

BATCH_WINDOW = timedelta(seconds=30)
"""An event waits this long for other events, so that one notice covers them all."""
MAX_OUTCOME_BATCH_WAIT = timedelta(minutes=5) - BATCH_WINDOW
"""The longest that outcomes wait for a report that is about to finish. Including the time to wake the desk,
they are then sent within five minutes."""

# Checking a source that no sensor waits for

MIN_CHECK_INTERVAL = timedelta(seconds=30)
"""The shortest interval between checks. Each check costs a desk run."""
MAX_CHECK_INTERVAL_AFTERWARDS = timedelta(minutes=15)
"""The longest interval once only the owner's all-clear depends on the result."""

# Wrong data

CORRECTION_WINDOW = timedelta(days=31)
"""How far back a run date can be recalled or reissued. This covers a monthly report's last delivery."""
CORRECTION_FOLLOW_UP = timedelta(days=4)
"""How long the desk follows a run date after a reissue or cancel, since someone may clear a failed run."""

# The book

CALENDAR_HORIZON = timedelta(days=40)
"""How far ahead the book stores due times."""
BOOK_RETENTION = timedelta(days=400)
"""How long records are kept: a full year, and a month in which to review it."""
