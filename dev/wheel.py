"""Install the package from a built wheel, away from the checkout."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def build(folder, source=ROOT):
    """Build the wheel in an empty folder, and return its path."""
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(command, cwd=source, check=True)
    [wheel] = Path(folder).iterdir()
    return wheel


def install(target, commit=None):
    """Replace the folder ``target`` with a fresh installation. Put it first on PYTHONPATH to use it.

    :param commit: Install the package as it was then, in place of the checkout.
    """
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as then:
        if commit:
            files = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
            subprocess.run(["tar", "-x", "-C", then], input=files, check=True)
        wheel = build(folder, then if commit else ROOT)
        shutil.rmtree(target, ignore_errors=True)
        options = ["--quiet", "--no-deps", "--no-index", "--python", sys.executable, "--target", target]
        subprocess.run([sys.executable, "-m", "uv", "pip", "install", *options, wheel], check=True)
