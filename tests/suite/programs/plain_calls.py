"""Opens files and makes directories in every way that the broker's fast lane tells apart.

It prints a line for each call, with what came of it.
"""

import errno
import os
import sys
from collections.abc import Callable
from functools import partial


def attempt(title: str, call: Callable[[], object]) -> None:
    try:
        call()
        print(title, "ok")
    except OSError as error:
        print(title, errno.errorcode[error.errno or 0])


for path in sys.argv[1:]:
    parent, name = os.path.split(path)
    folder = os.open(parent, os.O_RDONLY | os.O_DIRECTORY)
    ways = {"whole": (path, None), "name": (name, folder), "dots": (f"../{os.path.basename(parent)}/./{name}", folder)}
    for way, (text, start) in ways.items():
        if os.path.isfile(path):
            for flag in (0, os.O_NOFOLLOW):
                attempt(f"{name} {way}", partial(os.open, text, os.O_RDONLY | flag, dir_fd=start))
        else:
            attempt(f"{name} {way}", partial(os.mkdir, text, dir_fd=start))
