"""The oldest supported host, tflite-runtime 2.14, which needs numpy 1 and so lives in a Python of its own."""

import atexit
import functools
import os
import pickle
import subprocess
from pathlib import Path

import pytest

import slipstream
from support import execute as worker_module
from support.execute import PICKLE_PROTOCOL, Call, Result

VARIABLE = "SLIPSTREAM_OLD_HOST_PYTHON"


def python():
    """That environment's Python. Skips the test if there is none."""
    path = os.environ.get(VARIABLE)
    if not path or not Path(path).exists():
        pytest.skip(f"tflite-runtime 2.14 is not set up: {VARIABLE} names no Python (it needs Python 3.11 or older)")
    return path


@functools.cache
def _worker():
    # The package is loaded by path: its parent folder may be a site-packages with another numpy and another host.
    bootstrap = (
        "import importlib.util, runpy, sys;"
        "spec = importlib.util.spec_from_file_location('slipstream', sys.argv[1]);"
        "sys.modules['slipstream'] = package = importlib.util.module_from_spec(spec);"
        "spec.loader.exec_module(package);"
        "runpy.run_path(sys.argv[2], run_name='__main__')"
    )
    command = [python(), "-c", bootstrap, slipstream.__file__, worker_module.__file__]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(process.communicate)
    return process


def restart():
    """The next call runs in a new process, which has not imported the host yet."""
    _worker.cache_clear()


def execute(content, calls, **arguments):
    """`support.execute.execute`, in the old host."""
    worker = _worker()
    plain_calls = [(c.signature, c.inputs) if isinstance(c, Call) else c if isinstance(c, str) else [*c] for c in calls]
    pickle.dump((content, plain_calls, arguments), worker.stdin, PICKLE_PROTOCOL)
    worker.stdin.flush()
    if not worker.stdout.peek(1):
        _worker.cache_clear()
        pytest.fail(f"tflite-runtime 2.14 died with status {worker.wait()}")
    reply = pickle.load(worker.stdout)
    if isinstance(reply, Exception):
        raise reply
    return Result(*reply)
