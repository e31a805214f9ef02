"""StableHLO's operators, and the composites that are run without their decompositions."""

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


def operators_of_main_graph(result):
    return [node["operator"] for node in result.report["subgraphs"][0]["nodes"]]


def rms_norm_model(name, shape, epsilon):
    model = ModelBuilder()
    g, body = model.main, model.subgraph()
    x, gain = body.input(shape), body.input(shape[-1:])
    mean = body.op("MEAN", [body.op("MUL", [x, x]), body.constant([-1])], keep_dims=True)
    scale = body.op("RSQRT", [body.op("ADD", [mean, body.constant(epsilon)])])
    body.output(body.op("MUL", [body.op("MUL", [x, scale]), gain], body.tensor(shape)))
    g.output(g.composite(name, [g.input(shape), g.input(shape[-1:])], g.tensor(shape), body, {"epsilon": epsilon}))
    return model


def test_rms_norm(new_host_target, rng):
    model = rms_norm_model("odml.rms_norm", [2, 3, 37], 0.01)
    result = check(model, random_inputs(model, rng), new_host_target, atol=1e-6, rtol=1e-5, resolver=BUILTIN)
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
