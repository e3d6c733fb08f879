"""Build reports that mail or save the files that a user's function makes."""

from __future__ import annotations

from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_delayjobs.catalog.mail_query import build_mail_arguments, check_mail_arguments

if TYPE_CHECKING:
    from airflow_delayjobs.operators.file_email import FileEmailOperator
    from airflow_delayjobs.report_list.report import Report


def mail_file(
    make: Callable[[Report, date, Path], Any], **arguments: Any
) -> Callable[..., FileEmailOperator]:
    """Return an ``operator=`` for ``report_dags`` that mails the files that ``make`` writes.

    The cells ``burst``, ``save_to``, ``mail_subject`` and ``mail_text`` take precedence over ``arguments``.

    :param make: ``make(report, run_date, folder)`` writes into the temporary ``folder``, and returns a path
        or a list of paths. For a row with ``burst``, it returns a dict from each value to these. None means
        that there is nothing to report. It is called again when a sending is resumed or reissued.
    :param arguments: For each ``FileEmailOperator``, such as ``body`` or ``max_attachment_mb``.
    """
    from airflow_delayjobs.operators.file_email import FileEmailOperator, check_function

    check_function(make, "make", "report", "run_date", "folder")
    check_mail_arguments(partial(FileEmailOperator, files=lambda *_: None), arguments)

    def operator(report: Report, **task: Any) -> FileEmailOperator:
        return FileEmailOperator(files=partial(make, report), **build_mail_arguments(arguments) | task)

    return operator
