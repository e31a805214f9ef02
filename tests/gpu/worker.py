"""A process that has an OpenCL driver, and runs models or functions of `gpu.inside` for a test."""

import os
import pickle
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from slipstream.report import all_nodes
from support import ModelBuilder


@dataclass
class Run:
    calls: list
    report: dict
    log: str

    @property
    def outputs(self):
        return self.calls[-1]

    @property
    def backends(self):
        return [node["backend"] for node in all_nodes(self.report) if not node["folded"]]

    @property
    def refusals(self):
        return [r["reason"] for node in all_nodes(self.report) for r in node["refusals"] if r["backend"] == "GpuAcc"]

    @property
    def steps(self):
        return [step for graph in self.report["subgraphs"] for part in graph["partitions"] for step in part["steps"]]


class Worker:
    """`options` are given to each delegate, and the other keywords are added to the environment."""

    def __init__(self, options=None, **environment):
        self.options = options or {}
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self._log_read = 0
        paths = os.pathsep.join([str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])])
        self._process = subprocess.Popen(
            [sys.executable, "-m", "gpu.inside"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | {"PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"} | environment,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate()
        with self._log:
            assert self._process.returncode == 0, f"the process did not exit cleanly: {self.new_log()}"

    def new_log(self):
        """What the process has printed since this was last asked."""
        printed = os.pread(self._log.fileno(), 1 << 26, self._log_read)
        self._log_read += len(printed)
        return printed.decode(errors="replace")

    def call(self, function, *arguments):
        pickle.dump((function, arguments), self._process.stdin)
        self._process.stdin.flush()
        if not self._process.stdout.peek(1):
            pytest.fail(f"the process died with status {self._process.wait()}: {self.new_log()}")
        reply = pickle.load(self._process.stdout)
        if isinstance(reply, Exception):
            raise reply
        return reply

    def with_defaults(self, **options):
        return {"backends": "GpuAcc,CpuRef", "logging_severity": "warning"} | self.options | options

    def run(self, model, calls, **options):
        content = model.build() if isinstance(model, ModelBuilder) else model
        self.new_log()
        return Run(*self.call("run", content, calls, self.with_defaults(**options)), self.new_log())
