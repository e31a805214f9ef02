"""Cases that random models seldom reach: special values, extreme sizes and LiteRT's oddities."""

import numpy as np
import pytest

from support import ModelBuilder, Quant, check, check_calls, random_inputs, random_values

NAN, INF = np.nan, np.inf
EPSILON = float(np.finfo(np.float32).eps)


def single(name, inputs, shape, *, constants=(), dtype=None, **options):
    """A model of one operator on the given arrays and then constants."""
    model = ModelBuilder()
    g = model.main
    operands = [g.input(x.shape, x.dtype) for x in inputs] + [g.constant(value) for value in constants]
    g.output(g.op(name, operands, g.tensor(shape, dtype or inputs[0].dtype), **options))
    return model


def check_against(expected, name, inputs, target, *, constants=(), rtol=0.0, atol=0.0, **options):
    model = single(name, inputs, expected.shape, constants=constants, dtype=expected.dtype, **options)
    check(model, inputs, target, expected=[expected], on_reference=[name], rtol=rtol, atol=atol, steps=0)


COMPARISONS = {
    "EQUAL": np.equal,
    "NOT_EQUAL": np.not_equal,
    "LESS": np.less,
    "LESS_EQUAL": np.less_equal,
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
}
BROADCASTS = [((2, 3, 4), (4,)), ((), (3, 1, 2)), ((5, 1), (2, 1, 1, 3)), ((2, 1, 2, 1, 2, 1, 2, 1), (3, 1, 3, 2, 3))]


@pytest.mark.parametrize("name", [*COMPARISONS, "ADD", "SUB", "MUL", "MAXIMUM"])
def test_operands_of_different_rank(target, rng, name):
    function = (COMPARISONS | {"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply, "MAXIMUM": np.maximum})[name]
    for dtype in ("float32", "int32"):
        for shapes in [*BROADCASTS, ((0, 3), (3,))]:
            a, b = (random_values(rng, shape, "int32", -2, 2).astype(dtype) for shape in shapes)
            check_against(function(a, b), name, [a, b], target)
            check_against(function(b, a), name, [b, a], target)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "complex64"])
def test_movement_and_reduction_at_rank_8(new_host_target, rng, dtype):
    x, target = random_values(rng, (2, 3, 1, 2, 3, 2, 1, 3), "int32").astype(dtype), new_host_target
    order, margins = rng.permutation(8).tolist(), rng.integers(0, 2, (8, 2)).tolist()
    check_against(x.transpose(order), "TRANSPOSE", [x], target, constants=[order])
    check_against(np.pad(x, margins), "PAD", [x], target, constants=[margins])
    check_against(np.pad(x, margins, "symmetric"), "MIRROR_PAD", [x], target, constants=[margins], mode="SYMMETRIC")
    check_against(np.tile(x, [2, 1] * 4), "TILE", [x], target, constants=[[2, 1] * 4])
    check_against(np.flip(x, (0, 4, 7)), "REVERSE_V2", [x], target, constants=[[0, 4, -1]])
    check_against(x[1:, ..., 1:], "SLICE", [x], target, constants=[[1, 0, 0, 0, 0, 0, 0, 1], [-1] * 8])
    check_against(np.concatenate([x, -x], 5), "CONCATENATION", [x, -x], target, axis=5)
    if dtype == "float32":
        check_against(x.sum((0, 3, 5, 7)), "SUM", [x], target, constants=[[0, 3, 5, 7]])


def test_empty_operands_with_results(target):
    x = np.empty((2, 0, 3), np.float32)
    check_against(np.zeros((2, 3), np.float32), "SUM", [x], target, constants=[1])
    check_against(np.ones((2, 3), np.float32), "REDUCE_PROD", [x], target, constants=[1])
    check_against(np.zeros((2, 2, 3), np.float32), "PAD", [x], target, constants=[[[0, 0], [1, 1], [0, 0]]])
    check_against(np.zeros((2, 3, 3), np.float32), "BATCH_MATMUL", [x, x], target, adj_x=True)
    check_against(x.reshape(6, 0), "RESHAPE", [x], target, constants=[[6, -1]])


def test_strided_slice_whose_end_is_an_offset(target):
    x = np.arange(40, dtype=np.float32).reshape(5, 8)
    check_against(x[1:4, 6:2:-2], "STRIDED_SLICE", [x], target, constants=[[1, -2], [3, -4], [1, -2]], offset=True)


SPECIAL_VALUES = {
    "EXP": ([NAN, INF, -INF, 100, -200, 0], [NAN, INF, 0, INF, 0, 1]),
    "SQRT": ([INF, 0, NAN, -1, 4], [INF, 0, NAN, NAN, 2]),
    "RSQRT": ([INF, 0, NAN, -1, 4], [0, INF, NAN, NAN, 0.5]),
    "LOG": ([INF, 0, NAN, -1, 1], [INF, -INF, NAN, NAN, 0]),
    "LOGISTIC": ([NAN, INF, -INF, -1e30, 1e30], [NAN, 1, 0, 0, 1]),
    "TANH": ([NAN, INF, -INF, -1e30, 0], [NAN, 1, -1, -1, 0]),
    "RELU": ([NAN, INF, -INF], [NAN, INF, 0]),
    "ELU": ([NAN, INF, -INF, -1e30], [NAN, INF, -1, -1]),
    "GELU": ([NAN, 1e30, -1e30], [NAN, 1e30, 0]),
    "HARD_SWISH": ([NAN, 1e30, -1e30], [NAN, 1e30, 0]),
    "ROUND": ([NAN, INF, 1e30, -2.5, 8388609], [NAN, INF, 1e30, -2, 8388609]),
    "FLOOR": ([NAN, -INF, -1e30, -0.5], [NAN, -INF, -1e30, -1]),
}


@pytest.mark.parametrize("name", SPECIAL_VALUES)
def test_special_values_through_functions(target, name):
    x, y = (np.tile(np.float32(values), 7) for values in SPECIAL_VALUES[name])
    check_against(y, name, [x], target, rtol=2 * EPSILON, atol=float(np.finfo(np.float32).tiny))


def test_huge_values_through_silu(target):
    model = ModelBuilder()
    g = model.main
    x = g.input([36])
    g.output(g.op("MUL", [x, g.op("LOGISTIC", [x], g.tensor([36]))], g.tensor([36])))
    values, expected = np.tile(np.float32([[-1e30, 1e30, NAN, 0], [0, 1e30, NAN, 0]]), 9)
    check(model, [values], target, expected=[expected], rtol=2 * EPSILON)


@pytest.mark.parametrize("channels", [1, 3, 5, 19])
def test_nan_through_pooling_and_reduction(target, rng, channels):
    x = random_values(rng, (1, 4, 6, channels), "int32").astype(np.float32)
    x[0, 0, 0, 0] = x[0, 3, 3, -1] = x[0, 0, 5, -1] = NAN
    windows = x.reshape(1, 2, 2, 3, 2, channels)
    options = {"filter_height": 2, "filter_width": 2, "stride_h": 2, "stride_w": 2, "padding": "VALID"}
    check_against(windows.mean((2, 4)), "AVERAGE_POOL_2D", [x], target, **options)
    check_against(windows.max((2, 4)), "MAX_POOL_2D", [x], target, **options)
    check_against(x.max(3), "REDUCE_MAX", [x], target, constants=[3])
    check_against(x.sum(1), "SUM", [x], target, constants=[1])


def test_softmax_of_masked_and_large_scores(target):
    x = np.float32([[-INF, 0, -INF], [1e30, 1e30, -1e30], [NAN, 0, 0]])
    check_against(
        np.float32([[0, 1, 0], [0.5, 0.5, 0], [NAN] * 3]), "SOFTMAX", [x], target, rtol=2 * EPSILON, atol=1e-37
    )


@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D", "AVERAGE_POOL_2D"])
@pytest.mark.parametrize("channels", [1, 3, 5])
def test_stride_larger_than_the_kernel_with_same_padding(target, rng, name, channels):
    for kernel, stride, extent in [(1, 2, 8), (2, 3, 7), (2, 5, 11), (3, 4, 13), (3, 7, 4)]:
        model = ModelBuilder()
        g = model.main
        operands = [g.input([1, extent, extent + 1, channels])]
        options = {"stride_h": stride, "stride_w": stride, "padding": "SAME"}
        if name.endswith("POOL_2D"):
            options |= {"filter_height": kernel, "filter_width": kernel}
        else:
            shape = [channels if name == "CONV_2D" else 1, kernel, kernel, channels]
            operands += [g.constant(random_values(rng, s, "float32", -1, 1)) for s in (shape, [channels])]
            options |= {} if name == "CONV_2D" else {"depth_multiplier": 1}
        g.output(g.op(name, operands, **options))
        terms = kernel * kernel * channels + 1
        check(model, random_inputs(model, rng, -1, 1), target, atol=terms * terms * EPSILON)


@pytest.mark.parametrize(("dtype", "value"), [("uint8", 255), ("int8", -128), ("int16", 32767)])
def test_very_large_average_pool_window(target, dtype, value):
    model = ModelBuilder()
    g = model.main
    x = g.input([1, 300, 310, 3], dtype, Quant(0.5))
    y = g.tensor([1, 1, 1, 3], dtype, x.quant)
    g.output(g.op("AVERAGE_POOL_2D", [x], y, filter_height=300, filter_width=310, padding="VALID"))
    values = np.full(x.shape, value, dtype)
    values[0, :100, :, 1] = 0
    check(model, [values], target, expected=[np.rint(values.mean((1, 2), keepdims=True)).astype(dtype)], steps=0)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_products_of_extreme_values_do_not_saturate(target, dtype):
    model = ModelBuilder()
    g = model.main
    limits, depth = np.iinfo(dtype), 1024
    stored = np.repeat(np.array([[255], [0]], "uint8") if dtype == "uint8" else np.int8([[127], [-128]]), depth, 1)
    w = g.constant(stored, Quant(1.0, 128 * (dtype == "uint8")))
    x = g.input([2, depth], dtype, Quant(1.0))
    y = g.tensor([2, 2], dtype, Quant(300.0 * depth, 128 * (dtype == "uint8")))
    g.output(g.op("FULLY_CONNECTED", [x, w, None], y))
    values = np.repeat(np.array([[limits.max], [limits.min]], dtype), depth, 1)
    exact = values.astype(float) @ (stored.T.astype(float) - w.quant.zero_point) / y.quant.scale + y.quant.zero_point
    check(model, [values], target, expected=[np.rint(exact).astype(dtype)])


@pytest.mark.parametrize(("x_type", "w_type", "y_type"), [("uint8", "uint8", "int16"), ("int8", "int8", "int8")])
def test_fully_connected_with_offset_weights(target, rng, x_type, w_type, y_type):
    model = ModelBuilder()
    g = model.main
    w = g.constant(random_values(rng, [9, 21], w_type), Quant(0.002, 17))
    b = g.constant(random_values(rng, [9], "int32"), Quant(0.00004))
    y = g.tensor(None, y_type, Quant(0.001 if y_type == "int16" else 0.05))
    g.output(g.op("FULLY_CONNECTED", [g.input([3, 21], x_type, Quant(0.02, 100)), w, b], y))
    check(model, random_inputs(model, rng), target, on_reference=["FULLY_CONNECTED"])


def test_batch_matmul_to_int32(target, rng):
    model = ModelBuilder()
    g = model.main
    operands = [g.input(shape, "int8", Quant(1.0, zero)) for shape, zero in (([2, 3, 9], 5), ([9, 4], -7))]
    g.output(g.op("BATCH_MATMUL", operands, g.tensor([2, 3, 4], "int32", Quant(1.0))))
    a, b = random_inputs(model, rng)
    check(model, [a, b], target, expected=[(np.int32(a) - 5) @ (np.int32(b) + 7)], on_reference=["BATCH_MATMUL"])


def test_a_float_product_whose_left_side_was_quantised(target, rng):
    model = ModelBuilder()
    g, left = model.main, random_values(rng, [3, 5, 16], "int8", -127, 127)
    scales = [0.01, 0.002, 0.005]
    operands = [g.constant(left, Quant(scales, axis=0)), g.input([3, 16, 7])]
    g.output(g.op("BATCH_MATMUL", operands, g.tensor([3, 5, 7])))
    right = random_values(rng, [3, 16, 7], "float32", -1, 1)
    expected = np.float32(left * np.float32(scales)[:, None, None] @ np.float64(right))
    check(model, [right], target, expected=[expected], atol=16 * 4 * EPSILON)


@pytest.mark.parametrize("activation", ["NONE", "TANH"])
@pytest.mark.parametrize("asymmetric", [False, True])
@pytest.mark.parametrize("label", ["int8", "uint8"])
def test_reference_rounds_dynamic_range_inputs_as_litert_does(ref_target, rng, activation, asymmetric, label):
    model = ModelBuilder()
    g = model.main
    w = g.constant(random_values(rng, [7, 32], "int8", -127, 127).view(label), Quant(0.002))
    operands = [g.input([3, 32]), w, None]
    g.output(g.op("FULLY_CONNECTED", operands, activation=activation, asymmetric_quantize_inputs=asymmetric))
    check(model, random_inputs(model, rng), ref_target, atol=8 * EPSILON, rtol=4 * EPSILON)


def test_arithmetic_ignores_a_fused_tanh(target, rng):
    inputs = [random_values(rng, [20], "float32") for _ in range(2)]
    check(single("ADD", inputs, None, activation="TANH"), inputs, target)


@pytest.mark.parametrize("name", ["RESHAPE", "MAX_POOL_2D", "PAD"])
def test_stored_values_are_copied_whatever_the_scales(target, rng, name):
    model = ModelBuilder()
    g = model.main
    x = g.input([1, 2, 2, 3], "int8", Quant(0.1, 3))
    extra = {"RESHAPE": [g.constant([-1])], "PAD": [g.constant([[0, 0], [1, 0], [0, 1], [0, 0]])]}.get(name, [])
    options = {"filter_height": 2, "filter_width": 2} if name == "MAX_POOL_2D" else {}
    g.output(g.op(name, [x, *extra], g.tensor(None, "int8", Quant(0.3, -9)), **options))
    check(model, random_inputs(model, rng), target, steps=0)


def test_int4_values_can_be_moved(new_host_target, rng):
    model = ModelBuilder()
    g = model.main
    values, quant = random_values(rng, [5, 3], "int8", -8, 7), Quant(0.5)
    rows = g.op(
        "GATHER", [g.constant(values, quant, dtype="int4"), g.input([3], "int32")], g.tensor([3, 3], "int4", quant)
    )
    turned = g.op("TRANSPOSE", [rows, g.constant([1, 0])], g.tensor([3, 3], "int4", quant))
    joined = g.op("CONCATENATION", [rows, turned], g.tensor([3, 6], "int4", quant), axis=1)
    g.output(g.op("DEQUANTIZE", [joined], g.tensor([3, 6])))
    picked = np.float32(values[[4, 1, 0]]) / 2
    names = ["GATHER", "TRANSPOSE", "CONCATENATION", "DEQUANTIZE"]
    check(model, [np.int32([4, 1, 0])], new_host_target, expected=[np.hstack([picked, picked.T])], on_reference=names)


@pytest.mark.parametrize(("dtype", "zero"), [("int8", 0), ("uint8", 128)])
def test_8_bit_template_that_grows_past_the_size_that_was_accepted(acc_target, rng, dtype, zero):
    model = ModelBuilder()
    g = model.main
    image = g.input([1, 40, 40, 9], dtype, Quant(0.02, zero - 5))
    template = g.input([1, 5, 5, 9], dtype, Quant(0.01, zero), shape_signature=[1, -1, -1, 9])
    bias = g.constant(np.arange(9, dtype=np.int32), Quant(0.0002))
    match = g.tensor([1, 36, 36, 9], dtype, Quant(0.2, zero), shape_signature=[1, -1, -1, 9])
    g.output(g.op("DEPTHWISE_CONV_2D", [image, template, bias], match, padding="VALID", depth_multiplier=1))
    small, large = ([random_values(rng, shape, dtype) for shape in (image.shape, [1, n, n, 9])] for n in (5, 36))
    check_calls(model.build(), [small, large, small], acc_target)
