"""``make docs``: build the site into site/, and fail on a broken link or anchor.

Zensical builds from a copy of docs/. Each file outside docs/ that a page links to, such as an example or the
changelog, becomes a page under repository/ in that copy. So the same link works in both places.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# The first two alternatives match code, so that what looks like a link inside it is left alone.
_LINK = re.compile(r"^ *```.*?^ *```|`[^`\n]*`|\]\((?!\w+:)(?P<path>[^)#\s]+)", re.DOTALL | re.MULTILINE)
_IMAGES = {".png", ".jpg", ".gif", ".svg"}


def stage(root, output):
    """Copy docs/ and the files that it links to into ``output``, and return the links that are broken."""
    shutil.rmtree(output, ignore_errors=True)
    shutil.copytree(root / "docs", output)
    pending, broken = sorted((root / "docs").rglob("*.md")), []

    def locate(path):
        if path.is_relative_to(root / "docs"):
            return output / path.relative_to(root / "docs")
        name = path.relative_to(root).as_posix().lstrip(".").replace("README.md", "read-me.md")
        return output / "repository" / (name if path.suffix in {".md", *_IMAGES} else f"{name}.md")

    def rewrite(match, page):
        if not match["path"]:
            return match[0]
        target = (page.parent / match["path"]).resolve()
        if not target.exists() or root not in target.parents:
            broken.append(f"{page.relative_to(root)}: the repository has no file {match['path']}")
            return match[0]
        if target not in pending and not target.is_relative_to(root / "docs"):
            pending.append(target)
        return f"]({os.path.relpath(locate(target), locate(page).parent)}"

    for page in pending:  # The list grows as links are found.
        locate(page).parent.mkdir(parents=True, exist_ok=True)
        if page.suffix in _IMAGES:
            shutil.copy(page, locate(page))
        else:
            text = _LINK.sub(lambda match, page=page: rewrite(match, page), _read_as_markdown(page, root))
            locate(page).write_text(text, encoding="utf-8")
    return broken


def _read_as_markdown(path, root):
    """Return a Markdown file as it is, a folder as a list of links, and another file as a code block."""
    if path.suffix == ".md":
        return path.read_text(encoding="utf-8")
    if path.is_dir():
        names = sorted(entry.name for entry in path.iterdir() if entry.name[0] not in "._")
        body = "\n".join(f"- [`{name}`]({path.name}/{name})" for name in names)
    else:
        try:
            body = f"````{path.suffix[1:]}\n{path.read_text(encoding='utf-8').rstrip()}\n````"
        except UnicodeDecodeError:
            body = "This is not a text file. Open it in the repository."
    return f"# `{path.relative_to(root)}`\n\n{body}\n"


if __name__ == "__main__":
    if broken_links := stage(ROOT, ROOT / "build/docs"):
        raise SystemExit("\n".join(broken_links))
    command = [sys.executable, "-m", "zensical", "build", "--clean", "--strict"]
    raise SystemExit(subprocess.run(command, cwd=ROOT).returncode)
