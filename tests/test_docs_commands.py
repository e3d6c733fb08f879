"""The commands and the ``[delayjobs]`` options that the README and the docs name are real."""

import configparser
import re
import shlex
from itertools import takewhile
from pathlib import Path
from textwrap import dedent

import pytest
from airflow.cli.cli_parser import get_parser

from airflow_delayjobs.provider_info import get_provider_info

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
}
OPTIONS = get_provider_info()["config"]["delayjobs"]["options"].keys()


def find_commands(text):
    """Yield the arguments of each ``airflow delayjobs`` in a code block or a code span."""
    for line, backtick in re.findall(r"airflow delayjobs\b([^`\n]*)(`?)", text.replace("\\\n", " ")):
        lexer = shlex.shlex(line.removesuffix("."), posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words = takewhile(lambda word: word not in ("|", "||", "&&", ";", ">", ">>"), lexer)
        arguments = [word for word in words if word not in ("COMMAND", "[options]")]
        # A sentence may name a command without its required arguments.
        yield [*arguments, "--help"] if backtick and len(arguments) <= 1 else arguments


def find_rejected_commands(text):
    rejected = []
    for arguments in find_commands(text):
        try:
            get_parser().parse_args(["delayjobs", *arguments])
        except SystemExit as error:
            if error.code:
                rejected.append(shlex.join(arguments))
    return rejected


def find_options(text):
    """Return the options in sentences, environment variables and ``airflow.cfg`` blocks."""
    names = {*re.findall(r"\[delayjobs\] (\w+)", text)}
    names |= {name.lower() for name in re.findall(r"AIRFLOW__DELAYJOBS__(\w+)", text)}
    for block in re.findall(r"^( *\[delayjobs\]\n.*?)^ *```", text, re.S | re.M):
        config = configparser.ConfigParser()
        config.read_string(dedent(block))
        names.update(config.options("delayjobs"))
    return names


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if "airflow delayjobs" in text])
def test_the_parser_accepts_each_command(page):
    assert find_rejected_commands(PAGES[page]) == []


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if find_options(text)])
def test_each_option_exists(page):
    assert find_options(PAGES[page]) - OPTIONS == set()


@pytest.mark.parametrize(
    ("text", "rejected"),
    [
        ("Run `airflow delayjobs release`, or `airflow delayjobs relaese`.", "relaese --help"),
        ("Run `airflow delayjobs forecast --days two`.", "forecast --days two"),
        ("```console\n$ airflow delayjobs release\n```", "release"),
        ("airflow delayjobs release orders \\\n    --eta 11:00\n", "release orders --eta 11:00"),
        ("airflow delayjobs check -o xml | jq .\nairflow delayjobs check  # daily\n", "check -o xml"),
    ],
)
def test_a_wrong_command_is_found(text, rejected):
    assert find_rejected_commands(text) == [rejected]


def test_options_are_found_in_each_form():
    text = (
        "Set `[delayjobs] first = 1` or `AIRFLOW__DELAYJOBS__SECOND=2`.\n"
        "```ini\n[delayjobs]\n# A comment\nthird = 3\n\n[core]\nother = 4\n```\n"
    )
    assert find_options(text) == {"first", "second", "third"}
