"""The copy of docs/ that the site is built from, and the Makefile's help."""

import re
import subprocess

from dev.docs.site import ROOT, stage


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_linked_files_outside_docs_become_pages(tmp_path):
    page = "[a](../../examples) [b](../../CHANGELOG.md#new)"
    files = {
        "docs/guides/a.md": page,
        "examples/shop.py": "x = y[0](z)",
        "CHANGELOG.md": "[a](docs/guides/a.md)",
    }
    write(tmp_path, files)
    output = tmp_path / "build"

    assert stage(tmp_path, output) == []
    assert (output / "guides/a.md").read_text() == (
        "[a](../repository/examples.md) [b](../repository/CHANGELOG.md#new)"
    )
    assert "x = y[0](z)" in (output / "repository/examples/shop.py.md").read_text()
    assert (output / "repository/CHANGELOG.md").read_text() == "[a](../guides/a.md)"


def test_a_link_to_a_missing_file_is_reported(tmp_path):
    write(tmp_path, {"docs/a.md": "[gone](../gone.py) `[code](span)` [web](https://example.com)"})
    assert stage(tmp_path, tmp_path / "build") == ["docs/a.md: the repository has no file ../gone.py"]


def test_make_help_lists_every_target():
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)
    output = subprocess.run(["make", "help"], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert re.findall(r"^make (\S+) +\S", output, re.M) == targets
