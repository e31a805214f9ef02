"""Runs generated models on LiteRT's reference kernels and through Slipstream, and compares the two.

def test_add(target, rng):
    model = ModelBuilder()
    g = model.main
    g.output(g.op("ADD", [g.input([2, 3]), g.input([3])], activation="RELU"))
    check(model, random_inputs(model, rng), target)
"""

from slipstream.modelfile import GraphBuilder, ModelBuilder, Quant, Tensor
from support.compare import assert_close, assert_delegated, check, check_calls, run_reference, run_slipstream
from support.data import random_inputs, random_values
from support.execute import RESET, Call, Result
from support.targets import CPU_ACC, CPU_REF, Target

__all__ = [
    "CPU_ACC",
    "CPU_REF",
    "RESET",
    "Call",
    "GraphBuilder",
    "ModelBuilder",
    "Quant",
    "Result",
    "Target",
    "Tensor",
    "assert_close",
    "assert_delegated",
    "check",
    "check_calls",
    "random_inputs",
    "random_values",
    "run_reference",
    "run_slipstream",
]
