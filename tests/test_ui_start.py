"""The start of ``make ui``, up to its first service."""

import contextlib
import sqlite3

import pytest

from dev import ui
from dev.local_airflow import LocalAirflow


class FirstServiceError(Exception):
    """Stops the start, with the numbers of past runs and of the books' records at that moment."""


@pytest.mark.slow
def test_the_history_is_written_before_any_service_uses_the_database(monkeypatch):
    def count_and_stop(airflow, service):
        with contextlib.closing(sqlite3.connect(airflow.home / "airflow.db")) as database:
            query = "SELECT (SELECT COUNT(*) FROM dag_run), (SELECT COUNT(*) FROM asset_state_store)"
            raise FirstServiceError(*database.execute(query).fetchone())

    monkeypatch.setattr(LocalAirflow, "start", count_and_stop)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    with pytest.raises(FirstServiceError) as stop:
        ui.main()
    assert min(stop.value.args) > 0
