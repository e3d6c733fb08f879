"""Letters of four bytes, which Airflow accepts in an id, and cannot store on MySQL."""

import pytest

from airflow_delayjobs import Report, Source, report_dags

RARE = "𠮷"


def build(code="r1", source="orders", catalog="shop"):
    reports = [Report(code, f"{RARE} sales", source, "09:00")]
    sources = {source: Source("warehouse", "SELECT 1")}
    return report_dags(reports, name=catalog, sources=sources, timezone="UTC", run=print)


@pytest.fixture
def mysql(monkeypatch):
    monkeypatch.setattr("airflow.sdk.definitions.asset.SQL_ALCHEMY_CONN", "mysql://")


@pytest.mark.parametrize("text", [f"{RARE}田", f"{RARE} 1"])
@pytest.mark.parametrize("argument", ["code", "source"])
def test_mysql_rejects_an_id_that_it_cannot_store(mysql, argument, text):
    with pytest.raises(ValueError, match=f"MySQL database cannot store the character '{RARE}'"):
        build(**{argument: text})


def test_mysql_rejects_such_a_catalog_name(mysql):
    with pytest.raises(ValueError, match=f"in the id '{RARE}_"):
        build(catalog=RARE)


@pytest.mark.parametrize("code", ["吉田", "r1 📈"])
def test_mysql_accepts_other_codes_and_any_report_name(mysql, code):
    assert [dag.dag_id for dag in build(code)] == ["shop_0900_daily", "shop_desk"]


def test_other_databases_keep_the_task_id():
    assert f"{RARE}田" in build(f"{RARE}田")[0].task_ids
