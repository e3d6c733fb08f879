from datetime import date

import pytest

from airflow_delayjobs import Holidays


@pytest.fixture
def load(tmp_path):
    def load(content, name="holidays.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Holidays.file(tmp_path / name, **options)

    return load


@pytest.fixture
def read(load):
    return lambda *file, **options: load(*file, **options).between(date(1900, 1, 1), date(2200, 1, 1))
