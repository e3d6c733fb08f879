"""A catalog and a hand-written DAG that tell only chats and a pager."""

import os
from pathlib import Path

import pagerduty
from airflow.providers.pagerduty.notifications.pagerduty import PagerdutyNotifier
from airflow.providers.slack.notifications.slack_webhook import SlackWebhookNotifier
from airflow.sdk import DAG, task

from airflow_delayjobs import (
    Chat,
    CompletionEmailOperator,
    DataReadySensor,
    DelayEmailOperator,
    Report,
    Source,
    report_dags,
)

# The provider has no setting for PagerDuty's address. If this stops working, no notifier is made.
pagerduty.EventsApiV2Client.default_base_url = os.environ["CHATS_PAGER_URL"]
assert pagerduty.EventsApiV2Client("key").url.startswith("https://127.0.0.1:")
os.environ["SSL_CERT_FILE"] = os.environ["REQUESTS_CA_BUNDLE"] = str(Path(__file__).with_suffix(".pem"))
os.environ["no_proxy"] = "*"

LOADED = "SELECT COUNT(*) FROM load_log WHERE source = 'chats'"
slack = SlackWebhookNotifier(slack_webhook_conn_id="sales_slack", text="{{ notice.text }}")
pager = PagerdutyNotifier(
    pagerduty_events_conn_id="on_call",
    summary="{{ notice.subject }}",
    severity="error",
    dedup_key="{{ notice.key }}",
    action="{{ 'resolve' if notice.resolved else 'trigger' }}",
)

with DAG("chats_by_hand", is_paused_upon_creation=False):
    wait = DataReadySensor(task_id="wait", conn_id="warehouse", sql=LOADED, poke_interval=5)
    to = [slack, Chat("finance_teams"), pager]
    warn = DelayEmailOperator(task_id="warn", sensor=wait, to=to, report="Cash", smtp_conn_id="missing")
    (
        wait
        >> task(lambda: None, task_id="report")()
        >> CompletionEmailOperator(task_id="done", delay_email=warn)
    )

report_dags(
    [Report("stock", "<!channel> Stock", "orders", os.environ["CHATS_AT"], recipients="#sales #finance")],
    name="chats",
    sources={"orders": Source("warehouse", LOADED, poke_interval=5, owner=pager)},
    channels={"#sales": slack, "#finance": Chat("finance_teams")},
    timezone=os.environ["CHATS_ZONE"],
    run=lambda report, run_date: None,
    language="fr",
    smtp_conn_id="missing",
)
