"""What the notices say."""

from dataclasses import replace
from datetime import date

from airflow_delayjobs.messaging.notices.events import Reason
from airflow_delayjobs.messaging.notices.text.reader import Cause, NoticeItem, ReaderNotice


def notice(kind, *items):
    return ReaderNotice(
        kind, items, ["Ledger"], date(2027, 1, 4), "09:00 EST", "09:15 EST", "minute", "17:00 EST"
    )


def test_a_report_that_has_not_started_is_not_blamed_on_its_data():
    cash = NoticeItem("Cash", "delayed", Reason.NOT_STARTED)
    one = replace(notice("delayed", cash), causes=[Cause([cash], reason=Reason.NOT_STARTED)])
    assert one.subject() == "Cash is delayed (4 January 2027)"
    assert "Not started yet." in one.body()
    assert not any(word in one.body() for word in ("data", "Ledger", "checking"))


def test_nothing_to_report_is_in_the_subject_only_if_it_is_the_whole_reason():
    empty, lost = NoticeItem("Cash", "not_coming", "empty"), NoticeItem("Stock", "not_coming", "no_data")
    assert notice("not_coming", empty).subject() == "Cash is not coming: nothing to report (4 January 2027)"
    both = notice("not_coming", empty, lost)
    assert both.subject() == "2 reports are not coming (4 January 2027)"
    assert "- Cash: not coming (there was nothing to report)" in both.body()
