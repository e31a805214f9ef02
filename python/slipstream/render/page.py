"""A profile as one HTML page that needs no other file."""

import base64
import hashlib
import html
import importlib.resources
import math
from collections.abc import Sequence
from pathlib import Path

from slipstream.render.colours import backend_hue
from slipstream.render.lanes import Wire, wires
from slipstream.report import Node, Subgraph, all_nodes
from slipstream.text import HOST, count, milliseconds, placement, printable, ranges, shapes_text
from slipstream.tools.profiling import Profile, StepTime, by_kernel

# In pixels. The graph runs down columns, as a newspaper's text does.
_ROW, _LANES_WIDTH, _WIDEST_LANE = 14, 30, 5
_FEWEST_ROWS, _MOST_ROWS, _COLUMNS = 12, 64, 10
_BARS = 8
_LONGEST_NAME = 36


def _text(value: object) -> str:
    return html.escape(printable(str(value)))


def _asset(name: str) -> str:
    return importlib.resources.files(__package__).joinpath(name).read_text("utf-8")


def _end_of(name: str) -> str:
    """The converter joins the names of merged layers with ";", and a model's paths differ only at their ends."""
    first = name.partition(";")[0]
    return first if len(first) <= _LONGEST_NAME else "…" + first[-_LONGEST_NAME:]


def _anchor(subgraph: int, node: int) -> str:
    return f"node-{subgraph}-{node}"


def _bar(label: str, target: str, hue: int, length: float, figures: Sequence[str]) -> str:
    name = f'<a href="#{target}">{_text(label)}</a>' if target else _text(label)
    cells = "".join(f'<td class="number">{figure}</td>' for figure in figures)
    bar = f'<div class="bar" style="--hue:{hue};width:{length:.1%}"></div>'
    return f'<tr><td class="label" title="{_text(label)}">{name}</td><td class="track">{bar}</td>{cells}</tr>'


def _chart(title: str, bars: Sequence[tuple[str, str, str, float, float, float | None]]) -> str:
    """Each bar is a label, an anchor, a back end, a time, its share of the whole and its share of peak."""
    slowest = sorted(bars, key=lambda bar: -bar[3])[:_BARS]
    rows = (
        _bar(
            label,
            target,
            backend_hue(backend),
            ms / (slowest[0][3] or 1),
            [milliseconds(ms), f"{share:.1%}", "" if peak is None else f"{peak:.0%}"],
        )
        for label, target, backend, ms, share, peak in slowest
    )
    head = f'<tr><th colspan="2"><h2>{title}</h2></th><th>ms</th><th>time</th><th>of peak</th></tr>'
    return f'<table class="chart">{head}{"".join(rows)}</table>'


def _charts(profile: Profile) -> str:
    backends = {step.kernel: step.backend for step in profile.steps}
    kernels = [(k.name, "", backends[k.name], k.ms, k.share_of_time, k.share_of_peak) for k in by_kernel(profile.steps)]
    outside = ("host and overhead", "", HOST, profile.outside_ms, profile.outside_ms / profile.total_ms, None)
    steps = [
        (
            f"{ranges(step.nodes)} {_end_of(step.name) or step.title}",
            _anchor(step.subgraph, step.nodes[0]) if step.nodes else "",
            step.backend,
            step.ms,
            step.share_of_time,
            step.share_of_peak,
        )
        for step in profile.steps
    ]
    return f'<div class="charts">{_chart("Time by kernel", [*kernels, outside])}{_chart("Slowest steps", steps)}</div>'


def _timeline(profile: Profile) -> str:
    """The steps in order: width is time and height is share of peak, so the empty area is what could be gained."""
    bars = (
        f'<a href="#{_anchor(step.subgraph, step.nodes[0]) if step.nodes else ""}" '
        f'title="{_text(step.title)}: {milliseconds(step.ms)} ms, {step.share_of_peak:.0%} of peak" '
        f'style="--hue:{backend_hue(step.backend)};width:{step.share_of_time:.3%};'
        f'height:{min(step.share_of_peak, 1):.1%}"></a>'
        for step in profile.steps
    )
    caption = "<span>width is time, height is share of peak</span>"
    return f'<h2>One inference {caption}</h2><div class="timeline">{"".join(bars)}</div>'


def _details(node: Node, steps: Sequence[StepTime]) -> str:
    lines = [f"{node['index']} {node['operator']} on {node['backend'] or 'the host'}", node["name"]]
    for step in steps:
        fused = f", nodes {ranges(step.nodes)} fused" if len(step.nodes) > 1 else ""
        lines.append(f"{step.kernel}{fused} {step.shapes}".strip())
        lines.append(
            f"{milliseconds(step.ms)} ms, {step.share_of_time:.1%} of the time, "
            f"{step.share_of_peak:.0%} of peak {step.limit}"
        )
    lines += [f"Refused by {refusal['backend']}: {refusal['reason']}" for refusal in node["refusals"]]
    return "&#10;".join(map(_text, lines))


def _edges(all_wires: Sequence[Wire], first: int, rows: int) -> str:
    """The wires that pass through the rows of one column. Those that come from or go to another run off its edge."""
    passing = [wire for wire in all_wires if wire.source < first + rows and wire.readers[-1] >= first]
    spacing = min(_WIDEST_LANE, (_LANES_WIDTH - 6) / max((wire.lane for wire in passing if wire.lane), default=1))
    paths = []
    for wire in passing:
        x = _LANES_WIDTH - 4 - wire.lane * spacing
        top, *taps = ((row - first + 0.5) * _ROW for row in (wire.source, *wire.readers))
        path = f"M{_LANES_WIDTH} {top + 2:g}L{x:.1f} {top + 5:g}V{taps[-1] - 5:g}"
        path += "".join(f"M{x:.1f} {y - 5:g}L{_LANES_WIDTH} {y - 2:g}" for y in taps if 0 < y < rows * _ROW)
        paths.append(f'<path data-rows="{" ".join(map(str, (wire.source, *wire.readers)))}" d="{path}"/>')
    return f'<svg width="{_LANES_WIDTH}" height="{rows * _ROW}" aria-hidden="true">{"".join(paths)}</svg>'


def _graph(subgraph: Subgraph, profile: Profile) -> str:
    nodes = [node for node in subgraph["nodes"] if not node["folded"]]
    steps: dict[int, list[StepTime]] = {node["index"]: [] for node in nodes}
    for step in profile.steps:
        for index in step.nodes if step.subgraph == subgraph["index"] else ():
            steps[index].append(step)
    slowest = max((step.ms for step in profile.steps), default=0) or 1

    def box(row: int) -> str:
        node, own = nodes[row], steps[nodes[row]["index"]]
        heat = min(sum(step.ms for step in own) / slowest, 1) ** 0.5
        joined = row > 0 and any(nodes[row - 1]["index"] in step.nodes for step in own)
        anchor = _anchor(subgraph["index"], node["index"])
        return (
            f'<a id="{anchor}" href="#{anchor}" data-row="{row}" title="{_details(node, own)}" '
            f'class="node{" joined" * joined}{" hot" * (heat > 0.6)}{" unmeasured" * (not node["backend"])}" '
            f'style="--hue:{backend_hue(node["backend"] or HOST)};--heat:{heat:.2f}">{_text(node["operator"])}</a>'
        )

    all_wires = wires(nodes)
    rows = min(max(math.ceil(len(nodes) / _COLUMNS), _FEWEST_ROWS), _MOST_ROWS)
    columns = []
    for first in range(0, len(nodes), rows):
        span = range(first, min(first + rows, len(nodes)))
        boxes = "".join(map(box, span))
        columns.append(f'<div class="column">{_edges(all_wires, first, len(span))}<div>{boxes}</div></div>')
    title = f"<h3>Subgraph {subgraph['index']}</h3>" if len(profile.report["subgraphs"]) > 1 else ""
    return f'{title}<div class="graph">{"".join(columns)}</div>'


def _legend(profile: Profile) -> str:
    backends = dict.fromkeys(node["backend"] or HOST for node in all_nodes(profile.report))
    keys = "".join(f'<span class="key" style="--hue:{backend_hue(name)}">{_text(name)}</span>' for name in backends)
    return f"<h2>Graph {keys}<span>darker is slower; joined boxes are fused; click a node for details</span></h2>"


def page(profile: Profile) -> str:
    report, script = profile.report, _asset("page.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    name = _text(Path(profile.model).name)
    facts = (
        f"{placement(report)} · {count(len(profile.steps), 'step')} · input {shapes_text(profile.shapes)} · "
        f"{count(report['threads'], 'thread')} · {report['isa']} · mean of {count(profile.runs, 'run')}"
    )
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="Slipstream {_text(report["version"])}">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'">
<title>{name}: Slipstream profile</title>
<style>{_asset("page.css")}</style>
</head>
<body>
<h1>{name} <b>{milliseconds(profile.total_ms)} ms</b></h1>
<p>{_text(facts)}</p>
{_charts(profile)}
{_timeline(profile)}
{_legend(profile)}
{"".join(_graph(subgraph, profile) for subgraph in report["subgraphs"])}
<aside id="details" aria-live="polite" hidden></aside>
<script>{script}</script>
</body>
</html>
"""
