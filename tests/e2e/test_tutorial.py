"""The tutorial, followed from its own page: each command is run, and each mail and output is looked for."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dev import postgres
from dev.mailbox import text_of
from dev.shop import morning_zone
from dev.support import wait_for
from dev.tutorial import write_shell_setup

pytestmark = pytest.mark.skipif(not postgres.binaries(), reason="SQLite cannot bear it; install PostgreSQL")
REAL_TIMES = True
PAGE = (Path(__file__).parents[2] / "docs/getting-started/tutorial.md").read_text()
BLOCKS = re.findall(r"^```(sh|text)\n(.*?)^```", PAGE, re.S | re.M)
MAILS = [text for _, text in BLOCKS if text.startswith("To: ")]
WHAT_VARIES = [
    r"http://\S+",
    r"Etc/GMT\S*",
    r"(\w+day )?\d+ [A-Z][a-z]+ \d{4}",
    r"(Mon|Tue|Wed|Thu|Fri|Sat|Sun) ",
    r"\d{4}-\d\d-\d\d",
    r"\d\d:\d\d(:\d\d)?( ?[+-]\d\d(:\d\d)?| GMT\S*| UTC\S*)?",
    r"\b[0-9a-f]{12}\b",  # a checksum
]


def words(text):
    """Its words and figures, without those that differ from one morning to the next."""
    text = " ".join(text.split())
    for pattern in WHAT_VARIES:
        text = re.sub(pattern, " ", text)
    return re.findall(r"\w+", text)


def as_printed(mail):
    return f"To: {mail['To']}\nSubject: {mail['Subject']}\n\n{text_of(mail)}"


def wait_for_mail(inbox, shown):
    address = shown.split()[1]

    def received():
        return [as_printed(mail) for mail in inbox.to(address)]

    wait_for(
        lambda: words(shown) in map(words, received()), lambda: f"{shown} among {received()}", interval=2
    )


def prepare(dags, warehouse):
    """The shared Airflow seldom looks for new files, so it knows this one from the start."""
    (dags / "tutorial.py").write_text('from airflow.sdk import DAG\n\nhandle = DAG("tutorial_file")\n')


def run(setup, commands):
    done = subprocess.run(["bash", "-ec", setup + commands], capture_output=True, text=True)
    assert done.returncode == 0, f"{commands}\n{done.stderr}"
    return done.stdout


def wait_for_output(setup, commands, shown):
    wait_for(lambda: words(run(setup, commands)) == words(shown), lambda: run(setup, commands), interval=5)


def follow(airflow, inbox, warehouse):
    airflow.wait_for_dags("tutorial_file")
    token = airflow.api("GET", "dags/tutorial_file")["file_token"]
    setup = write_shell_setup(airflow, warehouse, morning_zone()).read_text()
    commands = output = ""
    for kind, text in BLOCKS:
        if kind == "sh":
            commands, output = text, run(setup, text)
            if "> tutorial.py" in commands:
                airflow.api("PUT", f"parseDagFile/{token}")
        elif text in MAILS:
            wait_for_mail(inbox, text)
        elif "delayjobs sent" in commands:  # A mail is recorded a moment after it has gone.
            wait_for_output(setup, commands, text)
        else:
            assert words(output) == words(text), output


def begin(request, *parts):
    return ThreadPoolExecutor(1).submit(follow, *parts)


BACKGROUND = begin


def test_the_page_shows_what_happens_and_all_that_the_readers_get(background, inbox):
    background.result()
    shown = [words(text) for text in MAILS if text.startswith("To: managers@example.com")]
    assert shown
    assert [words(as_printed(mail)) for mail in inbox.to("managers@example.com")] == shown
    assert inbox.subjects("reporting@example.com") == []
