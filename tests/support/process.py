"""The threads and children of a test that has a process of its own."""

import os
import signal
import traceback
from pathlib import Path


def workers_for(thread_count):
    """How many workers an interpreter starts beside the caller."""
    return min(thread_count, len(os.sched_getaffinity(0))) - 1


def threads():
    """The folders in /proc of this process's threads."""
    return set(Path("/proc/self/task").iterdir())


def in_child(work):
    """Forks, and fails if `work` fails or hangs in the child."""
    child = os.fork()
    if child == 0:
        signal.alarm(120)
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0
