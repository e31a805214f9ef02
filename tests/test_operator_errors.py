"""A faulty node is declined, and faulty shapes or data fail the call, with words that name the cause."""

import numpy as np
import pytest

import slipstream
from differential import REGISTRY
from differential.case import CHOICES, LONG, Case
from slipstream.hosts import litert
from slipstream.report import all_nodes
from support import CPU_REF, ModelBuilder, Quant, random_inputs, run_slipstream


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def convolution(g, channels=3, biases=4, **options):
    return g.op(
        "CONV_2D", [g.input([1, 2, 2, 3]), g.constant(ones(4, 5, 5, channels)), g.constant(ones(biases))], **options
    )


def quantized_product(g, quant):
    return g.op("FULLY_CONNECTED", [g.input([2, 2], "int8", Quant(1.0)), g.constant(ones(2, 2, dtype="int8"), quant)])


def pool_3d(g, options):
    return g.custom("MaxPool3D", [g.input([1, 2, 2, 2, 1])], None, options)


DECLINED = {
    "stride must be positive": lambda g: convolution(g, stride_w=0),
    "dilation must be positive": lambda g: convolution(g, dilation_h_factor=-1),
    "has 1 inputs, and needs 2": lambda g: g.op("ADD", [g.input([2])]),
    "input 1 is missing": lambda g: g.op("MUL", [g.input([2]), None]),
    "must have one type": lambda g: g.op("ADD", [g.input([2]), g.input([2], "int32")]),
    "is int32, where the operator takes": lambda g: g.op("TANH", [g.input([2], "int32")]),
    "positive scale": lambda g: g.op("LOGISTIC", [g.input([2], "int8")]),
    "zero point": lambda g: g.op("RELU", [g.input([2], "int8", Quant(1.0, 200))]),
    "scales run along axis 1": lambda g: quantized_product(g, Quant([1.0, 2.0], axis=1)),
    "zero points are not 0": lambda g: quantized_product(g, Quant([1.0, 2.0], [0, 1])),
    "fused activation": lambda g: g.op("CONCATENATION", [g.input([2])], activation="RELU"),
    "block size must be positive": lambda g: g.op("DEPTH_TO_SPACE", [g.input([1, 1, 1, 4])], block_size=0),
    "not sorted": lambda g: g.op("BUCKETIZE", [g.input([2])], g.tensor([2], "int32"), boundaries=[2.0, 1.0]),
    "not a valid FlexBuffers map": lambda g: pool_3d(g, b"\xff\x24\x01"),
    "ksize must be five numbers": lambda g: pool_3d(g, {"padding": "SAME", "ksize": [2, 2]}),
    "padding is not a string": lambda g: pool_3d(g, {"padding": 1}),
    "not supported": lambda g: g.custom("ADD", [g.input([2]), g.input([2])]),
}


@pytest.mark.parametrize("reason", DECLINED)
def test_a_faulty_node_is_declined(reason):
    model = ModelBuilder()
    model.main.output(DECLINED[reason](model.main))
    delegate = slipstream.load()
    interpreter = litert().Interpreter(model_content=model.build(), experimental_delegates=[delegate])
    (node,) = delegate.report()["subgraphs"][0]["nodes"]
    assert node["backend"] is None
    assert reason in node["refusals"][0]["reason"]
    del interpreter


def on_matrix(name, *constants, outputs=1, **options):
    def build(g):
        results = [g.tensor() for _ in range(outputs)]
        return g.op(name, [g.input([2, 3]), *map(g.constant, constants)], results, **options)[0]

    return build


def transposed_convolution(g):
    return g.op(
        "TRANSPOSE_CONV", [g.constant([1, 9, 9, 2]), g.constant(ones(2, 2, 2, 3)), g.input([1, 2, 2, 3])], g.tensor()
    )


FAILING = {
    "do not broadcast": on_matrix("ADD", [1.0, 2.0]),
    "cannot be reshaped": on_matrix("RESHAPE", [4, -1]),
    "not a permutation": on_matrix("TRANSPOSE", [1, 1]),
    "axis 2 is out of range": on_matrix("SUM", [2]),
    "a slice from": on_matrix("SLICE", [1, 1], [1, 3]),
    "stride 0": on_matrix("STRIDED_SLICE", [0], [1], [0]),
    "margin of -1": on_matrix("PAD", [[0, 0], [-1, 0]]),
    "cannot be mirrored": on_matrix("MIRROR_PAD", [[2, 0], [0, 0]], mode="REFLECT"),
    "impossible shape": on_matrix("TILE", [2**31 - 1, 1]),
    "cannot be joined": on_matrix("CONCATENATION", ones(3, 3), axis=1),
    "cannot be split": on_matrix("SPLIT_V", [1, 1], 1, outputs=2, num_splits=2),
    "cannot be squeezed": on_matrix("SQUEEZE", squeeze_dims=[0]),
    "cannot be multiplied": on_matrix("BATCH_MATMUL", ones(2, 3)),
    "do not fit an input": on_matrix("FULLY_CONNECTED", ones(2, 4)),
    "index 2 is out of range": on_matrix("GATHER", [0, 2]),
    "index -1 is out of range": on_matrix("GATHER_ND", [[0, -1]]),
    "does not fit the channels": lambda g: convolution(g, channels=2),
    "bias does not fit": lambda g: convolution(g, biases=3),
    "does not fit in 2": lambda g: convolution(g, padding="VALID"),
    "cannot give the output shape": transposed_convolution,
    "division by zero": lambda g: g.op("FLOOR_DIV", [g.input([2], "int32"), g.constant([1, 0])]),
    "negative power": lambda g: g.op("POW", [g.input([2], "int32"), g.constant(-1)]),
}


@pytest.mark.parametrize("cause", FAILING)
def test_faulty_shapes_or_data_fail_the_call(new_host_target, rng, cause):
    model = ModelBuilder()
    model.main.output(FAILING[cause](model.main))
    options = {"backends": ",".join(dict.fromkeys([new_host_target.backend, "CpuRef"]))}
    with pytest.raises(RuntimeError, match=rf"node 0 \([A-Z].*{cause}"):
        run_slipstream(model, [random_inputs(model, rng)], new_host_target, options)


def spoilt(values, rng):
    """Another shape, or other integers."""
    if values.dtype.kind == "i" and values.itemsize >= 4 and rng.random() < 0.6:
        other = rng.choice([-(2**31), -5, -1, 0, 1, 2, 7], values.shape)
        return np.where(rng.random(values.shape) < 0.5, values, other).astype(values.dtype)
    shape = [rng.choice([extent, extent, 0, 1, extent + 1]) for extent in values.shape]
    return np.resize(values, [shape, shape, shape[1:], [2, *shape]][rng.integers(4)])


@pytest.mark.parametrize("operator", REGISTRY)
def test_spoilt_operands(operator, rng):
    """CpuRef and CpuAcc must agree on whether the call fails, and neither may crash."""
    entry = REGISTRY[operator]
    for _ in range(4 * max(LONG, 1)):
        case = Case(rng.bytes(CHOICES), entry.kinds[rng.integers(len(entry.kinds))])
        case.integers = lambda values, dtype="int32", case=case: case.operand(np.asarray(values, dtype))
        entry.build(case, operator)
        inputs = [case.values[tensor] for tensor in case.g.inputs]
        if not inputs:
            continue
        victim = rng.integers(len(inputs))
        inputs[victim] = spoilt(inputs[victim], rng)
        content, outcomes = case.model.build(), []
        for backends in ("CpuRef", "CpuAcc,CpuRef"):
            try:
                result = run_slipstream(content, [inputs], CPU_REF, {"backends": backends})
                assert all(node["backend"] for node in all_nodes(result.report))
                outcomes.append([output.shape for output in result.outputs])
            except RuntimeError:
                outcomes.append("error")
        assert outcomes[0] == outcomes[1]
