"""Render docstrings and signatures as Markdown. Griffe reads them from the source, without importing it."""

import re
from functools import cache
from pathlib import Path

import griffe

ROOT = Path(__file__).parents[2]
# Airflow's sensor arguments, which WaitingSensor names only in order to reject them.
_REJECTED = {"never_fail", "silent_fail", "exponential_backoff"}
_STARS = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**"}


@cache
def load_package():
    return griffe.load("airflow_delayjobs", search_paths=[ROOT], allow_inspection=False)


def to_markdown(text):
    """Convert reStructuredText's inline markup, and escape what Markdown would misread outside code."""
    text = re.sub(r":\w+:`~?(?:\w+\.)*(\w+)`", r"`\1`", text).replace("``", "`")
    parts = re.split(r"(`[^`]*`)", text)
    parts[::2] = [part.replace("*", r"\*").replace("<", "&lt;") for part in parts[::2]]
    return "".join(parts)


def render_table(headings, rows):
    """Render a table, or nothing if there are no rows."""
    lines = [" | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) for row in rows]
    if not lines:
        return ""
    return "\n".join(
        [f"| {' | '.join(headings)} |", "|---" * len(headings) + "|", *map("| {} |".format, lines)]
    )


def parse_docstring(item):
    """Return a docstring's text, and the description of each parameter, as Markdown."""
    paragraphs, descriptions = [], {}
    for section in item.docstring.parse("sphinx", warnings=False):
        if section.kind is griffe.DocstringSectionKind.text:
            paragraphs.append(section.value)
        elif section.kind is griffe.DocstringSectionKind.parameters:
            descriptions |= {entry.name: to_markdown(entry.description) for entry in section.value}
        elif section.kind is griffe.DocstringSectionKind.returns:
            paragraphs.append(f"Returns: {section.value[0].description}")
    return to_markdown("\n\n".join(paragraphs)), descriptions


def get_description(item, descriptions, name):
    if name not in descriptions:
        raise SystemExit(f"Add ':param {name}:' to the docstring of {item.path}.")
    return descriptions[name]


def describe_fields(record):
    """Return the description of each field of a named tuple or a dataclass."""
    descriptions = parse_docstring(record)[1]
    names = [name for name, field in record.attributes.items() if "property" not in field.labels]
    return {name: get_description(record, descriptions, name) for name in names}


def render_callable(item, name):
    """Render the signature, text and parameters of a class, function or property."""
    text, descriptions = parse_docstring(item)
    if item.is_attribute:
        return [f"Property of type `{item.annotation}`.", text]
    parameters = [entry for entry in item.parameters if entry.name not in {"self", "cls", *_REJECTED}]
    rows = [
        (f"`{entry.name}`", _render_default(entry), get_description(item, descriptions, entry.name))
        for entry in parameters
        if entry.kind not in _STARS or entry.name in descriptions
    ]
    # Source documents the arguments that it takes through ``**arguments``.
    rows += [
        (f"`{key}`", "optional", text) for key, text in descriptions.items() if key not in item.parameters
    ]
    signature = _render_signature(name, parameters, item.returns if item.is_function else None)
    return [signature, text, render_table(("Parameter", "Default", "Description"), rows)]


def _render_default(parameter):
    if parameter.kind in _STARS:
        return ""
    return "required" if parameter.default is None else f"`{_resolve_default(parameter)}`"


def _resolve_default(parameter):
    """Return a default's source code, with a constant's value in place of its name."""
    default = parameter.default
    if isinstance(default, griffe.ExprName) and default.canonical_path.startswith("airflow_delayjobs."):
        target = load_package().modules_collection[default.canonical_path]
        if target.is_attribute:
            return target.value
    return default


def _render_signature(name, parameters, returns):
    entries = []
    for parameter in parameters:
        if parameter.kind is griffe.ParameterKind.keyword_only and "*" not in entries:
            entries.append("*")
        entry = f"{_STARS.get(parameter.kind, '')}{parameter.name}: {parameter.annotation}"
        has_default = parameter.default is not None and parameter.kind not in _STARS
        entries.append(f"{entry} = {_resolve_default(parameter)}" if has_default else entry)
    arguments = ", ".join(entries)
    if len(arguments) > 60:
        arguments = "\n" + "".join(f"    {entry},\n" for entry in entries)
    # The tests run each block marked "python", and a signature cannot be run.
    return f"```py\n{name}({arguments}){f' -> {returns}' if returns else ''}\n```"
