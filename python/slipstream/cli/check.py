"""slipstream check"""

import collections
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from slipstream.cli import arguments, terminal
from slipstream.errors import SlipstreamError
from slipstream.text import count, ranges
from slipstream.tools.checking import BlockResult, Checker, CheckResult
from slipstream.tools.engine import OPTIMISED, Engine, Job
from slipstream.tools.files import group_files, read_inputs

_STYLES = {"agrees": "green", "differs": "bold red"}


def _subject(block: BlockResult) -> str:
    kind = "node" if len(block.nodes) == 1 else "the fusion of nodes"
    return f"{kind} {ranges(block.nodes)}, {' + '.join(block.operators)} ({block.name})"


def _print_blocks(blocks: list[BlockResult]) -> None:
    rows: list[list[terminal.Cell]] = [
        [
            ranges(block.nodes),
            " + ".join(block.operators),
            terminal.styled(block.verdict, _STYLES.get(block.verdict, "yellow")),
            *(("", "") if block.verdict == "not checked" else (f"{block.error:.3g}", f"{block.allowed:.3g}")),
            block.name,
        ]
        for block in blocks
    ]
    terminal.table(["nodes", "operators", "verdict", ">error", ">allowed", "?<name"], rows)
    terminal.say()


def _print_result(result: CheckResult, everything: bool) -> None:
    if shown := [block for block in result.blocks if everything or block.verdict == "differs"]:
        _print_blocks(shown)
    rows: list[list[terminal.Cell]] = [
        [
            output.name,
            terminal.styled(verdict := "agrees" if output.agrees else "differs", _STYLES[verdict]),
            *(f"{value:.2g}" for value in (output.distance, output.allowed, output.host_spread)),
        ]
        for output in result.outputs
    ]
    terminal.table(["output of the whole model", "verdict", ">distance", ">allowed", "?>among hosts"], rows)
    terminal.say()
    remarks: dict[str, list[int]] = collections.defaultdict(list)
    for block in result.blocks:
        if block.verdict not in _STYLES:
            remarks[f"{block.verdict}: {block.note}"] += block.nodes
    for remark, nodes in remarks.items():
        terminal.say(f"Node {ranges(set(nodes))}: {remark}.")
    if result.host_nodes:
        terminal.say(f"The host runs {count(result.host_nodes, 'operator')}; `slipstream explain` says why.")
    if first := result.first_difference:
        error = f"{first.error:.3g} {first.unit}".strip()
        amount = first.note or f"{error} away from {first.against}, with {first.allowed:.3g} allowed"
        terminal.say(terminal.styled("First difference: ", "bold red"), f"{_subject(first)}: {amount}.")
        if first.kernels:
            terminal.say(f"Kernel: {', '.join(first.kernels)}")
    elif not result.agrees:
        terminal.say(terminal.styled("The whole model differs", "bold red"), ", though no operator does on its own.")
    elif result.delegated_nodes == 0:
        terminal.say(terminal.styled("Nothing was delegated", "bold yellow"), ", so there was nothing to compare.")
    else:
        agreeing = [len(block.nodes) > 1 for block in result.blocks if block.verdict == "agrees"]
        checked = f"{count(agreeing.count(False), 'operator')}, {count(agreeing.count(True), 'fused step')}"
        terminal.say(terminal.styled("Same answers: ", "bold green"), f"{checked} and the whole model agree.")


def _save(checker: Checker, block: BlockResult, path: Path) -> list[Path]:
    piece, inputs = checker.cut(block.nodes)
    path.write_bytes(piece.content)
    np.savez_compressed(path.with_suffix(".npz"), *inputs)
    return [path, path.with_suffix(".npz")]


def check(
    model: arguments.Model,
    inputs: Annotated[
        list[Path] | None, typer.Argument(metavar="[INPUT...]", help="Files as for `run`; else seeded random values.")
    ] = None,
    option: arguments.Option = None,
    threads: arguments.Threads = 1,
    shape: arguments.Shape = None,
    signature: arguments.Signature = None,
    save: Annotated[
        Path | None,
        typer.Option(metavar="FILE.tflite", help="Writes what differs first as a model, with its inputs in FILE.npz."),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Lists the operators that agree too.")] = False,
    pixels: arguments.Pixels = None,
    sample_rate: arguments.SampleRate = 16000,
    as_json: arguments.Json = False,
) -> None:
    """Names the first operator that differs from LiteRT's reference."""
    job, options = Job(model, signature, shape or (), threads), arguments.delegate_options(option)
    if save:
        save = save if save.suffix == ".tflite" else Path(f"{save}.tflite")
        if {save.resolve(), save.with_suffix(".npz").resolve()} & {path.resolve() for path in [model, *(inputs or ())]}:
            raise SlipstreamError(f"--save {save} would overwrite the model or its input; choose another name")
    values = None
    with terminal.progress(model.name) as on_progress:
        if inputs:
            ports = Engine(job, OPTIMISED).inputs
            if len(group_files(inputs, ports)) > 1:
                raise SlipstreamError(f"check takes the inputs of one run: {count(len(ports), 'file')}, or one .npz")
            values = read_inputs(inputs, ports, pixels, sample_rate, keep_shape=bool(shape))
        on_progress("running the reference", 0)
        checker = Checker(job, options, values)
        result = checker.check(on_progress)
    first = result.first_difference
    saved = _save(checker, first, save) if save and first else []
    if as_json:
        terminal.print_json(agrees=result.agrees, first_difference=first, saved=list(map(str, saved)), **vars(result))
    else:
        _print_result(result, everything)
        if saved:
            terminal.say(f"Wrote {saved[0]} and {saved[1]}; give both to `slipstream check` to see it again.")
        elif first:
            terminal.say("--save FILE.tflite writes it as a small model, for a bug report.")
    if not result.agrees:
        raise typer.Exit(1)
