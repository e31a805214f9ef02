"""Small random networks, made of the sequences that back ends fuse.

Each tensor carries a bound on its error. An operator scales its input's error by its gain, and adds one step of its
output, or its own float roundings. Weights have a norm of about 1, so that the bound stays tight through a chain.
"""

import math

import numpy as np

from differential.case import ACTIVATIONS, EPSILON, Case
from differential.elementwise import unary_result
from differential.products import bias, places, product_error, weights, window_options
from differential.reductions import softmax_result

LARGEST = 8.0  # About the largest value in these networks.
PRODUCT_GAIN = 1.5


class Network:
    """Layers for a Case. Each takes a tensor whose shape is known, and returns one."""

    def __init__(self, c: Case):
        self.c, self.errors, self.made, self.roundings = c, {}, [], 0.0

    def op(self, name, inputs, shape, gain=1.0, *, like=None, rounding=4 * EPSILON * LARGEST, **options):
        c = self.c
        like = like or c.result()
        y = c.g.tensor(shape, like.dtype, like.quant)
        c.g.op(name, inputs, y, **options)
        if y.quant is not None and rounding:
            # LiteRT's 16-bit kernels use short multipliers and interpolated tables.
            rounding = y.quant.scale * (1 if y.dtype != "int16" else 8 if name in ("LOGISTIC", "TANH") else 2)
        self.errors[y] = gain * sum(self.errors.get(x, 0) for x in inputs) + rounding
        self.made.append(y)
        self.roundings += rounding
        return y

    def move(self, name, inputs, shape, **options):
        return self.op(name, inputs, shape, like=inputs[0], rounding=0, **options)

    def ints(self, values):
        return self.c.g.constant(np.asarray(values, np.int32))

    def vector(self, count, reach=1.0):
        return self.c.random([count], -reach, reach, quant=self.c.quant(reach), constant=True)

    def finish(self, y):
        """Sometimes an earlier result is an output too, which no fusion may then swallow."""
        c = self.c
        outputs = [y, *([c.pick(*self.made)] if c.rarely() else [])]
        c.g.output(*outputs)
        if c.dtype in ("int8", "uint8"):  # Few values are off by a step, so gains do not compound.
            self.errors = {t: min(error, self.roundings) for t, error in self.errors.items()}
        c.atol = max(self.errors[t] for t in outputs)
        c.steps = max((round(self.errors[t] / t.quant.scale) for t in outputs if t.quant), default=0)
        c.through_float = c.kind.startswith("dynamic")

    def transpose(self, x, order):
        return self.move("TRANSPOSE", [x, self.ints(order)], [x.shape[axis] for axis in order])

    def reshape(self, x, shape):
        return self.move("RESHAPE", [x, self.ints(shape)], shape)

    def pad(self, x, margins):
        shape = [extent + sum(pair) for extent, pair in zip(x.shape, margins, strict=True)]
        return self.move("PAD", [x, self.ints(margins)], shape)

    def product(self, name, x, w, axis, shape, output_shape=None, **options):
        c = self.c
        rounding = product_error(c, w, axis, LARGEST)
        if c.kind.startswith("dynamic"):  # The inputs' roundings are independent: five standard deviations.
            rounding = min(rounding, 1.5 * LARGEST / 127)
        gain = 2.5 if name == "DEPTHWISE_CONV_2D" else PRODUCT_GAIN  # Few taps, so their norm varies more.
        inputs = [output_shape, w, x] if output_shape else [x, w]
        return self.op(name, [*inputs, bias(c, x, w, shape[-1])], shape, gain, rounding=rounding, **options)

    def convolve(self, x, outputs, kernel=1, stride=1, padding="SAME", activation=None):
        """Depthwise if `outputs` is None."""
        c = self.c
        shape = [x.shape[0], *places(x.shape[1:3], [kernel] * 2, [stride] * 2, [1, 1], padding), outputs or x.shape[3]]
        options = window_options([stride] * 2, None, padding) | {"activation": activation or c.pick(*ACTIVATIONS)}
        if outputs is None:
            w = weights(c, [1, kernel, kernel, x.shape[3]], 3)
            return self.product("DEPTHWISE_CONV_2D", x, w, 3, shape, depth_multiplier=1, **options)
        w = weights(c, [outputs, kernel, kernel, x.shape[3]], 0, int4=c.kind == "dynamic-int4")
        return self.product("CONV_2D", x, w, 0, shape, **options)

    def dense(self, x, outputs):
        w = weights(self.c, [outputs, x.shape[-1]], 0, int4=self.c.kind == "dynamic-int4")
        return self.product("FULLY_CONNECTED", x, w, 0, [*x.shape[:-1], outputs], keep_num_dims=True)

    def binary(self, name, a, b, gain=1.0, **options):
        if name in ("ADD", "MUL") and self.c.flag():
            a, b = b, a
        if name in ("ADD", "SUB"):
            options["pot_scale_int16"] = False
        return self.op(name, [a, b], np.broadcast_shapes(a.shape, b.shape), gain, **options)

    def gate(self, x, source):
        opening = self.op("LOGISTIC", [source], source.shape, 0.25, like=unary_result(self.c, "LOGISTIC"))
        y = self.binary("MUL", x, opening)
        self.errors[y] += LARGEST / 2 * self.errors[opening]
        return y

    def activate(self, x):
        c = self.c
        kind = c.pick("none", "RELU", "RELU6", "HARD_SWISH", "PRELU", "LEAKY_RELU", "silu", "TANH", "GELU", "scale")
        if kind == "none" or (c.dtype == "int16" and kind in ("HARD_SWISH", "PRELU", "GELU")):
            return x
        if kind == "silu":
            return self.gate(x, x)
        if kind == "scale":
            return self.binary(c.pick("ADD", "SUB"), self.binary("MUL", x, self.vector(x.shape[-1])), self.vector(1))
        inputs = [x, self.vector(x.shape[-1])] if kind == "PRELU" else [x]
        options = {"alpha": 0.2} if kind == "LEAKY_RELU" else {}
        gain = 1.5 if kind in ("HARD_SWISH", "GELU") else 1
        return self.op(kind, inputs, x.shape, gain, like=unary_result(c, kind), **options)

    def mean(self, x, axes):
        shape = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
        return self.op("MEAN", [x, self.ints(axes)], shape, keep_dims=True)


def plain(n, x):
    c = n.c
    return n.activate(n.convolve(x, c.pick(c.channels(), None), c.pick(1, 3, 5), c.pick(1, 1, 2)))


def padded(n, x):
    c, kernel = n.c, n.c.pick(3, 5)
    margins = [
        [before, kernel - 1 - before] for before in (c.pick(kernel // 2, c.integer(0, kernel - 1)) for _ in "hw")
    ]
    x = n.pad(x, [[0, 0], *margins, [0, 0]])
    if c.rarely():
        return pooled(n, x, kernel, "VALID")
    return n.activate(n.convolve(x, c.pick(c.channels(), None), kernel, c.pick(1, 2), c.pick("VALID", "VALID", "SAME")))


def pooled(n, x, kernel=2, padding="SAME"):
    shape = [x.shape[0], *places(x.shape[1:3], [kernel] * 2, [2, 2], [1, 1], padding), x.shape[3]]
    options = window_options([2, 2], None, padding) | {"filter_height": kernel, "filter_width": kernel}
    return n.op(n.c.pick("MAX_POOL_2D", "AVERAGE_POOL_2D"), [x], shape, like=x, **options)


def inverted_residual(n, x):
    c = n.c
    y = n.activate(n.convolve(x, c.channels())) if c.flag() else x
    y = n.convolve(n.convolve(y, None, c.pick(3, 5), c.pick(1, 1, 2)), x.shape[3], activation="NONE")
    return n.binary("ADD", x, y, activation=c.pick(*ACTIVATIONS)) if y.shape == x.shape else y


def widening_residual(n, x):
    c, more, stride = n.c, n.c.integer(0, 8), n.c.pick(1, 2)
    y = n.convolve(n.convolve(x, None, 3, stride), x.shape[3] + more, activation="NONE")
    shortcut = pooled(n, x) if stride == 2 else x
    if more:
        shortcut = n.pad(shortcut, [[0, 0]] * 3 + [c.pick([0, more], [more, 0])])
    return n.activate(n.binary("ADD", shortcut, y))


def pyramid(n, x):
    """Maxima over growing windows, of the input or of each other."""
    parts, nested = [x], n.c.flag()
    for size in n.c.pick((5, 5, 5) if nested else (5, 9, 13), (3, 5), (2, 4, 7)):
        parts.append(n.move("MAX_POOL_2D", [parts[-nested]], x.shape, filter_height=size, filter_width=size))
    y = n.op(
        "CONCATENATION", parts, [*x.shape[:3], len(parts) * x.shape[3]], 1 / len(parts), like=x, rounding=0, axis=3
    )
    return n.convolve(y, n.c.channels())


def context(n, x):
    """The image's mean, spread over it again and joined to it."""
    c = n.c
    summary = n.convolve(n.mean(x, [1, 2]), c.channels())
    shape = [*x.shape[:3], summary.shape[3]]
    # LiteRT's signed bilinear kernel reads past a single pixel.
    name = "RESIZE_NEAREST_NEIGHBOR" if c.dtype in ("int8", "int16") or c.flag() else "RESIZE_BILINEAR"
    summary = n.op(name, [summary, n.ints(x.shape[1:3])], shape, like=summary)
    if c.quantized:
        summary = n.op("QUANTIZE", [summary], shape, like=x)
    parts = c.pick([summary, x], [x, summary])
    return n.convolve(n.move("CONCATENATION", parts, [*x.shape[:3], x.shape[3] + shape[3]], axis=3), c.channels())


def branches(n, x):
    """Their results are joined, and the input may be among them."""
    c, parts = n.c, []
    for _ in range(c.integer(2, 3)):
        parts.append(x if c.rarely() else n.convolve(x, c.channels(), c.pick(1, 3)))
    return joined(n, x, parts)


def joined(n, x, parts):
    """Their channels, with the quantisation of `x`."""
    c = n.c
    if c.quantized and c.dtype != "uint8":
        for part in set(parts) - {x}:
            n.errors[part] += x.quant.scale
            part.quant, part.table.quantization = x.quant, x.table.quantization
    shape = [*x.shape[:3], sum(part.shape[3] for part in parts)]
    y = n.op("CONCATENATION", parts, shape, 0, like=x, axis=3)
    n.errors[y] += max(n.errors.get(part, 0) for part in parts)
    return y


def grouped(n, x):
    """A convolution for each group, as converters write it that avoid grouped ones."""
    c, channels = n.c, x.shape[3]
    count = c.pick(*(count for count in range(1, 9) if channels % count == 0))
    parts = [c.g.tensor([*x.shape[:3], channels // count], x.dtype, x.quant) for _ in range(count)]
    c.g.op("SPLIT", [n.ints(3), x], parts, num_splits=count)
    n.errors.update(dict.fromkeys(parts, n.errors.get(x, 0)))
    outputs, kernel, activation = c.pick(1, 2, 8), c.pick(1, 3), c.pick(*ACTIVATIONS)
    return joined(n, x, [n.convolve(part, outputs, kernel, activation=activation) for part in parts])


def excitation(n, x):
    return n.gate(x, n.convolve(n.convolve(n.mean(x, [1, 2]), n.c.channels()), x.shape[3], activation="NONE"))


def channels_first(n, x):
    """What converters make of a network whose channels come first."""
    c = n.c
    x = n.transpose(x, [0, 3, 1, 2])
    kind = c.pick("pad", "add", "join", "gate", "slice")
    if kind == "pad":
        x = n.pad(x, [[0, 0], [0, 0], [1, 1], [1, 1]])
    elif kind == "add":
        x = n.binary("ADD", x, c.random(c.broadcastable(x.shape), -1, 1, constant=c.flag()))
    elif kind == "join":
        x = n.move("CONCATENATION", [x, x], [x.shape[0], 2 * x.shape[1], *x.shape[2:]], axis=1)
    elif kind == "gate":
        x = n.gate(x, x)
    else:
        shape = [x.shape[0], c.integer(1, x.shape[1]), *x.shape[2:]]
        x = n.move("SLICE", [x, n.ints([0, x.shape[1] - shape[1], 0, 0]), n.ints(shape)], shape)
    return plain(n, n.transpose(x, [0, 2, 3, 1]))


def converted(n, x):
    """A stretch in another type."""
    c = n.c
    if not c.quantized:
        narrow = n.op("QUANTIZE", [x], x.shape, like=c.g.tensor(None, "int8", c.quant(dtype="int8")))
        return n.op("DEQUANTIZE", [narrow], x.shape)
    if c.flag():
        return n.op("QUANTIZE", [x], x.shape)
    real = n.op("DEQUANTIZE", [x], x.shape, like=c.g.tensor())
    return n.op("QUANTIZE", [n.move("NEG", [real], x.shape) if c.flag() else real], x.shape, like=c.pick(x, None))


def upsampled(n, x):
    size = [2 * x.shape[1], 2 * x.shape[2]]
    shape = [x.shape[0], *size, x.shape[3]]
    y = n.op(n.c.pick("RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR"), [x, n.ints(size)], shape, like=x)
    if n.c.flag():
        return n.binary("ADD", y, n.c.random(shape, -2, 2))
    if n.c.flag():
        return n.convolve(y, n.c.channels())
    shape[1:3] = [extent + 2 for extent in size]
    y = n.move(
        "MIRROR_PAD", [y, n.ints([[0, 0], [1, 1], [1, 1], [0, 0]])], shape, mode=n.c.pick("REFLECT", "SYMMETRIC")
    )
    return n.convolve(y, n.c.channels(), 3, padding="VALID")


def dilated(n, x):
    """How TensorFlow spells a dilated convolution. Margins make the extents multiples of the rate."""
    c, rate = n.c, n.c.pick(2, 3)
    extra = [-extent % rate for extent in x.shape[1:3]]
    block, margins = n.ints([rate, rate]), n.ints([[rate, rate + more] for more in extra])
    small = [(extent + more) // rate + 2 for extent, more in zip(x.shape[1:3], extra, strict=True)]
    y = n.move("SPACE_TO_BATCH_ND", [x, block, margins], [x.shape[0] * rate * rate, *small, x.shape[3]])
    y = n.convolve(y, c.pick(c.channels(), None), 3, padding="VALID")
    crops = n.ints([[0, more] for more in extra])
    return n.activate(n.move("BATCH_TO_SPACE_ND", [y, block, crops], [*x.shape[:3], y.shape[3]]))


def enlarged(n, x):
    """A transposed convolution and a crop, or a convolution whose channels become pixels."""
    c, outputs = n.c, n.c.pick(1, 3, 8, 17)
    if c.dtype != "int16" and c.flag():
        shape = [x.shape[0], 2 * x.shape[1], 2 * x.shape[2], outputs]
        return n.activate(n.move("DEPTH_TO_SPACE", [n.convolve(x, 4 * outputs, 3)], shape, block_size=2))
    kernel = c.pick(2, 3, 4)
    shape = [x.shape[0], *(2 * extent + kernel - 2 for extent in x.shape[1:3]), outputs]
    w = weights(c, [outputs, kernel, kernel, x.shape[3]], 0)
    y = n.product("TRANSPOSE_CONV", x, w, 0, shape, n.ints(shape), **window_options([2, 2], None, "VALID"))
    first = [0, c.integer(0, 1), c.integer(0, 1), 0]
    shape[1:3] = [c.pick(extent - begin, 1) for extent, begin in zip(shape[1:3], first[1:3], strict=True)]
    return n.activate(n.move("SLICE", [y, n.ints(first), n.ints(shape)], shape))


def spread(n, x):
    """The variance of an instance normalisation, which converters leave in float."""
    c, mean = n.c, n.mean(x, [1, 2])
    sides = [n.op("DEQUANTIZE", [t], t.shape, like=c.g.tensor()) if c.quantized else t for t in (x, mean)]
    squares = n.op("SQUARED_DIFFERENCE", sides, x.shape, LARGEST / 2, like=c.g.tensor())
    squares = n.op("QUANTIZE", [squares], x.shape) if c.quantized else squares
    return n.gate(x, n.mean(squares, [1, 2]))


def convolutional(c: Case):
    n = Network(c)
    x = c.random([c.pick(1, 1, 2), 1 + c.extent(13), 1 + c.extent(19), c.channels()], -3, 3)
    blocks = (plain, inverted_residual, padded, widening_residual, branches, excitation, channels_first, converted)
    for _ in range(c.integer(1, 3)):
        if not n.made or math.prod(x.shape) < 500_000:
            x = c.pick(*blocks, pyramid, context, dilated, spread, upsampled, enlarged, grouped)(n, x)
    n.finish(x)


def backbone(c: Case):
    """Narrow layers on an image too large for the cache, which are run together in bands of lines."""
    c.most_channels = 24
    n = Network(c)
    x = c.random([c.pick(1, 1, 2), c.integer(90, 200), c.integer(90, 200), c.pick(3, 1, 4, 8)], -3, 3)
    for _ in range(c.integer(2, 5)):
        x = c.pick(inverted_residual, plain, padded, widening_residual, pooled)(n, x)
    n.finish(x)


def normalized(n, x):
    """Layer or RMS normalisation, spelt in the ways that converters have."""
    c, last = n.c, [len(x.shape) - 1]
    style = c.pick("centred", "folded", "rms")
    mean = None if style == "rms" else n.mean(x, last)
    squares = n.binary("MUL", x, x) if style == "rms" else n.binary("SQUARED_DIFFERENCE", x, mean)
    variance = n.binary("ADD", n.mean(squares, last), c.operand(np.float32([0.25]), constant=True))
    inverse = n.op("RSQRT", [variance], variance.shape)
    gain, shift = n.vector(x.shape[-1]), n.vector(x.shape[-1])
    if style == "folded":
        factor = n.binary("MUL", inverse, gain)
        y = n.binary("ADD", n.binary("MUL", x, factor), n.binary("SUB", shift, n.binary("MUL", mean, factor)))
    else:
        y = n.binary("MUL", n.binary("MUL", x if style == "rms" else n.binary("SUB", x, mean), inverse), gain)
        y = n.binary("ADD", y, shift) if c.flag() else y
    # The epsilon of 0.25 keeps the gain at or below 2.
    n.errors[y] = 2 * n.errors.get(x, 0) + (x.shape[-1] + 16) * EPSILON * LARGEST
    return y


def attention(n, x):
    c = n.c
    (images, length, width), heads, depth = x.shape, c.integer(1, 3), c.pick(4, 16, 5, 32)

    def head(order):
        return n.transpose(n.reshape(n.dense(x, heads * depth), [images, length, heads, depth]), order)

    adjoint, square = c.flag(), [images, heads, length, length]
    query, key, value = head([0, 2, 1, 3]), head([0, 2, 1, 3] if adjoint else [0, 2, 3, 1]), head([0, 2, 1, 3])
    scale = c.operand(np.float32(depth**-0.5), constant=True)
    if c.flag():
        scores = n.op("BATCH_MATMUL", [n.binary("MUL", query, scale), key], square, adj_y=adjoint)
    else:
        scores = n.binary("MUL", n.op("BATCH_MATMUL", [query, key], square, adj_y=adjoint), scale)
    if c.flag():
        mask = np.float32(-1e9 * (c.rng.random(c.pick([images, 1, 1, length], [length, length])) < 0.3))
        mask[..., 0] = 0
        if c.flag():
            scores = n.binary("ADD", scores, c.operand(mask, constant=c.flag()))
        else:
            hidden, fill = c.operand(mask < 0, constant=c.flag()), c.operand(np.float32(-1e9), constant=True)
            scores = n.op("SELECT_V2", [hidden, fill, scores], square)
    shares = n.op("SOFTMAX", [scores], square, 0.5, like=softmax_result(c))
    mixed = n.op("BATCH_MATMUL", [shares, value], [images, heads, length, depth])
    return n.dense(n.reshape(n.transpose(mixed, [0, 2, 1, 3]), [images, length, heads * depth]), width)


def stacked_attention(n, x):
    """As language models have it: heads share their keys and are the rows of one product, and values are transposed."""
    c = n.c
    (images, length, width), heads, depth = x.shape, c.integer(1, 3), c.pick(4, 16, 5)
    query = n.transpose(n.reshape(n.dense(x, heads * depth), [images, length, heads, depth]), [0, 2, 1, 3])
    query, stacked = n.reshape(query, [images, heads * length, depth]), [images, heads * length, length]
    scores = n.op("BATCH_MATMUL", [query, n.dense(x, depth)], stacked, adj_y=True)
    future = c.operand(np.triu(np.full([length, length], -1e9, np.float32), 1), constant=c.flag())
    scores = n.reshape(n.binary("ADD", n.reshape(scores, [images, heads, length, length]), future), stacked)
    shares = n.op("SOFTMAX", [scores], stacked, 0.5, like=softmax_result(c))
    values = n.transpose(n.dense(x, depth), [0, 2, 1])
    mixed = n.op("BATCH_MATMUL", [shares, values], [images, heads * length, depth], adj_y=True)
    mixed = n.transpose(n.reshape(mixed, [images, heads, length, depth]), [0, 2, 1, 3])
    return n.dense(n.reshape(mixed, [images, length, heads * depth]), width)


def feed_forward(n, x):
    return n.dense(n.activate(n.dense(x, n.c.channels())), x.shape[-1])


def transformer(c: Case):
    n = Network(c)
    x = c.random([c.pick(1, 2), c.channels(), c.channels()], -2, 2)
    for _ in range(c.integer(1, 2)):
        if c.quantized:
            x = n.binary("ADD", x, feed_forward(n, x))
            continue
        x = n.binary(
            "ADD", x, c.pick(attention, stacked_attention, feed_forward)(n, normalized(n, x) if c.flag() else x)
        )
        x = normalized(n, x) if c.flag() else x
    n.finish(x)
