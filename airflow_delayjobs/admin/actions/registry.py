"""The registry of admin actions. It drives the CLI, the REST API, the page and the operator.

To add an action, write its preview function, add an entry to ``ACTIONS``, and for a button on the page have
a card in ``admin.views`` offer it.

Airflow imports this module for every CLI command, so entries name their functions instead of importing them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, tzinfo
from enum import Flag, auto
from pkgutil import resolve_name
from typing import Any

MAX_NOTE_LENGTH = 1000


@dataclass(frozen=True)
class ActionRequest:
    """An action that an admin has requested, with its arguments.

    :param verb: The action's name.
    :param source: The source's key in a catalog, or its name.
    :param report: A report's code, in place of a source.
    :param day: Limit the action to this run date.
    :param eta: As with ``note``, an empty value keeps what was announced before, and "none" removes it.
    :param dag_ids: For a source outside any catalog, limit the action to these DAGs.
    :param zone: The time zone of ``eta`` and of the preview's times. The default is the catalog's.
    :param waits_only: Cancel the source's waits, even if the source is also recalled.
    """

    verb: str
    source: str = ""
    report: str = ""
    catalog: str | None = None
    day: date | None = None
    eta: str = ""
    note: str = ""
    dag_ids: tuple[str, ...] = ()
    zone: tzinfo | None = None
    waits_only: bool = False


@dataclass(frozen=True)
class Argument:
    """A text argument of an action, or a filter of a listing.

    :param name: The field of ``ActionRequest`` or ``Filters`` that it sets.
    :param flag: Its CLI option. Without one, it is positional.
    :param is_required: Applies only to a positional argument.
    :param label: The label of its field in the page's dialog. Without one, the clicked card supplies it.
    :param can_clear: An empty value keeps the earlier one, and "none" removes it.
    """

    name: str
    flag: str
    metavar: str
    help: str
    is_required: bool = True
    label: str = ""
    can_clear: bool = False

    @property
    def public_name(self) -> str:
        """Return its name in the REST API and the operator, which is that of its CLI option."""
        return self.flag.removeprefix("--") or self.name

    @property
    def is_optional(self) -> bool:
        return bool(self.flag) or not self.is_required


class Permission(Flag):
    """What a user of the API must be allowed to edit, besides reading every DAG that is affected."""

    TASKS = auto()
    """The task instances of those DAGs."""
    BOOK = auto()
    """The catalog's asset. Any plan that adds to the book's action log requires this too."""


@dataclass(frozen=True)
class Action:
    """The definition of an admin action. Its functions are named ``module:function``, within this package.

    :param description: What the action does in detail, for its help and the API's schema.
    :param permission: None if the action is available only in the CLI.
    :param preview: ``(request, backend) -> ActionPlan``. It changes nothing, and raises ``RequestError`` if
        there is nothing to do.
    :param confirm_label: The label of the dialog's button that applies the preview.
    :param fallback_preview: ``(request, database) -> ActionPlan | None``, for a source that is in no catalog.
    :param effect: ``(plan, backend) -> None``. It applies the plan and writes the audit log.
    :param needs_one_of: Groups of arguments. The operator checks that it has at least one of each.
    :param api_options: Further fields of ``ActionRequest`` that the API takes, for the page's cards.
    :param is_correction: The Reports view offers it for a report that has been sent.
    :param reuses_note: The dialog starts with the note of the recall that the action follows.
    """

    name: str
    help: str
    arguments: tuple[Argument, ...]
    permission: Permission | None
    preview: str
    description: str = ""
    confirm_label: str = ""
    fallback_preview: str = ""
    effect: str = "effects:apply_plan"
    needs_one_of: tuple[tuple[str, ...], ...] = (("source",),)
    api_options: tuple[str, ...] = ()
    is_correction: bool = False
    reuses_note: bool = False

    @property
    def audit_event(self) -> str:
        return f"delayjobs_{self.name}"


def load_function(path: str) -> Callable[..., Any]:
    """Import a function that an entry names."""
    return resolve_name(f"{__package__}.{path}")


_SOURCE = Argument("source", "", "SOURCE", "Its key in the catalog, or its name")
_CATALOG = Argument("catalog", "--catalog", "NAME", "The catalog, if several have such a source or report")
_DAY = Argument("day", "--date", "DATE", "Only this run date, such as 2027-03-01")
_NOTE = Argument("note", "--note", "TEXT", "What was wrong, for the readers", label="Note for the readers")
_ETA = Argument(
    "eta",
    "--eta",
    "TIME",
    "When the data is expected, in the catalog's zone: 11:00, an ISO timestamp, or none",
    label="Expected at",
    can_clear=True,
)
_SOURCE_ARGUMENTS = (_SOURCE, _CATALOG, _DAY)
_SOURCE_OR_REPORT = (
    replace(_SOURCE, is_required=False),
    Argument("report", "--report", "CODE", "One report, instead of all reports of a source"),
    _CATALOG,
)
_CORRECTION_ARGUMENTS = (
    *_SOURCE_OR_REPORT,
    replace(_DAY, help="The run date: any of the last 31 days (default: today)"),
    _NOTE,
)

_ENTRIES = (
    Action(
        "announce",
        "Notify readers of a late source's expected time, or of a planned outage",
        arguments=(
            *_SOURCE_ARGUMENTS,
            _ETA,
            replace(_NOTE, help="What the readers should know, or none", can_clear=True),
        ),
        permission=Permission.BOOK,
        preview="announcements:plan_announce",
        description=(
            "Sends one update to each reader of the source's held reports. Until the wait ends, later "
            "notices show it in place of the estimate. A second announcement keeps the time or note that "
            "it omits, and 'none' removes one. An announcement that changes nothing is not sent. A note "
            "may have 1,000 characters."
        ),
        confirm_label="Send the update",
        needs_one_of=(("source",), ("eta", "note")),
    ),
    Action(
        "release",
        "Send a source's held reports without its data",
        arguments=_SOURCE_ARGUMENTS,
        permission=Permission.TASKS,
        preview="late_source:plan_release",
        description=(
            "Marks the source's sensors as successful, so that its held reports are sent as incomplete. A "
            "recalled report stays held."
        ),
        confirm_label="Send without the data",
    ),
    Action(
        "cancel",
        "Cancel held reports, or end a recall",
        arguments=(*_SOURCE_OR_REPORT, _DAY),
        permission=Permission.TASKS,
        preview="cancel:plan_cancel",
        description=(
            "Marks the source's sensors and held reports as skipped, and notifies readers that the "
            "reports are not coming. After a recall, it ends the recall with no reissue, and notifies "
            "readers that the replacement is not coming."
        ),
        confirm_label="Cancel the reports",
        needs_one_of=(("source", "report"),),
        api_options=("waits_only",),
    ),
    Action(
        "retry",
        "Check a missed source again, or send a report to the readers it missed",
        arguments=(*_SOURCE_OR_REPORT, _DAY),
        permission=Permission.TASKS,
        preview="retry:plan_retry",
        description=(
            "After a source's wait has ended, clears its sensors and the reports that never ran. It also "
            "reruns reports that failed after a release or after on_timeout='succeed', without the data "
            "if that is still missing, and mails reports to the readers they missed. Give the date to "
            "retry yesterday's reports. It also accepts the source name of sensors outside any catalog."
        ),
        fallback_preview="standalone_retry:plan_standalone_retry",
        confirm_label="Retry",
        needs_one_of=(("source", "report"),),
        api_options=("dag_ids",),
    ),
    Action(
        "accept",
        "Accept a load that is smaller than the source's at_least",
        arguments=_SOURCE_ARGUMENTS,
        permission=Permission.TASKS | Permission.BOOK,
        preview="accept:plan_accept",
        confirm_label="Accept it",
    ),
    Action(
        "recall",
        "Notify readers that reports they were sent are wrong",
        arguments=_CORRECTION_ARGUMENTS,
        permission=Permission.TASKS | Permission.BOOK,
        preview="corrections:plan_recall",
        description=(
            "Notifies everyone who was sent one of the reports that it is withdrawn. The source's unsent "
            "reports of that run date are held, even if they are cleared."
        ),
        confirm_label="Notify the readers",
        needs_one_of=(("source", "report"), ("note",)),
        is_correction=True,
    ),
    Action(
        "reissue",
        "Send reports again, as corrections",
        arguments=_CORRECTION_ARGUMENTS,
        permission=Permission.TASKS | Permission.BOOK,
        preview="corrections:plan_reissue",
        description=(
            "Checks the sources again, and sends each report again, along with those that were held. It "
            "needs no recall. After a recall, the date and note default to those of the recall."
        ),
        confirm_label="Send the corrections",
        needs_one_of=(("source", "report"),),
        is_correction=True,
        reuses_note=True,
    ),
    Action(
        "forget",
        "Erase the book of a catalog that has been removed",
        arguments=(
            Argument("catalog", "", "NAME", "The catalog's name, which was the prefix of its DAG ids"),
        ),
        permission=None,
        preview="forget:plan_forget",
        effect="forget:erase_catalog",
        needs_one_of=(("catalog",),),
    ),
)
ACTIONS = {action.name: action for action in _ENTRIES}
API_ACTIONS = {action.name: action for action in _ENTRIES if action.permission}
