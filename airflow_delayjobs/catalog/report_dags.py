"""The entry point that builds DAGs for a whole list of reports."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import date, time, timedelta
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, BaseNotifier, BaseOperator, ObjectStoragePath
from airflow.sdk.configuration import conf

from airflow_delayjobs.catalog.catalog import Catalog
from airflow_delayjobs.catalog.dag_builder import CatalogDags, previewed_catalogs
from airflow_delayjobs.catalog.list_loader import Listing, load_listing
from airflow_delayjobs.catalog.sources import Source
from airflow_delayjobs.common.sdk.dag_folder import dag_file, from_dag_folder
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.common.time.walltime import DayClock, reject_midnight
from airflow_delayjobs.messaging.attachments.archive import Archive
from airflow_delayjobs.messaging.notices.events import KINDS
from airflow_delayjobs.messaging.notices.i18n import parse_language
from airflow_delayjobs.messaging.notices.lateness import parse_after
from airflow_delayjobs.messaging.notices.render import NoticeTemplates, check_template
from airflow_delayjobs.messaging.transport import redirect
from airflow_delayjobs.messaging.transport.addresses import parse_people, read_people
from airflow_delayjobs.messaging.transport.channels import Chat, parse_channels
from airflow_delayjobs.messaging.transport.domains import parse_allowed_domains
from airflow_delayjobs.messaging.transport.recipients import SqlRecipients, To, ToItem, parse_to
from airflow_delayjobs.report_list.columns.dates import DATE_COLUMNS, detect_date_order, disambiguate_dates
from airflow_delayjobs.report_list.report import Report
from airflow_delayjobs.report_list.schedule_key import slug
from airflow_delayjobs.report_list.validation import Rows, check_size
from airflow_delayjobs.scheduling.parsing import parse_on_holiday
from airflow_delayjobs.timetables.holiday import HolidayTimetable
from airflow_delayjobs.timetables.holidays import Holidays


def report_dags(
    reports: str | PathLike[str] | Iterable[Report],
    *,
    sources: Mapping[str, Source] | None = None,
    timezone: str,
    run: Callable[[Report, date], Any] | None = None,
    operator: Callable[..., BaseOperator] | None = None,
    holidays: Holidays | None = None,
    on_holiday: str | None = None,
    calendars: Mapping[str, Holidays] | None = None,
    recipients: To | None = None,
    admin: To | None = None,
    summary_at: str | time | None = None,
    summary_to: To | None = None,
    channels: Mapping[str, Chat | BaseNotifier] | None = None,
    name: str | None = None,
    dag_args: Mapping[str, Any] | None = None,
    task_args: Mapping[str, Any] | Callable[[Report], Mapping[str, Any]] | None = None,
    after: timedelta | str | None = None,
    smtp_conn_id: str = "smtp_default",
    from_email: str | None = None,
    allowed_domains: str | Collection[str] | None = None,
    archive: str | PathLike[str] | ObjectStoragePath | None = None,
    encoding: str | None = None,
    columns: Mapping[str, str] | None = None,
    contact: str | None = None,
    language: str = "en",
    subject: str | Mapping[str, str] | None = None,
    body: str | Mapping[str, str] | None = None,
) -> list[DAG]:
    """Build one DAG per distinct schedule, with a sensor per source and a task per report, and the desk.

    The desk ensures that each report is sent once per due time, and notifies its readers.

    Bad rows are left out, and listed by a DAG of their own that fails every hour. While the file cannot be
    read at all, the last good list is used.

    :param reports: A CSV or Excel file, relative to the DAG file, or a list of ``Report``.
    :param sources: What the rows' ``source`` column may name.
    :param timezone: An IANA name, for every time in the catalog.
    :param run: Makes and sends one report: ``run(report, run_date)``.
    :param operator: In place of ``run``: ``operator(report, **task)`` returns an operator built with ``task``
        as its keyword arguments.
    :param holidays: The catalog's holidays, as for ``HolidayTimetable``.
    :param on_holiday: The holiday policy, as for ``HolidayTimetable``. A row may override it.
    :param calendars: Sets of dates that a row's ``days`` may name: ``{"Payday": Holidays.file(...)}``.
    :param recipients: Readers besides each row's own. A ``SqlRecipients`` gets the parameter ``code``.
    :param admin: Who is alerted to problems, such as a report that failed. By default the ``email`` of the
        ``default_args`` in ``dag_args``.
    :param summary_at: When to send a summary of the day so far, on each day that something is due.
    :param summary_to: Who receives the summary. By default the admin.
    :param channels: The chats and notifiers that a row's ``recipients`` may name, such as "#sales".
    :param name: The prefix of the DAG ids. By default, derived from the list's name and the DAG file's path
        below ``[core] dags_folder``. In other bundles, set it if two catalogs' files have the same name.
    :param dag_args: More arguments for each DAG, such as ``tags`` and ``default_args``.
    :param task_args: More arguments for each report's task, or a function of the report that returns them.
    :param after: The readers' grace period, as for ``DelayEmailOperator``.
    :param smtp_conn_id: The SMTP connection for notices, and for ``mail_query`` and ``mail_file``.
    :param from_email: The sender's address, if not the connection's.
    :param allowed_domains: The only domains, ``*.`` subdomains and addresses that the catalog mails. It
        replaces ``[delayjobs] allowed_domains``.
    :param archive: A local folder, or one in any store, such as "s3://conn_id@bucket/reports". It keeps each
        file that is mailed or saved, and a CSV file of each run date's receipts.
    :param encoding: The encoding of a CSV file, if it is detected wrongly.
    :param columns: Maps a heading of the file to the column that it stands for, or to "extra".
    :param contact: Whom readers can contact. It is shown at the end of their notices.
    :param language: The language of notices to owners, and the rows' default: "en", "fr", "de" or "es".
    :param subject: A template for the subject of readers' notices, or a dict of templates by kind. Notices of
        planned outages and corrections keep the standard subject and body.
    :param body: A template for their body, or a dict of templates by kind.
    """
    if (run and operator) or not (run is operator is None or callable(run or operator)):
        raise ValueError("Give either run=, a function of (report, run_date), or operator=.")
    sources = {} if sources is None else sources
    if not isinstance(sources, Mapping) or not all(
        isinstance(key, str) and isinstance(source, Source) for key, source in sources.items()
    ):
        raise ValueError(
            "sources must map names to Source(...), such as {'sales': Source('dw', 'SELECT ...')}."
        )
    if len({key.casefold() for key in sources}) < len(sources):
        raise ValueError(
            "Two keys of sources differ only in case, which rows cannot distinguish. Rename one."
        )
    if reserved := sorted({"dag_id", "schedule"}.intersection(dag_args or ())):
        raise ValueError(f"dag_args cannot hold {reserved[0]!r}: it comes from name= and from the rows.")
    calendars = _parse_calendars({} if calendars is None else calendars)
    on_holiday = on_holiday and parse_on_holiday(on_holiday)
    # Validate these now, as an import error. Later they would be reported as an error of every row.
    HolidayTimetable(at="00:00", timezone=timezone, holidays=holidays, on_holiday=on_holiday)
    if from_email is not None and len(parse_people(from_email, "from_email")) != 1:
        raise ValueError(f"from_email={from_email!r} must be one address.")
    shared = [] if recipients is None else parse_to(recipients, "recipients")
    if any(
        isinstance(entry, SqlRecipients) and not isinstance(entry.parameters, Mapping | None)
        for entry in shared
    ):
        raise ValueError("The parameters of recipients must be a dict, so that code can be added to them.")

    named_channels = parse_channels({} if channels is None else channels)
    path = from_dag_folder(reports) if isinstance(reports, str | PathLike) else None
    name = name or _derive_name(path)
    check = partial(_check_required_arguments, can_run=bool(run or operator), has_sources=bool(sources))
    if path:
        listing = load_listing(
            path,
            encoding,
            columns,
            name,
            check,
            calendars=calendars,
            channels=named_channels,
            has_own_run=bool(run),
            uses_saved_list=previewed_catalogs.get() is None,
        )
    else:
        listed = _number_reports(reports)
        listing = Listing(lambda _: listed)
        check(listing.read)

    if not isinstance(contact, str | None):
        raise ValueError(f"contact={contact!r} must be a text, such as 'the BI desk, bi@example.com'.")
    admins = _find_default_admin(dag_args) if admin is None else parse_to(admin, "admin")
    catalog = Catalog(
        name=name,
        listing=listing,
        sources=sources,
        calendar={"timezone": timezone, "holidays": holidays, "on_holiday": on_holiday},
        calendars=calendars,
        # The deployment's defaults could pause a changed row, or queue today behind yesterday.
        dag_args={
            "is_paused_upon_creation": redirect.paused_upon_creation(),
            "catchup": False,
            "max_active_runs": 16,
            **(dag_args or {}),
        },
        run=run,
        operator=operator,
        task_args=task_args or {},
        recipients=shared,
        admin=admins,
        summary_at=_parse_summary_time(summary_at),
        summary_to=_parse_summary_readers(summary_at, summary_to, admins),
        channels=named_channels,
        after=parse_after(after),
        smtp_conn_id=smtp_conn_id,
        from_email=from_email,
        contact=one_line(contact or ""),
        language=parse_language(language),
        archive=None if archive is None else Archive.parse(archive),
        templates=NoticeTemplates(_parse_templates(subject, "subject"), _parse_templates(body, "body")),
    )
    return CatalogDags(catalog, parse_allowed_domains(allowed_domains)).build()


def _parse_calendars(calendars: object) -> dict[str, Holidays]:
    if not isinstance(calendars, Mapping) or not all(
        isinstance(key, str) and key.strip() and isinstance(dates, Holidays)
        for key, dates in calendars.items()
    ):
        raise ValueError(
            "calendars must map names to Holidays, such as {'Payday': Holidays.file('pay.csv')}."
        )
    if len({one_line(key).casefold() for key in calendars}) < len(calendars):
        raise ValueError(
            "Two keys of calendars differ only in case, which rows cannot distinguish. Rename one."
        )
    return dict(calendars)


def _parse_summary_time(summary_at: str | time | None) -> str:
    if summary_at is None:
        return ""
    reject_midnight(summary_at, "summary_at", end_of_day="23:59")
    clock = DayClock.parse(summary_at, "summary_at")
    if clock.days:
        raise ValueError(f"summary_at={summary_at!r} must be a time on the run date itself, such as '09:30'.")
    return str(clock)


def _parse_summary_readers(summary_at: object, summary_to: To | None, admins: list[ToItem]) -> list[ToItem]:
    if summary_at is None and summary_to is not None:
        raise ValueError("summary_to needs a time. Add summary_at='09:30'.")
    if summary_at is None:
        return []
    readers = admins if summary_to is None else parse_to(summary_to, "summary_to")
    if not readers:
        raise ValueError("summary_at needs someone to send it to. Add summary_to= or admin=.")
    return readers


def _find_default_admin(dag_args: Mapping[str, Any] | None) -> list[ToItem]:
    """Return the addresses in ``default_args``. Airflow does not validate them, so ignore invalid ones."""
    email = ((dag_args or {}).get("default_args") or {}).get("email") or []
    texts = [email] if isinstance(email, str) else map(str, email)
    return list(read_people("\n".join(texts))[0])


def _check_required_arguments(read: Callable[[str], Rows], can_run: bool, has_sources: bool) -> None:
    """Reject rows that need ``run``, ``operator`` or ``sources`` if the call does not give them."""
    rows = () if can_run and has_sources else read("")
    if not can_run and any(isinstance(row, Report) and not row.dag_id for _, row in rows):
        raise ValueError("Give either run=, a function of (report, run_date), or operator=.")
    if not has_sources and any(isinstance(row, Report) and row.source for _, row in rows):
        raise ValueError("sources must map the names that the rows use to Source(...).")


def _parse_templates(value: Any, argument: str) -> dict[str, str]:
    kinds = (*KINDS, "update")
    if value is not None and not isinstance(value, Mapping):
        value = dict.fromkeys(kinds, value)
    for kind, template in (value or {}).items():
        if kind not in kinds:
            raise ValueError(f"{argument} has the key {kind!r}. Its keys are {', '.join(map(repr, kinds))}.")
        check_template(template, argument)
    return dict(value or {})


def _number_reports(reports: Any) -> list[tuple[str, Report | str]]:
    rows: list[Any] = list(reports) if isinstance(reports, Iterable) else [None]
    if not all(isinstance(row, Report) for row in rows):
        raise ValueError("reports must be the path of a CSV or Excel file, or a list of Report(...).")
    check_size(len(rows))
    order = detect_date_order(getattr(row, column) for row in rows for column in DATE_COLUMNS)
    return [
        (f"report {number} of the list", disambiguate_dates(row, order)) for number, row in enumerate(rows, 1)
    ]


def _derive_name(catalog: Path | None) -> str:
    """Derive a name unique to the catalog: Airflow silently replaces another file's DAG of the same id."""
    file = dag_file()
    folder = Path(conf.get("core", "dags_folder")).absolute()
    parts = list(
        (file.relative_to(folder) if file.is_relative_to(folder) else Path(file.name)).with_suffix("").parts
    )
    if catalog and catalog.is_relative_to(file.parent):
        own = catalog.relative_to(file.parent).with_suffix("").parts
        parts += [] if own == (file.stem,) else own
    elif catalog:
        parts += [catalog.parent.name, catalog.stem]
    return slug("_".join(parts))
