"""PostgreSQL's ``money``, whose text depends on ``lc_monetary``."""

import json
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest
from airflow.sdk import DAG

from airflow_delayjobs import DataReadySensor
from airflow_delayjobs.common.sql.query import stream_rows
from dev.postgres import PASSWORD, USER, Postgres, binaries
from dev.support import HOST

pytestmark = pytest.mark.slow

AMOUNTS = {
    "C": "1234567.89",  # -$1,234,567.89
    "de_DE": "1234567.89",  # -1.234.567,89 €
    "fr_CA": "1234567.89",  # (1 234 567,89 $)
    "is_IS": "1234",  # -1.234 kr
    "ar_KW": "1.234",  # د.ك. 1.234-
}


@pytest.fixture(scope="module")
def cluster():
    """Start a server that has the locales' currencies, whichever locales the machine has."""
    if not (binaries() and Path("/usr/share/i18n/locales/ar_KW").exists()):
        pytest.skip("PostgreSQL or glibc's locale sources are not installed")
    server = Postgres()
    for name in AMOUNTS.keys() - {"C"}:
        source = f'LC_CTYPE\ncopy "POSIX"\nEND LC_CTYPE\nLC_MONETARY\ncopy "{name}"\nEND LC_MONETARY\n'
        command = ["localedef", "--force", "-f", "UTF-8", server.home / f"{name}.UTF-8"]
        subprocess.run(command, input=source, text=True, capture_output=True)  # warns of the other categories
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOCPATH", str(server.home))
        with server:
            patch.undo()
            yield server


@pytest.mark.parametrize("psycopg3", [True, False], ids=["psycopg", "psycopg2"])
@pytest.mark.parametrize("locale", AMOUNTS)
def test_money_is_a_number(cluster, monkeypatch, psycopg3, locale):
    monkeypatch.setattr("airflow.providers.postgres.hooks.postgres.USE_PSYCOPG3", psycopg3)
    fields = {
        "conn_type": "postgres",
        "host": HOST,
        "port": cluster.port,
        "login": USER,
        "password": PASSWORD,
    }
    extra = {"cursor": "dictcursor"} if locale == "C" else {"options": f"-c lc_monetary={locale}.UTF-8"}
    monkeypatch.setenv("AIRFLOW_CONN_DW", json.dumps(fields | {"schema": "postgres", "extra": extra}))
    amount = Decimal(AMOUNTS[locale])
    sql = f"""
        SELECT (-{amount} * n)::money, NULL::money, '$5', ARRAY[{amount}::money, NULL]
        FROM generate_series(1, 1500) AS n
    """

    with stream_rows("dw", sql, None) as (_, rows):
        assert list(rows) == [(-amount * n, None, "$5", [amount, None]) for n in range(1, 1501)]
    for query, value in ((sql, -amount), ("SELECT 0::money", 0)):
        result = DataReadySensor(task_id="wait", conn_id="dw", sql=query).check({"dag": DAG("d")}, 20)
        assert (result.ready, result.value) == (bool(value), float(value))
