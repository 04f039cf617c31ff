"""Serves the repositories under ROOT with git http-backend and git-lfs.

It listens on loopback, and asks for a password.

    forge.py ROOT PORT [KEY_AND_CERTIFICATE]
"""

import base64
import json
import os
import ssl
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ROOT, PORT = Path(sys.argv[1]), int(sys.argv[2])
LOGIN = "Basic " + base64.b64encode(b"user:made-up").decode()


class Handler(BaseHTTPRequestHandler):
    def answer(self, status: int, headers: dict[str, str], body: bytes = b"") -> None:
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def serve(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, _, query = self.path.partition("?")
        if self.headers.get("Authorization") != LOGIN:
            return self.answer(401, {"WWW-Authenticate": 'Basic realm="forge"'})
        if path.endswith("/objects/batch"):

            def upload(oid):
                address = f"http://127.0.0.1:{PORT}/lfs/{oid}"
                return {"upload": {"href": address, "header": {"Authorization": LOGIN}}}

            objects = [
                item | {"actions": upload(item["oid"])} for item in json.loads(body)["objects"]
            ]
            return self.answer(
                200,
                {"Content-Type": "application/vnd.git-lfs+json"},
                json.dumps({"objects": objects}).encode(),
            )
        if path.startswith("/lfs/"):
            (ROOT / "uploaded").write_bytes(body)
            return self.answer(200, {})
        if "/lfs/" in path:
            return self.answer(404, {})
        variables = {
            "GIT_PROJECT_ROOT": str(ROOT),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "user",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        done = subprocess.run(
            ["git", "http-backend"],
            input=body,
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            check=False,
        )
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.answer(int(headers.pop("Status", "200")[:3]), headers, content)

    do_GET = do_POST = do_PUT = serve

    def log_message(self, format: str, *args: object) -> None:
        pass


server = ThreadingHTTPServer(("127.0.0.1", PORT), Handler)
if len(sys.argv) > 3:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[3])
    server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
