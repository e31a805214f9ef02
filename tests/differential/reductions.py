"""Reductions, softmax and normalisation."""

import math

import numpy as np

from differential.case import EPSILON, Q8, Case, Q, cases
from support import Quant


def reduce(c, name, x, y=None):
    """Returns the number of elements that make one result."""
    axes = [c.axis(len(x.shape)) for _ in range(c.integer(1, len(x.shape)))]
    c.finish(name, [x, c.integers(axes[0] if len(axes) == 1 and c.flag() else axes)], y, keep_dims=c.flag())
    return math.prod(x.shape[axis] for axis in {axis % len(x.shape) for axis in axes})


@cases("SUM MEAN", f"float32 int32 int64 {Q}", examples=10)
def total(c: Case, name):
    terms = reduce(c, name, c.random(c.shape(1, 6), -4, 4), c.result(16 if name == "SUM" else 2))
    c.rounds(atol=4 * terms * EPSILON * (terms if name == "SUM" else 1))
    c.through_float = c.quantized


@cases("REDUCE_PROD", "float32 int32 int64 q-int8 q-int16")
def product(c: Case, name):
    shape = [c.integer(1, 3) for _ in range(c.integer(1, 3))]
    c.rounds(reduce(c, name, c.random(shape, -2, 2), c.result()))
    c.through_float = c.quantized


@cases("REDUCE_MIN REDUCE_MAX", f"float32 int32 int64 {Q}")
def extreme(c: Case, name):
    reduce(c, name, c.random(c.shape(1, 6)))


@cases("REDUCE_ANY REDUCE_ALL", "bool")
def logic(c: Case, name):
    reduce(c, name, c.operand(c.rng.random(c.shape(1, 6)) < (0.1 if name == "REDUCE_ANY" else 0.9)))


@cases("ARG_MIN ARG_MAX", f"float32 int32 bool {Q8}", examples=6)
def arg_extreme(c: Case, name):
    x, dtype = c.random(c.shape(1, 5), *c.pick((-4, 4), (0, 1))), c.pick("int32", "int64")
    axis = c.integers([c.axis(len(x.shape))], c.pick("int32", "int64"))
    c.finish(name, [x, axis], c.g.tensor(None, dtype), output_type=dtype)


@cases("CUMSUM", "float32 int32 int64")
def cumulative_sum(c: Case, name):
    x = c.random(c.shape(1, 5), -4, 4)
    axis = c.axis(len(x.shape))
    c.finish(name, [x, c.integers(axis)], exclusive=c.flag(), reverse=c.flag())
    c.rounds(atol=4 * x.shape[axis] ** 2 * EPSILON)


@cases("TOPK_V2", f"float32 int32 int64 {Q}")
def top_k(c: Case, name):
    x = c.random(c.shape(1, 4), -4, 4)
    outputs = [c.g.tensor(None, x.dtype, x.quant), c.g.tensor(None, c.pick("int32", "int16"))]
    c.finish(name, [x, c.integers(c.integer(1, x.shape[-1]))], outputs)


def fixed(c, quants):
    return c.g.tensor(None, c.dtype, Quant(*quants[c.dtype]) if c.quantized else None)


def softmax_result(c):
    return fixed(c, {"uint8": (1 / 256, 0), "int8": (1 / 256, -128), "int16": (1 / 32768, 0)})


@cases("SOFTMAX", f"float32 {Q}", examples=8)
def softmax(c: Case, name):
    x, beta = c.random(c.shape(1, 5), -8, 8), c.pick(1.0, 0.3, 2.0)
    y = c.g.tensor(None, "int16", Quant(1 / 65536, -32768)) if c.kind == "q-int8" and c.rarely() else softmax_result(c)
    c.finish(name, [x], y, beta=beta)
    c.rounds(16 * beta + x.shape[-1] + 4)  # The exponent's rounding, and the sum's.
    c.through_float = y.dtype == "int16"


@cases("LOG_SOFTMAX", f"float32 {Q8}")
def log_softmax(c: Case, name):
    x = c.random(c.shape(1, 4), -8, 8)
    c.finish(name, [x], fixed(c, {"uint8": (1 / 16, 255), "int8": (1 / 16, 127)}))
    c.rounds(atol=(16 + x.shape[-1]) * EPSILON)
    c.through_float = c.quantized


@cases("L2_NORMALIZATION", f"float32 {Q8}")
def l2_normalization(c: Case, name):
    x = c.random(c.shape(1, 4))
    c.finish(name, [x], fixed(c, {"uint8": (1 / 128, 128), "int8": (1 / 128, 0)}))
    c.rounds(x.shape[-1] + 4)


@cases("LOCAL_RESPONSE_NORMALIZATION", "float32")
def local_response_normalization(c: Case, name):
    """numpy is the oracle, since LiteRT's reference kernel leaves out the window's last channel."""
    x, radius, beta = c.random(c.shape(4, 4)), c.integer(0, 5), c.pick(0.5, 0.75, 1.0)
    c.finish(name, [x], c.g.tensor(x.shape), radius=radius, bias=2.0, alpha=0.25, beta=beta)
    channels = np.arange(x.shape[-1])
    sums = c.values[x].astype(float) ** 2 @ (np.abs(channels[:, None] - channels) <= radius)
    c.expected = [np.float32(c.values[x] * (2 + 0.25 * sums) ** -beta)]
    c.rounds(2 * radius + 8)
