"""Install the package from a built wheel, away from the checkout."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def build(folder):
    """Build the wheel in an empty folder, and return its path."""
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(command, cwd=ROOT, check=True)
    [wheel] = Path(folder).iterdir()
    return wheel


def install(target):
    """Replace the folder ``target`` with a fresh installation. Put it first on PYTHONPATH to use it."""
    with tempfile.TemporaryDirectory() as folder:
        wheel = build(folder)
        shutil.rmtree(target, ignore_errors=True)
        options = ["--quiet", "--no-deps", "--no-index", "--python", sys.executable, "--target", target]
        subprocess.run([sys.executable, "-m", "uv", "pip", "install", *options, wheel], check=True)
