"""Retry a task that Airflow itself failed, without using up the retries that its author set.

The scheduler fails a task whose worker dies or cannot reach the API server. None of our code runs then, and
only ``retries`` brings the task back. So Airflow is given a high number, and the author's retries are counted
here.
"""

from __future__ import annotations

import logging
from dataclasses import dataclass, field, fields, replace
from datetime import timedelta
from typing import Any

from airflow.sdk import RetryAction, RetryDecision, RetryPolicy
from airflow.sdk.exceptions import AirflowFailException

from airflow_delayjobs.common.run import AIRFLOW_RETRIES
from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.common.storage.record import Record

_STORE_KEY = "delayjobs_tries"
_MAX_DELAY = timedelta(days=1)
log = logging.getLogger("airflow.task")


@dataclass(frozen=True)
class CountedTries(Record):
    """The numbers of the tries that count against the author's ``retries``, since the last clear."""

    max_tries: int
    numbers: list[int]
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class OwnRetries(RetryPolicy):
    """A retry policy that applies the author's retry arguments only to the task's own failures.

    A try counts if it raises an error other than an outage of the API server, or has called :meth:`begin`.
    """

    retries: int | None = 0
    retry_delay: timedelta = timedelta(minutes=5)
    retry_exponential_backoff: float = 0
    max_retry_delay: timedelta | None = None
    retry_policy: RetryPolicy | None = None
    on_retry_callback: Any = None
    email_on_retry: bool = True

    def begin(self, context: Any, extra_tries: int = 0) -> None:
        """Count this try whatever its outcome. Call it before work that must not be repeated indefinitely.

        :param extra_tries: How many interrupted tries to allow beyond ``retries``, for work that can resume.
        """
        if self._count(context) > (self.retries or 0) + 1 + extra_tries:
            raise AirflowFailException(
                "An earlier try was interrupted after its work had begun, as when a worker is killed, and "
                f"retries={self.retries} allows no other. Clear the task to run it again."
            )

    def reset(self, context: Any) -> None:
        """Forget the tries that have counted."""
        context["task_state_store"].delete(_STORE_KEY)

    def has_retries_left(self, context: Any) -> bool:
        return self._count(context) <= (self.retries or 0)

    def evaluate(
        self, exception: BaseException, try_number: int, max_tries: int, context: Any = None
    ) -> RetryDecision:
        """Decide whether to retry. If the state store is unreachable, this raises and Airflow retries."""
        if task_sdk.is_api_outage(exception) and try_number not in _read_counted_tries(context):
            return RetryDecision.retry(reason="Airflow's API server did not answer.")
        count, retries = self._count(context), self.retries or 0
        decision = self._authors_decision(exception, count, context)
        is_retry = decision.action in (RetryAction.DEFAULT, RetryAction.RETRY)
        # A policy that reschedules uses no retry, but must still stop after the last try.
        if decision.action is RetryAction.FAIL or count > (retries if is_retry else retries + 1):
            return RetryDecision.fail(decision.reason)
        task = context["ti"].task  # Airflow reads the retry callbacks from it next.
        task.on_retry_callback, task.email_on_retry = self._callbacks(), self.email_on_retry
        delay = self._delay(count) if decision.retry_delay is None else decision.retry_delay
        return replace(decision, action=RetryAction.RETRY if is_retry else decision.action, retry_delay=delay)

    def _authors_decision(self, error: BaseException, count: int, context: Any) -> RetryDecision:
        if self.retry_policy:
            try:
                return self.retry_policy.evaluate(
                    exception=error, try_number=count, max_tries=self.retries or 0, context=context
                )
            except Exception:
                log.exception("The task's retry_policy failed. Using its retries argument instead.")
        return RetryDecision.default()

    def _callbacks(self) -> list[Any]:
        callbacks = self.on_retry_callback or []
        return [callbacks] if callable(callbacks) else list(callbacks)

    def _delay(self, count: int) -> timedelta:
        if not self.retry_exponential_backoff:
            return self.retry_delay
        multiplier = 2 if self.retry_exponential_backoff is True else self.retry_exponential_backoff
        seconds = self.retry_delay.total_seconds() * multiplier ** min(count - 1, 100)
        return timedelta(seconds=min(seconds, (self.max_retry_delay or _MAX_DELAY).total_seconds()))

    def _count(self, context: Any) -> int:
        """Count this try once, and return how many have counted."""
        ti = context["ti"]
        earlier = _read_counted_tries(context) if ti.try_number > 1 else []
        counted = CountedTries(ti.max_tries, sorted({*earlier, ti.try_number}))
        context["task_state_store"].set(_STORE_KEY, counted.to_stored())
        return len(counted.numbers)


def _read_counted_tries(context: Any) -> list[int]:
    stored = context["task_state_store"].get(_STORE_KEY)
    counted = CountedTries.from_stored(stored) if stored else None
    return counted.numbers if counted and counted.max_tries == context["ti"].max_tries else []


def retry_infrastructure_errors(task: Any) -> OwnRetries:
    """Move a task's retry arguments into a policy, and replace them with those for infrastructure errors.

    :param task: An operator, mapped or not, or the arguments of one that is yet to be expanded.
    """
    arguments = task if isinstance(task, dict) else getattr(task, "partial_kwargs", vars(task))
    if isinstance(policy := arguments.get("retry_policy"), OwnRetries):
        return policy
    names = [argument.name for argument in fields(OwnRetries)]
    policy = OwnRetries(**{name: arguments[name] for name in names if name in arguments})
    arguments.update(
        retries=max(AIRFLOW_RETRIES, policy.retries or 0),
        retry_delay=timedelta(seconds=15),  # Any sooner risks a "state mismatch".
        retry_exponential_backoff=2,
        max_retry_delay=timedelta(minutes=2),
        retry_policy=policy,
        on_retry_callback=[],
        email_on_retry=False,
    )
    return policy


def retry_until_begun(task: Any) -> OwnRetries:
    """Retry infrastructure errors, but count every try that reaches the task's own code."""
    policy = retry_infrastructure_errors(task)
    task_sdk.prepend_hook(task, "pre_execute", policy.begin)
    return policy
