"""Stand-ins on loopback for the parts of GCS's and Azure's HTTP APIs that their fsspec drivers use."""

import json
import threading
from contextlib import suppress
from email import message_from_bytes
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from dev.support import HOST

BUCKET = "box"
_WRITTEN = formatdate(0, usegmt=True)


class CloudStore(ThreadingHTTPServer):
    """One bucket, ``box``. Use it as a context manager.

    ``errors`` maps an HTTP method to the status that all such requests get. ``listed`` has each prefix that
    a client has listed.
    """

    def __init__(self, handler):
        super().__init__((HOST, 0), handler)
        self.url = f"http://{HOST}:{self.server_port}"
        self.files, self.errors, self.listed = {}, {}, []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def fail(self, status):
        self.errors = dict.fromkeys(("GET", "HEAD", "POST", "PUT"), status)

    def list(self, prefix, delimiter):
        """Return the keys of the files and of the folders."""
        self.listed.append(prefix)
        keys = [key for key in sorted(self.files) if key.startswith(prefix)]
        nested = [key for key in keys if delimiter and "/" in key[len(prefix) :]]
        folders = sorted({key[: key.index("/", len(prefix)) + 1] for key in nested})
        return [key for key in keys if key not in nested], folders


class _Handler(BaseHTTPRequestHandler):
    def _handle(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with suppress(ConnectionError):  # gcsfs sends two requests at once, and drops the slower.
            if status := self.server.errors.get(self.command):
                self.send_failure(status)
            else:
                self.serve(url.path, dict(parse_qsl(url.query)), body)

    do_GET = do_HEAD = do_POST = do_PUT = _handle

    def reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class Gcs(_Handler):
    @staticmethod
    def connection(url):
        extra = {"is_anonymous": True, "gcs.endpoint": url}
        return json.dumps({"conn_type": "google_cloud_platform", "extra": extra})

    def serve(self, path, query, body):
        files = self.server.files
        bucket, _, key = map(unquote, path.partition("/b/")[2].partition("/o"))
        if bucket != BUCKET:
            return self.send_failure(404)
        if self.command == "POST":
            upload = message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + body)
            metadata, content = (part.get_payload(decode=True) for part in upload.get_payload())
            if (key := json.loads(metadata)["name"]) in files and query.get("ifGenerationMatch") == "0":
                return self.send_failure(412)
            files[key] = content
        elif not (key := key.removeprefix("/")):
            keys, folders = self.server.list(query.get("prefix", ""), query.get("delimiter"))
            listing = {"kind": "storage#objects", "items": [*map(self._describe, keys)], "prefixes": folders}
            return self.reply(200, json.dumps(listing).encode())
        if key not in files:
            return self.send_failure(404)
        is_download = query.get("alt") == "media"
        return self.reply(200, files[key] if is_download else json.dumps(self._describe(key)).encode())

    def _describe(self, key):
        size = str(len(self.server.files[key]))
        return {"bucket": BUCKET, "name": key, "size": size, "updated": "1970-01-01T00:00:00.000Z"}

    def send_failure(self, status):
        self.reply(status, json.dumps({"error": {"code": status, "message": "No."}}).encode())


class Azure(_Handler):
    _CODES = {
        401: "InvalidAuthenticationInfo",
        403: "AuthorizationPermissionMismatch",
        404: "BlobNotFound",
        409: "BlobAlreadyExists",
    }

    @staticmethod
    def connection(url):
        login = f"AccountName=acct;AccountKey=a2V5;BlobEndpoint={url}/acct"
        return json.dumps({"conn_type": "wasb", "extra": {"connection_string": login}})

    def serve(self, path, query, body):
        files = self.server.files
        container, _, key = unquote(path).removeprefix("/acct/").partition("/")
        if container != BUCKET:
            return self.send_failure(404, "ContainerNotFound")
        if query.get("comp") == "list":
            return self._send_listing(*self.server.list(query.get("prefix", ""), query.get("delimiter")))
        headers = {"Last-Modified": _WRITTEN, "x-ms-blob-type": "BlockBlob"}
        if self.command == "PUT":
            if key in files and self.headers.get("If-None-Match") == "*":
                return self.send_failure(409)
            files[key] = body
            return self.reply(201, headers=headers)
        if key not in files:
            return self.send_failure(404)
        size = len(files[key])
        return self.reply(200, files[key], headers | {"Content-Range": f"bytes 0-{size - 1}/{size}"})

    def _send_listing(self, keys, folders):
        blobs = [
            f"<Blob><Name>{escape(key)}</Name><Properties><Last-Modified>{_WRITTEN}</Last-Modified>"
            f"<Content-Length>{len(self.server.files[key])}</Content-Length>"
            "<BlobType>BlockBlob</BlobType></Properties></Blob>"
            for key in keys
        ]
        blobs += [f"<BlobPrefix><Name>{escape(folder)}</Name></BlobPrefix>" for folder in folders]
        body = f"<Blobs>{''.join(blobs)}</Blobs>"
        listing = f'<EnumerationResults ContainerName="{BUCKET}">{body}</EnumerationResults>'
        self.reply(200, listing.encode(), {"Content-Type": "application/xml"})

    def send_failure(self, status, code=None):
        self.reply(status, headers={"x-ms-error-code": code or self._CODES.get(status, "ServerBusy")})
