"""A real SFTP server on loopback, which serves one folder as its root."""

import asyncio
import json
import threading

import asyncssh

from dev.support import HOST, free_port

USER, PASSWORD = "vendor", "sftp-secret"

asyncssh.set_log_level("WARNING")  # clients say goodbye at exit, when pytest has closed the log


class SftpServer:
    """Use it as a context manager. ``logins`` counts the passwords that were tried.

    ``denied`` holds the operations that the login may not do, such as "mkdir", "open", "rename" and "remove".
    """

    def __init__(self, root):
        self.root = root
        self.port = free_port()
        self.logins = 0
        self.denied = set()
        self._key = asyncssh.generate_private_key("ssh-ed25519")
        self._connections = []
        self._listener = None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def connection(self, password=PASSWORD):
        """The value for an ``AIRFLOW_CONN_…`` variable."""
        login = {"host": HOST, "port": self.port, "login": USER, "password": password}
        return json.dumps({"conn_type": "sftp", **login, "extra": {"no_host_key_check": "true"}})

    def start(self):
        self._call(self._listen())

    def stop(self):
        """Refuse connections until ``start``."""
        self._loop.call_soon_threadsafe(self._listener.close)
        self.drop_connections()

    def drop_connections(self):
        """Cut each open connection with no goodbye, as a restart or a firewall does."""
        self._call(self._drop())

    def _call(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _listen(self):
        self._listener = await asyncssh.listen(
            HOST,
            self.port,
            server_host_keys=[self._key],
            server_factory=lambda: _Login(self),
            sftp_factory=lambda channel: _Session(channel, self),
            gss_host=None,
        )

    async def _drop(self):
        while self._connections:
            connection = self._connections.pop()
            connection.abort()
            await connection.wait_closed()


class _Session(asyncssh.SFTPServer):
    def __init__(self, channel, server):
        super().__init__(channel, chroot=bytes(server.root))
        for name in ("mkdir", "open", "rename", "posix_rename", "remove"):
            setattr(self, name, self._guard(name.removeprefix("posix_"), getattr(self, name), server))

    @staticmethod
    def _guard(name, operation, server):
        def guarded(*arguments):
            if name in server.denied:
                raise asyncssh.SFTPPermissionDenied("Permission denied")
            return operation(*arguments)

        return guarded


class _Login(asyncssh.SSHServer):
    def __init__(self, server):
        self._server = server

    def connection_made(self, connection):
        self._server._connections.append(connection)

    def password_auth_supported(self):
        return True

    def validate_password(self, username, password):
        self._server.logins += 1
        return (username, password) == (USER, PASSWORD)
