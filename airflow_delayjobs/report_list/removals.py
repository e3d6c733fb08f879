"""Apply a rejected file's removals of readers to the last good list. Nothing is ever added."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from airflow_delayjobs.common.tables import TableRow
from airflow_delayjobs.messaging.transport.addresses import Person, is_mail
from airflow_delayjobs.report_list.columns.codes import code_key
from airflow_delayjobs.report_list.columns.recipients import parse_readers, salvage_readers
from airflow_delayjobs.report_list.columns.switches import read_switch
from airflow_delayjobs.report_list.headers.mapping import normalize_heading, normalize_mapping
from airflow_delayjobs.report_list.report import Report
from airflow_delayjobs.report_list.sheet import ListTable
from airflow_delayjobs.report_list.validation import Rows

_READER = re.compile(r"\S@\S|(?<!\S)#[^\W\d]")
_ENTRY = re.compile(r'(?:"[^"\n]*"|[^;\n])+')


def apply_removals(
    saved: Rows,
    table: ListTable,
    truncated_line: int | None,
    columns: Mapping[str, str],
    channels: Mapping[str, Person],
) -> Rows:
    """Return the saved rows without the readers that the rejected file no longer has.

    :param truncated_line: Where the file's last row begins, if it is truncated.
    """
    if table.columns.count("code") != 1:
        return saved
    file = _RejectedFile(table, truncated_line, columns)
    deleted = file.find_deleted([code_key(getattr(report, "code", "")) for _, report in saved])
    rows = []
    for place, report in saved:
        if isinstance(report, Report) and _is_active(report.active):
            key = code_key(report.code)
            if key in deleted or file.is_switched_off(key):
                report = replace(report, active=False)
            elif (listed := file.take_recipients(key, report)) is not None:
                report = _keep_listed(report, listed, channels)
        rows.append((place, report))
    return rows


class _RejectedFile:
    """The codes and recipients of a file, as far as they can be read."""

    def __init__(self, table: ListTable, truncated_line: int | None, columns: Mapping[str, str]) -> None:
        self._table = table
        whole = [row for row in table.body if truncated_line is None or row.line < truncated_line]
        aligned = [row for row in whole if len(row.cells) <= len(table.keys)]
        self._is_fully_parsed = len(aligned) == len(whole) and not table.quote_errors
        self._active: dict[str, list[TableRow]] = defaultdict(list)
        self._keys: set[str] = set()
        for row in aligned:
            key = code_key(table.text(row, table.columns.index("code")))
            self._keys.add(key)
            if all(_is_active(table.text(row, index)) for index in self._find_columns("active")):
                self._active[key].append(row)

        self._recipients = self._find_columns("recipients")
        with_readers = [
            index
            for index in range(len(table.keys))
            if any(_READER.search(table.text(row, index)) for row in aligned)
        ]
        mapped = [key for key, name in normalize_mapping(columns).items() if name == "recipients"]
        is_intact = set(mapped) <= set(table.keys) and not set(self._recipients).isdisjoint(with_readers)
        # A file is often rejected because a heading was renamed, possibly that of the recipients.
        self._maybe_recipients = [] if is_intact else with_readers

    def find_deleted(self, saved_keys: Sequence[str]) -> set[str]:
        """Find the deleted rows. Rows missing at the end may be cut off, and a new code may be a rename."""
        if not (self._is_fully_parsed and self._keys.issubset(saved_keys)):
            return set()
        last = max((index for index, key in enumerate(saved_keys) if key in self._keys), default=0)
        return set(saved_keys[:last]) - self._keys

    def is_switched_off(self, key: str) -> bool:
        return key in self._keys and key not in self._active

    def take_recipients(self, key: str, report: Report) -> str | None:
        """Return the recipients in the file's next row with this code, or None if they cannot be read."""
        if not (rows := self._active.get(key)):
            return None
        table, row = self._table, rows.pop(0) if len(rows) > 1 else rows[0]
        own = {normalize_heading(heading): text for heading, text in report.extra.items()}
        others = [
            index for index in self._maybe_recipients if table.text(row, index) != own.get(table.keys[index])
        ]
        indexes = sorted({*self._recipients, *others})
        if not self._recipients and all(table.keys[index] in own for index in indexes):
            return None
        return "; ".join(filter(None, (table.text(row, index) for index in indexes)))

    def _find_columns(self, name: str) -> list[int]:
        return [index for index, column in enumerate(self._table.columns) if column == name]


def _is_active(active: object) -> bool:
    return read_switch(active) is not False


def _keep_listed(report: Report, listed: str, channels: Mapping[str, Person]) -> Report:
    """Keep the report's readers who are still listed, in a burst under the same value."""
    if listed == (report.recipients or ""):
        return report
    burst = (report.burst or "").strip()
    try:
        people, parts = parse_readers(report.recipients, burst, channels)
    except ValueError:
        return report  # A bad row is not sent, and must not become good.
    still_listed = {person.key for person in salvage_readers(listed, channels)}
    listed_by_value = set(_read_values(listed, burst, channels)) if burst else set()
    # In a burst, only channels have no value.
    others = [person for person in people if not (burst and is_mail(person.address))]
    kept = {
        value: [person for person in readers if (value, person.key) in listed_by_value]
        for value, readers in parts.items()
    }
    kept[""] = [person for person in others if person.key in still_listed]
    if kept == {**parts, "": others}:
        return report
    entries = [
        (f'"{value}": ' if value else "")
        + ", ".join(_format_reader(person, str(report.recipients), channels) for person in readers)
        for value, readers in kept.items()
        if readers
    ]
    return replace(report, recipients="; ".join(entries))


def _read_values(listed: str, burst: str, channels: Mapping[str, Person]) -> Iterator[tuple[str, str]]:
    """Yield each value with the key of each of its readers. An invalid entry is skipped."""
    for entry in _ENTRY.findall(listed):
        with suppress(ValueError):
            for value, people in parse_readers(entry, burst, channels)[1].items():
                yield from ((value, person.key) for person in people)


def _format_reader(person: Person, typed: str, channels: Mapping[str, Person]) -> str:
    """Quote a name only if it was typed so, since the quotes distinguish it from a burst value."""
    if not is_mail(person.address):
        return next(name for name, channel in channels.items() if channel.address == person.address)
    if not person.name or '"' in person.name:
        return person.address
    name = f'"{person.name}"' if f'"{person.name}"' in typed else person.name
    return f"{name} <{person.address}>"
