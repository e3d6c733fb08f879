"""Parse and resolve recipients: literal addresses, templates and database lookups."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from airflow_delayjobs.common.sql.query import (
    DatabaseUnavailableError,
    Parameters,
    Query,
    check_arguments,
    sql_hook,
)
from airflow_delayjobs.messaging.transport.addresses import (
    Person,
    is_mail,
    parse_people,
    read_people,
    unique_people,
)
from airflow_delayjobs.messaging.transport.channels import Channel, Chat, to_channel
from airflow_delayjobs.messaging.transport.smtp import SendError

if TYPE_CHECKING:
    from airflow.sdk import BaseNotifier

MAX_ROWS = 10_000
_LOOKUP_SECONDS = 60


@dataclass(frozen=True)
class SqlRecipients:
    """Recipients that a query returns, looked up when the mail is sent.

    :param conn_id: Any common-sql connection.
    :param sql: A query or a ``.sql`` file, whose first column holds addresses (templated). In a burst, its
        second column holds their values. A query mail without ``burst`` rejects such values.
    :param parameters: Query parameters for the database driver (templated).
    """

    conn_id: str
    sql: str
    parameters: Parameters = None

    def __post_init__(self) -> None:
        check_arguments(self.conn_id, self.sql, self.parameters)


ToItem: TypeAlias = str | Person | SqlRecipients
To: TypeAlias = "ToItem | Chat | BaseNotifier | Sequence[ToItem | Chat | BaseNotifier]"


def parse_to(to: To, argument: str = "to") -> list[ToItem]:
    """Validate ``to`` when the DAG is parsed. Any strings left in the result are templates."""
    entries: list[ToItem] = []
    for entry in to if isinstance(to, list | tuple | set | frozenset) else [to]:
        if isinstance(entry, Person | SqlRecipients) or (isinstance(entry, str) and _is_template(entry)):
            entries.append(entry)
        elif isinstance(entry, str):
            entries.extend(parse_people(entry, argument))
        elif channel := to_channel(entry):
            entries.append(channel)
        else:
            raise ValueError(
                f"{argument}={entry!r} must be addresses, SqlRecipients(...), Chat(...), an Airflow "
                "notifier, or a list of these."
            )
    if not entries:
        raise ValueError(f"{argument} names nobody. Give it an address, such as 'sales@example.com'.")
    return entries


def parse_mail_to(to: To) -> list[ToItem]:
    """Parse ``to`` for a mail with an attachment, which cannot be sent to a chat or notifier."""
    if len(entries := parse_to(to)) != len(mail_entries(entries)):
        raise ValueError("to has a chat or a notifier, which cannot take an attachment. Give it addresses.")
    return entries


def mail_entries(entries: Sequence[ToItem]) -> list[ToItem]:
    return [entry for entry in entries if not isinstance(entry, Person) or is_mail(entry.address)]


def connection_ids(entries: Sequence[ToItem]) -> list[str]:
    databases = {entry.conn_id for entry in entries if isinstance(entry, SqlRecipients)}
    return sorted(databases.union(*(entry.conn_ids for entry in entries if isinstance(entry, Channel))))


def sql_template(sql: Any) -> Any:
    """Return a query, or the name of a ``.sql`` file, as a template.

    Airflow's ``template_ext`` is not used: it would treat any field that ends in ``.sql`` as a file name,
    even a subject.
    """
    is_file = isinstance(sql, str) and sql.endswith(".sql") and "\n" not in sql
    return f"{{% include {sql!r} %}}" if is_file else sql


def _is_template(text: str) -> bool:
    return "{{" in text or "{%" in text


@dataclass
class RecipientResolver:
    """Resolves recipients for one round of sending. A bad entry does not affect the others.

    :param render: Renders a template, or the templates in a list or a dict.
    """

    render: Callable[[Any], Any]
    failed: dict[str, SendError] = field(default_factory=dict)
    """The error for each entry that could not be resolved."""
    _outages: dict[str, Exception] = field(default_factory=dict)
    _hooks: dict[str, Any] = field(default_factory=dict)

    def people(
        self, entries: Sequence[ToItem], check_row: Callable[[Sequence[Any]], None] = lambda row: None
    ) -> list[Person]:
        """Resolve the entries, recording errors in ``failed``. Empty entries are errors only if nobody is
        found.

        :param check_row: Called with each looked-up row. If it raises ValueError, nobody is returned.
        """
        people: list[Person] = []
        empty: list[ToItem] = []
        for entry in entries:
            if isinstance(entry, Person):
                people.append(entry)
                continue
            try:
                rows = self.rows(entry)
            except Exception as error:
                self.record_failure(entry, error)
                continue
            try:
                for row in rows:
                    check_row(row)
            except ValueError as error:
                self.record_failure(entry, error)
                return []
            cells = [row[0] for row in rows]
            people += self.read(cells)
            if _read_cells(cells) == ([], []):
                empty.append(entry)
        if not people:
            self.failed |= {str(entry): SendError("It names nobody.", temporary=False) for entry in empty}
        return unique_people(people)

    def rows(self, entry: str | SqlRecipients) -> list[Sequence[Any]]:
        """Return the rows of a lookup or a template, with addresses in the first column. May raise."""
        if isinstance(entry, SqlRecipients):
            return [row for row in self._query(entry) if row[0] is not None]
        return [[text] for text in self._render_entry(entry)]

    def read(self, cells: Sequence[Any]) -> list[Person]:
        """Parse the addresses in these cells, and record anything else in ``failed``."""
        people, invalid = _read_cells(cells)
        self.failed |= {
            text: SendError(f"{text!r} is not a mail address", temporary=False) for text in invalid
        }
        return people

    def record_failure(self, entry: ToItem, error: Exception) -> None:
        outage = isinstance(error, DatabaseUnavailableError)
        self.failed[str(entry)] = SendError(f"Could not look it up: {error}", temporary=outage)

    def _render_entry(self, template: str) -> list[Any]:
        """Render a template. It may return a list, which most DAGs render as a string."""
        value = self.render(template)
        if isinstance(value, str) and value.startswith("[") and value.endswith("]"):
            value = ast.literal_eval(value)
        return list(value) if isinstance(value, list | tuple) else [value]

    def _query(self, entry: SqlRecipients) -> list[Sequence[Any]]:
        if entry.conn_id in self._outages:
            raise self._outages[entry.conn_id]
        sql, parameters = self.render(sql_template(entry.sql)), self.render(entry.parameters)
        query = Query(entry.conn_id, sql, parameters)
        if entry.conn_id not in self._hooks:
            self._hooks[entry.conn_id] = sql_hook(entry.conn_id)
        try:
            rows = query.rows(MAX_ROWS + 1, _LOOKUP_SECONDS, self._hooks[entry.conn_id])
        except DatabaseUnavailableError as error:
            self._outages[entry.conn_id] = error
            raise
        if len(rows) > MAX_ROWS:
            raise ValueError(f"it gives more than {MAX_ROWS:,} rows. Narrow it, or use a mailing list.")
        return rows


def _read_cells(cells: Sequence[Any]) -> tuple[list[Person], list[str]]:
    return read_people("\n".join(map(str, cells)))
