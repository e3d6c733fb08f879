"""Run the pytest files of docs/guides/testing.md in a project of their own."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.slow


def read_blocks(page, language):
    text = (ROOT / "docs/guides" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)


@pytest.fixture
def project(tmp_path):
    """Create the page's files, and the burst example that they test."""
    conftest, *tests = read_blocks("testing.md", "py")
    first, *others = read_blocks("mailing-reports.md", "python")
    [burst] = [block for block in others if 'name="split"' in block]
    shutil.copytree(ROOT / "example_dags/shop_queries", tmp_path / "dags/shop_queries")
    (tmp_path / "dags/reports.py").write_text(first.partition("report_dags(")[0] + burst)
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/conftest.py").write_text(conftest)
    (tmp_path / "tests/test_reports.py").write_text("\n".join(tests))
    return tmp_path


def run_pytest(project, *arguments):
    command = [sys.executable, "-m", "pytest", "-vv", *arguments]
    output = subprocess.run(command, cwd=project, capture_output=True, text=True, timeout=300).stdout
    return dict(re.findall(r"::(\w+) (PASSED|FAILED|ERROR)", output)), output


def test_the_tests_pass_and_do_not_use_the_real_mail_server(project, mailbox):
    results, output = run_pytest(project)
    assert list(results.values()) == ["PASSED"] * 3, output
    assert mailbox.connections == 0


def test_a_bad_row_fails_its_test_but_is_no_import_error(project):
    dag_file = project / "dags/reports.py"
    bad_row = '[Report("late", "Late", "orders", "25:00", extra=QUERY), Report('
    dag_file.write_text(dag_file.read_text().replace("[Report(", bad_row))
    results, output = run_pytest(project, "-k", "not manager")
    assert results == {"test_the_dags_import": "PASSED", "test_no_row_is_bad": "FAILED"}, output
    assert "25:00" in output
