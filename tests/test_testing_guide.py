"""Follow docs/guides/testing.md in a project that has only the page's files."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[1] / "docs/guides/testing.md").read_text(encoding="utf-8")
FILES = re.findall(r"[Ss]ave [\w ]+ as `(\S+)`[^\n]*\n\n```\w+\n(.*?)^```", PAGE, re.S | re.M)
PREVIEW, COMPARE, PYTEST = re.findall(r"^```bash\n(.*?)\n```", PAGE, re.S | re.M)

pytestmark = pytest.mark.slow


@pytest.fixture
def project(tmp_path):
    for name, text in FILES:
        file = tmp_path / "project" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    return tmp_path / "project"


def run(project, commands):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = ["bash", "-ec", commands]
    return subprocess.run(command, cwd=project, env=env, capture_output=True, text=True, timeout=300)


def run_pytest(project, arguments=""):
    done = run(project, f"{PYTEST} -vv {arguments}")
    return dict(re.findall(r"::(\w+) (PASSED|FAILED|ERROR)", done.stdout)), done.stdout + done.stderr


def test_the_tests_pass_quietly_and_do_not_use_the_real_mail_server(project, mailbox):
    results, output = run_pytest(project)
    assert list(results.values()) == ["PASSED"] * 3, output
    assert "Logging error" not in output
    assert mailbox.connections == 0


def test_a_bad_row_fails_its_test_but_is_no_import_error(project):
    with (project / "dags/reports.csv").open("a") as file:
        file.write("late,Late,orders,25:00,ann@example.com,,takings.sql\n")
    results, output = run_pytest(project, "-k 'not manager'")
    assert results == {"test_the_dags_import": "PASSED", "test_no_row_is_bad": "FAILED"}, output
    assert "25:00" in output


def test_preview_shows_the_readers_and_a_change_made_on_main(project):
    commit = "git -c user.name=Test -c user.email=test@example.com -c commit.gpgsign=false commit -m List"
    preview = run(project, f"git init -b main; git add .; {commit}; {PREVIEW}")
    assert preview.returncode == 0 and "bob@example.com" in preview.stdout, preview.stderr
    report_list = project / "dags/reports.csv"
    report_list.write_text(report_list.read_text().replace("bob@", "eve@"))
    compared = run(project, COMPARE)
    assert compared.returncode == 0, compared.stderr
    assert "bob@example.com" in compared.stdout and "eve@example.com" in compared.stdout
