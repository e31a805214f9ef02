"""Operators that rearrange or look up elements, and arithmetic on shapes."""

import math

import numpy as np

from differential.case import EPSILON, Case, Q, cases
from differential.products import weights

NUMBERS = f"float32 int32 int64 {Q}"
ALL = f"{NUMBERS} bool"


def index_type(c):
    return c.pick("int32", "int64")


def like(c, x):
    return c.g.tensor(None, x.dtype, x.quant)


@cases("RESHAPE", f"{ALL} float16 complex64", examples=3)
def reshape(c: Case, name):
    shape = c.shape(1, 8)
    cut = c.integer(0, len(shape))
    new = c.pick([*reversed(shape)], [math.prod(shape[:cut]), math.prod(shape[cut:])])
    if c.flag():
        new[c.integer(0, len(new) - 1)] = -1
    c.finish(name, [c.random(shape), *([c.integers(new)] if c.flag() else [])], new_shape=new)


@cases("SQUEEZE", ALL, examples=3)
def squeeze(c: Case, name):
    shape = [c.pick(1, extent) for extent in c.shape(0, 8)]
    axes = [axis - c.pick(0, len(shape)) for axis, extent in enumerate(shape) if extent == 1 and c.flag()]
    c.finish(name, [c.random(shape)], squeeze_dims=axes)


@cases("EXPAND_DIMS", ALL, examples=3)
def expand_dims(c: Case, name):
    x = c.random(c.shape(0, 7, empty=True))
    c.finish(name, [x, c.integers(c.axis(len(x.shape) + 1), index_type(c))])


@cases("BITCAST", "uint8 int16 int32 float32")
def bitcast(c: Case, name):
    to = c.pick("int8", "uint16", "uint32", "int64")
    ratio = np.dtype(to).itemsize // np.dtype(c.dtype).itemsize
    c.finish(name, [c.random(c.shape() + [ratio] * (ratio > 1))], c.g.tensor(None, to))


@cases("TRANSPOSE", ALL, examples=8)
def transpose(c: Case, name):
    shape = c.pick(c.shape(1, 6), [c.integer(1, 3), c.channels(), c.integer(1, 9), c.channels()])
    c.finish(name, [c.random(shape), c.integers(c.rng.permutation(len(shape)))])


@cases("SLICE", ALL)
def slice_(c: Case, name):
    shape, dtype = c.shape(1, 5), index_type(c)
    begin = [c.pick(0, c.integer(0, extent - 1)) for extent in shape]
    size = [c.pick(-1, c.integer(0, extent - first)) for extent, first in zip(shape, begin, strict=True)]
    c.finish(name, [c.random(shape), c.integers(begin, dtype), c.integers(size, dtype)])


@cases("STRIDED_SLICE", ALL, examples=10)
def strided_slice(c: Case, name):
    """numpy is the oracle, since LiteRT's kernel misplaces the axes that follow an ellipsis and a new axis."""
    x = c.random(c.shape(1, 6))
    entries, axes = [], list(x.shape[: c.integer(1, len(x.shape))])
    for extent in axes:
        ends = [c.pick(None, c.integer(-extent - 1, extent + 1)) for _ in range(2)]
        entries.append(c.axis(extent) if c.rarely() else slice(*ends, c.pick(1, 1, 2, -1, 3, -2)))
    if len(axes) == len(x.shape) and c.flag():
        first = c.integer(0, len(entries))
        entries[first : c.integer(first, len(entries))] = [...]
    if c.rarely():
        entries.insert(c.integer(0, len(entries)), None)

    def mask(holds):
        return sum(1 << position for position, entry in enumerate(entries) if holds(entry))

    ranges = [e if isinstance(e, slice) else slice(e if isinstance(e, int) else 0, 0, 1) for e in entries]
    bounds = [c.integers([getattr(r, field) or 0 for r in ranges]) for field in ("start", "stop", "step")]
    expected = np.asarray(c.values[x][tuple(entries)])
    c.finish(
        name,
        [x, *bounds],
        c.g.tensor(expected.shape, x.dtype, x.quant),
        begin_mask=mask(lambda e: isinstance(e, slice) and e.start is None),
        end_mask=mask(lambda e: isinstance(e, slice) and e.stop is None),
        ellipsis_mask=mask(lambda e: e is ...),
        new_axis_mask=mask(lambda e: e is None),
        shrink_axis_mask=mask(lambda e: isinstance(e, int)),
    )
    if ... in entries or None in entries or not expected.size:
        c.expected = [expected]


@cases("REVERSE_V2", ALL)
def reverse(c: Case, name):
    x = c.random(c.shape(1, 6))
    first = c.integer(0, len(x.shape) - 1)
    c.finish(name, [x, c.integers(range(first, c.integer(first + 1, len(x.shape))))])


@cases("CONCATENATION", ALL, examples=8)
def concatenation(c: Case, name):
    shape, quant = c.shape(1, 6), c.quant()
    axis, requantizes = c.axis(len(shape)), c.dtype == "uint8" and c.flag()
    parts = []
    for part in range(c.integer(1, 4)):
        shape[axis] = 0 if part and c.rarely() else c.channels()
        parts.append(
            c.random(shape, quant=None if requantizes else quant, constant=part and shape[axis] and c.rarely())
        )
    c.finish(name, parts + parts[:1] * c.rarely(), c.g.tensor(None, c.dtype, quant), axis=axis)
    c.steps = int(requantizes)


@cases("PACK", NUMBERS)
def pack(c: Case, name):
    shape, quant, count = c.shape(), c.quant(), c.integer(1, 4)
    c.finish(
        name, [c.random(shape, quant=quant) for _ in range(count)], values_count=count, axis=c.axis(len(shape) + 1)
    )


@cases("UNPACK", f"float32 int32 bool {Q}")
def unpack(c: Case, name):
    x = c.random(c.shape(1, 5))
    axis = c.axis(len(x.shape))
    c.finish(name, [x], [like(c, x) for _ in range(x.shape[axis])], num=x.shape[axis], axis=axis)


@cases("SPLIT", f"float32 int32 {Q}")
@cases("SPLIT_V", NUMBERS)
def split(c: Case, name):
    shape, count = c.shape(1, 5), c.integer(1, 4)
    axis = c.axis(len(shape))
    sizes = [c.integer(1, 9)] * count if name == "SPLIT" else [c.integer(0, 9) for _ in range(count - 1)] + [3]
    shape[axis] = sum(sizes)
    x = c.random(shape)
    if name == "SPLIT":
        inputs = [c.integers(axis), x]
    else:
        sizes[-1] = c.pick(sizes[-1], -1)
        inputs = [x, c.integers(sizes, index_type(c)), c.integers(axis)]
    c.finish(name, inputs, [like(c, x) for _ in sizes], num_splits=count)


@cases("PAD PADV2", NUMBERS, examples=6)
def pad(c: Case, name):
    x = c.random(c.shape(1, 5))
    margins = [[c.pick(0, 1, 3), c.pick(0, 1, 2)] for _ in x.shape]
    value = [c.random(c.pick([], [1]), quant=x.quant, constant=c.flag())] if name == "PADV2" else []
    c.finish(name, [x, c.integers(margins, index_type(c)), *value])


@cases("MIRROR_PAD", NUMBERS)
def mirror_pad(c: Case, name):
    x, mode = c.random(c.shape(1, 5)), c.pick("REFLECT", "SYMMETRIC")
    margins = [[c.integer(0, min(extent - (mode == "REFLECT"), 4)) for _ in range(2)] for extent in x.shape]
    c.finish(name, [x, c.integers(margins, index_type(c))], mode=mode)


@cases("BROADCAST_TO", ALL)
def broadcast_to(c: Case, name):
    shape = c.shape(1, 8)
    c.finish(name, [c.random(c.broadcastable(shape)), c.integers(shape, index_type(c))], version=2)


@cases("FILL", "float32 float16 int32 int64 bool q-int8 q-int16", examples=3)
def fill(c: Case, name):
    value = c.random([])
    c.finish(name, [c.integers(c.shape(1, 8, empty=True), index_type(c)), value], like(c, value))


@cases("TILE", "float32 int32 int64 bool q-uint8 q-int8")
def tile(c: Case, name):
    x = c.random(c.shape(1, 5))
    c.finish(name, [x, c.integers([c.integer(1, 3) for _ in x.shape], index_type(c))])


@cases("SHAPE RANK", "float32 q-int8 bool", examples=3)
def shape_of(c: Case, name):
    dtype = index_type(c) if name == "SHAPE" else "int32"
    options = {"out_type": dtype} if name == "SHAPE" else {}
    c.finish(name, [c.random(c.shape(0, 8, empty=True))], c.g.tensor(None, dtype), **options)


@cases("ZEROS_LIKE", "float32 int32 int64", examples=3)
def zeros_like(c: Case, name):
    c.finish(name, [c.random(c.shape(0, 8, empty=True))])


@cases("BROADCAST_ARGS", "int32 int64")
def broadcast_args(c: Case, name):
    shape = c.shape(1, 8)
    c.finish(name, [c.operand(np.array(c.broadcastable(shape) or [1], c.dtype)) for _ in range(2)])


@cases("RANGE", "float32 int32 int64")
def range_(c: Case, name):
    start, step = c.integer(-9, 9), c.pick(1, -1, 3, -4) * (0.3 if c.kind == "float32" else 1)
    limit = start + np.sign(step) * c.integer(0, 20)
    c.finish(name, [c.operand(np.array(value, c.dtype), constant=c.flag()) for value in (start, limit, step)])


@cases("GATHER", ALL, examples=6)
def gather(c: Case, name):
    x = c.random(c.shape(1, 5), constant=c.rarely())
    axis = c.integer(0, len(x.shape) - 1)
    batch_dims = c.pick(0, c.integer(0, axis))
    indices = c.rng.integers(0, x.shape[axis], [*x.shape[:batch_dims], *c.shape(0, 2)])
    positions = c.operand(np.asarray(indices, c.pick("int32", "int64", "int16")), constant=c.rarely())
    c.finish(name, [x, positions], axis=axis - c.pick(0, len(x.shape)), batch_dims=batch_dims)


@cases("GATHER_ND", ALL)
def gather_nd(c: Case, name):
    x = c.random(c.shape(1, 5))
    depth = c.integer(1, len(x.shape))
    indices = c.rng.integers(0, x.shape[:depth], [*c.shape(0, 2), depth])
    c.finish(name, [x, c.operand(indices.astype(index_type(c)), constant=c.flag())])


@cases("EMBEDDING_LOOKUP", "float32 q-int8 dynamic-int8 dynamic-int4")
def embedding_lookup(c: Case, name):
    block = c.pick(0, 32) if c.kind == "dynamic-int4" else 0
    shape = [c.integer(1, 20), block * c.integer(1, 3) or c.channels()]
    if c.kind.startswith("dynamic"):
        table = weights(c, shape, 0, per_channel=c.flag(), int4=c.kind == "dynamic-int4", block=block)
        c.rtol, c.through_float, c.on_old_host = EPSILON, True, not block
    else:
        table = c.random(shape, constant=c.flag())
    rows = c.operand(c.rng.integers(0, shape[0], c.integer(1, 9), np.int32))
    c.finish(name, [rows, table], c.g.tensor(None, c.dtype, table.quant if c.quantized else None))


@cases("ONE_HOT", "float32 int32 int64 bool")
def one_hot(c: Case, name):
    depth = c.integer(1, 9)
    indices = c.operand(np.asarray(c.rng.integers(-1, depth + 1, c.shape(0, 3)), index_type(c)))
    values = [c.random([], constant=c.flag()) for _ in range(2)]
    c.finish(name, [indices, c.integers(depth), *values], c.result(), axis=c.integer(-1, len(indices.shape)))
