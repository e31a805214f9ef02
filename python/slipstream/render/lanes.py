"""Lays a graph out as a version history is drawn: one node a row, in execution order, with its edges in lanes."""

from collections.abc import Sequence
from dataclasses import dataclass

from slipstream.report import Node


@dataclass
class Wire:
    """Carries one node's results down a lane, from its row to the rows that read them."""

    source: int
    readers: list[int]
    lane: int


def wires(nodes: Sequence[Node]) -> list[Wire]:
    """Rows are positions in `nodes`. Each wire takes the lowest lane that is free."""
    row_of = {tensor: row for row, node in enumerate(nodes) for tensor in node["outputs"]}
    readers: dict[int, list[int]] = {}
    for row, node in enumerate(nodes):
        for source in dict.fromkeys(row_of[tensor] for tensor in node["inputs"] if tensor in row_of):
            readers.setdefault(source, []).append(row)
    busy_until: list[int] = []
    result = []
    for source in sorted(readers):
        if readers[source] == [source + 1]:
            result.append(Wire(source, readers[source], 0))  # Lane 0 joins neighbours, so it is always free.
            continue
        lane = next((lane for lane, end in enumerate(busy_until) if end <= source), len(busy_until))
        busy_until[lane : lane + 1] = [readers[source][-1]]
        result.append(Wire(source, readers[source], lane + 1))
    return result
