"""Addresses, as each store's documents write them."""

import pytest

from airflow_delayjobs.readiness.files.location import FileLocation


@pytest.mark.parametrize(
    ("address", "given", "conn_id", "path"),
    [
        ("/in/a?.csv", "unused", None, "/in/a?.csv"),
        ("file:///in/a.csv", None, None, "/in/a.csv"),
        ("s3://aws@drop/in/a@b.csv", None, "aws", "drop/in/a@b.csv"),
        ("gs://my.bucket/in/a.csv", "gcp", "gcp", "my.bucket/in/a.csv"),
        ("sftp://vendor@files.example.com/in/a.csv", None, "vendor", "/in/a.csv"),
        ("SFTP://ann@files.example.com:2222/~/a.csv", "vendor", "vendor", "./a.csv"),
        ("abfss://box@acct.dfs.core.windows.net/in/a.csv", "azure", "azure", "box/in/a.csv"),
        ("abfss://box@acct.dfs.core.windows.net/in/a.csv", None, None, "box/in/a.csv"),
        ("abfs://azure@box/in/a.csv", None, "azure", "box/in/a.csv"),
    ],
)
def test_an_address_gives_its_connection_and_path(address, given, conn_id, path):
    place = FileLocation.parse(address, given)
    assert (place.conn_id, place.path) == (conn_id, path)
    assert FileLocation.parse(str(place), place.conn_id) == place  # as a trigger reads it


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("sftp://files.example.com/in/a.csv", "needs a connection"),
        ("sftp://vendor@a.csv", "and a file"),
        ("abfss://acct.dfs.core.windows.net/in/a.csv", "needs a container"),
        ("file://in/a.csv", "whole path"),
    ],
)
def test_an_address_that_can_find_nothing_is_refused(address, message):
    with pytest.raises(ValueError, match=message):
        FileLocation.parse(address, None)
