"""A catalog's archive under ``dag.test()``, desk included, and ``sent --save``."""

import csv
import hashlib
import io
import shutil
from datetime import date, timedelta
from types import SimpleNamespace

import pytest
import time_machine

from airflow_delayjobs import Report, report_dags
from airflow_delayjobs.messaging.attachments.archive import Archive
from airflow_delayjobs.messaging.attachments.parts import Attachment
from airflow_delayjobs.messaging.transport import send_loop
from dev.mailbox import text_of
from tests.catalog.test_recipes import MONDAY, goes, open_book, run_desk
from tests.messaging.attachments.test_save_to import folder, local, s3, sftp  # noqa: F401

ANN, JOANN, ADMIN = "ann@example.com", "joann@example.com", "admin@example.com"
CATALOG = """
from pathlib import Path

def make(report, run_date, folder):
    with open({figures!r} + ".calls", "a") as calls:
        calls.write("x")
    files = {{}}
    for region in ("East", "West"):
        (folder / region).mkdir()
        files[region] = folder / region / "Sales.pdf"
        files[region].write_text(f"{{region}} {{Path({figures!r}).read_text()}}")
    return files

readers = "East: ann@example.com; West: joann@example.com"
report_dags(
    [Report("sales", "=1+1", "dw", "12:00", recipients=readers, burst="region")],
    name={name!r}, operator=mail_file(make), archive={archive!r}, admin="admin@example.com", timezone="UTC",
    sources={{"dw": Source("warehouse", "SELECT 1")}},
)
"""


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def read_csv(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


@pytest.fixture
def shop(dag_files, metadata_db, sqlite_warehouse, mailbox, tmp_path):
    name, archive, figures = tmp_path.name, tmp_path / "archive", tmp_path / "figures"
    figures.write_text("100")

    def receipts():
        return read_csv((archive / "receipts" / name / "2027-03-01.csv").read_bytes())

    with time_machine.travel(MONDAY - timedelta(hours=1)) as clock:
        dags = dag_files.parse(CATALOG.format(name=name, archive=str(archive), figures=str(figures)))
        open_book(desk := dags[f"{name}_desk"])
        clock.shift(timedelta(hours=1))
        yield SimpleNamespace(
            name=name,
            archive=archive,
            figures=figures,
            clock=clock,
            receipts=receipts,
            send=lambda: goes(dags[f"{name}_1200_daily"], "sales", MONDAY),
            run_desk=lambda: run_desk(desk, clock),
        )


def test_files_and_receipts_are_archived_and_copied_out(shop, cli, tmp_path):
    assert shop.send()
    shop.run_desk()
    assert {(row["to"], row["part"], row["evidence"], row["sha256"]) for row in shop.receipts()} == {
        (ANN, "East", "accepted", sha256("East 100")),
        (JOANN, "West", "accepted", sha256("West 100")),
    }
    assert [row["name"] for row in shop.receipts()] == ["'=1+1"] * 2

    def save(out, *search):
        result = cli("sent", "--catalog", shop.name, "--date", "2027-03-01", *search, "--save", out)
        return result, {file.name: file.read_text() for file in out.glob("*")}

    for _ in range(2):
        result, files = save(tmp_path / "ann", "--search", "Ann@example.com")
        assert (result.exit, files) == (None, {"Sales (revision 1).pdf": "East 100"})
    result, files = save(tmp_path / "all")
    assert files == {"Sales (revision 1).pdf": "East 100", "Sales (revision 1) (2).pdf": "West 100"}
    assert {row["to"]: row["saved_as"] for row in result.rows}[JOANN] == str(
        tmp_path / "all/Sales (revision 1) (2).pdf"
    )

    (shop.archive / "files" / sha256("East 100")).write_text("East 900")
    result, files = save(tmp_path / "altered")
    assert (result.exit, files) == (
        1,
        {"Sales (revision 1).pdf": "West 100"},
    ) and "checksum differs" in result.err
    shutil.rmtree(shop.archive)
    result, files = save(tmp_path / "lost")
    assert (result.exit, files) == (1, {}) and "in no archive" in result.err
    result, files = save(tmp_path / "none", "--search", "bob@example.com")
    assert "no such file" in result.exit


def test_a_recall_shows_in_the_receipts_and_in_the_saved_files_name(shop, act, cli, tmp_path):
    assert shop.send()
    shop.run_desk()
    assert act("recall", "dw", "--catalog", shop.name, "--note", "Wrong rates.", "--yes").exit is None
    for _ in range(2):
        shop.run_desk()
    [recall] = [row for row in shop.receipts() if not row["to"]]
    assert (recall["code"], recall["why"], recall["note"]) == ("sales", "recall", "Wrong rates.")
    cli("sent", "--catalog", shop.name, "--search", ANN, "--save", tmp_path / "out")
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["Sales (revision 1, withdrawn).pdf"]


def test_receipts_that_cannot_be_written_are_reported_once_and_written_later(shop, mailbox):
    assert shop.send()
    (shop.archive / "receipts").write_text("a file is in the way")
    shop.run_desk()
    shop.run_desk()
    [alert] = mailbox.to(ADMIN)
    assert "archive cannot be written" in alert["Subject"] and str(shop.archive) in text_of(alert)
    (shop.archive / "receipts").unlink()
    shop.run_desk()
    assert [row["to"] for row in shop.receipts()] == [ANN, JOANN]


def test_a_report_waits_for_the_archive_and_is_made_only_once_meanwhile(shop, mailbox, monkeypatch):
    monkeypatch.setattr(send_loop, "OUTCOME_RETRY_WINDOW", timedelta(seconds=2))
    shop.archive.write_text("a file is in the way")
    assert not shop.send()
    assert (mailbox.messages, shop.figures.with_suffix(".calls").read_text()) == ([], "x")
    shop.run_desk()
    assert "Reports wait until their files are archived" in text_of(mailbox.to(ADMIN)[0])


def test_a_sending_for_a_closed_day_is_archived_within_a_day(shop):
    assert shop.send()
    shop.run_desk()
    shop.clock.shift(timedelta(days=3))
    shop.run_desk()
    shop.figures.write_text("200")
    assert shop.send()
    shop.clock.shift(timedelta(days=1))
    shop.run_desk()
    assert [(row["revision"], row["sha256"]) for row in shop.receipts() if row["to"] == ANN] == [
        ("1", sha256("East 100")),
        ("2", sha256("East 200")),
    ]


def test_a_staging_copy_writes_nothing(shop, monkeypatch):
    assert shop.send()
    shutil.rmtree(shop.archive)
    monkeypatch.setenv("AIRFLOW__DELAYJOBS__REDIRECT_TO", "staging@example.com")
    shop.run_desk()
    assert not shop.archive.exists()


@pytest.mark.parametrize(
    ("archive", "message"),
    [
        ("archive", "archive must be a folder's whole address"),
        ("", "archive must be a folder's whole address"),
        ("sftp://me:secret@host/a", "no password in it"),
        ("/data/%Y", "no template or date code"),
        ("/data/archive.zip", "archive ends in the file name"),
        (True, "archive must be a folder's address"),
    ],
)
def test_a_bad_archive_is_an_import_error(archive, message):
    with pytest.raises(ValueError, match=message):
        report_dags([Report("a", "A", at="07:00")], name="a", run=print, timezone="UTC", archive=archive)


def test_every_store_keeps_files_and_only_adds_receipts(folder, tmp_path):  # noqa: F811
    archive, day = Archive.parse(folder.address), date(2027, 3, 1)
    (source := tmp_path / "a.pdf").write_text("figures")
    archive.check_writable()
    for name in ("a.pdf", "b.pdf"):
        archive.store([Attachment.from_path(name, source)])
    archive.fetch(sha256("figures"), tmp_path / "copy")
    assert (tmp_path / "copy").read_text() == "figures"

    header, first, second = ("to", "note"), ("é@example.com", 'Two\r\n"lines"'), ("@cmd", "")
    archive.append_receipts("shop", day, [header, first])
    for _ in range(2):  # as after the book has been lost
        archive.append_receipts("shop", day, [header, second])
    archive.append_receipts("shop", day, [header, first, second])
    with archive.folder.open_store() as store:
        paths = sorted(store.find(archive.folder.locate("x").path.removesuffix("/x")))
        assert [path.partition("out/")[2] for path in paths] == [
            f"files/{sha256('figures')}",
            "receipts/shop/2027-03-01.csv",
        ]
        rows = read_csv(store.cat_file(paths[1]))
    assert [tuple(row.values()) for row in rows] == [first, ("'@cmd", "")]
