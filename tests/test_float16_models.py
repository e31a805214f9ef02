"""Models whose activations are float16. LiteRT's reference kernels lack most of that, so each model has a float32 twin
with the same values, and that is the oracle."""

import numpy as np
import pytest

import slipstream
from slipstream.report import all_steps
from support import CPU_ACC, ModelBuilder, Quant, check, run_reference
from support.compare import run_slipstream
from support.graphs import load, through_host
from support.networks import Twin, attention_block, convolutional_block

# One rounding of a result, which the twin's own error may tip over.
ONE_ROUNDING = {"rtol": float(np.finfo(np.float16).eps), "atol": 2e-5}
WINDOW = {"padding": "SAME", "stride_w": 2, "stride_h": 2, "filter_width": 3, "filter_height": 3}


def reduction(operator):
    return lambda t, x: t.g.op(operator, [x, t.g.constant([1])])


LAYERS = {
    "CONV_2D": lambda t, x: t.g.op("CONV_2D", [x, t.weights(7, 3, 3, 12), t.weights(7)]),
    "DEPTHWISE_CONV_2D": lambda t, x: t.g.op(
        "DEPTHWISE_CONV_2D", [x, t.weights(1, 3, 3, 12), t.weights(12)], depth_multiplier=1
    ),
    "TRANSPOSE_CONV": lambda t, x: t.g.op(
        "TRANSPOSE_CONV",
        [t.g.constant([1, 12, 10, 4]), t.weights(4, 2, 2, 12), x],
        t.g.tensor(None, t.dtype),
        stride_w=2,
        stride_h=2,
    ),
    "FULLY_CONNECTED": lambda t, x: t.g.op("FULLY_CONNECTED", [x, t.weights(9, 12), t.g.constant(np.ones(9, "f4"))]),
    "BATCH_MATMUL": lambda t, x: t.g.op("BATCH_MATMUL", [x, x], adj_y=True),
    "RESIZE_BILINEAR": lambda t, x: t.g.op("RESIZE_BILINEAR", [x, t.g.constant([9, 11])]),
    "SOFTMAX": lambda t, x: t.g.op("SOFTMAX", [x], beta=1.0),
    "TOPK_V2": lambda t, x: t.g.op(
        "TOPK_V2", [x, t.g.constant(3)], [t.g.tensor(None, t.dtype), t.g.tensor(None, "int32")]
    )[0],
    **{name: lambda t, x, name=name: t.g.op(name, [x], **WINDOW) for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D")},
    **{name: lambda t, x, name=name: t.g.op(name, [x]) for name in ("LOG_SOFTMAX", "L2_NORMALIZATION")},
    **{name: reduction(name) for name in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD")},
    **{
        name: lambda t, x, name=name: t.g.op(name, [x, t.g.constant(3)], t.g.tensor(None, "int32"), output_type="INT32")
        for name in ("ARG_MAX", "ARG_MIN")
    },
}


def twins(build):
    half, full = Twin("float16"), Twin("float32")
    for twin in (half, full):
        twin.g.output(build(twin))
    return half, full


def check_against_twin(build, target, **tolerance):
    half, full = twins(build)
    (expected,) = run_reference(full.model, [full.values]).outputs
    expected = expected.astype(half.g.outputs[0].dtype)
    return check(half.model, half.values, target, expected=[expected], **ONE_ROUNDING | tolerance)


@pytest.mark.parametrize("operator", LAYERS)
def test_products_pools_and_reductions(target, operator):
    check_against_twin(lambda t: LAYERS[operator](t, t.input(1, 6, 5, 12)), target)


@pytest.mark.parametrize("build", [convolutional_block, attention_block])
def test_a_network_is_rounded_once(new_host_target, build):
    check_against_twin(build, new_host_target)


@pytest.mark.parametrize("build", [convolutional_block, attention_block])
def test_a_network_is_fused_as_its_twin_is(build):
    half, full = ([*all_steps(run_slipstream(t.model, [t.values], CPU_ACC).report)] for t in twins(build))
    assert [step["nodes"] for step in half[1:-1]] == [step["nodes"] for step in full]


def test_quantised_weights_make_a_dynamic_range_layer(new_host_target):
    def build(t):
        weights = t.g.constant(t.rng.integers(-127, 128, (20, 32), np.int8), Quant(0.002))
        return t.g.op("FULLY_CONNECTED", [t.input(3, 32), weights, t.weights(20)])

    # Either side may round each input by half a step.
    check_against_twin(build, new_host_target, atol=32 * 127 * 0.002 / 127)


def test_a_quantised_embedding(new_host_target):
    def build(t):
        table = t.g.constant(t.rng.integers(-127, 128, (6, 40), np.int8), Quant(t.rng.uniform(0.01, 0.02, 6)))
        t.values.append(np.int32([5, 0, 2]))
        return t.g.op("EMBEDDING_LOOKUP", [t.g.input([3], "int32"), table], t.g.tensor([3, 40], t.dtype))

    check_against_twin(build, new_host_target)


def inexact_sum(g):
    """A sum of 2049, which float16 rounds to 2048, and the input that gives it."""
    total = g.op("SUM", [g.input([1, 2], "float16"), g.constant([1])], g.tensor([1], "float16", name="total"))
    return total, np.float16([[2048, 1]])


def less_2048(g, x):
    return g.op("SUB", [x, g.constant([2048], dtype=x.dtype)])


def test_a_cast_to_float16_still_rounds(new_host_target):
    model = ModelBuilder()
    g = model.main
    total, x = inexact_sum(g)
    wide = g.op("CAST", [total], g.tensor([1]))
    g.output(less_2048(g, wide), less_2048(g, g.op("CAST", [wide], g.tensor([1], "float16"))))
    check(model, [x], new_host_target, expected=[np.float32([1]), np.float16([0])])


def test_a_cast_for_a_widened_reader_does_not_round(new_host_target):
    model = ModelBuilder()
    g = model.main
    half = g.op("CAST", [g.input([1, 1])], g.tensor([1, 1], "float16"))
    g.output(less_2048(g, g.op("CAST", [half], g.tensor([1, 1]))), less_2048(g, g.op("SUM", [half, g.constant([1])])))
    check(model, [np.float32([[2049]])], new_host_target, expected=[np.float32([[0]]), np.float16([1])])


def test_bits_are_those_of_float16(new_host_target):
    model = ModelBuilder()
    total, x = inexact_sum(model.main)
    model.main.output(model.main.op("BITCAST", [total], model.main.tensor([1], "int16")))
    check(model, [x], new_host_target, expected=[np.float16([2048]).view(np.int16)], steps=0)


def test_a_result_is_rounded_for_the_host(new_host_target):
    model = ModelBuilder()
    g = model.main
    total, x = inexact_sum(g)
    g.output(less_2048(g, g.op("MEAN", [through_host(g, total, 1), g.constant([1])])))
    check(model, [x], new_host_target, expected=[np.float16([0])], on_host=["RESHAPE"])


def test_keeping_a_tensor_changes_no_result():
    model = ModelBuilder()
    total, x = inexact_sum(model.main)
    model.main.output(less_2048(model.main, total))
    interpreter, _ = load(model, slipstream.load(keep_tensors="total"))
    interpreter.set_tensor(model.main.inputs[0].index, x)
    interpreter.invoke()
    assert interpreter.get_tensor(total.index).tolist() == [2048]
    assert interpreter.get_tensor(model.main.outputs[0].index).tolist() == [1]
