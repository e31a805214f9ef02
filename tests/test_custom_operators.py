"""The custom operators of Arm NN, MediaPipe and TensorFlow that map onto common ones."""

import struct

import numpy as np
import pytest

from support import ModelBuilder, check, random_inputs, random_values

OPERATORS = [
    "SquaredDifference",
    "FlexTranspose",
    "MaxPool3D",
    "AveragePool3D",
    "Convolution2DTransposeBias",
    "MaxPoolingWithArgmax2D",
    "MaxUnpooling2D",
]
EPSILON = float(np.finfo(np.float32).eps)


def test_custom_squared_difference_and_transpose(target, rng):
    model = ModelBuilder()
    g = model.main
    difference = g.custom("SquaredDifference", [g.input([2, 3]), g.input([3])], g.tensor([2, 3]))
    g.output(g.custom("FlexTranspose", [difference, g.constant([1, 0])], g.tensor([3, 2])))
    a, b = random_inputs(model, rng)
    check(model, [a, b], target, expected=[((a - b) ** 2).T], rtol=2 * EPSILON)


@pytest.mark.parametrize("name", ["MaxPool3D", "AveragePool3D"])
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_pooling_in_three_dimensions(target, rng, name, padding):
    x = random_values(rng, [2, 5, 6, 3, 4], "float32", -1, 1)
    whole = np.pad(x, [(0, 0), (0, 1), *[(0, 0)] * 3], constant_values=np.nan) if padding == "SAME" else x[:, :4]
    expected = (np.nanmax if name == "MaxPool3D" else np.nanmean)(whole.reshape(2, -1, 2, 2, 3, 3, 4), (2, 4))
    model = ModelBuilder()
    g = model.main
    options = {"data_format": "NDHWC", "padding": padding, "ksize": [1, 2, 3, 1, 1], "strides": [1, 2, 3, 1, 1]}
    g.output(g.custom(name, [g.input(x.shape)], g.tensor(expected.shape), options))
    check(model, [x], target, expected=[expected], atol=6 * EPSILON, on_reference=[name])


@pytest.mark.parametrize(("padding", "kernel", "extent"), [(1, 2, 8), (1, 3, 8), (1, 4, 7), (2, 3, 9), (2, 2, 9)])
def test_mediapipe_transposed_convolution(target, rng, padding, kernel, extent):
    """XNNPACK, which LiteRT applies by default, is the only kernel that it has for MediaPipe's operators."""
    model = ModelBuilder()
    g = model.main
    w, b = (g.constant(random_values(rng, shape, "float32", -1, 1)) for shape in ([5, kernel, kernel, 3], [5]))
    y = g.tensor([1, extent, extent, 5])
    g.output(g.custom("Convolution2DTransposeBias", [g.input([1, 4, 4, 3]), w, b], y, struct.pack("3i", padding, 2, 2)))
    check(model, random_inputs(model, rng, -1, 1), target, resolver="BUILTIN", atol=13 * 13 * EPSILON)


def test_mediapipe_pooling_and_unpooling(target, rng):
    model = ModelBuilder()
    g = model.main
    options = struct.pack("10i", 2, 3, 2, 3, 2, 0, 0, 0, 0, 0)
    results = [g.tensor([2, 2, 3, 19]) for _ in range(2)]
    largest, positions = g.custom("MaxPoolingWithArgmax2D", [g.input([2, 4, 9, 19])], results, options)
    g.output(largest, g.custom("MaxUnpooling2D", [largest, positions], g.tensor([2, 4, 9, 19]), options))
    (x,) = random_inputs(model, rng)
    windows = x.reshape(2, 2, 2, 3, 3, 19)
    tops = windows.max((2, 4), keepdims=True)
    check(model, [x], target, expected=[tops.squeeze(), np.where(windows == tops, windows, 0).reshape(x.shape)])
