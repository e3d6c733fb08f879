"""Notices in French, German and Spanish."""

import re
import subprocess
import sys
from datetime import UTC, date, datetime

import pytest

from airflow_delayjobs import Report
from airflow_delayjobs.messaging.notices.events import KINDS
from airflow_delayjobs.messaging.notices.i18n import LANGUAGES, Language, load_sentences
from airflow_delayjobs.messaging.notices.text.admin import AdminNotice
from dev import gallery
from dev.mailbox import text_of
from dev.simulation.world import World

DAY = date(2027, 3, 1)


def blanks(forms):
    """Those of the form for one, and of the form for several."""
    return [set(re.findall(r"{(\w*)}", form)) for form in (forms if isinstance(forms, list) else [forms] * 2)]


@pytest.mark.parametrize("code", LANGUAGES)
def test_every_language_has_every_sentence_with_the_same_blanks(code):
    own, english = ({key: blanks(one) for key, one in load_sentences(name).items()} for name in (code, "en"))
    assert own == english


@pytest.mark.slow
def test_the_gallery_has_every_kind_of_notice():
    of_corrections = {"withdrawn", "corrected", "not_replaced", "changed"}
    kinds = {mail.kind for mail in gallery.notices("en")}
    assert kinds == {*KINDS, "update", "planned", "on_time", "summary", "to_mend", *of_corrections}


@pytest.mark.slow
@pytest.mark.parametrize("code", ["fr", "de", "es"])
def test_no_english_is_left_in_any_notice(code):
    def words(language):
        text = " ".join(f"{mail.subject} {mail.text}" for mail in gallery.notices(language))
        return set(re.findall(r"\w[a-z]+\b", text.replace("It broke.", "").lower()))

    english = {
        one
        for forms in load_sentences("en").values()
        for one in ([forms] if isinstance(forms, str) else forms)
    }
    own = {
        one
        for forms in load_sentences(code).values()
        for one in ([forms] if isinstance(forms, str) else forms)
    }
    assert [one for one in own & english if re.search("[a-z]{3}", re.sub(r"{\w+}", "", one))] in (
        [],
        ["{size} bytes"],
    )
    assert words(code) & {"is", "the", "will", "not", "report", "delayed", "waiting", "it"} == set()


@pytest.mark.parametrize(
    ("code", "day", "time", "listed"),
    [
        ("en", "1 March 2027", "on 2 March", "A, B and C"),
        ("fr", "1er mars 2027", "le 2 mars", "A, B et C"),
        ("de", "1. März 2027", "am 2. März", "A, B und C"),
        ("es", "1 de marzo de 2027", "del 2 de marzo", "A, B y C"),
    ],
)
def test_dates_and_lists(code, day, time, listed):
    language = Language(code)
    assert (language.format_date(DAY), language.format_list("ABC"), language.format_list([])) == (
        day,
        listed,
        "",
    )
    assert language.format_time(datetime(2027, 3, 2, 2, tzinfo=UTC), UTC, DAY) == f"02:00 UTC {time}"


@pytest.mark.parametrize(
    ("code", "periods"),
    [
        ("en", "minute, 45 seconds, 70 minutes"),
        ("fr", "minute, 45 secondes, 70 minutes"),
        ("de", "Minute, 45 Sekunden, 70 Minuten"),
        ("es", "minuto, 45 segundos, 70 minutos"),
    ],
)
def test_periods(code, periods):
    language = Language(code)
    assert ", ".join(language.format_period(seconds) for seconds in (60, 45, 4200)) == periods


def test_a_reader_gets_one_notice_in_the_language_of_its_first_report():
    rows = [
        Report("a", "Marges", "orders", "09:00", recipients="ann@example.com", language="fr"),
        Report("b", "Lager", "orders", "09:00", recipients="ann@example.com, bob@example.com", language="de"),
        Report("c", "Caja", "orders", "09:00", recipients="cy@example.com"),
    ]
    world = World(rows, {"orders": {}})
    world.desk.language = "es"
    world.until("10:00").load("orders").until("11:00")
    subjects = {who: [mail.subject for mail in world.inbox(who)] for who in ("ann", "bob", "cy", "oncall")}
    assert subjects["ann"] == [
        "2 rapports sont en retard (2 mars 2027)",
        "2 rapports sont prêts (2 mars 2027)",
    ]
    assert subjects["bob"][0] == "Der Bericht „Lager“ verspätet sich (2. März 2027)"
    assert subjects["cy"][1] == "El informe «Caja» está listo (2 de marzo de 2027)"
    assert subjects["oncall"][0].startswith("La fuente «orders» lleva retraso y retiene 3 informes")


def test_the_completion_task_and_templates_follow_the_delay_task(run_dag, mailbox, sqlite_warehouse):
    run_dag("""
        wait = DataReadySensor(task_id="wait", conn_id="warehouse", sql="SELECT 0", mode="reschedule",
                               poke_interval=2, max_checks=3)
        warn = DelayEmailOperator(task_id="warn", sensor=wait, to="ann@example.com", report="Lager",
                                  language="de", body="{{ day }}|{{ interval }}|{{ outcomes[0][1] }}")
        wait >> EmptyOperator(task_id="report") >> CompletionEmailOperator(task_id="done", delay_email=warn)
    """)
    delayed, ending = mailbox.messages
    assert re.fullmatch(r"\d+\. \w+ \d{4}\|2 Sekunden\|verspätet\s*", text_of(delayed))
    assert ending["Subject"].startswith("Der Bericht „Lager“ entfällt")


@pytest.mark.parametrize(
    "call",
    [
        "report_dags([], timezone='UTC', language='it')",
        "DelayEmailOperator(task_id='a', sensor=EmptyOperator(task_id='b'), to='a@example.com', "
        "after='9:00', language='it')",
    ],
)
def test_an_unknown_language_is_an_import_error(dag_files, call):
    with pytest.raises(ValueError, match="language='it' is not one of en, fr, de, es"):
        dag_files.dag(call)


@pytest.mark.slow
def test_parsing_a_dag_does_not_load_babel():
    code = "from airflow_delayjobs import DelayEmailOperator, report_dags\n"
    code += "import sys; print('babel' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("False\n")


def test_a_value_without_its_own_reader_is_not_said_to_reach_nobody():
    subject = AdminNotice("close", [("unread", "Statement (0041): South")], DAY, "").subject()
    assert "no reader of its own" in subject  # A reader of * may have got its rows.
