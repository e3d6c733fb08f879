"""What reads as a secret in a mailed log."""

import pytest

from airflow_delayjobs.messaging.attachments.task_log import mask_secrets


@pytest.mark.parametrize(
    "line",
    [
        "password: <hunter2> next",
        "DB_PASSWORD  =  <'two words'> next",
        "token=<abc.def>&page=2",
        "token: <Bearer abc> next",
        "client_secret => <abc>",
        "X-Api-Key: <abc>",
        "AWS_SECRET_ACCESS_KEY=<ab/c+d>",
        "AccountName=a;AccountKey=<abc==>;Port=1",
        "PWD=<{a;b}}c}>;UID=etl",
        "https://example.com/f?sv=1&sig=<abc%3D>&se=2",
        '{"access_token":<"a\\"b c">, "n": 1}',
        "{'passphrase': <b'a b'>, 'n': 1}",
        'body="{\\"password\\": <\\"a b\\">}"',
        "Authorization: <Basic YTpi>\nnext",
        "{'Authorization': <'Bearer abc'>, 'n': 1}",
        "Cookie: <a=1; b=2>\nnext",
        "load --db-password <abc> --table t",
        "redis://:<abc>@cache/0",
    ],
)
def test_a_secret_is_hidden_and_its_neighbours_are_not(line):
    before, _, rest = line.rpartition("<")
    secret, _, after = rest.partition(">")
    assert mask_secrets(before + secret + after, str) == f"{before}***{after}"


@pytest.mark.parametrize(
    "line",
    [
        "max_tokens=5 token_count=3 primary_key=id bypass=1",
        "KeyError: 'token'",
        'password authentication failed for user "etl"',
        "Enter a password:\nnext",
    ],
)
def test_what_only_speaks_of_secrets_stays(line):
    assert mask_secrets(line, str) == line
