"""Parse a row's query parameters: ``region=East; top=10``."""

from __future__ import annotations

import re

from airflow_delayjobs.report_list.report import custom_column_hint

_QUOTED = r""""[^"]*"|'[^']*'|“[^“”]*”|‘[^‘’]*’"""
_ENTRY = re.compile(rf"(?:[^=;\n]*=[ \t]*(?:{_QUOTED}))?[^;\n]*")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")
_NEARLY_A_NUMBER = re.compile(r"-?(?:\d+(?:,\d+)+(?:\.\d+)?|\.\d+|\d+\.)")
_EXACT_DIGITS = 15
"""The number of digits that a float holds exactly."""


def parse_parameters(text: str) -> dict[str, int | float | str]:
    """Parse names and values. A value is text unless it is an unquoted number without a leading zero."""
    parameters: dict[str, int | float | str] = {}
    for entry in filter(None, map(str.strip, _ENTRY.findall(text))):
        name, equals, value = map(str.strip, entry.partition("="))
        if not equals or not name.isidentifier():
            raise ValueError(
                f"parameters: {entry!r} is not a name and a value. Write them like 'region=East; top=10'. "
                + custom_column_hint("parameters")
            )
        if name.casefold() in map(str.casefold, parameters):
            raise ValueError(f"parameters: {name!r} is given twice. Take one out.")
        parameters[name] = _parse_value(name, value)
    return parameters


def _parse_value(name: str, typed: str) -> int | float | str:
    if re.fullmatch(_QUOTED, typed):
        return typed[1:-1]
    if not typed:
        raise ValueError(
            f'parameters: {name!r} has no value. Give it one, or write {name}="" for an empty text.'
        )
    if typed[0] in "\"'“‘":
        raise ValueError(f"parameters: the value of {name!r} must end with its closing quote.")
    if "=" in typed:
        raise ValueError(
            f"parameters: {typed!r} may be one value or several parameters. "
            "Put semicolons between parameters, or quotes around the value."
        )
    is_number = bool(_NUMBER.fullmatch(typed))
    if _NEARLY_A_NUMBER.fullmatch(typed) or (is_number and sum(map(str.isdigit, typed)) > _EXACT_DIGITS):
        raise ValueError(
            f"parameters: {name}={typed} may be a number or a text. Write a number of up to "
            f"{_EXACT_DIGITS} digits like 1500 or 0.5, and put quotes around a text."
        )
    if not is_number:
        return typed
    return float(typed) if "." in typed else int(typed)
