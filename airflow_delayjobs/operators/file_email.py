"""Mail any files, or save them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_delayjobs.common.sdk.context import run_date
from airflow_delayjobs.messaging.attachments.user_files import UserFiles, check_shape, list_paths
from airflow_delayjobs.operators.report_arguments import is_runtime_value
from airflow_delayjobs.operators.report_mail import ReportMailOperator
from airflow_delayjobs.readiness.files.location import FileLocation

if TYPE_CHECKING:
    from os import PathLike

    from airflow.sdk import Context, ObjectStoragePath, XComArg

    from airflow_delayjobs.messaging.attachments.audience import BurstTo, Reader
    from airflow_delayjobs.messaging.attachments.parts import Parts, Values
    from airflow_delayjobs.messaging.transport.recipients import To

    Paths = str | PathLike[str] | ObjectStoragePath | XComArg | Sequence[Any]


class FileEmailOperator(ReportMailOperator):
    """Mails files of any type, in a separate message to each recipient.

    Retries, clears and reissues work as for ``QueryEmailOperator``. A missing or empty file fails the task
    before anything is sent.

    :param files: A whole path or an address in any store, or a list of these (templated). Or a function
        ``files(run_date, folder)`` that writes into the temporary ``folder`` and returns a path or a list of
        paths, or None if there is nothing to report. A retry calls it again. With ``burst``, a dict from
        values to their paths takes the place of the paths.
    :param to: Addresses, ``SqlRecipients``, or a list of these (templated). With ``burst``, a dict from
        values to these, where "*" gets all files, or a ``SqlRecipients`` whose second column has the values.
    :param subject: The subject. Required with ``to`` (templated).
    :param body: Plain text, with which the mail begins (templated).
    :param burst: What the values stand for, such as "region". Each recipient gets only their values' files.
    :param save_to: A folder in any ``ObjectStoragePath`` store, in which to save the files (templated).
        ``%Y``, ``%m`` and ``%d`` are the run date's year, month and day.
    :param if_empty: What to do for a recipient who has no files: "skip" the mail, or "send" one that says so.
    :param max_attachment_mb: Fail if the files of one mail are together larger than this.
    :param smtp_conn_id: The connection to the mail server.
    :param from_email: The sender. Defaults to the connection's sender.
    """

    template_fields: Sequence[str] = ("paths", *ReportMailOperator.template_fields)
    shallow_copy_attrs: Sequence[str] = ("make",)

    def __init__(
        self,
        *,
        files: Paths | Mapping[Any, Paths] | Callable[[date, Path], Any],
        to: To | BurstTo | None = None,
        subject: str | None = None,
        body: str | None = None,
        burst: str | None = None,
        save_to: str | PathLike[str] | ObjectStoragePath | None = None,
        if_empty: str = "skip",
        max_attachment_mb: float = 18,
        smtp_conn_id: str = "smtp_default",
        from_email: str | None = None,
        **kwargs: Any,
    ) -> None:
        if callable(files):
            check_function(files, "files", "run_date", "folder")
        elif isinstance(files, str) or not is_runtime_value(files):
            _check_paths(files, burst)
        if to is None and if_empty == "send":
            raise ValueError("if_empty='send' needs to: with no files, there is nothing to save.")
        super().__init__(
            to=to,
            subject=subject,
            body=body,
            burst=burst,
            save_to=save_to,
            if_empty=if_empty,
            max_attachment_mb=max_attachment_mb,
            smtp_conn_id=smtp_conn_id,
            from_email=from_email,
            **kwargs,
        )
        # Kept apart, because Airflow calls a function in a template field while it renders the templates.
        self.make = files if callable(files) else None
        self.paths = None if callable(files) else _to_templates(files)

    def produce(
        self, parts: Parts, readers: Sequence[Reader], wanted: Sequence[Values], context: Context
    ) -> None:
        user_files = UserFiles(parts)
        files = self.make(run_date(context), user_files.folder) if self.make else self.paths
        check_shape(files, self.burst)
        if self.burst:
            user_files.add_burst(files or {}, readers, wanted)
        else:
            user_files.add_whole(files)

    def get_openlineage_facets_on_start(self) -> Any:
        """Describe the given paths. What a function reads is not known."""
        from airflow_delayjobs.readiness.lineage import describe_files

        groups = self.paths.values() if isinstance(self.paths, Mapping) else [self.paths]
        paths = [path for group in groups for path in list_paths(group)]
        locations = [FileLocation.parse(str(path), getattr(path, "conn_id", None)) for path in paths]
        return describe_files(locations)


def check_function(function: Any, argument: str, *parameters: str) -> None:
    """Check, without calling it, that a user's function takes these positional parameters."""
    try:
        inspect.signature(function).bind(*parameters)
    except TypeError as error:
        raise ValueError(f"{argument} must be a function of ({', '.join(parameters)}): {error}.") from None


def _check_paths(files: Any, burst: str | None) -> None:
    if not (isinstance(files, str) and is_runtime_value(files)):  # A native template may render as a dict.
        check_shape(files, burst)
    if not files:
        raise ValueError("files is empty. Give a path, a list of paths or a function.")
    for group in files.values() if isinstance(files, Mapping) else [files]:
        for item in group if isinstance(group, list | tuple) else [group]:
            for path in () if is_runtime_value(item) else map(str, list_paths(item)):
                if not (path.startswith("/") or "://" in path or is_runtime_value(path)):
                    raise ValueError(f"files has {path!r}. Give a whole path, such as '/data/sales.pdf'.")


def _to_templates(files: Any) -> Any:
    """Convert each ``Path`` to text, since Airflow renders no template in it."""
    if isinstance(files, Mapping):
        return {key: _to_templates(paths) for key, paths in files.items()}
    if isinstance(files, list | tuple):
        return list(map(_to_templates, files))
    return str(files) if isinstance(files, Path) else files
