import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from slipstream.cli import main
from support import networks

HERE = Path(__file__).parent


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def command(capfd, monkeypatch, tmp_path):
    """Runs `slipstream ARGUMENTS...` in this process and in tmp_path, and asserts its status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    monkeypatch.delenv("COLUMNS", raising=False)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["slipstream", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            main()
        outcome = Outcome(exit_.value.code, *capfd.readouterr())
        assert outcome.status == status, outcome
        return outcome

    return run


@pytest.fixture
def error(command):
    """Runs a command that must fail with one line, and returns that line."""

    def run(*arguments):
        outcome = command(*arguments, status=2)
        assert outcome.out == ""
        assert outcome.err.startswith("slipstream: ") and outcome.err.count("\n") == 1, outcome.err
        return outcome.err

    return run


@pytest.fixture
def save(tmp_path):
    def write(content, name="my modèle.tflite"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write


@pytest.fixture
def vision(save):
    return save(networks.vision())


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """Compiles a source of this folder into a file of the given name, once."""
    folder = tmp_path_factory.mktemp("compiled")

    def compile_(source, name, *flags):
        if not (folder / name).exists():
            compiler = [os.environ.get("CXX", "c++"), "-std=c++20"] if source.endswith(".cc") else ["cc"]
            kind = ["-shared", "-fPIC"] if name.endswith(".so") else []
            include = f"-I{HERE.parents[1] / 'src'}"
            subprocess.run([*compiler, *kind, include, HERE / source, "-o", folder / name, *flags], check=True)
        return folder / name

    return compile_
