"""slipstream profile"""

from pathlib import Path
from typing import Annotated

import typer

from slipstream.cli import arguments, terminal
from slipstream.render.page import page
from slipstream.render.trace import trace
from slipstream.text import count, milliseconds, placement, ranges, shapes_text
from slipstream.tools.engine import Job
from slipstream.tools.profiling import Profile, by_kernel, profile_model


def _print_steps(result: Profile, top: int | None) -> None:
    steps = result.steps if top is None else sorted(result.steps, key=lambda step: -step.ms)[:top]
    several = len({step.subgraph for step in result.steps}) > 1
    rows = [
        [
            (f"{step.subgraph}:" if several else "") + ranges(step.nodes),
            milliseconds(step.ms),
            f"{step.share_of_time:.1%}",
            f"{step.share_of_peak:.0%} {'mem' if step.limit == 'memory' else 'mac'}",
            step.kernel if step.backend == result.report["backends"][0] else f"{step.backend} {step.kernel}",
            step.name,
            step.title,
            step.shapes,
        ]
        for step in steps
    ]
    terminal.table(["nodes", ">ms", ">time", ">of peak", "kernel", "<name", "?operators", "?shapes"], rows)


def _print_summary(result: Profile) -> None:
    rows = [
        [
            kernel.name,
            str(kernel.steps),
            milliseconds(kernel.ms),
            f"{kernel.share_of_time:.1%}",
            f"{kernel.share_of_peak:.0%}",
        ]
        for kernel in by_kernel(result.steps)
    ]
    outside = [milliseconds(result.outside_ms), f"{result.outside_ms / result.total_ms:.1%}"]
    terminal.table(["kernel", ">steps", ">ms", ">time", ">of peak"], [*rows, ["(host and overhead)", "", *outside, ""]])
    report = result.report
    terminal.say()
    terminal.say(
        terminal.styled(f"{milliseconds(result.total_ms)} ms", "bold"),
        f", the mean of {count(result.runs, 'run')}; input {shapes_text(result.shapes)},",
        f" {count(report['threads'], 'thread')}, {report['isa']}",
    )
    terminal.say(placement(report))


def profile(
    model: arguments.Model,
    option: arguments.Option = None,
    threads: arguments.Threads = 1,
    shape: arguments.Shape = None,
    signature: arguments.Signature = None,
    seconds: arguments.Seconds = 1.0,
    top: Annotated[int | None, typer.Option(min=0, metavar="N", help="Lists only the N slowest steps.")] = None,
    trace_file: Annotated[Path | None, typer.Option("--trace", metavar="FILE", help="Writes a Perfetto trace.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Writes a page with the graph and charts.")] = None,
    as_json: arguments.Json = False,
) -> None:
    """Measures each step's time and its share of the machine's peak."""
    job = Job(model, signature, shape or (), threads)
    with terminal.progress(model.name) as on_progress:
        result = profile_model(job, arguments.delegate_options(option), seconds, on_progress)
    if trace_file:
        trace_file.write_text(trace(result), "utf-8")
    if html:
        html.write_text(page(result), "utf-8")
    if as_json:
        terminal.print_json(**vars(result))
        return
    _print_steps(result, top)
    terminal.say()
    _print_summary(result)
    for written in filter(None, (trace_file, html)):
        terminal.say(f"Wrote {written}")
