"""A web server on port 80 of every address, which repeats each request.

Run it in a network namespace of its own. On port 3128 it stands for a user's proxy: it repeats what
it is asked for, in a tunnel too, and fetches nothing.
"""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        content = b""
        while size := int(self.rfile.readline(), 16):
            content += self.rfile.read(size + 2)[:-2]
        return content

    def serve(self) -> None:
        words = [self.path, self.headers["Host"], self.headers.get("Proxy-Authorization", "-"), ""]
        content = " ".join(words).encode() + self.body()
        with open("served", "a") as served:
            print(self.headers["Host"], file=served)
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = serve

    def do_CONNECT(self) -> None:
        self.send_response(200)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


threading.Thread(target=ThreadingHTTPServer(("", 3128), Handler).serve_forever).start()
ThreadingHTTPServer(("", 80), Handler).serve_forever()
