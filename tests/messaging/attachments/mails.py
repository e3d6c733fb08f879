"""What a query mail holds."""

import csv
import io

import openpyxl

from airflow_delayjobs import SqlRecipients

ANN, BOB, CAT = "ann@example.com", "bob@example.com", "cat@example.com"
SALES = "SELECT region, item FROM sales ORDER BY rowid"
LOOKUP = SqlRecipients("dw", "SELECT email, region FROM readers")


def file_of(message):
    (part,) = message.iter_attachments()
    return part.get_payload(decode=True)


def csv_of(message):
    return list(csv.reader(io.StringIO(file_of(message).decode("utf-8-sig"), newline="")))


def book_of(message):
    return openpyxl.load_workbook(io.BytesIO(file_of(message)))


def items(mails):
    assert len({mail.recipients[0].lower() for mail in mails}) == len(mails)
    return {mail.recipients[0]: [row[1] for row in csv_of(mail)[1:]] for mail in mails}
