"""Small whole networks, for tests of the command line and the Python package."""

import numpy as np

from slipstream.modelfile import ModelBuilder, Quant


def vision(name="features", host_operator=False):
    """A float classifier of 16x16 RGB images into 4 classes. Its nodes are CONV_2D, MUL with RELU, CONV_2D, ADD, MEAN
    (whose result has `name`), FULLY_CONNECTED and, with `host_operator`, one that only the host can run."""
    rng = np.random.default_rng(1)
    model = ModelBuilder()
    g = model.main

    def weights(*shape):
        return g.constant(rng.normal(0, 0.3, shape), dtype="float32")

    def feature_map(name):
        return g.tensor([1, 16, 16, 8], name=name)

    x = g.op("CONV_2D", [g.input([1, 16, 16, 3], name="image"), weights(8, 3, 3, 3), weights(8)], feature_map("stem"))
    x = g.op("MUL", [x, weights(8)], feature_map("scaled"), activation="RELU")
    y = g.op("CONV_2D", [x, weights(8, 1, 1, 8), weights(8)], feature_map("branch"))
    x = g.op("ADD", [y, x], feature_map("sum"))
    x = g.op("MEAN", [x, g.constant([1, 2])], g.tensor([1, 8], name=name))
    g.output(g.op("FULLY_CONNECTED", [x, weights(4, 8), weights(4)], g.tensor([1, 4], name="logits")))
    if host_operator:
        g.output(g.op("RANDOM_UNIFORM", [g.constant([2])], g.tensor([2], name="noise"), seed=1, seed2=2))
    return model.build()


def identity(shape, dtype="float32", quant=None, shape_signature=None):
    """Gives its input back, which shows what a command fed it."""
    model = ModelBuilder()
    g = model.main
    x = g.input(shape, dtype, quant, name="x", shape_signature=shape_signature)
    g.output(g.op("MAXIMUM", [x, x], g.tensor(shape, dtype, quant, name="y", shape_signature=shape_signature)))
    return model.build()


def sequence():
    """Two signatures with sequences of any length: "encode" (ids, gain) and "negate" (x)."""
    model = ModelBuilder()
    g = model.main
    ids, gain = g.input([1, 1], "int32", name="ids", shape_signature=[1, -1]), g.input([1], name="gain")
    table = g.constant(np.arange(12, dtype=np.float32).reshape(4, 3))
    rows = g.op("GATHER", [table, ids], g.tensor([1, 1, 3], shape_signature=[1, -1, 3]))
    g.output(g.op("MUL", [rows, gain], g.tensor([1, 1, 3], name="states", shape_signature=[1, -1, 3])))
    model.signature("encode", g)
    g = model.subgraph()
    x = g.input([1], name="x", shape_signature=[-1])
    g.output(g.op("NEG", [x], g.tensor([1], name="y", shape_signature=[-1])))
    model.signature("negate", g)
    return model.build()


def residual_int8():
    """An 8-bit convolution and an addition that magnifies each of its steps fourfold."""
    rng = np.random.default_rng(2)
    model = ModelBuilder()
    g = model.main
    x = g.input([1, 12, 12, 16], "int8", Quant(0.01))
    # With a multiplier near 1/4, the reference's double rounding often differs from a single one.
    weights = g.constant(rng.integers(-1, 2, (16, 1, 1, 16), np.int8), Quant(np.full(16, 2.7)))
    bias = g.constant(np.zeros(16, np.int32), Quant(np.full(16, 0.027)))
    y = g.op("CONV_2D", [x, weights, bias], g.tensor(x.shape, "int8", Quant(0.1)))
    g.output(g.op("ADD", [y, x], g.tensor(x.shape, "int8", Quant(0.025))))
    return model.build()


def custom_operator(name):
    model = ModelBuilder()
    g = model.main
    g.output(g.custom(name, [g.input([1])], g.tensor([1])))
    return model.build()


def threaded(seed=3):
    """Two convolutions of images of any height, 48 wide and 16 deep, that are worth dividing among threads."""
    rng = np.random.default_rng(seed)
    model = ModelBuilder()
    g = model.main
    x = g.input([1, 48, 48, 16], shape_signature=[1, -1, 48, 16])
    for size in (3, 1):
        weights = [g.constant(rng.normal(0, 0.1, shape), dtype="float32") for shape in [(16, size, size, 16), 16]]
        x = g.op("CONV_2D", [x, *weights], g.tensor([1, 48, 48, 16]), activation="RELU")
    g.output(x)
    return model.build()


class Twin:
    """A model under construction, whose inputs and weights have the same values in float16 and in float32."""

    def __init__(self, dtype):
        self.dtype, self.model, self.values = dtype, ModelBuilder(), []
        self.g, self.rng = self.model.main, np.random.default_rng(4)

    def input(self, *shape):
        self.values.append(np.float16(self.rng.uniform(-1, 1, shape)).astype(self.dtype))
        return self.g.input(shape, self.dtype)

    def constant(self, values):
        return self.g.constant(np.float16(values).astype(self.dtype))

    def weights(self, *shape):
        return self.constant(self.rng.normal(0, 0.2, shape))


def convolutional_block(twin, side=9):
    g, weights = twin.g, twin.weights
    x = g.op("CONV_2D", [twin.input(1, side, side, 3), weights(16, 3, 3, 3), weights(16)], activation="RELU")
    y = g.op("PAD", [x, g.constant([[0, 0], [1, 1], [1, 1], [0, 0]])])
    y = g.op("DEPTHWISE_CONV_2D", [y, weights(1, 3, 3, 16), weights(16)], padding="VALID", depth_multiplier=1)
    y = g.op("CONV_2D", [g.op("HARD_SWISH", [y]), weights(16, 1, 1, 16), weights(16)])
    return g.op("MEAN", [g.op("ADD", [x, y]), g.constant([1, 2])])


def attention_block(twin):
    g = twin.g

    def projected(x):
        return g.op("FULLY_CONNECTED", [x, twin.weights(16, 16), twin.weights(16)], keep_num_dims=True)

    x = projected(twin.input(1, 20, 16))
    variance = g.op("MEAN", [g.op("SQUARE", [x]), g.constant([2])], keep_dims=True)
    normal = g.op("MUL", [x, g.op("RSQRT", [g.op("ADD", [variance, twin.constant([1e-3])])])])
    scores = g.op("BATCH_MATMUL", [projected(normal), projected(normal)], adj_y=True)
    mixed = g.op("BATCH_MATMUL", [g.op("SOFTMAX", [scores], beta=1.0), projected(normal)])
    return g.op("ADD", [x, g.op("GELU", [mixed])])


def two_bit_layer(operator, channels, stored, activations, dequantizes=False):
    """A layer whose weights lie from -2 to 1, and have the type `stored`."""
    rng = np.random.default_rng(5)
    model = ModelBuilder()
    g = model.main
    shape, axis, options = {
        "FULLY_CONNECTED": ((channels, channels), 0, {}),
        "CONV_2D": ((channels, 3, 1, channels), 0, {}),
        "DEPTHWISE_CONV_2D": ((1, 3, 3, channels), 3, {"depth_multiplier": 1}),
    }[operator]
    scales = np.float32(rng.uniform(0.5, 1, channels) / channels**0.5)
    weights = g.constant(rng.integers(-2, 2, shape, np.int8), Quant(scales, axis=axis), dtype=stored)
    if dequantizes:
        weights = g.op("DEQUANTIZE", [weights], g.tensor(shape))
    quant = Quant(0.02, 3) if activations == "int8" else None
    bias = rng.integers(-50, 50, channels)
    bias = g.constant(np.int32(bias), Quant(0.02 * scales)) if quant else g.constant(np.float32(bias / 50))
    x = g.input([5, channels] if operator == "FULLY_CONNECTED" else [1, 4, 3, channels], activations, quant)
    g.output(g.op(operator, [x, weights, bias], g.tensor(x.shape, activations, quant), **options))
    return model
