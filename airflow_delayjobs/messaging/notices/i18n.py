"""Translate notices with the files in ``sentences/``, and format dates, periods and numbers."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from functools import cache
from importlib.resources import files
from typing import Any

from airflow_delayjobs.common.run import format_time
from airflow_delayjobs.common.time.durations import duration_parts

LANGUAGES = {
    "en": ("english",),
    "fr": ("french", "français", "francais"),
    "de": ("german", "deutsch"),
    "es": ("spanish", "español", "espanol"),
}


def parse_language(value: object) -> str:
    """Parse ``fr``, ``fr-CA`` or ``French`` into a language code."""
    word = re.sub(r"[-_]\w\w$", "", str(value).strip().lower())
    for code, names in LANGUAGES.items():
        if word in (code, *names):
            return code
    raise ValueError(f"language={value!r} is not one of {', '.join(LANGUAGES)}.")


@cache
def load_sentences(code: str) -> dict[str, Any]:
    """Load a language's sentences, keyed by ``table.key``."""
    sentences: dict[str, Any] = {}
    text = (files(__package__) / f"sentences/{code}.toml").read_text("utf-8")
    for name, value in tomllib.loads(text).items():
        if isinstance(value, dict):
            sentences |= {f"{name}.{key}": forms for key, forms in value.items()}
        else:
            sentences[name] = value
    return sentences


@dataclass(frozen=True)
class Language:
    """Translates and formats text in one language."""

    code: str = "en"

    def has(self, key: str) -> bool:
        return key in load_sentences(self.code)

    def translate(self, key: str, count: int = 1, **values: object) -> str:
        forms = load_sentences(self.code)[key]
        if isinstance(forms, list):
            forms = forms[0] if self._locale.plural_form(count) == "one" else forms[1]
        return forms.format(count=count, **values)

    def format_date(self, day: date, pattern: str = "date") -> str:
        from babel.dates import format_date

        return format_date(day, self.translate(pattern, day.day), self._locale)

    def format_time(self, timestamp: datetime | None, zone: tzinfo, run_date: date) -> str:
        """Format a time as ``17:00 EST``, adding the day if it is not the run date."""
        if timestamp is None:
            return ""
        clock, day = format_time(timestamp, zone), timestamp.astimezone(zone).date()
        if day == run_date:
            return clock
        return self.translate("time_on_day", time=clock, day=self.format_date(day, "date_without_year"))

    def format_period(self, seconds: float) -> str:
        """Format a period to follow "every" in a template: ``5 minutes``, or just ``minute``."""
        from babel.units import format_unit

        parts = duration_parts(seconds)
        if len(parts) > 1 and parts[0][0] == 1:  # "every 90 minutes", not "every hour 30 minutes"
            parts = [(60 + parts[1][0], "minute")]
        text = " ".join(format_unit(count, f"duration-{unit}", locale=self._locale) for count, unit in parts)
        return " ".join(text.split()).removeprefix("1 ")

    def format_number(self, value: float) -> str:
        from babel.numbers import format_decimal

        return format_decimal(value, locale=self._locale)

    def format_list(self, names: Sequence[str]) -> str:
        from babel.lists import format_list

        return format_list(list(names), locale=self._locale)

    @property
    def _locale(self) -> Any:
        return _locale(load_sentences(self.code)["locale"])


@cache
def _locale(name: str) -> Any:
    from babel import Locale

    return Locale.parse(name)
