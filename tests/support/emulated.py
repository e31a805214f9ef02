"""Runs models in a Python under QEMU, and compares what they give with this machine's results."""

import io
import os
import pickle
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from slipstream.hosts import litert
from slipstream.report import all_nodes
from support import execute as worker_module
from support.data import random_values
from support.execute import PICKLE_PROTOCOL, Result, execute

ROOT = Path(__file__).resolve().parents[2]
ARM_ROOT = ROOT / ".venv-arm64"
ARM_PACKAGES = ARM_ROOT / "packages"
RESOLVER = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
OPTIONS = {"backends": "CpuAcc,CpuRef", "number-of-threads": 2}


def arm_python(cpu):
    """The command. Skips the test if there is no such Python."""
    if not ARM_PACKAGES.is_dir():
        pytest.skip("there is no arm64 Python (scripts/setup.sh arm_python)")
    return ["qemu-aarch64", "-cpu", cpu, "-L", ARM_ROOT, (ARM_ROOT / "usr/bin/python3").resolve(), "-s"]


def x86_python(cpu):
    return ["qemu-x86_64", "-cpu", cpu, sys.executable]


@dataclass
class Model:
    name: str
    content: bytes
    inputs: list

    @classmethod
    def with_random_inputs(cls, path):
        rng = np.random.default_rng(0)
        ports = litert().Interpreter(str(path)).get_input_details()
        inputs = [random_values(rng, port["shape"], port["dtype"]) for port in ports]
        return cls(path.stem, path.read_bytes(), inputs)


def run_in(python, import_paths, models, library=None):
    """A Result for each model, from one process that imports `slipstream` from these paths."""
    arguments = {"resolver": RESOLVER, "options": OPTIONS, "library": library and str(library)}
    requests = b"".join(pickle.dumps((model.content, [model.inputs], arguments), PICKLE_PROTOCOL) for model in models)
    environment = {key: value for key, value in os.environ.items() if not key.startswith("SLIPSTREAM_")}
    environment.pop("OPENBLAS_CORETYPE", None)  # NumPy would use instructions that the emulated processor lacks.
    environment |= {"PYTHONPATH": os.pathsep.join(map(str, import_paths)), "OPENBLAS_NUM_THREADS": "1"}
    program = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"
    command = [*python, "-X", "faulthandler", "-c", program, worker_module.__file__]
    done = subprocess.run(command, input=requests, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    stream = io.BytesIO(done.stdout)
    replies = [pickle.load(stream) for _ in models]
    assert not [reply for reply in replies if isinstance(reply, Exception)]
    return [Result(*reply) for reply in replies]


def assert_same_as_here(model, result, isa):
    """Integer results must be the same bytes. Float ones may differ by the order in which sums were taken."""
    assert result.report["isa"] == isa
    backends = [node["backend"] for node in all_nodes(result.report)]
    assert None not in backends and "CpuAcc" in backends, model.name
    expected = execute(model.content, [model.inputs], RESOLVER, OPTIONS).outputs
    for theirs, ours in zip(result.outputs, expected, strict=True):
        if ours.dtype.kind == "f":
            np.testing.assert_allclose(theirs, ours, rtol=0, atol=1e-4 * np.abs(ours).max(), err_msg=model.name)
        else:
            np.testing.assert_array_equal(theirs, ours, err_msg=model.name)
