"""Paired timing: the engines take turns in short rounds, so that a busy machine slows them alike."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from slipstream.report import all_nodes
from slipstream.tools import OnProgress, no_progress
from slipstream.tools.engine import OPTIMISED, XNNPACK, Engine, HostError, Job, Options, default_engine
from slipstream.tools.samples import sample_inputs
from slipstream.tools.startup import Startup, measure_startup

_ROUND_SECONDS = 0.04
_FEWEST_ROUNDS = 5
_REST_SECONDS = 0.005  # Lets one engine's spinning workers fall asleep before the other's turn.


@dataclass
class Times:
    median_ms: float
    p99_ms: float
    calls: int
    startup: Startup | None


@dataclass
class Comparison:
    """`ratio` is the median over the rounds of the host's time over Slipstream's; its spread is the quartiles."""

    model: str
    shapes: list[list[int]]
    threads: int
    backends: list[str]
    isa: str
    nodes: int
    delegated_nodes: int
    host_kernels: str
    host: Times
    slipstream: Times
    ratio: float
    ratio_low: float
    ratio_high: float


def time_calls(invoke: Callable[[], object], seconds: float) -> list[float]:
    """The duration of each of the back-to-back calls that fill `seconds`; at least one."""
    durations: list[float] = []
    start = time.perf_counter()
    deadline = start + seconds
    while not durations or start < deadline:
        invoke()
        end = time.perf_counter()
        durations.append(end - start)
        start = end
    return durations


def _warmed(engine: Engine) -> Engine:
    engine.run(sample_inputs(engine.inputs))
    return engine


def _fastest_host(job: Job) -> Engine:
    """LiteRT at its best: XNNPACK, or its built-in kernels where those are faster or XNNPACK fails."""
    engines, errors = [], []
    for kernels in (XNNPACK, OPTIMISED):
        try:
            engines.append(_warmed(Engine(job, kernels)))
        except HostError as error:
            errors.append(error)
    if not engines:
        raise errors[-1]
    return min(engines, key=lambda engine: min(_one_round(engine)))


def _one_round(engine: Engine) -> list[float]:
    engine.feed(sample_inputs(engine.inputs))
    time.sleep(_REST_SECONDS)
    return time_calls(engine.invoke, _ROUND_SECONDS)


def _times(rounds: list[list[float]], startup: Startup | None) -> Times:
    milliseconds = 1e3 * np.concatenate(rounds)
    return Times(float(np.median(milliseconds)), float(np.percentile(milliseconds, 99)), len(milliseconds), startup)


def compare_speed(
    job: Job, options: Options, seconds: float, with_startup: bool = True, on_progress: OnProgress = no_progress
) -> Comparison:
    on_progress("loading", 0)
    ours, host = _warmed(default_engine(job, options)), _fastest_host(job)
    rounds: dict[Engine, list[list[float]]] = {host: [], ours: []}
    start = time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds or len(rounds[ours]) < _FEWEST_ROUNDS:
        on_progress("timing", 0.9 * elapsed / max(seconds, elapsed))
        for engine in (host, ours) if len(rounds[ours]) % 2 else (ours, host):
            rounds[engine].append(_one_round(engine))
    ratios = [statistics.median(a) / statistics.median(b) for a, b in zip(rounds[host], rounds[ours], strict=True)]
    low, ratio, high = map(float, np.percentile(ratios, [25, 50, 75]))

    on_progress("start-up", 0.9)
    report = ours.report()
    nodes = list(all_nodes(report))
    return Comparison(
        model=job.label,
        shapes=[list(port.shape) for port in ours.inputs],
        threads=job.threads,
        backends=report["backends"],
        isa=report["isa"],
        nodes=len(nodes),
        delegated_nodes=sum(node["backend"] is not None for node in nodes),
        host_kernels="XNNPACK" if host.kernels == XNNPACK else "built-in",
        host=_times(rounds[host], measure_startup(job, host.kernels, None) if with_startup else None),
        slipstream=_times(rounds[ours], measure_startup(job, ours.kernels, options) if with_startup else None),
        ratio=ratio,
        ratio_low=low,
        ratio_high=high,
    )
