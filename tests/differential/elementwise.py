"""Activations, arithmetic, comparisons and conversions."""

import numpy as np

from differential.case import ACTIVATIONS, EPSILON, Q8, Case, Q, cases
from support import Quant, random_values

# Outputs whose quantisation LiteRT fixes, as (scale, zero point).
FIXED = {
    "LOGISTIC": {"uint8": (1 / 256, 0), "int8": (1 / 256, -128), "int16": (1 / 32768, 0)},
    "TANH": {"uint8": (1 / 128, 128), "int8": (1 / 128, 0), "int16": (1 / 32768, 0)},
}


def unary_result(c, name):
    return c.g.tensor(None, c.dtype, Quant(*FIXED[name][c.dtype])) if c.quantized and name in FIXED else c.result()


@cases("RELU RELU6 LEAKY_RELU GELU", f"float32 {Q}")
@cases("LOGISTIC TANH", f"float32 float16 {Q}")
@cases("RELU_N1_TO_1 RELU_0_TO_1 HARD_SWISH", f"float32 {Q8}")
@cases("ELU", "float32 q-int8")
@cases("EXP", "float32 q-int8 q-int16")
@cases("SQUARE", "float32")
@cases("SIN COS", "float32 float16")
def function(c: Case, name):
    options = {}
    if name == "LEAKY_RELU":
        options = {"alpha": c.pick(0.2, 0.0, -0.5, 1.5)}
    if name == "GELU":
        options = {"approximate": c.flag()}
    x = c.random(c.shape(0, 6, empty=True), -7, 7)
    c.finish(name, [x], unary_result(c, name), **options)
    # Those that pass through 1 + f(x) keep only an absolute accuracy, in proportion to x.
    c.rounds(atol=7 * 2 * EPSILON if name in ("GELU", "HARD_SWISH") else 2 * EPSILON)
    c.through_float = c.quantized and (c.dtype == "int16" or name in ("HARD_SWISH", "LEAKY_RELU"))


@cases("LOG SQRT RSQRT", "float32 q-int8 q-int16")
def function_of_positive(c: Case, name):
    c.finish(name, [c.random(c.shape(0, 6, empty=True), 0.1, 9)], c.result())
    c.rounds(atol=EPSILON)
    c.through_float = c.dtype == "int16"


@cases("FLOOR CEIL ROUND", "float32")
def rounding(c: Case, name):
    halves = c.rng.integers(-20, 20, c.shape(0, 6, empty=True)) / c.pick(4, 2, 7)
    c.finish(name, [c.operand(np.asarray(halves, np.float32))])


@cases("ABS", "float32 int32 q-int8 q-int16")
@cases("NEG", "float32 float16 int32 int64 q-int8 q-int16")
@cases("SIGN", "float32 float64 int32")
@cases("LOGICAL_NOT", "bool")
def exact_function(c: Case, name):
    c.finish(name, [c.random(c.shape(0, 6, empty=True))], c.result())
    c.steps = int(c.quantized)


@cases("REAL IMAG COMPLEX_ABS", "complex64")
def complex_part(c: Case, name):
    c.finish(name, [c.random(c.shape())], c.g.tensor())
    c.rounds()


def pair(c, max_rank=4, first=(), second=(), quant=None):
    """Two operands that broadcast, of which either may be a constant."""
    shape = c.shape(0, max_rank)
    constant = c.pick(None, 0, 1)
    return [
        c.random(c.broadcastable(shape), *bounds, quant=quant, constant=constant == side)
        for side, bounds in enumerate((first, second))
    ]


@cases("ADD", f"float32 float16 int16 int32 int64 {Q}", examples=10)
@cases("SUB", f"float32 int32 int64 {Q}", examples=6)
@cases("MUL", f"float32 float16 int16 int32 int64 uint32 complex64 {Q}", examples=8)
def arithmetic(c: Case, name):
    options = {} if name == "MUL" else {"pot_scale_int16": False}
    activation = "NONE" if c.kind in ("complex64", "uint32") else c.pick(*ACTIVATIONS)
    c.finish(name, pair(c, 6), c.result(c.pick(8, 2)), activation=activation, **options)
    c.rounds(1, atol=32 * EPSILON if c.kind == "complex64" else 0)


@cases("DIV", f"float32 int32 {Q}")
def divide(c: Case, name):
    c.finish(name, pair(c, 5, second=c.pick((1, 9), (-9, -1))), c.result(), activation=c.pick(*ACTIVATIONS))
    c.rounds(2)
    c.through_float = c.quantized


@cases("FLOOR_DIV", "float32 int8 int16 int32")
@cases("FLOOR_MOD", "float32 int8 int16 int32 int64")
def floor_divide(c: Case, name):
    c.finish(name, pair(c, first=(-100, 100), second=c.pick((1, 9), (-9, -1))))


@cases("MAXIMUM MINIMUM", f"float32 float16 int32 int64 {Q}")
@cases("BITWISE_XOR", "int8 uint8 int16 uint16 int32 uint32")
@cases("LOGICAL_AND LOGICAL_OR", "bool")
def exact_binary(c: Case, name):
    c.finish(name, pair(c, quant=c.pick(c.quant(), None)))


@cases("RIGHT_SHIFT", "int8 uint8 int16 uint16 int32 uint32")
def shift(c: Case, name):
    c.finish(name, pair(c, second=(0 if c.dtype.startswith("u") else -2, 40)))


@cases("POW", "float32 int32")
def power(c: Case, name):
    c.finish(name, pair(c, first=(1, 6), second=(-3 if c.kind == "float32" else 0, 4)))
    c.rounds(16)


@cases("SQUARED_DIFFERENCE", "float32 int32 q-int8")
def squared_difference(c: Case, name):
    c.finish(name, pair(c), c.result(30))
    c.rounds()


@cases("PRELU", f"float32 {Q}", examples=8)
def prelu(c: Case, name):
    shape = c.shape(1, 4)
    alpha = c.random(c.pick(shape[-1:], c.broadcastable(shape)), quant=c.quant(1), constant=not c.rarely())
    c.finish(name, [c.random(shape), alpha], c.result())
    c.rounds(1)
    c.through_float = c.quantized


@cases("ATAN2", "float32 float64")
def atan2(c: Case, name):
    shape = c.shape()
    c.finish(name, [c.random(shape), c.random(shape)])
    c.rounds()


@cases("ADD_N", "float32 int32")
def add_n(c: Case, name):
    shape, count = c.shape(), c.integer(2, 5)
    c.finish(name, [c.random(shape, -4, 4) for _ in range(count)])
    c.rounds(atol=4 * count * count * EPSILON)


@cases("EQUAL NOT_EQUAL", f"float32 float16 int32 int64 bool {Q8}")
@cases("LESS GREATER_EQUAL", f"float32 float16 int16 int32 int64 {Q8}")
@cases("LESS_EQUAL GREATER", f"float32 float16 int32 int64 {Q8}")
def compare(c: Case, name):
    a, b = pair(c, first=(-1, 1), second=(-1, 1), quant=c.pick(c.quant(), None))
    if c.kind.startswith("float"):
        for side in set(c.g.inputs):
            c.values[side] = np.asarray(np.round(c.values[side]))
    c.finish(name, [a, b], c.g.tensor(None, "bool"))
    c.through_float = c.quantized


@cases("SELECT SELECT_V2", f"float32 float16 int32 int64 bool {Q}")
def select(c: Case, name):
    shape, quant = c.shape(1, 5), c.quant()
    shape[-1] += 1  # With single elements only, LiteRT keeps whatever shape the file gives the output.
    if name == "SELECT":
        shapes = [c.pick(shape, shape[:1], []), shape, shape]
    else:
        shapes = [c.broadcastable(shape) for _ in range(3)]
        shapes[c.integer(0, 2)] = shape
    condition = c.operand(random_values(c.rng, shapes[0], bool))
    values = [c.random(side, quant=quant, constant=c.rarely()) for side in shapes[1:]]
    c.finish(name, [condition, *values], c.g.tensor(None, c.dtype, quant))


CAST_TYPES = "float32 float16 float64 int8 uint8 int16 uint16 int32 uint32 int64 bool complex64"


@cases("CAST", CAST_TYPES, examples=6)
def cast(c: Case, name):
    to = c.pick(*CAST_TYPES.split())
    bounds = ()
    c.on_old_host &= to != "uint16"
    if c.dtype.startswith("float"):  # C leaves floats out of an integer's range undefined.
        bounds = (0 if to.startswith("u") else -100, 100)
    if c.dtype == "complex64" and to.startswith("u"):
        to = "int32"
    c.finish(name, [c.random(c.shape(empty=True), *bounds)], c.g.tensor(None, to))


def per_channel(c, shape, dtype):
    axis = c.integer(0, len(shape) - 1)
    quants = [c.quant(dtype=dtype) for _ in range(shape[axis])]
    return Quant([q.scale for q in quants], [q.zero_point for q in quants], axis)


@cases("QUANTIZE", f"float32 {Q}", examples=8)
def quantize(c: Case, name):
    shape = c.shape(1, 5)
    to = c.pick("int8", "int16") if c.dtype == "int16" else c.pick("int8", "uint8", "int16")
    if c.quantized and c.dtype != "int16":
        to = c.pick("int8", "uint8")
    quant = per_channel(c, shape, to) if not c.quantized and c.rarely() else c.quant(c.pick(2, 6), to)
    c.finish(name, [c.random(shape)], c.g.tensor(shape, to, quant))
    c.steps = 1


@cases("DEQUANTIZE", f"float16 {Q}")
def dequantize(c: Case, name):
    shape = c.shape(1, 5)
    quant = per_channel(c, shape, c.dtype) if c.dtype in ("int8", "uint8") and c.rarely() else None
    c.finish(name, [c.random(shape, quant=quant)], c.g.tensor())
    c.rtol = EPSILON


@cases("FAKE_QUANT", "float32")
def fake_quant(c: Case, name):
    low, high = c.pick((-1.0, 1.0), (-0.3, 2.1), (0.5, 3.0), (-2.0, -0.5))
    c.finish(name, [c.random(c.shape())], min=low, max=high, num_bits=c.pick(8, 2, 16))
    c.rounds(atol=4 * EPSILON)


@cases("BUCKETIZE", "float32 float64 int32 int64")
def bucketize(c: Case, name):
    boundaries = sorted(c.rng.integers(-5, 5, c.integer(1, 6)).astype(float))
    c.finish(name, [c.random(c.shape(), -6, 6)], c.g.tensor(None, "int32"), boundaries=boundaries)
