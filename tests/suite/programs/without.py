"""without.py landlock|listener|borrowing COMMAND...: runs a command as if the kernel lacked that."""

import ctypes
import errno
import os
import struct
import sys

LOAD, JUMP_IF_EQUAL, JUMP_IF_SET, RETURN = 0x20, 0x15, 0x45, 0x06
ALLOW, FAIL = 0x7FFF0000, 0x00050000
SECCOMP = {"x86_64": 317, "aarch64": 277}[os.uname().machine]
CREATE_RULESET, NEW_LISTENER, SECOND_ARGUMENT, PIDFD_GETFD = 444, 8, 24, 438

tests = {
    "landlock": [(JUMP_IF_EQUAL, 0, 1, CREATE_RULESET), (RETURN, 0, 0, FAIL | errno.ENOSYS)],
    "borrowing": [(JUMP_IF_EQUAL, 0, 1, PIDFD_GETFD), (RETURN, 0, 0, FAIL | errno.EPERM)],
    "listener": [
        (JUMP_IF_EQUAL, 0, 3, SECCOMP),
        (LOAD, 0, 0, SECOND_ARGUMENT),
        (JUMP_IF_SET, 0, 1, NEW_LISTENER),
        (RETURN, 0, 0, FAIL | errno.EBUSY),
    ],
}
program = [(LOAD, 0, 0, 0), *tests[sys.argv[1]], (RETURN, 0, 0, ALLOW)]
code = ctypes.create_string_buffer(
    b"".join(struct.pack("HBBI", *instruction) for instruction in program)
)
prctl = ctypes.CDLL(None).prctl
NO_NEW_PRIVS, SET_SECCOMP, FILTER = 38, 22, 2
assert prctl(NO_NEW_PRIVS, 1, 0, 0, 0) == 0
assert (
    prctl(SET_SECCOMP, FILTER, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0) == 0
)
os.execvp(sys.argv[2], sys.argv[2:])
