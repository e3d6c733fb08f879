"""A UDP listener on loopback that keeps the StatsD metrics that it receives."""

import socketserver
import threading

from dev.support import HOST


class StatsdListener(socketserver.UDPServer):
    def __init__(self):
        super().__init__((HOST, 0), None)
        self.lines = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, request, client_address):
        self.lines += request[0].decode().splitlines()

    def environment(self):
        """Return the settings that send the provider's metrics here."""
        return {
            "AIRFLOW__METRICS__STATSD_ON": "True",
            "AIRFLOW__METRICS__STATSD_HOST": HOST,
            "AIRFLOW__METRICS__STATSD_PORT": str(self.server_address[1]),
            "AIRFLOW__METRICS__METRICS_ALLOW_LIST": r"^delayjobs\.",
        }

    def values(self, name):
        """Return each value received for a metric, which is named without ``airflow.delayjobs.``."""
        start = f"airflow.delayjobs.{name}:"
        return [float(line[len(start) :].partition("|")[0]) for line in self.lines if line.startswith(start)]
