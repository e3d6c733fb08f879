"""Load the JSON literals. Each release has a folder, and each file maps a label to a list of examples."""

import json
from pathlib import Path

FOLDER = Path(__file__).parent
NEXT_RELEASE = "0.5.0"


def load(topic):
    """Return (label, example) for each example in every release's ``<topic>*.json``."""
    return [
        (label, example)
        for path in sorted(FOLDER.glob(f"*/{topic}*.json"))
        for label, examples in json.loads(path.read_text(encoding="utf-8")).items()
        for example in examples
    ]


def label_only(parameter):
    """Name a test case after its label."""
    return parameter if isinstance(parameter, str) else ""


def without_additions(written, literal):
    """Drop the keys that the literal lacks, since a later release may add fields."""
    if isinstance(written, dict) and isinstance(literal, dict):
        return {key: without_additions(written[key], literal[key]) for key in written if key in literal}
    if isinstance(written, list) and isinstance(literal, list) and len(written) == len(literal):
        return list(map(without_additions, written, literal))
    return written
