"""Install the package from a built wheel, away from the checkout."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def install(target):
    """Replace the folder ``target`` with a fresh installation. Put it first on PYTHONPATH to use it."""
    with tempfile.TemporaryDirectory() as built:
        subprocess.run(
            [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", built], cwd=ROOT, check=True
        )
        shutil.rmtree(target, ignore_errors=True)
        [wheel] = Path(built).iterdir()
        options = ["--quiet", "--no-deps", "--no-index", "--python", sys.executable, "--target", target]
        subprocess.run([sys.executable, "-m", "uv", "pip", "install", *options, wheel], check=True)
