"""Errors that come after a check has been answered."""

from datetime import UTC, datetime

import pytest
from airflow.sdk.log import mask_secret

from airflow_delayjobs.common.run import Run
from airflow_delayjobs.readiness.check_errors import LoginError, result_from_error
from airflow_delayjobs.readiness.result import CheckResult
from airflow_delayjobs.readiness.wait_state import Wait, WaitLimits

START = datetime(2027, 3, 1, 8, tzinfo=UTC)
NO, YES, DOWN = CheckResult(), CheckResult(ready=True), CheckResult(problem="connection refused")
GONE = result_from_error(RuntimeError('relation "sales" does not exist'))
REFUSED = result_from_error(LoginError("18456"))


def play(*answers, minutes=600):
    """The wait after a no and then these answers, the last for ever; and the minutes of its checks."""
    run = Run("d", "r", "manual", START, START, UTC)
    wait, times = WaitLimits.parse(60, None, 60 * minutes, None, "succeed").begin("s", run, START), []
    while wait.phase in ("new", "waiting"):
        moment = wait.next_check
        wait = wait.after_check([NO, *answers][min(len(times), len(answers))], moment, moment)
        wait = Wait.from_stored(wait.to_stored())
        times.append((moment - START).total_seconds() / 60)
    return wait, times


def test_errors_are_waited_out_for_an_hour():
    wait, times = play(GONE)
    assert (wait.outcome, times) == ("fail", list(range(62)))
    assert play(*[GONE] * 60, YES)[0].phase == "ready"


@pytest.mark.parametrize("between", [[NO, *[GONE] * 50], [DOWN] * 200])
def test_neither_earlier_errors_nor_a_plain_outage_use_up_the_hour(between):
    assert play(*[GONE] * 50, *between, GONE, YES)[0].phase == "ready"


def test_a_refused_login_is_tried_four_times():
    wait, times = play(REFUSED)
    assert (wait.outcome, times) == ("fail", [0, 1, 6, 26, 61])
    assert play(*[REFUSED, DOWN] * 9)[0].refusals == 4
    assert play(REFUSED, NO, NO, YES)[1] == [0, 1, 6, 7, 8]


@pytest.mark.parametrize(
    ("answers", "outcome"),
    [([GONE], "fail"), ([REFUSED], "fail"), ([GONE, NO], "succeed"), ([DOWN], "succeed")],
)
def test_a_deadline_that_meets_an_error_fails(answers, outcome):
    wait, times = play(*answers, minutes=10)
    assert (wait.outcome, times[-1]) == (outcome, 10)


def test_a_refusal_at_a_request_counts_and_shows_no_secret():
    mask_secret("open-sesame")
    answer = result_from_error(RuntimeError("error 401 for open-sesame"))
    assert (answer.error, answer.problem) == ("login", "RuntimeError: error 401 for ***")
