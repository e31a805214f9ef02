"""docs/operators.md is true. test_common_operators.py checks its back ends for the common operators."""

import importlib
import inspect
import itertools
import re
from pathlib import Path

import numpy as np
import pytest

from differential import REGISTRY
from differential.documented import COMMON, OTHER, ROOT
from slipstream.modelfile.encoding import names_in
from slipstream.report import all_nodes
from support import CPU_ACC, CPU_REF, compare

RESOLVED_ON_IMPORT = ["DENSIFY", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE"]

# The test files that name, in OPERATORS, what they cover.
MODULES = [
    path.stem for path in sorted(Path(__file__).parent.glob("test_*.py")) if "\nOPERATORS = " in path.read_text()
]


def test_the_page_lists_exactly_what_is_translated():
    sources = "".join(path.read_text() for path in (ROOT / "src/litert/translate").glob("*.cc"))
    assert {*COMMON, *OTHER} == {*re.findall(r'\{"([\w.]+)",\s+\d+,', sources), *RESOLVED_ON_IMPORT}


def test_everything_on_the_page_is_tested():
    assert {name: set(kinds) for name, kinds in COMMON.items()} == {n: set(e.kinds) for n, e in REGISTRY.items()}
    assert set(OTHER) == {name for module in MODULES for name in importlib.import_module(module).OPERATORS}


def test_at_least_150_builtins_are_covered():
    assert len({*COMMON, *OTHER} & set(names_in("BuiltinOperator").values())) >= 150


def calls_of(test):
    """The arguments of each call that pytest would make, on the fastest back end that the test takes."""
    fixtures = dict.fromkeys(["target", "new_host_target", "acc_target", "host_target"], CPU_ACC)
    fixtures |= {"ref_target": CPU_REF, "rng": np.random.default_rng(0)}
    given = {name: fixtures[name] for name in inspect.signature(test).parameters if name in fixtures}
    marks = [mark.args for mark in getattr(test, "pytestmark", []) if mark.name == "parametrize"]
    choices = [
        [{names: value} if isinstance(names, str) else dict(zip(names, value, strict=True)) for value in values]
        for names, values in marks
    ]
    return [given | dict(pair for part in parts for pair in part.items()) for parts in itertools.product(*choices)]


@pytest.mark.parametrize("name", MODULES)
def test_the_other_operators_really_run_where_the_page_says(name, monkeypatch):
    """Repeats that file's tests, and notes which back end ran each operator."""
    module, ran, run = importlib.import_module(name), set(), compare.run_slipstream

    def run_and_note(*arguments, **keywords):
        result = run(*arguments, **keywords)
        ran.update((node["operator"], node["backend"]) for node in all_nodes(result.report) if node["backend"])
        return result

    monkeypatch.setattr(compare, "run_slipstream", run_and_note)
    for test in (value for key, value in vars(module).items() if key.startswith("test_")):
        for arguments in calls_of(test):
            test(**arguments)
    for operator in module.OPERATORS:
        assert any(operator == seen for seen, _ in ran), f"{operator} was never delegated"
        assert ((operator, "CpuAcc") in ran) == OTHER[operator], f"docs/operators.md is wrong about {operator}"
