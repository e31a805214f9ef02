"""The model builder writes what it is told to: LiteRT's own kernels give the results that numpy does."""

import numpy as np
import pytest

from support import Call, ModelBuilder, Quant, assert_close, old_host, random_values, run_reference


def fully_connected(weights_of, resolver="BUILTIN_REF"):
    """The layer's weights as the host sees them, read back through an identity input."""
    model = ModelBuilder()
    g = model.main
    weights = weights_of(g)
    depth = weights.shape[1]
    g.output(g.op("FULLY_CONNECTED", [g.input([depth, depth]), weights, None]))
    return run_reference(model, [[np.eye(depth, dtype=np.float32)]], resolver).outputs[0].T


def test_options_and_open_shapes():
    model = ModelBuilder()
    g = model.main
    pooled = g.op("MAX_POOL_2D", [g.input([1, 2, 4, 1])], padding="VALID", filter_width=2, filter_height=2, stride_w=2)
    g.output(g.op("ADD", [pooled, g.constant(-6.0)], activation="RELU"))
    result = run_reference(model, [[np.arange(8, dtype=np.float32).reshape(1, 2, 4, 1)]])
    assert result.outputs[0].ravel().tolist() == [0, 1]
    assert pooled.shape == (1, 1, 2, 1)


def test_an_unknown_option_is_refused():
    g = ModelBuilder().main
    with pytest.raises(TypeError, match="no option stride"):
        g.op("ADD", [g.input([1])] * 2, stride=2)


def test_half_weights(rng):
    weights = random_values(rng, (3, 5), "float16")
    assert np.array_equal(fully_connected(lambda g: g.half_constant(weights)), weights)


def test_int4_per_channel(rng):
    weights, scales = random_values(rng, (4, 8), "int8", -7, 7), np.array([1, 2, 4, 8])
    seen = fully_connected(lambda g: g.constant(weights, Quant(scales), dtype="int4"))
    np.testing.assert_allclose(seen, weights * scales[:, None], rtol=1e-6)


def test_int4_in_blocks(rng):
    weights, scales = random_values(rng, (4, 64), "int8", -7, 7), np.arange(1, 9).reshape(4, 2)
    quant = Quant(scales, block_size=32)  # Only the host's optimised kernel takes blocks.
    seen = fully_connected(lambda g: g.constant(weights, quant, dtype="int4"), "BUILTIN_WITHOUT_DEFAULT_DELEGATES")
    np.testing.assert_allclose(seen, weights * scales.repeat(32, axis=1), atol=1e-3)


@pytest.mark.parametrize("block", [(), (1, 4), (2, 2)])
def test_sparse_weights(rng, block):
    weights = random_values(rng, (4, 8), "float32") * (rng.random((4, 8)) < 0.2)
    seen = fully_connected(lambda g: g.op("DENSIFY", [g.constant(weights, sparse_block=block)], g.tensor((4, 8))))
    assert np.array_equal(seen, weights)


def test_composite_and_signature():
    model = ModelBuilder()
    body = model.subgraph()
    body.output(body.op("NEG", [body.input([2])]))
    g = model.main
    g.output(g.composite("test.negate", [g.input([2], name="x")], None, body, {"unused": 1.5}))
    model.signature("negate", g)
    assert run_reference(model, [Call("negate", {"x": np.float32([1, -2])})]).outputs[0].tolist() == [-1, 2]


def test_the_old_host_runs_built_models():
    model = ModelBuilder()
    g = model.main
    g.output(g.op("CAST", [g.input([2])], g.tensor([2], "int32"), in_data_type="float32", out_data_type="int32"))
    result = old_host.execute(model.build(), [[np.float32([1.5, -2.5, 7])]], resolver="BUILTIN_REF")
    assert result.outputs[0].tolist() == [1, -2, 7]


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (np.int8([-128]), np.int8([127])),
        (np.uint8([2]), np.uint8([0])),
        (np.int32([1]), np.int32([0])),
        (np.float32([np.nan]), np.float32([0])),
        (np.float32([0]), np.float32([np.inf])),
        (np.float32(1.2), np.float32(1)),
        (np.float32([1]), np.float32([[1]])),
    ],
)
def test_the_comparison_sees_differences(actual, expected):
    with pytest.raises(AssertionError):
        assert_close(np.asarray(actual), np.asarray(expected), rtol=0.1)
