"""Phrases and numbers that every output writes alike."""

import collections
from collections.abc import Iterable, Sequence

from slipstream.report import Report, all_nodes

HOST = "host"


def printable(text: str) -> str:
    """Spells out control characters, so that a name can neither steer a terminal nor break a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def milliseconds(ms: float) -> str:
    return f"{ms:.{1 if ms >= 100 else 2 if ms >= 1 else 3 if ms >= 0.01 else 4}f}"


def shapes_text(all_shapes: Iterable[Sequence[int]]) -> str:
    return ", ".join(map(shape_text, all_shapes))


def shape_text(extents: Sequence[int]) -> str:
    return "x".join("?" if extent < 0 else str(extent) for extent in extents) or "scalar"


def ranges(indices: Iterable[int]) -> str:
    """Runs of consecutive numbers, as in "3-5,9"."""
    runs: list[list[int]] = []
    for index in sorted(indices):
        if runs and index == runs[-1][1] + 1:
            runs[-1][1] = index
        else:
            runs.append([index, index])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)


def placement(report: Report) -> str:
    """As in "64 of 65 operators delegated (62 on CpuAcc, 2 on CpuRef)"."""
    nodes = list(all_nodes(report))
    places = collections.Counter("folded" if n["folded"] else f"on {n['backend']}" for n in nodes if n["backend"])
    details = ", ".join(f"{number} {place}" for place, number in places.most_common())
    return f"{sum(places.values())} of {count(len(nodes), 'operator')} delegated" + (f" ({details})" if details else "")
