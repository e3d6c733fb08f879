"""Chats' and PagerDuty's webhooks on loopback. They keep what they take, or refuse on request."""

import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme

from dev.support import HOST, free_port

SECRET = "s3cr3t0f0ur0wnW3bh00k"


class ChatServer:
    """Its connections have the ids that the recipes in docs/guides/chat.md use."""

    def __init__(self):
        self.port, self.tls_port = free_port(), free_port()
        self.pager_url = f"https://{HOST}:{self.tls_port}"
        self.authority = trustme.CA()
        self.slack, self.teams, self.pager, self.mattermost = [], [], [], []  # each request's JSON
        self.refusals = {"slack": [], "teams": [], "pager": [], "mattermost": []}  # the next statuses
        self.delay = 0  # seconds before a refusal
        self._servers = []

    def connections(self):
        teams = f"workflows://{HOST}:{self.tls_port}/flow/{SECRET}"
        found = {
            "sales_slack": ("slackwebhook", f"http://{HOST}:{self.port}/services/T1/B1/{SECRET}"),
            "finance_teams": ("generic", teams),
            "mattermost": ("generic", f"mmost://{HOST}:{self.port}/{SECRET}"),
            "on_call": ("pagerduty_events", SECRET),
        }
        return {
            f"AIRFLOW_CONN_{name.upper()}": json.dumps({"conn_type": kind, "password": password})
            for name, (kind, password) in found.items()
        }

    def cards(self):
        """Each Teams message's title and text."""
        return [[block["text"] for block in one["attachments"][0]["content"]["body"]] for one in self.teams]

    def __enter__(self):
        self._servers = [ThreadingHTTPServer((HOST, port), _Handler) for port in (self.port, self.tls_port)]
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.authority.issue_cert(HOST).configure_cert(tls)
        self._servers[1].socket = tls.wrap_socket(self._servers[1].socket, server_side=True)
        for server in self._servers:
            server.chats = self
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        while self._servers:
            (server := self._servers.pop()).shutdown()
            server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        chats = self.server.chats
        services = {"services": "slack", "workflows": "teams", "v2": "pager", "hooks": "mattermost"}
        service = services[self.path.split("/")[1]]
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if chats.refusals[service]:
            status, reply = chats.refusals[service].pop(0), f"No: {self.path}"
            time.sleep(chats.delay)
        else:
            getattr(chats, service).append(message)
            status, reply = 200, json.dumps({"dedup_key": message.get("dedup_key")})
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply.encode())

    def log_message(self, *_):
        pass
