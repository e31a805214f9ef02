"""slipstream explain"""

from pathlib import Path
from typing import Annotated

import typer

from slipstream.cli import arguments, terminal
from slipstream.render.dot import graphviz
from slipstream.report import Report, Subgraph, steps_by_node
from slipstream.text import HOST, count, placement, ranges, shapes_text
from slipstream.tools.engine import Job, default_engine
from slipstream.tools.samples import sample_inputs


def _print_nodes(subgraph: Subgraph, with_folded: bool) -> None:
    steps = steps_by_node(subgraph)
    folded = {node["index"] for node in subgraph["nodes"] if node["folded"]}
    rows: list[list[terminal.Cell]] = []
    for node in subgraph["nodes"]:
        if node["folded"] and not with_folded:
            continue
        own = [] if node["folded"] else steps.get(node["index"], [])
        kernels = ", ".join(dict.fromkeys(step["kernel"] for step in own))
        if not kernels and node["backend"]:
            kernels = "(folded at load time)" if node["folded"] else "(no step)"
        fused = {index for step in own for index in step["nodes"]} - folded
        backend = terminal.styled(node["backend"] or HOST, "yellow" if node["refusals"] or not node["backend"] else "")
        fusion = ranges(fused) if len(fused) > 1 else ""
        rows.append([str(node["index"]), node["operator"], backend, kernels, fusion, node["name"]])
    terminal.table([">node", "operator", "back end", "kernel", "fused", "?<name"], rows)


def _print_refusals(report: Report) -> None:
    """Nodes that were refused alike are listed together."""
    groups: dict[tuple[int, str, str, tuple[tuple[str, str], ...]], list[int]] = {}
    for subgraph in report["subgraphs"]:
        for node in subgraph["nodes"]:
            if reasons := tuple((refusal["backend"], refusal["reason"]) for refusal in node["refusals"]):
                place = node["backend"] or f"the {HOST}"
                groups.setdefault((subgraph["index"], node["operator"], place, reasons), []).append(node["index"])
    for (index, operator, place, reasons), nodes in groups.items():
        where = f"node {ranges(nodes)}" + (f" of subgraph {index}" if len(report["subgraphs"]) > 1 else "")
        terminal.say()
        terminal.say(terminal.styled(operator, "bold"), f" ({where}) runs on {place}:")
        for backend, reason in reasons:
            terminal.say(f"  {backend}: {reason}")


def explain(
    model: arguments.Model,
    option: arguments.Option = None,
    threads: arguments.Threads = 1,
    shape: arguments.Shape = None,
    signature: arguments.Signature = None,
    folded: Annotated[bool, typer.Option("--folded", help="Lists the nodes computed at load time too.")] = False,
    dot: Annotated[Path | None, typer.Option(metavar="FILE", help="Writes the graph for Graphviz.")] = None,
    as_json: arguments.Json = False,
) -> None:
    """Shows what runs where, what is fused, and why a node was refused."""
    with terminal.progress(model.name):
        engine = default_engine(Job(model, signature, shape or (), threads), arguments.delegate_options(option))
        engine.run(sample_inputs(engine.inputs))  # Plans that depend on data exist only after a run.
    report, shapes = engine.report(), [port.shape for port in engine.inputs]
    if dot:
        dot.write_text(graphviz(report), "utf-8")
    if as_json:
        terminal.print_json(model=str(model), shapes=shapes, report=report)
        return
    for subgraph in report["subgraphs"]:
        if len(report["subgraphs"]) > 1:
            terminal.say(terminal.styled(f"Subgraph {subgraph['index']}", "bold underline"))
        _print_nodes(subgraph, folded)
    _print_refusals(report)
    partitions = [partition for subgraph in report["subgraphs"] for partition in subgraph["partitions"]]
    steps = count(sum(len(partition["steps"]) for partition in partitions), "step")
    terminal.say()
    terminal.say(f"{placement(report)}, as {steps} in {count(len(partitions), 'partition')}")
    terminal.say(f"Input {shapes_text(shapes)}, {count(report['threads'], 'thread')}, {report['isa']}")
