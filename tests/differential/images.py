"""Pooling, resizing, and moves between space, depth and the batch."""

import math

from differential.case import ACTIVATIONS, EPSILON, Q8, Case, Q, cases
from differential.products import batch, window, window_options


@cases("AVERAGE_POOL_2D MAX_POOL_2D", f"float32 {Q}", examples=12)
@cases("L2_POOL_2D", "float32")
def pool(c: Case, name):
    extents, kernel, stride, _, padding = window(c, 2, dilated=False)
    if c.rarely():
        kernel = extents
    x = c.random([batch(c), *extents, c.channels()], -8, 8)
    options = window_options(stride, None, padding)
    c.finish(name, [x], filter_height=kernel[0], filter_width=kernel[1], activation=c.pick(*ACTIVATIONS), **options)
    if name != "MAX_POOL_2D":
        c.rounds(atol=8 * math.prod(kernel) * EPSILON)


@cases("RESIZE_BILINEAR", f"float32 {Q}", examples=12)
@cases("RESIZE_NEAREST_NEIGHBOR", f"float32 float16 int32 bool {Q}", examples=8)
def resize(c: Case, name):
    extents = [c.integer(1, 12), c.integer(1, 12)]
    size = c.pick([2 * n for n in extents], [c.integer(1, 30), c.integer(1, 30)])
    align, half = c.pick((False, False), (True, False), (False, True))
    if name == "RESIZE_NEAREST_NEIGHBOR" and c.rarely():
        align = half = True
    x = c.random([batch(c), *extents, c.channels()], -4, 4)
    c.finish(name, [x, c.integers(size)], align_corners=align, half_pixel_centers=half)
    if name == "RESIZE_BILINEAR":
        c.rounds(atol=8 * 2 * max(extents) * EPSILON)  # A position's rounding, times the largest difference.
        c.through_float = c.quantized  # LiteRT's signed kernels round the ratio of sizes to 10 bits.


@cases("DEPTH_TO_SPACE SPACE_TO_DEPTH", f"float32 int32 int64 {Q8}")
def blocks(c: Case, name):
    block, height, width, channels = c.integer(1, 4), c.integer(1, 5), c.integer(1, 9), c.channels()
    deep, wide = [height, width, channels * block * block], [height * block, width * block, channels]
    c.finish(name, [c.random([batch(c), *(deep if name == "DEPTH_TO_SPACE" else wide)])], block_size=block)


@cases("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND", f"float32 int32 int64 {Q}")
def batches(c: Case, name):
    block = [c.integer(1, 3) for _ in range(c.integer(1, 2))]
    small = [c.integer(1, 5) for _ in block]
    margins = []
    for size, count in zip(block, small, strict=True):
        before = c.integer(0, size * count - 1)
        margins.append([before, c.integer(0, size * count - 1 - before)])
    if name == "SPACE_TO_BATCH_ND":
        shape = [batch(c), *(b * n - sum(m) for b, n, m in zip(block, small, margins, strict=True))]
    else:
        shape = [batch(c) * math.prod(block), *small]
    c.finish(name, [c.random([*shape, c.channels()]), c.integers(block), c.integers(margins)])
