"""Time and memory from opening a model to its first result, measured in a fresh process."""

import contextlib
import pickle
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from slipstream.errors import SlipstreamError
from slipstream.hosts import litert
from slipstream.tools.engine import Engine, Job, Options
from slipstream.tools.samples import sample_inputs


@dataclass
class Startup:
    ms: float
    peak_mb: float  # Above what the process held before, with the host imported.


def measure_startup(job: Job, kernels: str, options: Options | None) -> Startup:
    request = pickle.dumps((job, kernels, options))
    child = subprocess.run([sys.executable, "-m", __name__], input=request, capture_output=True, check=False)
    if child.returncode != 0:
        cause = (child.stderr.decode(errors="replace").strip().splitlines() or [f"status {child.returncode}"])[-1]
        raise SlipstreamError(f"measuring the start-up of {job.label} failed ({cause}); --no-startup leaves it out")
    return Startup(*map(float, child.stdout.split()[-2:]))


def resident_mb(field: str) -> float:
    lines = Path("/proc/self/status").read_text(errors="replace").splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def _measure_here(job: Job, kernels: str, options: Options | None) -> Startup:
    litert()
    np.random.default_rng()  # Both imports are paid before the measurement.
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before_mb, start = resident_mb("VmRSS"), time.perf_counter()
    engine = Engine(job, kernels, options)
    loading = time.perf_counter() - start
    engine.feed(sample_inputs(engine.inputs))
    start = time.perf_counter()
    engine.invoke()
    return Startup(1e3 * (loading + time.perf_counter() - start), resident_mb("VmHWM") - before_mb)


if __name__ == "__main__":
    measured = _measure_here(*pickle.load(sys.stdin.buffer))
    print(measured.ms, measured.peak_mb)
