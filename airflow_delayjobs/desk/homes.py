"""Whose history a book's deliveries are, once some reports have moved."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date, timedelta

from airflow_delayjobs.desk.records import Transfers, TransferOrigin


class CatalogOwnership:
    """Knows where each report that has ever moved is now, from the ``Transfers`` of all catalogs."""

    def __init__(self, moves: Mapping[str, Transfers]) -> None:
        chains = [(home, code, chain) for home, one in moves.items() for code, chain in one.origins.items()]
        self._latest: dict[tuple[str, str], tuple[str, list[TransferOrigin]]] = {}
        for home, code, chain in sorted(chains, key=lambda one: one[2][-1].moved_at):
            for origin in chain:
                self._latest[origin.catalog, code] = home, chain

    def owning_catalog(self, catalog: str, code: str, day: date) -> str | None:
        """The catalog to which a day of a report in ``catalog``'s book belongs.

        None where the day was copied at the move, so that another book has it as it went on.
        """
        if (catalog, code) not in self._latest:
            return catalog
        home, chain = self._latest[catalog, code]
        keeper = next((origin.catalog for origin in chain if origin.keeps(day)), home)
        if catalog == keeper:
            return home
        left_at = max(origin.moved_at for origin in chain if origin.catalog == catalog)
        # A run date east of Greenwich may be the day after.
        return None if day <= left_at.date() + timedelta(days=1) else catalog
