"""serve.py HOST PORT...: answers each request with the name of its directory, on each port."""

import os
import socket
import sys
import threading

host, *ports = sys.argv[1:]
answer = f"HTTP/1.0 200 OK\r\n\r\n{os.path.basename(os.getcwd())}".encode()


def serve(listener: socket.socket) -> None:
    while True:
        with listener.accept()[0] as client:
            if client.recv(4096):
                client.sendall(answer)


family = socket.AF_INET6 if ":" in host else socket.AF_INET
for port in ports:
    listener = socket.create_server((host, int(port)), family=family, dualstack_ipv6=host == "::")
    threading.Thread(target=serve, args=[listener]).start()
print("up", flush=True)
