"""Where a model's time goes, step by step, and how near each step comes to the machine's limits."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from slipstream.delegate import machine_peaks
from slipstream.report import Node, Peaks, Report, Step, Subgraph, steps_of
from slipstream.text import shape_text
from slipstream.tools import OnProgress, no_progress
from slipstream.tools.engine import Engine, Job, Options, default_engine
from slipstream.tools.samples import sample_inputs
from slipstream.tools.timing import time_calls

_SLICES = 10  # Of the measuring time, between which progress is shown.


@dataclass
class StepTime:
    """A step's mean cost in one inference. `share_of_peak` is of whichever `limit` it comes nearer to."""

    subgraph: int
    nodes: list[int]
    operators: list[str]
    name: str
    shapes: str
    backend: str
    kernel: str
    calls: float
    ms: float
    share_of_time: float
    macs: int
    bytes: int
    share_of_peak: float
    limit: str

    @property
    def title(self) -> str:
        """The operators, with repeats counted: "CONV_2D + ADD x2"."""
        runs = [(name, len(list(run))) for name, run in itertools.groupby(self.operators)]
        return " + ".join(name if count == 1 else f"{name} x{count}" for name, count in runs) or self.kernel


@dataclass
class Profile:
    """`outside_ms` is the part of `total_ms` in no step: the host's own operators, and the calls' overhead."""

    model: str
    shapes: list[list[int]]
    runs: int
    total_ms: float
    outside_ms: float
    peaks: Peaks
    steps: list[StepTime]
    report: Report


@dataclass
class Group:
    name: str
    steps: int
    ms: float
    share_of_time: float
    share_of_peak: float


def by_kernel(steps: Sequence[StepTime]) -> list[Group]:
    """The steps summed by kernel, the slowest first."""
    groups = []
    for kernel in dict.fromkeys(step.kernel for step in steps):
        members = [step for step in steps if step.kernel == kernel]
        ms = sum(step.ms for step in members)
        share_of_peak = sum(step.share_of_peak * step.ms for step in members) / ms if ms else 0.0
        groups.append(Group(kernel, len(members), ms, sum(step.share_of_time for step in members), share_of_peak))
    return sorted(groups, key=lambda group: -group.ms)


def _shapes(engine: Engine, subgraph: int, nodes: Sequence[Node]) -> str:
    """The host's record of inner tensors' shapes, which is stale once an input has been resized."""
    if engine.resized or not nodes:
        return ""
    ends = ([index for index in indices if index >= 0][:1] for indices in (nodes[0]["inputs"], nodes[-1]["outputs"]))
    return " > ".join(dict.fromkeys(shape_text(engine.tensor_shape(i, subgraph)) for end in ends for i in end))


def _nearest_limit(step: Step, seconds_per_call: float, peaks: Peaks, threads: int) -> tuple[float, str]:
    if seconds_per_call <= 0:
        return 0.0, "arithmetic"
    macs_per_second = peaks["macs_per_second"].get(step["arithmetic"])
    arithmetic = step["macs"] / macs_per_second if macs_per_second else 0.0
    ideal, limit = max((arithmetic, "arithmetic"), (step["bytes"] / peaks["bytes_per_second"], "memory"))
    return ideal / threads / seconds_per_call, limit


def _since(before: Subgraph, after: Subgraph) -> list[tuple[Step, int, float]]:
    """Each step with the calls and seconds that it has gained, which leaves out the first, cold inference."""
    earlier = list(steps_of(before))
    gained = []
    for position, step in enumerate(steps_of(after)):
        same = position < len(earlier) and earlier[position]["calls"] <= step["calls"]
        calls, seconds = (earlier[position]["calls"], earlier[position]["seconds"]) if same else (0, 0.0)
        gained.append((step, step["calls"] - calls, step["seconds"] - seconds))
    return gained


def profile_model(job: Job, options: Options, seconds: float, on_progress: OnProgress = no_progress) -> Profile:
    on_progress("loading", 0)
    engine = default_engine(job, {**options, "profile": True})
    inputs = sample_inputs(engine.inputs)
    engine.run(inputs)
    before = engine.report()
    durations: list[float] = []
    while not durations or sum(durations) < seconds:
        on_progress("timing", sum(durations) / seconds if seconds else 0)
        engine.feed(inputs)
        durations += time_calls(engine.invoke, seconds / _SLICES)
    report, runs, total = engine.report(), len(durations), sum(durations)
    on_progress("measuring the machine", 1)
    peaks = machine_peaks(report["isa"])

    steps = []
    for earlier, subgraph in zip(before["subgraphs"], report["subgraphs"], strict=True):
        by_index = {node["index"]: node for node in subgraph["nodes"]}
        for step, calls, spent in _since(earlier, subgraph):
            if calls == 0:
                continue
            nodes = [by_index[index] for index in sorted(step["nodes"]) if not by_index[index]["folded"]]
            share_of_peak, limit = _nearest_limit(step, spent / calls, peaks, report["threads"])
            steps.append(
                StepTime(
                    subgraph=subgraph["index"],
                    nodes=[node["index"] for node in nodes],
                    operators=[node["operator"] for node in nodes],
                    name=nodes[-1]["name"] if nodes else "",
                    shapes=_shapes(engine, subgraph["index"], nodes),
                    backend=step["backend"],
                    kernel=step["kernel"],
                    calls=calls / runs,
                    ms=1e3 * spent / runs,
                    share_of_time=spent / total,
                    macs=step["macs"],
                    bytes=step["bytes"],
                    share_of_peak=share_of_peak,
                    limit=limit,
                )
            )
    total_ms = 1e3 * total / runs
    outside_ms = max(total_ms - sum(step.ms for step in steps), 0.0)
    shapes = [list(port.shape) for port in engine.inputs]
    return Profile(job.label, shapes, runs, total_ms, outside_ms, peaks, steps, report)
