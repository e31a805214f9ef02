"""slipstream run"""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from slipstream.cli import arguments, terminal
from slipstream.errors import SlipstreamError
from slipstream.text import placement, shape_text
from slipstream.tools import Array
from slipstream.tools.engine import Job, Port, default_engine
from slipstream.tools.files import group_files, read_inputs
from slipstream.tools.labels import read_labels, top_labels

_MOST_VALUES_SHOWN = 8


def _summary(port: Port, values: Array) -> str:
    if values.dtype.kind not in "biuf":
        return " ".join(map(str, values.ravel()[:_MOST_VALUES_SHOWN]))
    real = port.real(values).astype(np.float64)
    if real.size <= _MOST_VALUES_SHOWN:
        return " ".join(f"{value:.6g}" for value in real.ravel())
    with np.errstate(invalid="ignore"):
        return f"min {real.min():.6g}, mean {real.mean():.6g}, max {real.max():.6g} at {real.argmax()}"


def _write_outputs(path: Path, ports: Sequence[Port], outputs: Sequence[Array]) -> None:
    if path.suffix == ".npy":
        np.save(path, outputs[0])
        return
    names = [port.name for port in ports]
    # Unpacking the archive must not follow a name out of its folder.
    usable = len(set(names)) == len(names) and all(
        n.isprintable() and n[:1] not in "/" and ".." not in n for n in names
    )
    with zipfile.ZipFile(path, "w") as archive:
        for position, values in enumerate(outputs):
            with archive.open(f"{names[position] if usable else f'arr_{position}'}.npy", "w", force_zip64=True) as file:
                np.save(file, values)


def _output_paths(output: Path | None, runs: int, outputs: int) -> list[Path | None]:
    if output is None:
        return [None] * runs
    if output.suffix not in (".npy", ".npz") or (output.suffix == ".npy" and outputs != 1):
        raise SlipstreamError(f"--output {output} cannot hold the model's {outputs} output(s); name a .npz file")
    return [output if runs == 1 else output.with_stem(f"{output.stem}-{run + 1}") for run in range(runs)]


def _print_run(run: dict[str, Any]) -> None:
    terminal.say(terminal.styled(" ".join(run["inputs"]), "bold"))
    if "top" in run:
        rows = [[f"{entry.score:.4f}", str(entry.index), entry.label] for entry in run["top"]]
        terminal.table([">score", ">class", "label"], rows)
    else:
        rows = [[o["name"], f"{o['dtype']} {shape_text(o['shape'])}", o["summary"]] for o in run["outputs"]]
        terminal.table(["output", "type", "values"], rows)
    if "written" in run:
        terminal.say(f"Wrote {run['written']}")


def run(
    model: arguments.Model,
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", help="Images, WAV or .npy files, one for each input; or .npz files."),
    ],
    labels: Annotated[Path | None, typer.Option(metavar="FILE", help="Prints the top classes by these names.")] = None,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="How many classes to print.")] = 5,
    output: Annotated[Path | None, typer.Option(metavar="FILE.npz", help="Writes the outputs as they are.")] = None,
    pixels: arguments.Pixels = None,
    sample_rate: arguments.SampleRate = 16000,
    host_only: Annotated[bool, typer.Option("--host-only", help="Runs without Slipstream, to compare.")] = False,
    option: arguments.Option = None,
    threads: arguments.Threads = 1,
    shape: arguments.Shape = None,
    signature: arguments.Signature = None,
    as_json: arguments.Json = False,
) -> None:
    """Runs a model on images, sounds or arrays."""
    job, options = Job(model, signature, shape or (), threads), arguments.delegate_options(option)
    engine = default_engine(job, None if host_only else options)
    names, ports = read_labels(labels) if labels else None, engine.inputs
    groups = group_files(inputs, ports)
    runs: list[dict[str, Any]] = []
    with terminal.progress(model.name) as on_progress:
        for paths, destination in zip(groups, _output_paths(output, len(groups), len(engine.outputs)), strict=True):
            on_progress(paths[0].name, len(runs) / len(groups))
            if runs:  # A model with state must not remember the previous file.
                engine = default_engine(job, None if host_only else options)
            results = engine.run(read_inputs(paths, ports, pixels, sample_rate, keep_shape=bool(shape)))
            pairs = list(zip(engine.outputs, results, strict=True))
            described = [
                {"name": p.name, "dtype": p.dtype.name, "shape": v.shape, "summary": _summary(p, v)} for p, v in pairs
            ]
            runs.append({"inputs": list(map(str, paths)), "outputs": described})
            if names is not None:
                runs[-1]["top"] = top_labels([port.real(values) for port, values in pairs], names, top)
            if destination:
                _write_outputs(destination, engine.outputs, results)
                runs[-1]["written"] = str(destination)
    where = "LiteRT alone" if host_only else placement(engine.report())
    if as_json:
        terminal.print_json(model=str(model), placement=where, runs=runs)
        return
    for each in runs:
        _print_run(each)
    terminal.say(terminal.styled(where, "dim"))
