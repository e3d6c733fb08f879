"""Parse the cells that mean yes or no: ``active``, ``inactive`` and the ticks under weekdays."""

from __future__ import annotations

_STATES = {
    **dict.fromkeys(("active", "enabled", "live", "in use", "production", "in production"), True),
    **dict.fromkeys(("inactive", "disabled", "retired", "paused", "suspended", "on hold", "stopped"), False),
    **dict.fromkeys(
        ("obsolete", "archived", "cancelled", "canceled", "discontinued", "decommissioned"), False
    ),
    **dict.fromkeys(("deleted", "removed", "expired", "deactivated"), False),
}
_SWITCHES = {
    **dict.fromkeys(("", "1", "y", "yes", "t", "true", "on"), True),
    **dict.fromkeys(("0", "n", "no", "f", "false", "off"), False),
    **_STATES,
}
TICKS = {
    **_SWITCHES,
    **dict.fromkeys("x✓✔√☑☒✅•●*", True),
    **dict.fromkeys(("", "-", "–", "—", "☐"), False),
}


def read_switch(value: object) -> bool | None:
    """Return whether an ``active`` cell means yes, or None if it is invalid."""
    return _SWITCHES.get(str(value).strip().lower())


def parse_active(value: object, column: str) -> bool:
    if (active := read_switch(value)) is None:
        raise ValueError(f"{column}={value!r} must be yes or no.")
    return active


def parse_inactive(text: str, column: str) -> bool | str:
    """Convert the cell to a value for ``active``. Both "yes" and "disabled" switch the row off."""
    word = text.lower()
    return text if word not in TICKS or word in _STATES else not TICKS[word]
