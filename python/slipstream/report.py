"""The shape of the library's report: plain dictionaries and lists, as parsed from its JSON."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypedDict

REPORT_FORMAT = 1


class Refusal(TypedDict):
    backend: str
    reason: str


class Node(TypedDict):
    """An operator of the model. `backend` is None if the host runs it; a `folded` one was computed at load time."""

    index: int
    operator: str
    name: str
    inputs: list[int]
    outputs: list[int]
    backend: str | None
    folded: bool
    refusals: list[Refusal]


class Step(TypedDict):
    """One kernel call, which covers `nodes`. `calls` and `seconds` are counted with the option `profile`."""

    backend: str
    kernel: str
    nodes: list[int]
    macs: int
    arithmetic: str
    bytes: int
    calls: int
    seconds: float


class Partition(TypedDict):
    """Nodes that the host handed over together."""

    nodes: list[int]
    plans_built: int
    arena_bytes: int
    steps: list[Step]


class Subgraph(TypedDict):
    index: int
    nodes: list[Node]
    partitions: list[Partition]


class Report(TypedDict):
    format: int
    version: str
    isa: str
    threads: int
    backends: list[str]
    interface: str
    subgraphs: list[Subgraph]
    weights_packed: int


class Peaks(TypedDict):
    """What one core can do; `macs_per_second` is keyed by a step's `arithmetic`."""

    isa: str
    macs_per_second: dict[str, float]
    bytes_per_second: float


def all_nodes(report: Report) -> Iterator[Node]:
    """The nodes of every subgraph."""
    for subgraph in report["subgraphs"]:
        yield from subgraph["nodes"]


def steps_of(subgraph: Subgraph) -> Iterator[Step]:
    """The steps of every partition, in the order in which they run."""
    for partition in subgraph["partitions"]:
        yield from partition["steps"]


def all_steps(report: Report) -> Iterator[Step]:
    """The steps of every subgraph."""
    for subgraph in report["subgraphs"]:
        yield from steps_of(subgraph)


def steps_by_node(subgraph: Subgraph) -> dict[int, list[Step]]:
    """The steps that compute each node: none for a mere change of shape, several for an operator that was lowered."""
    steps: dict[int, list[Step]] = {}
    for step in steps_of(subgraph):
        for index in step["nodes"]:
            steps.setdefault(index, []).append(step)
    return steps
