"""The log message about a sensor's wait."""

from __future__ import annotations

from airflow_delayjobs.common.run import Run
from airflow_delayjobs.common.time.durations import format_duration
from airflow_delayjobs.readiness.wait_state import Wait


def describe_wait(wait: Wait, run: Run) -> str:
    """Describe the latest check and what happens next."""
    seen = wait.short or ("no value" if wait.value is None else repr(wait.value))
    if wait.settles_at and wait.is_open:
        until = f"{wait.settles_at.astimezone(run.zone):%H:%M:%S}"
        return f"{wait.source} is there: the check saw {seen}. It is ready if it stays so until {until}."
    saw = f"got no answer ({wait.problem})" if wait.problem else f"saw {seen}"
    check = f"check {wait.checks} {saw}"
    if wait.phase == "ready":
        waited = f", after {format_duration(wait.waited_seconds)}" if wait.late else ""
        return f"{wait.source} is ready{waited}: {check}."
    if wait.phase == "waiting":
        limit = f", after {wait.max_checks} checks at most" if wait.max_checks else ""
        every = f"and every {format_duration(wait.interval)}"
        then = "and no sooner, so as not to lock the account" if wait.error == "login" else every
        limit += ", or after an hour of errors" if wait.error else ""
        return (
            f"{wait.source} is not ready: {check}. Checking again at "
            f"{wait.next_check.astimezone(run.zone):%H:%M:%S} {then}; "
            f"giving up at {run.format_time(wait.gives_up_at)}{limit}."
        )
    then = {"fail": "Failing", "skip": "Skipping", "succeed": "Going ahead without it"}[wait.outcome]
    why = "" if wait.answered else ", because no check was ever answered"
    why = ", because the last check ended in an error" if wait.error else why
    return f"{wait.source} was not ready when the wait ended: {check}. {then}{why}."
