import os
import socket

import pytest

from dev.support import HOST


@pytest.fixture
def loopback_only(monkeypatch):
    """No host but loopback resolves, and no proxy is used."""
    resolve = socket.getaddrinfo

    def resolve_ours(host, *arguments, **more):
        if host not in (HOST, socket.gethostname()):
            raise OSError(f"The tests stay on loopback: {host}")
        return resolve(HOST, *arguments, **more)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_ours)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
