"""FileEmailOperator, with real files and a real mail server."""

import hashlib
from datetime import date
from decimal import Decimal

import pytest
from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException, TaskDeferred
from airflow.serialization.serialized_objects import DagSerialization

from airflow_delayjobs import FileEmailOperator
from airflow_delayjobs.messaging.attachments.archive import Archive
from airflow_delayjobs.messaging.attachments.storage import Folder
from airflow_delayjobs.messaging.transport.sent_log import SentLog
from dev.mailbox import text_of
from tests.messaging.attachments.mails import ANN, BOB, CAT

REGIONS = {"East": ANN, "West": BOB}


def writes(spec):
    """Return a function that writes each named file, whose content is its name, and returns their paths."""

    def write(item, folder):
        if isinstance(item, dict):
            return {key: write(value, folder) for key, value in item.items()}
        if isinstance(item, list):
            return [write(value, folder) for value in item]
        if item is None:
            return None
        (folder / item).parent.mkdir(exist_ok=True)
        (folder / item).write_text(item)
        return folder / item

    return lambda run_date, folder: write(spec, folder)


def received(mails):
    assert len({mail.recipients[0] for mail in mails}) == len(mails)
    return {
        mail.recipients[0]: {
            part.get_filename(): part.get_payload(decode=True).decode() for part in mail.iter_attachments()
        }
        for mail in mails
    }


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.fixture
def send(run_task):
    return lambda files, **arguments: run_task(FileEmailOperator, files=files, **arguments)


def test_each_file_arrives_with_its_type(send):
    types = {
        "Été.PDF": "application/pdf",
        "a.docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
        "a.png": "image/png",
        "a.jpg": "image/jpeg",
        "a.zip": "application/zip",
        "a.csv.gz": "application/gzip",
        "a.eml": "application/octet-stream",
        "pdf": "application/octet-stream",
    }
    [mail] = send(writes(list(types)), body="For {{ run_date }}.")
    assert {part.get_filename(): part.get_content_type() for part in mail.iter_attachments()} == types
    assert received([mail]) == {ANN: {name: name for name in types}}
    assert text_of(mail).startswith("For 2027-03-01.")


def test_a_templated_path_is_mailed_and_left_in_place(send, tmp_path):
    (path := tmp_path / "sales 2027-03-01.pdf").write_text("figures")
    mails = send(tmp_path / "sales {{ run_date }}.pdf")
    assert received(mails) == {ANN: {path.name: "figures"}} and path.exists()


def test_a_file_in_a_store_is_mailed(send, tmp_path):
    (tmp_path / "a.pdf").write_text("figures")
    assert received(send(f"file://{tmp_path}/a.pdf")) == {ANN: {"a.pdf": "figures"}}


def test_the_function_gets_the_run_date_and_a_folder_that_is_removed(send):
    calls = []

    def make(run_date, folder):
        calls.append((run_date, list(folder.iterdir()), folder))
        (folder / "a.pdf").write_text("a")
        return "a.pdf"

    assert len(send(make, to=[ANN, BOB])) == 2
    assert send(make, to=[ANN, BOB]) == []  # a retry with no work left
    [(run_date, contents, folder)] = calls
    assert (run_date, contents, folder.exists()) == (date(2027, 3, 1), [], False)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda _, folder: folder / "gone.pdf", "gone.pdf is missing"),
        (lambda _, folder: folder, "is a folder"),
        (lambda _, folder: (folder / "e.pdf").touch() or folder / "e.pdf", "e.pdf is empty"),
        (lambda _, folder: b"%PDF-1.7", "not bytes"),
    ],
)
def test_one_bad_file_stops_every_mail(send, mailbox, make, message):
    def files(run_date, folder):
        return {"East": writes("a.pdf")(run_date, folder), "West": make(run_date, folder)}

    with pytest.raises((OSError, ValueError, TypeError), match=message):
        send(files, burst="region", to=REGIONS)
    assert mailbox.messages == []


def test_none_means_nothing_to_report_unless_a_file_was_written(send, mailbox, receipts):
    with pytest.raises(ValueError, match=r"wrote a\.pdf, and returned no file"):
        send(lambda *arguments: writes("a.pdf")(*arguments) and None)
    with pytest.raises(AirflowSkipException):
        send(writes(None))
    assert (mailbox.messages, receipts[-1].empty) == ([], True)


def test_a_correction_with_no_file_reaches_those_who_have_the_wrong_one(send):
    [mail] = send(writes(None), to=[ANN, BOB], note="Loaded twice.", sent_before=[ANN])
    assert (received([mail]), mail["Subject"]) == ({ANN: {}}, "Corrected: Result")
    assert "Loaded twice." in text_of(mail) and "nothing to report" in text_of(mail)


def test_each_reader_gets_only_their_files(send, receipts):
    files = {"East": ["e/r.pdf", "e.png"], "West": "w/R.pdf", "North": "n.pdf", "South": None, "*": "all.pdf"}
    to = {"East": [ANN, CAT], "West": [BOB, CAT], "South": "sue@example.com", "*": "boss@example.com"}
    both = {"r (East).pdf": "e/r.pdf", "e.png": "e.png", "R (West).pdf": "w/R.pdf"}
    assert received(send(writes(files), burst="region", to=to)) == {
        ANN: {"r.pdf": "e/r.pdf", "e.png": "e.png"},
        BOB: {"R.pdf": "w/R.pdf"},
        CAT: both,
        "boss@example.com": both | {"n.pdf": "n.pdf", "all.pdf": "all.pdf"},
    }
    assert (receipts[-1].skipped, receipts[-1].unread) == (["sue@example.com"], ["North"])


@pytest.mark.parametrize(
    ("key", "value"),
    [(7, "7"), (7.0, "7"), (Decimal("7.00"), 7), (date(2027, 3, 1), "2027-03-01"), ("A ", "A")],
)
def test_a_key_of_another_type_matches(send, key, value):
    assert received(send(writes({key: "a.pdf"}), burst="id", to={value: ANN})) == {ANN: {"a.pdf": "a.pdf"}}


@pytest.mark.parametrize(("key", "value"), [("EAST", "East"), (7, "007")])
def test_a_near_miss_holds_only_that_readers_mail(send, mailbox, key, value):
    with pytest.raises(RuntimeError, match=f"some files are for '{key}'"):
        send(writes({key: "a.pdf", "West": "w.pdf"}), burst="region", to={value: ANN, "West": BOB})
    assert received(mailbox.messages) == {BOB: {"w.pdf": "w.pdf"}}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("all.pdf", "its files are not"),
        (["e.pdf", "w.pdf"], "its files are not"),
        ({"East": "r.pdf", "West": "r.pdf"}, "r.pdf is the file of both 'East' and 'West'"),
        ({"East": "a/../r.pdf", "West": ["w.pdf", "r.pdf"]}, "file of both"),
        ({"East": "e.pdf", "East ": "w.pdf"}, "two keys for the value 'East'"),
        ({("East",): "e.pdf"}, "must be one value"),
        ({1: "e.pdf", 2: "w.pdf"}, "nobody would get one"),
        ({"*": "all.pdf"}, "nobody would get one"),
    ],
)
def test_files_that_cannot_be_assigned_reach_nobody(send, mailbox, files, message):
    def make(run_date, folder):
        (folder / "a").mkdir()
        return writes(files)(run_date, folder)

    with pytest.raises(AirflowFailException, match=message):
        send(make, burst="region", to=REGIONS)
    assert mailbox.messages == []


def test_files_by_value_without_a_burst_reach_nobody(send, mailbox):
    with pytest.raises(AirflowFailException, match="burst is empty"):
        send(writes({"East": "e.pdf"}))
    assert mailbox.messages == []


def test_the_size_limit_is_for_all_files_of_one_mail(send, mailbox):
    with pytest.raises(RuntimeError, match=f"{CAT}: The 2 files are larger than max_attachment_mb"):
        files = writes({"East": "e.pdf", "West": "w.pdf"})
        send(files, burst="region", to={**REGIONS, "*": CAT}, max_attachment_mb=8e-6)
    assert sorted(received(mailbox.messages)) == [ANN, BOB]


def test_a_killed_save_of_several_files_saves_each_once(send, tmp_path, monkeypatch, receipts):
    out = tmp_path / "out"
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(SentLog, "add", lambda *_: exit())
        send(writes(["a/r.pdf", "b/r.pdf"]), to=None, save_to=out)
    send(writes(["README", "a/r.pdf", "b/r.pdf"]), to=None, save_to=out)
    saved = {file.name: file.read_text() for file in out.iterdir()}
    assert saved == {"r.pdf": "a/r.pdf", "r (2).pdf": "b/r.pdf", "README": "README"}
    assert receipts[-1].saved_as == f"{out}/"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"files": "sales.pdf"}, "Give a whole path"),
        ({"files": []}, "files is empty"),
        ({"files": lambda: None}, r"files must be a function of \(run_date, folder\)"),
        ({"files": {"East": "/e.pdf"}}, "burst is empty"),
        ({"files": "/e.pdf", "burst": "region", "to": REGIONS}, "its files are not"),
        ({"save_to": "/data/sales.xlsx"}, "ends in the file name 'sales.xlsx'"),
        ({"save_to": "s3://aws@bucket/%Y/{{ run_date }}.PDF"}, "ends in the file name"),
    ],
)
def test_bad_arguments_fail_when_the_dag_is_parsed(arguments, message):
    with pytest.raises(ValueError, match=message):
        FileEmailOperator(task_id="mail", **{"files": "/a.pdf", "to": ANN, "subject": "-", **arguments})


@pytest.mark.parametrize("folder", ["/data/sales.xlsx/", "/data/v1.2", "s3://aws@reports.zip"])
def test_a_folder_may_have_a_dot(folder):
    assert FileEmailOperator(task_id="save", files="/a.pdf", save_to=folder).save_to == folder


def test_a_save_to_that_renders_as_a_file_name_makes_no_folder(send, tmp_path):
    with pytest.raises(ValueError, match="ends in the file name"):
        send(writes("a.pdf"), save_to=f"{tmp_path}/out/{{{{ 'a.pdf' }}}}")
    assert not (tmp_path / "out").exists()


def test_another_tasks_output_and_dates_as_keys_are_serialized():
    with DAG("files") as dag:
        path = task(lambda: "/a.pdf", task_id="make")()
        FileEmailOperator(task_id="mail", files=[path], to=ANN, subject="-")
        day = date(2027, 3, 1)
        FileEmailOperator(task_id="split", files={day: path}, burst="day", to={day: ANN}, subject="-")
    stored = DagSerialization.from_dict(DagSerialization.to_dict(dag))
    assert stored.get_task("make").downstream_task_ids == {"mail", "split"}


@pytest.fixture
def archive(tmp_path):
    return Archive(Folder(str(tmp_path / "archive")))


def archived(tmp_path):
    return {file.name: file.read_text() for file in (tmp_path / "archive/files").glob("*")}


def test_a_resumed_sending_archives_the_file_that_each_reader_got(
    send, archive, mailbox, tmp_path, monkeypatch
):
    add = SentLog.add
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(SentLog, "add", lambda *arguments: add(*arguments) or exit())
        send(writes("first/r.pdf"), to=[ANN, BOB], archive=archive)
    assert archived(tmp_path) == {sha256("first/r.pdf"): "first/r.pdf"}
    with pytest.raises(RuntimeError, match="no file for the rest"):
        send(writes(None), to=[ANN, BOB], archive=archive)
    send(writes("second/r.pdf"), to=[ANN, BOB], archive=archive)
    assert received(mailbox.messages) == {ANN: {"r.pdf": "first/r.pdf"}, BOB: {"r.pdf": "second/r.pdf"}}
    assert archived(tmp_path) == {sha256(text): text for text in ("first/r.pdf", "second/r.pdf")}


def test_an_archived_file_is_never_written_again(send, archive, tmp_path):
    files = writes({"East": "e.pdf", "West": "w.pdf"})
    send(files, burst="region", to={**REGIONS, "*": CAT}, archive=archive)
    assert archived(tmp_path) == {sha256(text): text for text in ("e.pdf", "w.pdf")}
    before = {file: file.stat().st_mtime_ns for file in (tmp_path / "archive").rglob("*")}
    assert len(send(files, burst="region", to=REGIONS, archive=archive, max_tries=1)) == 2
    assert {file: file.stat().st_mtime_ns for file in (tmp_path / "archive").rglob("*")} == before


def test_nothing_is_sent_or_saved_until_the_archive_can_be_written(send, archive, mailbox, tmp_path):
    (tmp_path / "archive").write_text("a file is in the way")
    with pytest.raises(TaskDeferred):
        send(writes("a.pdf"), save_to=tmp_path / "out", archive=archive)
    assert mailbox.messages == [] and not (tmp_path / "out").exists()
    (tmp_path / "archive").unlink()
    assert len(send(writes("a.pdf"), save_to=tmp_path / "out", archive=archive)) == 1


def test_a_staging_copy_archives_and_saves_nothing(send, archive, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DELAYJOBS__REDIRECT_TO", CAT)
    mails = send(writes(["a.pdf", "b.pdf"]), save_to=tmp_path / "out", archive=archive)
    assert [received([mail]) for mail in mails] == [{CAT: {"a.pdf": "a.pdf", "b.pdf": "b.pdf"}}] * 2
    assert not (tmp_path / "archive").exists() and not (tmp_path / "out").exists()
