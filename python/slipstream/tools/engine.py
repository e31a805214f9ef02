"""One model in one interpreter, at one entry point, with or without Slipstream."""

import contextlib
import functools
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from slipstream.delegate import Delegate
from slipstream.errors import SlipstreamError
from slipstream.hosts import litert
from slipstream.modelfile.sniffing import require_model
from slipstream.report import Report
from slipstream.text import shape_text
from slipstream.tools import Array

# The host's three sets of kernels, as it names them.
XNNPACK, OPTIMISED, REFERENCE = "AUTO", "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "BUILTIN_REF"
FREE_EXTENT = 32  # Given to an axis of unknown size, other than the batch, unless the user gives a shape.

Options = Mapping[str, object]


class HostError(SlipstreamError):
    """The interpreter refused to load, prepare or run the model."""


@dataclass(frozen=True)
class Job:
    """What to run. Each of `shapes` is as `--shape` takes it: "1,128" for the next input, or "name=1,128"."""

    model: Path | bytes
    signature: str | None = None
    shapes: Sequence[str] = ()
    threads: int = 1

    def __post_init__(self) -> None:
        if isinstance(self.model, Path):
            require_model(self.model)

    @property
    def label(self) -> str:
        return str(self.model) if isinstance(self.model, Path) else "the model"


@dataclass(frozen=True)
class Port:
    """An input or output. `signature` has -1 for each axis that may be resized; `scale` is 0 unless it is quantised."""

    name: str
    index: int
    shape: tuple[int, ...]
    signature: tuple[int, ...]
    dtype: np.dtype[Any]
    scale: float
    zero_point: int

    def admits(self, shape: Sequence[int]) -> bool:
        return len(shape) == len(self.shape) and all(n in (-1, m) for n, m in zip(self.signature, shape, strict=True))

    def real(self, values: Array) -> Array:
        """The numbers that stored values stand for."""
        return (values.astype(np.float32) - self.zero_point) * np.float32(self.scale) if self.scale else values

    def stored(self, real: Array) -> Array:
        if self.dtype.kind not in "iu":
            return real.astype(self.dtype)
        limits = np.iinfo(self.dtype)
        steps = np.rint(real / (self.scale or 1) + self.zero_point)
        return np.asarray(steps.clip(limits.min, limits.max), self.dtype)


def _parse_shape(text: str) -> tuple[int, ...]:
    extents = re.split(r"[\s,x]+", text.strip().strip("[](), ").lower())
    if not all(extent.isdecimal() and int(extent) < 2**31 for extent in extents):
        raise SlipstreamError(f"--shape {text} is not a shape; write it as 1,224,224,3 or NAME=1,224,224,3")
    return tuple(map(int, extents))


def find_port(ports: Sequence[Port], name: str) -> Port:
    for port in ports:
        if port.name == name:
            return port
    raise SlipstreamError(f"the model has no input {name}; its inputs are: {', '.join(p.name for p in ports)}")


@contextlib.contextmanager
def _without_host_log() -> Iterator[None]:
    """Drops the lines that the host prints: its notices are noise, and its errors come again in its exceptions."""
    sys.stderr.flush()
    with tempfile.TemporaryFile() as captured:
        original = os.dup(2)
        os.dup2(captured.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)
            captured.seek(0)
            os.write(2, b"".join(line for line in captured if b"slipstream" in line.lower()))


class Engine:
    """Ready to run once constructed. With `options`, Slipstream takes what it can and `kernels` get the rest."""

    def __init__(self, job: Job, kernels: str, options: Options | None = None, keep_all_tensors: bool = False) -> None:
        self.job, self.kernels = job, kernels
        self.delegate = None if options is None else Delegate(options)
        self.resized = False
        source = {"model_path": str(job.model)} if isinstance(job.model, Path) else {"model_content": job.model}
        with self._host_call("load"), _without_host_log():
            self._interpreter = litert().Interpreter(
                **source,
                experimental_delegates=[self.delegate] if self.delegate else None,
                num_threads=job.threads,
                experimental_op_resolver_type=litert().OpResolverType[kernels],
                experimental_preserve_all_tensors=keep_all_tensors,
            )
            # The wrapper below the public class serves every signature alike, and adds no checks to a timed call.
            self._native = self._interpreter._interpreter
            self.subgraph, self._input_indices, self._output_indices = self._entry_point()
        self.invoke = functools.partial(self._native.Invoke, self.subgraph)
        self._resize(self._initial_shapes())

    @property
    def inputs(self) -> list[Port]:
        return [self._port(name, index) for name, index in self._input_indices]

    @property
    def outputs(self) -> list[Port]:
        return [self._port(name, index) for name, index in self._output_indices]

    def feed(self, values: Sequence[Array]) -> None:
        """Sets the inputs, resizing those whose shape differs."""
        pairs = list(zip(self.inputs, values, strict=True))
        if changed := {port.index: value.shape for port, value in pairs if port.shape != value.shape}:
            self._resize(changed)
        with self._host_call("feed"):
            for port, value in pairs:
                if value.size:
                    self._native.SetTensor(port.index, value, self.subgraph)

    def run(self, values: Sequence[Array]) -> list[Array]:
        self.feed(values)
        with self._host_call("run"):
            self.invoke()
            return [self.tensor(index) for _, index in self._output_indices]

    def tensor(self, index: int) -> Array:
        shape = self.tensor_shape(index)
        if 0 in shape:  # The host refuses to read a tensor that has no memory.
            return np.empty(shape, self._native.TensorType(index, self.subgraph))
        return np.asarray(self._native.GetTensor(index, self.subgraph))

    def tensor_shape(self, index: int, subgraph: int | None = None) -> tuple[int, ...]:
        return tuple(map(int, self._native.TensorSize(index, self.subgraph if subgraph is None else subgraph)))

    def report(self) -> Report:
        assert self.delegate is not None
        return self.delegate.report()

    @contextlib.contextmanager
    def _host_call(self, verb: str) -> Iterator[None]:
        try:
            yield
        except SlipstreamError:
            raise
        except (RuntimeError, ValueError, MemoryError) as error:
            cause = " ".join(str(error).split())
            if re.search("valid flatbuffer|identifier|at least 7 bytes", cause, re.IGNORECASE):
                raise HostError(f"{self.job.label} is truncated or damaged; download or export it again") from None
            if missing := re.search(r"(?:unresolved custom op|Select TensorFlow op).*Node number \d+ \((.*)\)", cause):
                advice = "convert the model with builtin operators only"
                raise HostError(
                    f"LiteRT has no kernel for {missing[1]}, which {self.job.label} uses; {advice}"
                ) from None
            advice = "it may need a newer host" if verb == "load" else "check the inputs and their shapes (--shape)"
            raise HostError(f"LiteRT cannot {verb} {self.job.label}; {advice}: {cause}") from None

    def _entry_point(self) -> tuple[int, list[tuple[str, int]], list[tuple[str, int]]]:
        if self.job.signature is None:
            inputs, outputs = (
                [(self._native.TensorName(int(index), 0), int(index)) for index in indices]
                for indices in (self._native.InputIndices(), self._native.OutputIndices())
            )
            return 0, inputs, outputs
        signatures = self._native.GetSignatureDefs()
        if self.job.signature not in signatures:
            known = f"choose from: {', '.join(signatures)}" if signatures else "it has none, so omit --signature"
            raise SlipstreamError(f"{self.job.label} has no signature {self.job.signature}; {known}")
        chosen = signatures[self.job.signature]
        subgraph = self._native.GetSubgraphIndexFromSignature(self.job.signature)
        return subgraph, list(chosen["inputs"].items()), list(chosen["outputs"].items())

    def _port(self, name: str, index: int) -> Port:
        shape = self.tensor_shape(index)
        declared = tuple(map(int, self._native.TensorSizeSignature(index, self.subgraph)))
        free = declared if len(declared) == len(shape) else shape
        signature = tuple(-1 if mark < 0 else extent for mark, extent in zip(free, shape, strict=True))
        scale, zero_point = self._native.TensorQuantization(index, self.subgraph)
        dtype = np.dtype(self._native.TensorType(index, self.subgraph))
        return Port(name, index, shape, signature, dtype, scale if dtype.kind in "iu" else 0.0, zero_point)

    def _initial_shapes(self) -> dict[int, tuple[int, ...]]:
        with self._host_call("load"):
            ports = self.inputs
        shapes = {
            port.index: tuple(
                FREE_EXTENT if axis > 0 and mark < 0 and extent <= 1 else extent
                for axis, (mark, extent) in enumerate(zip(port.signature, port.shape, strict=True))
            )
            for port in ports
        }
        if len(self.job.shapes) > len(ports):
            raise SlipstreamError(f"{len(self.job.shapes)} shapes were given, but the model has {len(ports)} input(s)")
        for position, text in enumerate(self.job.shapes):
            name, named, extents = text.rpartition("=")
            port, shape = find_port(ports, name) if named else ports[position], _parse_shape(extents)
            if port.shape and len(shape) != len(port.shape):
                wanted = f"{len(port.shape)} axes ({shape_text(port.signature)})"
                raise SlipstreamError(f"--shape {text} has {len(shape)} axes, but input {port.name} has {wanted}")
            shapes[port.index] = shape
        return {port.index: shapes[port.index] for port in ports if shapes[port.index] != port.shape}

    def _resize(self, shapes: Mapping[int, Sequence[int]]) -> None:
        self.resized |= bool(shapes)
        with self._host_call("prepare"), _without_host_log():
            for index, shape in shapes.items():
                self._native.ResizeInputTensor(index, np.array(shape, np.int32), False, self.subgraph)
            self._native.AllocateTensors(self.subgraph)


def default_engine(job: Job, options: Options | None) -> Engine:
    """As an application gets it: XNNPACK takes what is left, unless it fails on this model."""
    try:
        return Engine(job, XNNPACK, options)
    except HostError:
        return Engine(job, OPTIMISED, options)
