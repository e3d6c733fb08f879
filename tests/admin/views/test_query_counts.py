"""The commands make no more queries for more reports, and read each saved file once."""

import hashlib
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from unittest.mock import Mock

import pytest
from airflow import settings
from airflow.models import DagRun
from airflow.models.asset_state_store import AssetStateStoreModel
from airflow.utils.session import create_session
from sqlalchemy import delete, event

from airflow_delayjobs.desk.model.archive_records import ArchiveAddress, ArchiveState
from airflow_delayjobs.desk.model.revisions import Receipt, ReceiptPage, Revision
from tests.metadata_fixtures import Shop

TODAY = Shop.now.date()
EARLIER = TODAY - timedelta(days=5)
READERS = [f"reader{number}@example.com" for number in range(45)]


def send_twice(catalog, code, day):
    """Record a sending to all readers, and a second one by two mapped task instances."""
    catalog.went(code, 13, day, to=" ".join(READERS[:20]))
    due, key = datetime.combine(day, time(13), UTC), f"{code}/1"
    receipts = [Receipt(address, due) for address in READERS]
    catalog.put(ReceiptPage(receipts[20:40]), day, key, 1, -1, 1)
    catalog.put(ReceiptPage(receipts[40:]), day, key, 1, -1, 2)
    catalog.put(Revision(catalog.dag_id(13), "a_run", due, due, True, "cleared", copies=2), day, key, 2)
    for map_index in range(2):
        catalog.put(ReceiptPage([receipts[map_index]]), day, key, 2, map_index)


@pytest.fixture
def run_counted(act):
    """Run a command that must succeed. Return its number of queries, and its output."""

    def run(*arguments):
        queries = []
        event.listen(settings.engine, "before_cursor_execute", note := lambda *_: queries.append(1))
        try:
            result = act(*arguments)
        finally:
            event.remove(settings.engine, "before_cursor_execute", note)
        assert result.exit is None
        return len(queries), result.out

    return run


def test_queries_do_not_grow_with_sent_lost_or_recalled_reports(open_catalog, act, run_counted):
    def count_queries(size):
        kinds = {"mailed": "13:00,Orders", "lost": "14:00,Ledger", "later": "20:00,Orders"}
        rows = [f"{kind}{n},Report,{cells}" for kind, cells in kinds.items() for n in range(size)]
        catalog = open_catalog("\n".join(["code,name,at,source", *rows]))
        catalog.run(14, Ledger="gave_up", **{f"lost{n}": "upstream_failed" for n in range(size)})
        for day in (EARLIER, TODAY):
            for number in range(size):
                send_twice(catalog, f"mailed{number}", day)
        act("waiting")  # This fills the cache of DAGs.

        counts = {"waiting": run_counted("waiting")[0]}
        for day in (EARLIER, TODAY):
            for command in ("sent", "reports"):
                counts[command, day], out = run_counted(command, "--date", day, "--search", READERS[-1])
                assert out.count("mailed") == size
            counts["recall", day], out = run_counted("recall", "Orders", "--date", day, "--note", "No.", "-y")
            assert out.count(f"sent to {len(READERS)} readers") == size
        counts["month"], out = run_counted("reports", "--month", f"{TODAY:%Y-%m}", "--search", READERS[-1])
        assert out.count("mailed") == size
        counts["waiting after the recalls"], out = run_counted("waiting")
        assert out.count("recalled") == 2
        return counts

    few = count_queries(1)
    with create_session() as session:
        session.execute(delete(AssetStateStoreModel))
        session.execute(delete(DagRun))
    assert count_queries(4) == few


def test_saving_files_that_share_a_name_reads_each_once(catalog, cli, tmp_path, monkeypatch):
    (stored := tmp_path / "archive" / "files").mkdir(parents=True)
    catalog.put(ArchiveState([ArchiveAddress(str(stored.parent))]))
    readers, due, receipts = READERS[:12], Shop.now.replace(hour=13, minute=0), []
    for reader in readers:
        sha256 = hashlib.sha256(reader.encode()).hexdigest()
        (stored / sha256).write_text(reader)
        receipts.append(Receipt(reader, due, file="Sales.pdf", sha256=sha256))
    catalog.went("r1", 13, TODAY)
    catalog.put(Revision(catalog.dag_id(13), "a_run", due, due, True, receipts=receipts), TODAY, "r1/1")
    (out := tmp_path / "out").mkdir()
    (out / "Sales (revision 1).pdf").write_text("the user's own")
    (out / "Sales (revision 1) (3).pdf").mkdir()
    monkeypatch.setattr(hashlib, "file_digest", digest := Mock(wraps=hashlib.file_digest))

    # Each download is verified, and the second time each earlier copy is recognized.
    for reads in (1 + len(readers), 1 + 2 * len(readers)):
        digest.reset_mock()
        rows = cli("sent", "--save", out).rows
        assert {row["to"]: Path(row["saved_as"]).read_text() for row in rows} == {to: to for to in readers}
        assert len(list(out.iterdir())) == 2 + len(readers)
        assert digest.call_count == reads
    assert (out / "Sales (revision 1).pdf").read_text() == "the user's own"
