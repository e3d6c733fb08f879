"""The book: what a catalog has sent and told. It is the state store of one asset.

| Key | Writer |
|---|---|
| ``head``, ``calendar``, ``rows/N``, ``day/DATE``, ``told/DATE/N``, ``landings/SOURCE`` | the desk |
| ``announcement/DATE/SOURCE`` | an admin |
| ``parsed`` | the trigger that stands for the parser's reading |
| ``sent/DATE/CODE/N``, ``claim/DATE/CODE/N`` | that report's task |
| ``bell``, ``asked/DAG``, ``answer/SOURCE`` | any task; a lost write only delays or repeats a look |
"""

from __future__ import annotations

import zlib
from datetime import date, timedelta
from typing import Any, Protocol, TypeVar

from airflow_delayjobs.common.stored import Record
from airflow_delayjobs.desk.plan import KnownRow
from airflow_delayjobs.desk.records import (
    Announcement,
    AskedRuns,
    Bell,
    Calendar,
    Claim,
    DayRecord,
    Head,
    Landings,
    Parsed,
    RowPage,
    SentReport,
    SharedAnswer,
    Told,
    ToldPage,
)

KEPT = timedelta(days=400)
ROW_PAGES = 16
"""Each report's task reads the page that has its row."""
_TOLD_PAGE = 20
R = TypeVar("R", bound=Record)


class Store(Protocol):
    def get(self, key: str, /) -> Any: ...
    def set(self, key: str, value: Any, /) -> None: ...
    def delete(self, key: str, /) -> None: ...


class Book:
    """Each key is read once, until :meth:`forget`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._read: dict[str, Any] = {}

    def forget(self, *prefixes: str) -> None:
        self._read = {key: one for key, one in self._read.items() if not key.startswith(prefixes or "")}

    def get(self, kind: type[R], *path: object) -> R | None:
        if (key := key_of(kind, *path)) not in self._read:
            stored = self._store.get(key)
            self._read[key] = kind.from_stored(stored) if stored else None
        return self._read[key]

    def put(self, record: Record, *path: object) -> None:
        if self._read.get(key := key_of(type(record), *path)) != record:
            self._store.set(key, record.to_stored(brief=True))
            self._read[key] = record

    def delete(self, kind: type[Record], *path: object) -> None:
        self._store.delete(key := key_of(kind, *path))
        self._read[key] = None

    def day(self, day: date) -> DayRecord:
        return self.get(DayRecord, day) or DayRecord()

    def rows(self) -> dict[str, KnownRow]:
        pages = filter(None, (self.get(RowPage, number) for number in range(ROW_PAGES)))
        return dict(sorted(row for page in pages for row in page.rows.items()))

    def put_rows(self, rows: dict[str, KnownRow]) -> None:
        pages: list[dict[str, KnownRow]] = [{} for _ in range(ROW_PAGES)]
        for code, row in rows.items():
            pages[page_of(code)][code] = row
        for number, page in enumerate(pages):
            self.put(RowPage(page), number)

    def told(self, day: date) -> list[Told]:
        return [told for page in self._told_pages(day) for told in page.entries]

    def add_told(self, day: date, told: Told) -> None:
        pages = self._told_pages(day)
        begun = pages.pop().entries if pages and len(pages[-1].entries) < _TOLD_PAGE else []
        self.put(ToldPage([*begun, told]), day, len(pages))

    def erase(self, day: date) -> None:
        """The day's own record goes last, as it alone names the other keys."""
        for number in reversed(range(len(self._told_pages(day)))):
            self.delete(ToldPage, day, number)
        for key, delivery in self.day(day).deliveries.items():
            self.delete(SentReport if delivery.outcome in ("ready", "incomplete") else Claim, day, key)
        for source in self.day(day).incidents:
            self.delete(Announcement, day, source)
        self.delete(DayRecord, day)

    def _told_pages(self, day: date) -> list[ToldPage]:
        pages: list[ToldPage] = []
        while page := self.get(ToldPage, day, len(pages)):
            pages.append(page)
        return pages


_NAMES: dict[type[Record], str] = {
    Head: "head",
    Calendar: "calendar",
    RowPage: "rows",
    Parsed: "parsed",
    DayRecord: "day",
    ToldPage: "told",
    Landings: "landings",
    Announcement: "announcement",
    SentReport: "sent",
    Claim: "claim",
    AskedRuns: "asked",
    Bell: "bell",
    SharedAnswer: "answer",
}


def key_of(kind: type[Record], *path: object) -> str:
    return "/".join([_NAMES[kind], *map(str, path)])


def page_of(code: str) -> int:
    return zlib.crc32(code.encode()) % ROW_PAGES


def book_name(catalog: str) -> str:
    """The name of the asset."""
    return f"{catalog}_book"


def desk_id(catalog: str) -> str:
    return f"{catalog}_desk"
