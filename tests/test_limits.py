"""Past a limit the refusal comes before the memory is asked for. Each case runs in a process that could not get it."""

import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import slipstream
from slipstream.hosts import litert
from slipstream.report import all_nodes
from support import ModelBuilder

SPARE_BYTES = 256 << 20
ELEMENTS = "past the limit of 2147483647 elements"


def load(build):
    model = ModelBuilder()
    model.main.output(build(model.main))
    delegate = slipstream.load(number_of_threads=1)
    resolver = litert().OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = litert().Interpreter(
        model_content=model.build(), experimental_delegates=[delegate], experimental_op_resolver_type=resolver
    )
    return interpreter, list(all_nodes(delegate.report()))


def total(g, x):
    return g.op("SUM", [x, g.constant([0, 1])], g.tensor([]))


def call(interpreter, *inputs):
    for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], value)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def expect_refusal(build, reason):
    interpreter, nodes = load(build)
    assert nodes[0]["backend"] is None
    assert reason in nodes[0]["refusals"][0]["reason"]
    return interpreter


def expect_failure(build, message):
    interpreter, nodes = load(build)
    assert all(node["backend"] for node in nodes)
    interpreter.allocate_tensors()
    with pytest.raises(RuntimeError, match=message):
        interpreter.invoke()


def rank():
    interpreter = expect_refusal(lambda g: g.op("ABS", [g.input([1] * 9)]), "more than 8 axes")
    interpreter.allocate_tensors()
    assert call(interpreter, np.full([1] * 9, -2, np.float32)) == 2


def stored_shape():
    expect_refusal(lambda g: g.op("ABS", [g.input([1 << 16, 1 << 16])]), ELEMENTS)


def empty_shape():
    expect_refusal(lambda g: g.op("ABS", [g.input([0, 1 << 30, 1 << 30])]), ELEMENTS)


def folded_constant():
    expect_refusal(lambda g: g.op("FILL", [g.constant([1 << 16, 1 << 16]), g.constant(1.0)], g.tensor()), ELEMENTS)


def inner_result():
    expect_failure(
        lambda g: total(g, g.op("TILE", [g.input([2, 2]), g.constant([1 << 15, 1 << 15])])),
        rf"node 0 \(TILE.*{ELEMENTS}",
    )


def arena():
    def build(g):
        tiled = g.op("TILE", [g.input([2, 2]), g.constant([20_000, 20_000])])
        return total(g, g.op("CUMSUM", [tiled, g.constant(0)]))

    expect_failure(build, r"node 0 \(TILE.*arena of \d+ bytes, past the limit of 8589934592")


def shape_from_data():
    interpreter, _ = load(lambda g: total(g, g.op("BROADCAST_TO", [g.input([1]), g.input([2], "int32")], version=2)))
    interpreter.allocate_tensors()
    one = np.ones(1, np.float32)
    with pytest.raises(RuntimeError, match=rf"node 0 \(BROADCAST_TO.*{ELEMENTS}"):
        call(interpreter, one, np.array([1 << 30, 1 << 30], np.int32))
    assert call(interpreter, one, np.array([2, 3], np.int32)) == 6


def resized_input():
    interpreter, _ = load(lambda g: total(g, g.input([2, 2])))
    interpreter.resize_tensor_input(0, [1 << 16, 1 << 16])
    with pytest.raises(RuntimeError, match=rf"node 0 \(SUM.*{ELEMENTS}"):
        interpreter.allocate_tensors()


CASES = [rank, stored_shape, empty_shape, folded_constant, inner_result, arena, shape_from_data, resized_input]


def test_refusals_need_little_memory():
    done = subprocess.run([sys.executable, __file__], capture_output=True, text=True, check=False)
    assert done.stdout.split() == [case.__name__ for case in CASES], done.stderr


if __name__ == "__main__":
    load(lambda g: total(g, g.input([2, 2])))
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + SPARE_BYTES, used + SPARE_BYTES))
    for case in CASES:
        case()
        print(case.__name__, flush=True)
