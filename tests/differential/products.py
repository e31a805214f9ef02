"""Convolutions and matrix products."""

import math

import numpy as np

from differential.case import ACTIVATIONS, EPSILON, Case, Q, cases, dequantize
from support import Quant, random_values


def weights(c, shape, axis, *, per_channel=True, int4=False, block=0, constant=True):
    """Weights whose output channels, along `axis`, have a Euclidean norm of about 1."""
    depth = max(math.prod(shape) // shape[axis], 1)
    if c.kind == "float32":
        return c.operand((c.rng.normal(size=shape) / depth**0.5).astype(np.float32), constant=constant)
    limit = 7 if int4 else 127
    scale = 1.7 / limit / depth**0.5
    if c.dtype == "uint8":
        zero = int(c.rng.integers(120, 136))
        quant = Quant(float(np.float32(scale)), zero)
        stored = random_values(c.rng, shape, "uint8")
        if zero % 2:  # As in trained weights, few are further from the zero point than a signed byte reaches.
            stored = np.clip(stored, max(zero - 128, 0), min(zero + 127, 255))
            stored.flat[c.rng.integers(stored.size, size=2)] = 0, 255
        return c.operand(stored, quant, constant)
    if block:
        quant = Quant(scale * c.rng.uniform(0.5, 1, (shape[0], depth // block)), block_size=block)
    elif per_channel:
        quant = Quant(np.float32(scale * c.rng.uniform(0.5, 1, shape[axis])), axis=axis)
    else:
        quant = Quant(float(np.float32(scale)))
    stored = random_values(c.rng, shape, "int8", -limit - int4, limit)
    return c.operand(stored, quant, constant or int4, "int4" if int4 else None)


def bias(c, x, w, count, constant=True):
    real = c.rng.normal(size=count) / 2
    if not c.quantized:
        return c.operand(real.astype(np.float32), constant=constant)
    scale = np.float32(x.quant.scale * np.asarray(w.quant.scale))
    return c.operand(np.rint(real / scale).astype("int64" if c.dtype == "int16" else "int32"), Quant(scale), constant)


def product_error(c, w, axis, largest_input):
    """Bounds a float result's error: the roundings of a sum, and half a step of each dynamically quantised input."""
    real = c.values[w] if w.quant is None else dequantize(c.values[w], w.quant)
    rows = np.abs(np.moveaxis(real, axis, 0)).reshape(real.shape[axis], -1)
    largest_sum = largest_input * rows.sum(axis=1).max()
    relative = (rows.shape[1] + 8) * EPSILON + (1 / 254 if c.kind.startswith("dynamic") else 0)
    return relative * largest_sum + 4 * EPSILON


def bound(c, x, w, axis):
    c.rounds(atol=product_error(c, w, axis, float(np.abs(c.values[x].astype(float)).max(initial=0))))
    # LiteRT rounds a 16-bit result's multiplier to 15 bits, and its dynamic-range kernels differ among themselves.
    c.through_float = c.dtype == "int16" or c.kind.startswith("dynamic")


def window(c, axes, dilated=True):
    """Input extents, kernel extents, strides, dilations and the padding."""
    padding = c.pick("SAME", "VALID")
    if axes == 2 and c.rarely():  # A sequence, along either axis.
        taps, step, rate = c.integer(2, 11), c.pick(1, 1, 1, 2, 4), c.pick(1, 1, 3, 9) if dilated else 1
        length = ((taps - 1) * rate + 1) * (padding == "VALID") + c.pick(0, c.extent(120)) or 1
        order = c.pick(1, -1)
        return *([1, value][::order] for value in (length, taps, step, rate)), padding
    if c.flag():
        usual = c.pick((3, 1, 1), (1, 1, 1), (3, 2, 1), (5, 1, 1), (5, 2, 1), (1, 2, 1), (2, 2, 1))
        kernel, stride, dilation = ([value] * axes for value in usual)
    else:
        kernel, stride, dilation = ([c.integer(1, most) for _ in range(axes)] for most in (5, 4, 3 if dilated else 1))
    spans = [(k - 1) * d + 1 if padding == "VALID" else 1 for k, d in zip(kernel, dilation, strict=True)]
    return [span + c.extent(18 if axes == 2 else 4) for span in spans], kernel, stride, dilation, padding


def window_options(stride, dilation, padding):
    letters = "dhw"[-len(stride) :]
    options = {f"stride_{letter}": value for letter, value in zip(letters, stride, strict=True)}
    if dilation is not None:
        options |= {f"dilation_{letter}_factor": value for letter, value in zip(letters, dilation, strict=True)}
    return {"padding": padding, **options}


def weight_form(c):
    int4 = c.kind == "dynamic-int4" or (c.kind in ("q-int8", "q-int16") and c.rarely())
    return {"per_channel": not c.rarely(), "int4": int4, "constant": not c.rarely()}


def batch(c):
    return c.pick(1, 1, 2, 3)


@cases("CONV_2D", f"float32 {Q} dynamic-int8 dynamic-int4", examples=25)
def convolution(c: Case, name):
    extents, kernel, stride, dilation, padding = window(c, 2)
    groups = c.integer(2, 4) if c.rarely() else 1
    depth, outputs = c.channels(), c.channels() * groups
    x = c.random([batch(c), *extents, depth * groups])
    w = weights(c, [outputs, *kernel, depth], 0, **weight_form(c))
    options = window_options(stride, dilation, padding)
    b = bias(c, x, w, outputs, constant=not c.rarely())
    c.finish(name, [x, w, b], c.result(), activation=c.pick(*ACTIVATIONS), **options)
    bound(c, x, w, 0)


@cases("DEPTHWISE_CONV_2D", f"float32 {Q} dynamic-int8", examples=25)
def depthwise(c: Case, name):
    extents, kernel, stride, dilation, padding = window(c, 2)
    channels, multiplier = c.channels(), c.pick(1, 1, 1, 2, 3, 8)
    x = c.random([batch(c), *extents, channels])
    w = weights(c, [1, *kernel, channels * multiplier], 3, **weight_form(c))
    b = [] if c.rarely() else [bias(c, x, w, channels * multiplier, constant=not c.rarely())]
    options = window_options(stride, dilation, padding)
    c.finish(name, [x, w, *b], c.result(), activation=c.pick(*ACTIVATIONS), depth_multiplier=multiplier, **options)
    bound(c, x, w, 3)


def places(extents, kernel, stride, dilation, padding):
    axes = zip(extents, kernel, stride, dilation, strict=True)
    return [-(-(n if padding == "SAME" else n - (k - 1) * d) // s) for n, k, s, d in axes]


@cases("TRANSPOSE_CONV", f"float32 {Q} dynamic-int8", examples=15)
def transpose_convolution(c: Case, name):
    extents, kernel, stride, _, padding = form = window(c, 2, dilated=False)
    images, outputs = batch(c), c.channels()
    x = c.random([images, *places(*form), c.channels()])
    w = weights(c, [outputs, *kernel, x.shape[3]], 0, **weight_form(c) | {"int4": False})
    b = [bias(c, x, w, outputs)] if c.flag() else []
    inputs = [c.integers([images, *extents, outputs]), w, x, *b]
    c.finish(name, inputs, c.result(), activation=c.pick(*ACTIVATIONS), **window_options(stride, None, padding))
    bound(c, x, w, 0)


@cases("CONV_3D CONV_3D_TRANSPOSE", "float32", examples=10)
def convolution_3d(c: Case, name):
    extents, kernel, stride, dilation, padding = form = window(c, 3)
    images, inputs, outputs = batch(c), c.integer(1, 5), c.integer(1, 9)
    if name == "CONV_3D":
        x, w = c.random([images, *extents, inputs]), weights(c, [*kernel, inputs, outputs], 4)
        operands = [x, w]
    else:
        x, w = c.random([images, *places(*form), inputs]), weights(c, [*kernel, outputs, inputs], 3)
        operands = [c.integers([images, *extents, outputs]), w, x]
    operands += [bias(c, x, w, outputs)] if c.flag() else []
    c.finish(name, operands, c.result(), activation=c.pick(*ACTIVATIONS), **window_options(stride, dilation, padding))
    bound(c, x, w, 4 if name == "CONV_3D" else 3)


@cases("FULLY_CONNECTED", f"float32 {Q} dynamic-int8 dynamic-int4", examples=20)
def fully_connected(c: Case, name):
    block = c.pick(0, 32, 64) if c.kind == "dynamic-int4" else 0
    depth = block * c.integer(1, 4) if block else c.channels() * c.pick(1, 4)
    leading, outputs, keep = c.shape(0, 3, empty=True), c.channels(), c.flag()
    x = c.random([*leading, depth] if keep or c.flag() else [math.prod(leading) * depth])
    w = weights(c, [outputs, depth], 0, block=block, **weight_form(c))
    b = bias(c, x, w, outputs, constant=not c.rarely()) if c.flag() else None
    options = {"activation": c.pick(*ACTIVATIONS), "keep_num_dims": keep, "asymmetric_quantize_inputs": c.flag()}
    c.finish(name, [x, w, b], c.result(), **options)
    bound(c, x, w, 0)
    c.on_old_host = not block


@cases("BATCH_MATMUL", "float32 q-int8 q-int16 dynamic-int8", examples=20)
def batch_matmul(c: Case, name):
    leading = [c.integer(1, 3) for _ in range(c.integer(0, 3))]
    rows, depth, columns, adj_x, adj_y = c.channels(), c.channels(), c.channels(), c.flag(), c.flag()
    a = c.random(c.broadcastable(leading) + ([depth, rows] if adj_x else [rows, depth]))
    shape = c.broadcastable(leading) + ([columns, depth] if adj_y else [depth, columns])
    axis = len(shape) - 1 - adj_y
    if c.quantized and c.flag():
        b = c.random(shape, quant=c.quant(1.7 / depth**0.5), constant=c.flag())
    else:
        b = weights(c, shape, axis, per_channel=not c.quantized and c.flag(), constant=c.flag())
    c.finish(name, [a, b], c.result(), adj_x=adj_x, adj_y=adj_y, asymmetric_quantize_inputs=c.flag())
    bound(c, a, b, axis)
    c.through_float = c.kind != "float32"
