"""Small models with awkward extents, which between them reach every kernel. Each function gives a model and inputs."""

import struct

import numpy as np

from differential.case import Case
from differential.graphs import Network
from differential.products import weights
from differential.reductions import softmax_result
from support import ModelBuilder, random_inputs
from support.graphs import floats
from test_stablehlo_operators import attention_decomposition


def network(kind):
    return Network(Case(bytes(2), kind))


def finished(n, *outputs):
    n.c.g.output(*outputs)
    return n.c.model, [n.c.values[tensor] for tensor in n.c.g.inputs]


def convolution(kind, depth=20):
    """One launch of the GEMM kernel with padding on all sides, and partial tiles in every direction."""
    n = network(kind)
    return finished(n, n.convolve(n.c.random([1, 7, 5, depth], -2, 2), 37, kernel=2, activation="RELU"))


def classifier(kind="float32", size=8):
    """Four launches, the first of them the GEMM kernel's."""
    n = network(kind)
    x = n.convolve(n.c.random([1, size, size, 4], -2, 2), 8, kernel=3, activation="RELU6")
    x = n.op("HARD_SWISH", [n.binary("ADD", n.convolve(x, None, kernel=3), x)], x.shape)
    return finished(n, n.dense(n.op("MEAN", [x, n.ints([1, 2])], [1, 8]), 5))


def images(kind):
    n = network(kind)
    c = n.c
    x = n.convolve(c.random([2, 5, 6, 3], -2, 2), 6, kernel=3, stride=2)
    x = n.op("HARD_SWISH", [n.binary("SUB", n.convolve(x, None, kernel=3), x)], x.shape)
    window = {"filter_height": 3, "filter_width": 3, "padding": "VALID"}
    means = n.op("AVERAGE_POOL_2D", [x], [2, 1, 1, 6], like=x, **window)
    x = n.binary("MUL", x, means)
    w = weights(c, [3, 3, 3, 6], 0)
    x = n.product("TRANSPOSE_CONV", x, w, 0, [2, 6, 6, 3], n.ints([2, 6, 6, 3]), stride_h=2, stride_w=2, padding="SAME")
    pooled = n.op("MAX_POOL_2D", [x], [2, 6, 6, 3], like=x, **window | {"padding": "SAME"})
    x = n.move("CONCATENATION", [n.pad(pooled, [[0, 0], [0, 0], [0, 0], [1, 1]]), x], [2, 6, 6, 8], axis=3)
    resized = n.move("RESIZE_BILINEAR", [x, n.ints([3, 7])], [2, 3, 7, 8], half_pixel_centers=True)
    return finished(n, resized, n.transpose(pooled, [3, 1, 0, 2]))


def rows(kind):
    n = network(kind)
    c = n.c
    x, long = c.random([3, 2, 45], -2, 2), c.random([1, 160, 5], -2, 2)
    product = n.op("BATCH_MATMUL", [x, c.random([3, 45, 6], -0.5, 0.5)], [3, 2, 6])
    softmax = n.op("SOFTMAX", [x], x.shape, like=softmax_result(c))
    best = c.g.op("ARG_MAX", [x, n.ints(2)], c.g.tensor([3, 2], "int64"), output_type="int64")
    return finished(n, product, softmax, best, n.mean(x, [0, 2]), n.mean(long, [1]))


def attention(_kind):
    shapes = [[2, 3, 4, 6], [2, 5, 2, 6], [2, 5, 2, 6], [2, 1, 3, 5]]
    model = ModelBuilder()
    g = model.main
    body = attention_decomposition(model, shapes, 0.3, 1.5)
    inputs, attributes = [g.input(shape) for shape in shapes], {"scale": 0.3, "logit_cap": 1.5}
    g.output(g.composite("odml.scaled_dot_product_attention", inputs, g.tensor(shapes[0]), body, attributes))
    return model, random_inputs(model, np.random.default_rng(0), -2, 2)


def attention_to_a_transposed_cache(_kind):
    model = ModelBuilder()
    g = model.main
    scores = g.op("BATCH_MATMUL", [g.input([1, 2, 6, 5]), g.input([1, 2, 5, 7])], g.tensor([1, 2, 6, 7]))
    shares = g.op("SOFTMAX", [scores], g.tensor([1, 2, 6, 7]), beta=1.0)
    g.output(g.op("BATCH_MATMUL", [shares, g.input([1, 2, 9, 7])], g.tensor([1, 2, 6, 9]), adj_y=True))
    return model, random_inputs(model, np.random.default_rng(0), -2, 2)


def unpooling(_kind):
    model = ModelBuilder()
    g = model.main
    options, small, large = struct.pack("10i", 2, 3, 2, 3, 2, 0, 0, 0, 0, 0), [2, 2, 3, 5], [2, 4, 9, 5]
    largest, positions = g.custom(
        "MaxPoolingWithArgmax2D", [g.input(large)], [g.tensor(small), g.tensor(small)], options
    )
    x = g.op("LOCAL_RESPONSE_NORMALIZATION", [largest], g.tensor(small), radius=1, bias=2.0, alpha=0.25, beta=0.5)
    g.output(g.custom("MaxUnpooling2D", [x, positions], g.tensor(large), options))
    return model, random_inputs(model, np.random.default_rng(0), -2, 2)


def with_cumulative_sums(width):
    """A heavy layer, two nodes that GpuAcc lacks with an island between them, and another heavy layer."""
    rng = np.random.default_rng(0)
    model = ModelBuilder()
    g = model.main

    def dense(x):
        return g.op("FULLY_CONNECTED", [x, g.constant(floats(rng, width, width) / width), None], g.tensor(x.shape))

    def sums(x):
        return g.op("CUMSUM", [x, g.constant(0)], g.tensor(x.shape))

    x = sums(dense(g.input([16, width])))
    g.output(dense(sums(g.op("NEG", [x], g.tensor(x.shape)))))
    return model, [floats(rng, 16, width)]
