"""create.py DIRECTORY NAME KIND...: makes one file of each kind, and prints the mode that it got.

Each file is called NAME followed by its kind. The kind `existing` opens such a file a second time
with O_CREAT, after giving it a mode that no umask would give.
"""

import os
import sys

CREATE = os.O_WRONLY | os.O_CREAT


def opened(path, flags):
    descriptor = os.open(path, flags, 0o666)
    mode = os.fstat(descriptor).st_mode
    os.close(descriptor)
    return mode


def make(kind, directory, path):
    if kind == "file":
        return opened(path, CREATE)
    if kind == "exclusive":
        return opened(path, CREATE | os.O_EXCL)
    if kind == "unnamed":
        return opened(directory, os.O_WRONLY | os.O_TMPFILE)
    if kind == "existing":
        opened(path, CREATE)
        os.chmod(path, 0o601)
        return opened(path, CREATE)

    if kind == "directory":
        os.mkdir(path, 0o777)
    elif kind == "fifo":
        os.mkfifo(path, 0o666)
    else:
        sys.exit(f"unknown kind: {kind}")
    return os.stat(path).st_mode


directory, name, *kinds = sys.argv[1:]
for kind in kinds:
    mode = make(kind, directory, os.path.join(directory, name + kind))
    print(f"{kind} {mode:o}")
