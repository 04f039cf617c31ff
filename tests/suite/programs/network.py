"""network.py PREFIX...: listens on loopback, and prints what a client under PREFIX can reach.

Start it in a network namespace of its own.
"""

import contextlib
import fcntl
import struct
import subprocess
import sys
from socket import (
    AF_INET,
    AF_INET6,
    IPPROTO_ICMP,
    SOCK_DGRAM,
    SOCK_RAW,
    create_connection,
    create_server,
    socket,
    socketpair,
)

SIOCSIFFLAGS, IFF_UP = 0x8914, 1

if len(sys.argv) > 1:
    fcntl.ioctl(socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    servers = [create_server(("127.0.0.1", port)) for port in (8001, 8002)] + [
        create_server(("::1", 8001), family=AF_INET6)
    ]
    sys.exit(subprocess.call([*sys.argv[1:], sys.executable, __file__]))

attempts = {
    "pair": socketpair,
    "tcp4:8001": lambda: create_connection(("127.0.0.1", 8001)),
    "tcp4:8002": lambda: create_connection(("127.0.0.1", 8002)),
    "tcp6:8001": lambda: create_connection(("::1", 8001)),
    "udp4": lambda: socket(AF_INET, SOCK_DGRAM).sendto(b"x", ("127.0.0.1", 8001)),
    "udp6": lambda: socket(AF_INET6, SOCK_DGRAM).sendto(b"x", ("::1", 8001)),
    "raw": lambda: socket(AF_INET, SOCK_RAW, IPPROTO_ICMP),
}
for name, attempt in attempts.items():
    with contextlib.suppress(PermissionError):
        attempt()
        print(name, end=" ")
