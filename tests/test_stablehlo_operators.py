"""StableHLO's operators, and the composites that are run without their decompositions."""

import numpy as np
import pytest

from support import ModelBuilder, check, random_inputs, random_values

OPERATORS = [
    "STABLEHLO_ADD",
    "STABLEHLO_MULTIPLY",
    "STABLEHLO_MAXIMUM",
    "STABLEHLO_MINIMUM",
    "STABLEHLO_AND",
    "STABLEHLO_SHIFT_LEFT",
    "STABLEHLO_PAD",
    "STABLEHLO_REDUCE_WINDOW",
    "STABLEHLO_SCATTER",
    "odml.rms_norm",
    "odml.scaled_dot_product_attention",
]
BUILTIN = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"


@pytest.mark.parametrize("dtype", ["float32", "int32", "int8", "int64"])
@pytest.mark.parametrize("name", ["ADD", "MULTIPLY", "MAXIMUM", "MINIMUM"])
def test_arithmetic(new_host_target, rng, name, dtype):
    model = ModelBuilder()
    g = model.main
    g.output(g.op(f"STABLEHLO_{name}", [g.input([3, 5], dtype), g.input([3, 5], dtype)]))
    check(model, random_inputs(model, rng), new_host_target, steps=0, resolver=BUILTIN, on_reference=OPERATORS)


@pytest.mark.parametrize("dtype", ["bool", "int8", "int32"])
def test_and(new_host_target, rng, dtype):
    model = ModelBuilder()
    g = model.main
    g.output(g.op("STABLEHLO_AND", [g.input([3, 5], dtype), g.input([3, 5], dtype)]))
    check(model, random_inputs(model, rng), new_host_target, steps=0, resolver=BUILTIN, on_reference=OPERATORS)


@pytest.mark.parametrize("dtype", ["int16", "int32"])
def test_shift_left(new_host_target, rng, dtype):
    model = ModelBuilder()
    g = model.main
    g.output(g.op("STABLEHLO_SHIFT_LEFT", [g.input([20], dtype), g.input([20], dtype)]))
    inputs = [random_values(rng, [20], dtype), random_values(rng, [20], dtype, 0, 7)]
    check(model, inputs, new_host_target, steps=0, resolver=BUILTIN, on_reference=OPERATORS)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize(
    ("low", "high", "interior"),
    [([1, 0], [2, 3], [0, 0]), ([0, 0], [0, 0], [1, 2]), ([-1, 2], [1, -2], [0, 0]), ([-3, 1], [2, -1], [1, 2])],
    ids=str,
)
def test_pad(new_host_target, rng, dtype, low, high, interior):
    model = ModelBuilder()
    g = model.main
    operands = [g.input([4, 5], dtype), g.input([], dtype)]
    g.output(g.op("STABLEHLO_PAD", operands, edge_padding_low=low, edge_padding_high=high, interior_padding=interior))
    check(model, random_inputs(model, rng), new_host_target, steps=0, resolver=BUILTIN, on_reference=OPERATORS)


def body_of(model, name, dtype="float32"):
    """The index of a new subgraph that combines two elements by this operator, or with None takes the second."""
    body = model.subgraph()
    first, second = body.input([], dtype), body.input([], dtype)
    body.output(body.op(name, [first, second]) if name else second)
    return body.index


def window_model(shape, name, start, size, stride=None, padding=None, dilation=None, spread=None):
    model = ModelBuilder()
    g, ones = model.main, [1] * len(shape)
    y = g.op(
        "STABLEHLO_REDUCE_WINDOW",
        [g.input(shape), g.constant(np.float32(start))],
        window_dimensions=size,
        window_strides=stride or ones,
        padding=padding or [0, 0] * len(shape),
        window_dilations=dilation or ones,
        base_dilations=spread or ones,
        body_subgraph_index=body_of(model, name),
    )
    g.output(y)
    return model


WINDOWS = {
    "image": {
        "shape": [1, 9, 8, 20],
        "size": [1, 3, 3, 1],
        "stride": [1, 2, 2, 1],
        "padding": [0, 0, 1, 1, 1, 0, 0, 0],
    },
    "volume": {"shape": [2, 3, 4, 6, 19], "size": [1, 1, 2, 2, 2], "stride": [1, 1, 2, 2, 2]},
    "dilated": {"shape": [11, 30], "size": [2, 3], "dilation": [3, 2], "padding": [-1, 2, 4, -3]},
    "spread": {"shape": [5, 7], "size": [3, 1], "stride": [1, 3], "spread": [2, 3]},
    "one tap": {"shape": [6], "size": [1]},
}


@pytest.mark.parametrize("window", list(WINDOWS))
@pytest.mark.parametrize(
    ("name", "start"), [("ADD", 0), ("STABLEHLO_ADD", 0.5), ("MAXIMUM", -np.inf), ("STABLEHLO_MINIMUM", 0), ("MUL", 1)]
)
def test_reduce_window(new_host_target, rng, window, name, start):
    model = window_model(name=name, start=start, **WINDOWS[window])
    inputs = [random_values(rng, WINDOWS[window]["shape"], "float32", -1, 1)]
    atol = 0 if "IMUM" in name else 9 * 9 * 2.0**-24  # Up to nine terms, in another order.
    check(model, inputs, new_host_target, atol=atol, resolver=BUILTIN)


def test_a_long_window_and_its_body_stay_with_the_host(new_host_target, rng):
    model = window_model([100], "MAXIMUM", 0, [65])
    on_host = ["STABLEHLO_REDUCE_WINDOW", "MAXIMUM"]
    check(model, random_inputs(model, rng), new_host_target, resolver=BUILTIN, on_host=on_host)


def scatter_model(name, shape, indices, updates, windows, indexed, inserted, dtype="float32"):
    model = ModelBuilder()
    g = model.main
    y = g.op(
        "STABLEHLO_SCATTER",
        [g.input(shape, dtype), g.input(indices, "int32"), g.input(updates, dtype)],
        update_window_dims=windows,
        inserted_window_dims=inserted,
        scatter_dims_to_operand_dims=indexed,
        index_vector_dim=len(indices) - 1,
        update_computation_subgraph_index=body_of(model, name, dtype),
    )
    g.output(y)
    return model


def scatter_inputs(model, rng, low=0, high=4):
    x, indices, updates = random_inputs(model, rng)
    return [x, random_values(rng, indices.shape, "int32", low, high), updates]


SCATTERS = {
    "rows": ([5, 9], [7, 1], [7, 9], [1], [0], [0]),
    "cache": ([2, 6, 10], [3, 1], [2, 3, 10], [0, 2], [1], [1]),
    "elements": ([5, 6, 7], [2, 9, 3], [2, 9], [], [2, 0, 1], [0, 1, 2]),
    "parts of columns": ([8, 5, 6], [4, 3, 2], [4, 6, 3], [1], [1, 2], [1, 2]),
    "slice": ([2, 9, 10], [1], [2, 4, 10], [0, 1, 2], [1], []),
    "patches that overhang": ([6, 7], [8, 2], [8, 4, 5], [1, 2], [0, 1], []),
}


@pytest.mark.parametrize("form", list(SCATTERS))
@pytest.mark.parametrize(
    "name", [None, "STABLEHLO_ADD", "STABLEHLO_MULTIPLY", "STABLEHLO_MINIMUM", "STABLEHLO_MAXIMUM"]
)
def test_scatter(new_host_target, rng, form, name):
    model = scatter_model(name, *SCATTERS[form])
    check(model, scatter_inputs(model, rng), new_host_target, resolver=BUILTIN)


def test_scatter_adds_as_pytorch_spells_it_and_passes_over_places_outside(new_host_target, rng):
    model = scatter_model("ADD", [5, 9], [40, 1], [40, 9], [1], [0], [0])
    x, indices, updates = inputs = scatter_inputs(model, rng, -2, 7)
    inside = (indices[:, 0] >= 0) & (indices[:, 0] < 5)
    assert not inside.all()
    expected = x.copy()
    np.add.at(expected, indices[inside, 0], updates[inside])
    check(model, inputs, new_host_target, expected=[expected])


def test_a_scatter_that_stays_with_the_host_keeps_its_body(new_host_target, rng):
    model = scatter_model("STABLEHLO_ADD", *SCATTERS["rows"], dtype="int32")
    on_host = ["STABLEHLO_SCATTER", "STABLEHLO_ADD"]
    check(model, scatter_inputs(model, rng), new_host_target, steps=0, resolver=BUILTIN, on_host=on_host)


def operators_of_main_graph(result):
    return [node["operator"] for node in result.report["subgraphs"][0]["nodes"]]


def rms_norm_model(name, shape, epsilon, dtype="float32"):
    model = ModelBuilder()
    g, body = model.main, model.subgraph()
    x, gain = body.input(shape, dtype), body.input(shape[-1:], dtype)
    mean = body.op("MEAN", [body.op("MUL", [x, x]), body.constant([-1])], keep_dims=True)
    scale = body.op("RSQRT", [body.op("ADD", [mean, body.constant(epsilon, dtype=dtype)])])
    body.output(body.op("MUL", [body.op("MUL", [x, scale]), gain], body.tensor(shape, dtype)))
    inputs = [g.input(shape, dtype), g.input(shape[-1:], dtype)]
    g.output(g.composite(name, inputs, g.tensor(shape, dtype), body, {"epsilon": epsilon}))
    return model


def test_rms_norm(new_host_target, rng):
    model = rms_norm_model("odml.rms_norm", [2, 3, 37], 0.01)
    result = check(model, random_inputs(model, rng), new_host_target, atol=1e-6, rtol=1e-5, resolver=BUILTIN)
    assert operators_of_main_graph(result) == ["odml.rms_norm"]


def test_rms_norm_of_float16(new_host_target, rng):
    model = rms_norm_model("odml.rms_norm", [3, 37], 0.01, "float16")
    inputs = random_inputs(model, rng)
    x, gain = (values.astype(float) for values in inputs)
    expected = np.float16(x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + 0.01) * gain)
    result = check(model, inputs, new_host_target, expected=[expected], rtol=2.0**-10, atol=1e-6)
    assert operators_of_main_graph(result) == ["odml.rms_norm"]


def test_another_composite_runs_through_its_decomposition(new_host_target, rng):
    model = rms_norm_model("example.norm", [2, 37], 0.01)
    inputs = random_inputs(model, rng)
    check(model, inputs, new_host_target, atol=1e-6, rtol=1e-5, resolver=BUILTIN, on_host=["example.norm"])


def attention_decomposition(model, shapes, scale, cap):
    body = model.subgraph()
    query, key, value, *mask = [body.input(shape) for shape in shapes]
    heads, key_heads = shapes[0][2], shapes[1][2]
    shared_heads = body.constant([head // (heads // key_heads) for head in range(heads)])
    key, value = (body.op("GATHER", [t, shared_heads], axis=2) for t in (key, value))
    query, key, value = (body.op("TRANSPOSE", [t, body.constant([0, 2, 1, 3])]) for t in (query, key, value))
    scores = body.op("MUL", [body.op("BATCH_MATMUL", [query, key], adj_y=True), body.constant(scale)])
    if cap:
        scores = body.op("MUL", [body.op("TANH", [body.op("DIV", [scores, body.constant(cap)])]), body.constant(cap)])
    if mask:
        scores = body.op("ADD", [scores, *mask])
    mixed = body.op("BATCH_MATMUL", [body.op("SOFTMAX", [scores]), value])
    body.output(body.op("TRANSPOSE", [mixed, body.constant([0, 2, 1, 3])], body.tensor(shapes[0])))
    return body


@pytest.mark.parametrize(
    ("key_heads", "masked", "attributes"),
    [(4, True, {}), (2, True, {"scale": 0.1}), (1, False, {"logit_cap": 1.5})],
    ids=["plain", "grouped", "capped"],
)
def test_scaled_dot_product_attention(new_host_target, rng, key_heads, masked, attributes):
    shapes = [[2, 5, 4, 16], [2, 9, key_heads, 16], [2, 9, key_heads, 16], *([[1, 1, 5, 9]] if masked else [])]
    model = ModelBuilder()
    g = model.main
    body = attention_decomposition(model, shapes, attributes.get("scale", 16**-0.5), attributes.get("logit_cap"))
    name = "odml.scaled_dot_product_attention"
    g.output(g.composite(name, [g.input(shape) for shape in shapes], g.tensor(shapes[0]), body, attributes))
    result = check(model, random_inputs(model, rng), new_host_target, atol=1e-5, resolver=BUILTIN)
    assert operators_of_main_graph(result) == [name]
