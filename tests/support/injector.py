"""Counts and refuses what the library asks of the system, in a process that has `injector.c` preloaded."""

import ctypes
import subprocess
from pathlib import Path

COUNTS = ("requests", "first_refused", "last_refused", "refused_threads", "refused_mappings", "bytes", "peak_bytes")


class Injector(ctypes.Structure):
    _fields_ = (*((name, ctypes.c_long) for name in COUNTS), ("root", ctypes.c_char * 256))

    def refuse(self, first, last):
        """Counts requests afresh, and refuses these."""
        self.requests, self.first_refused, self.last_refused = 0, first, last

    def relent(self):
        self.last_refused = 0


def build(folder):
    path = folder / "libinjector.so"
    source = Path(__file__).with_suffix(".c")
    subprocess.run(
        ["cc", "-O1", "-fno-builtin", "-shared", "-fPIC", source, "-o", path, "-ldl", "-pthread"], check=True
    )
    return path


def watch(library):
    return watch_owner_of(library.library.slipstream_version)


def watch_owner_of(function):
    process = ctypes.CDLL(None)
    assert process.injector_watch(function)
    return Injector.in_dll(process, "injector")
