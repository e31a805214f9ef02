"""Weights of two bits. Few of LiteRT's kernels take them, so the oracle is a model with the same numbers in int8."""

import numpy as np
import pytest

from support import ModelBuilder, Quant, check, random_inputs, run_reference, run_slipstream
from support.networks import two_bit_layer

FLOAT_ERROR = {"atol": 1e-5, "rtol": 1e-5}


def check_against_int8(build, target, rng, **tolerance):
    wide = build("int8")
    inputs = random_inputs(wide, rng)
    check(build("int2"), inputs, target, expected=run_reference(wide, [inputs]).outputs, **tolerance)


@pytest.mark.parametrize("operator", ["FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D"])
@pytest.mark.parametrize("channels", [7, 208])
def test_8_bit_layers(new_host_target, rng, operator, channels):
    check_against_int8(lambda dtype: two_bit_layer(operator, channels, dtype, "int8"), new_host_target, rng)


@pytest.mark.parametrize("operator", ["FULLY_CONNECTED", "CONV_2D"])
@pytest.mark.parametrize("channels", [7, 208])
def test_dequantized_weights(new_host_target, rng, operator, channels):
    def build(dtype):
        return two_bit_layer(operator, channels, dtype, "float32", dequantizes=True)

    check_against_int8(build, new_host_target, rng, **FLOAT_ERROR)


@pytest.mark.parametrize("channels", [12, 208])
def test_a_dynamic_range_product_agrees_with_the_hosts_own(new_host_target, rng, channels):
    model = two_bit_layer("FULLY_CONNECTED", channels, "int2", "float32")
    x = rng.integers(-127, 128, model.main.inputs[0].shape) / np.float32(64)
    x[..., 0] = 127 / 64  # So rounding the input changes nothing.
    check(model, [np.float32(x)], new_host_target, **FLOAT_ERROR)


@pytest.mark.parametrize("block", [0, 32])
def test_embeddings(new_host_target, rng, block):
    values = rng.integers(-2, 2, (5, 64 if block else 7), np.int8)
    scales = np.float16(rng.uniform(0.5, 1, (5, 2 if block else 1))).astype(np.float32)
    model = ModelBuilder()
    g = model.main
    table = g.constant(values, Quant(scales if block else scales[:, 0], block_size=block), dtype="int2")
    g.output(g.op("EMBEDDING_LOOKUP", [g.input([3], "int32"), table], g.tensor([3, values.shape[1]])))
    rows = np.int32([4, 1, 3])
    check(model, [rows], new_host_target, expected=[(values * np.repeat(scales, block or 7, axis=1))[rows]])


def test_a_result_of_two_bits_is_left_to_the_host(new_host_target):
    model = ModelBuilder()
    g = model.main
    narrow = g.op("CAST", [g.input([8])], g.tensor([8], "int2"))
    g.output(g.op("CAST", [narrow], g.tensor([8])))
    x = np.float32([1, 0, -1, -2] * 2)
    result = run_slipstream(model, [[x]], new_host_target)
    assert all("int2 but not constant" in str(node["refusals"]) for node in result.report["subgraphs"][0]["nodes"])
    assert result.outputs[0].tolist() == x.tolist()
