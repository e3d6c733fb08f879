"""Who must hear what."""

from datetime import date

from hypothesis import given
from hypothesis import strategies as st

from airflow_delayjobs.messaging.notices.events import KINDS, ReportEvent, pending_notices
from airflow_delayjobs.messaging.notices.text.reader import NoticeItem, ReaderNotice

LATE, READY, LOST = ReportEvent("delayed"), ReportEvent("ready"), ReportEvent("not_coming")
BY_MAIL = ReportEvent("ready", notifies_all=False)


def heard(facts, readers, told=None):
    return [(news.recipient, news.kind, news.kinds) for news in pending_notices(facts, readers, told or {})]


def test_each_hears_once_and_of_their_own_reports():
    facts, readers = (
        {"a": LATE, "b": LATE},
        {"ann@example.com": ["b", "a", "c"], "#chat": ["b"], "cy@example.com": ["c"]},
    )
    assert heard(facts, readers) == [
        ("ann@example.com", "delayed", {"a": "delayed", "b": "delayed"}),
        ("#chat", "delayed", {"b": "delayed"}),
    ]
    assert heard(facts, readers, {"ann@example.com": {"a": "delayed"}, "#chat": {"b": "delayed"}}) == [
        ("ann@example.com", "delayed", {"b": "delayed"})
    ]


def test_an_ending_is_of_its_worst_kind_and_apart_from_delays():
    assert heard({"a": READY, "b": LOST, "c": LATE}, {"ann@example.com": ["a", "b", "c"]}) == [
        ("ann@example.com", "not_coming", {"a": "ready", "b": "not_coming"}),
        ("ann@example.com", "delayed", {"c": "delayed"}),
    ]


def test_who_was_told_gets_the_ending_though_no_longer_a_reader():
    assert heard({"a": READY}, {}, {"ann@example.com": {"a": "delayed"}}) == [
        ("ann@example.com", "ready", {"a": "ready"})
    ]


def test_news_only_gets_better():
    assert (
        heard(
            {"a": LOST, "b": LATE},
            {"ann@example.com": ["a", "b"]},
            {"ann@example.com": {"a": "ready", "b": "not_coming"}},
        )
        == []
    )
    assert heard({"a": READY}, {}, {"ann@example.com": {"a": "not_coming"}}) == [
        ("ann@example.com", "ready", {"a": "ready"})
    ]


def test_a_report_that_came_by_mail_only_goes_along_with_other_news():
    assert heard({"a": BY_MAIL, "b": READY}, {"ann@example.com": ["a"], "bob@example.com": ["a", "b"]}) == [
        ("bob@example.com", "ready", {"a": "ready", "b": "ready"})
    ]


def test_what_is_so_may_differ_by_recipient():
    facts = {"a": ReportEvent("ready", overrides={"bob@example.com": LOST})}
    assert heard(facts, {"ann@example.com": ["a"], "bob@example.com": ["a"]}) == [
        ("ann@example.com", "ready", {"a": "ready"}),
        ("bob@example.com", "not_coming", {"a": "not_coming"}),
    ]


REPORTS, PEOPLE, KIND = st.sampled_from("abcd"), st.sampled_from("xyz"), st.sampled_from(KINDS)


@given(
    st.dictionaries(REPORTS, st.builds(ReportEvent, KIND)),
    st.dictionaries(PEOPLE, st.sets(REPORTS)),
    st.dictionaries(PEOPLE, st.dictionaries(REPORTS, KIND)),
)
def test_once_told_there_is_no_more_to_tell(facts, readers, told):
    for news in pending_notices(facts, readers, told):
        assert set(news.events) <= {*readers.get(news.recipient, ()), *told.get(news.recipient, ())}
        told.setdefault(news.recipient, {}).update(news.kinds)
    assert pending_notices(facts, readers, told) == []
    assert all(report in told[who] for who in readers for report in readers[who] & facts.keys())


def test_own_wording_of_a_mixed_ending_names_only_what_it_is_true_of():
    items = [NoticeItem("Cash", "ready", "arrived"), NoticeItem("Stock", "not_coming", "no_data")]
    variables = ReaderNotice("not_coming", items, [], date(2027, 3, 2), "09:00", "17:00").variables()
    assert (variables["report"], variables["reports"], len(variables["outcomes"])) == ("Stock", ["Stock"], 2)
