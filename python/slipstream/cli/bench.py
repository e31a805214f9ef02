"""slipstream bench"""

import itertools
import re
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from slipstream.cli import arguments, terminal
from slipstream.errors import SlipstreamError
from slipstream.text import count, milliseconds, shapes_text
from slipstream.tools.engine import HostError, Job
from slipstream.tools.timing import Comparison, Times, compare_speed


def _thread_counts(text: str) -> list[int]:
    words = re.split(r"[\s,]+", text.strip())
    if not all(word.isdecimal() and 1 <= int(word) <= arguments.MOST_THREADS for word in words):
        raise SlipstreamError(f"--threads {text} is not a list of thread counts; write it as 1 or 1,2,4")
    return list(map(int, words))


def _ratio(row: Comparison) -> terminal.Cell:
    style = "bold green" if row.ratio_low > 1 else "bold red" if row.ratio_high < 1 else "bold"
    return terminal.styled(f"{row.ratio:.2f}x", style)


def _print_one(row: Comparison) -> None:
    def line(name: str, times: Times) -> list[str]:
        startup = [milliseconds(times.startup.ms), f"{times.startup.peak_mb:.1f}"] if times.startup else []
        return [name, milliseconds(times.median_ms), milliseconds(times.p99_ms), *startup]

    terminal.say(f"{row.model}: input {shapes_text(row.shapes)}, {count(row.threads, 'thread')}, {row.isa}")
    headings = ["", ">median ms", ">p99 ms", *([">start-up ms", ">peak MB"] if row.host.startup else [])]
    terminal.table(headings, [line(f"LiteRT ({row.host_kernels})", row.host), line("Slipstream", row.slipstream)])
    terminal.say(
        _ratio(row),
        f" LiteRT's speed (quartiles {row.ratio_low:.2f} to {row.ratio_high:.2f}),",
        f" with {row.delegated_nodes} of {count(row.nodes, 'operator')} delegated",
    )


def _print_many(rows: Sequence[Comparison]) -> None:
    def line(row: Comparison) -> dict[str, terminal.Cell]:
        host, ours = row.host, row.slipstream
        cells: dict[str, terminal.Cell] = {"model": Path(row.model).stem, ">threads": str(row.threads)}
        if any(other.backends != row.backends for other in rows):
            cells["back ends"] = ",".join(row.backends)
        cells |= {
            ">LiteRT ms": milliseconds(host.median_ms),
            ">ours ms": milliseconds(ours.median_ms),
            ">ratio": _ratio(row),
            "?>quartiles": f"{row.ratio_low:.2f}-{row.ratio_high:.2f}",
            "?>delegated": f"{row.delegated_nodes}/{row.nodes}",
            "?>p99 ms": f"{milliseconds(host.p99_ms)} / {milliseconds(ours.p99_ms)}",
        }
        if host.startup and ours.startup:
            cells["?>start-up ms"] = f"{host.startup.ms:.0f} / {ours.startup.ms:.0f}"
            cells["?>peak MB"] = f"{host.startup.peak_mb:.0f} / {ours.startup.peak_mb:.0f}"
        return cells

    lines = list(map(line, rows))
    terminal.table(list(lines[0]), [list(cells.values()) for cells in lines])
    terminal.say("Pairs are LiteRT / Slipstream.")
    for threads, backends in dict.fromkeys((row.threads, tuple(row.backends)) for row in rows):
        ratios = [row.ratio for row in rows if (row.threads, tuple(row.backends)) == (threads, backends)]
        if len(ratios) > 1:
            mean = terminal.styled(f"{statistics.geometric_mean(ratios):.2f}x", "bold")
            terminal.say(
                f"{','.join(backends)}, {count(threads, 'thread')}: geomean ", mean, f", worst {min(ratios):.2f}x"
            )


def bench(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL...", help=".tflite files.", show_default=False)],
    threads: Annotated[str, typer.Option("--threads", "-t", metavar="1,2", help="The thread counts to try.")] = "1",
    backends: Annotated[
        list[str] | None, typer.Option(metavar="CpuAcc,CpuRef", help="A list of back ends to try. Repeatable.")
    ] = None,
    option: arguments.Option = None,
    shape: arguments.Shape = None,
    signature: arguments.Signature = None,
    seconds: arguments.Seconds = 2.0,
    startup: Annotated[bool, typer.Option(help="Measures start-up and memory too, in fresh processes.")] = True,
    min_ratio: Annotated[float, typer.Option(help="Exits with 1 if any ratio is lower.")] = 0.0,
    keep_going: Annotated[bool, typer.Option("--keep-going", help="Skips models that LiteRT cannot run.")] = False,
    as_json: arguments.Json = False,
) -> None:
    """Times models with and without Slipstream, in paired rounds."""
    options = arguments.delegate_options(option)
    if "number-of-threads" in options:
        raise SlipstreamError("number-of-threads would give the engines different thread counts; use --threads")
    choices = [{"backends": names} for names in backends or ()] or [{}]
    jobs = [Job(model, signature, shape or (), number) for model in models for number in _thread_counts(threads)]
    cases = list(itertools.product(jobs, choices))
    rows, errors = [], []
    for position, (job, choice) in enumerate(cases, 1):
        try:
            with terminal.progress(f"{position}/{len(cases)} {Path(job.label).name}") as on_progress:
                rows.append(compare_speed(job, {**options, **choice}, seconds, startup, on_progress))
        except HostError as error:  # One model that cannot run must not cost the results of the others.
            errors.append(str(error))
    errors = list(dict.fromkeys(errors))
    if rows and as_json:
        terminal.print_json(results=rows, errors=errors)
    elif len(rows) > 1:
        _print_many(rows)
    elif rows:
        _print_one(rows[0])
    if errors and not (keep_going and rows):
        raise SlipstreamError("; ".join(errors))
    for message in errors:
        terminal.say(f"Skipped: {message}", stderr=True)
    if any(row.ratio < min_ratio for row in rows):
        terminal.say(f"A ratio is below {min_ratio}.", stderr=True)
        raise typer.Exit(1)
