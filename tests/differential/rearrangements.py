"""Random graphs of any rank, in which movement and arithmetic alternate: the graph passes reorder and merge these."""

import math

from differential.case import Case
from differential.graphs import Network, converted, plain

MAX_RANK = 5  # Of LiteRT's slicing and padding.
MAX_ELEMENTS = 20000


def changed(shape, axis, extent):
    return [extent if position == axis else old for position, old in enumerate(shape)]


def any_axis(n, x):
    return n.c.integer(0, len(x.shape) - 1)


def transposed(n, x):
    return n.transpose(x, n.c.rng.permutation(len(x.shape)).tolist())


def reshaped(n, x):
    """Merges two axes, splits one, or adds or drops an axis of extent 1."""
    shape, axis = list(x.shape), any_axis(n, x)
    if len(shape) == MAX_RANK or (axis and n.c.flag()):
        axis = max(axis, 1)
        shape[axis - 1 : axis + 1] = [shape[axis - 1] * shape[axis]]
    else:
        factor = n.c.pick(*(k for k in range(1, shape[axis] + 1) if shape[axis] % k == 0))
        shape[axis : axis + 1] = [factor, shape[axis] // factor]
    return n.reshape(x, shape)


def sliced(n, x):
    c, axis = n.c, any_axis(n, x)
    first, step = c.integer(0, x.shape[axis] - 1), c.pick(1, 1, 2, -1)
    end = c.integer(first + 1, x.shape[axis]) if step > 0 else -x.shape[axis] - 1
    rank, extent = len(x.shape), len(range(x.shape[axis])[first:end:step])
    bounds = changed([0] * rank, axis, first), changed(x.shape, axis, end), changed([1] * rank, axis, step)
    return n.move("STRIDED_SLICE", [x, *map(n.ints, bounds)], changed(x.shape, axis, extent))


def padded(n, x):
    c, axis = n.c, any_axis(n, x)
    name = c.pick("PAD", "PADV2", "MIRROR_PAD")
    pair = [c.integer(0, min(2, x.shape[axis] - 1) if name == "MIRROR_PAD" else 2) for _ in range(2)]
    inputs = [x, n.ints(changed([[0, 0]] * len(x.shape), axis, pair))]
    inputs += [c.random([], -3, 3, quant=x.quant, constant=True)] if name == "PADV2" else []
    options = {"mode": c.pick("REFLECT", "SYMMETRIC")} if name == "MIRROR_PAD" else {}
    return n.move(name, inputs, changed(x.shape, axis, x.shape[axis] + sum(pair)), **options)


def partner(n, x, fits):
    """An earlier tensor for which `fits` holds, or x itself."""
    return n.c.pick(x, *(t for t in n.made if t.dtype == x.dtype and fits(t)))


def joined(n, x):
    c, axis = n.c, any_axis(n, x)
    if c.flag():
        other = c.random(changed(x.shape, axis, c.integer(1, 3)), -2, 2, quant=x.quant, constant=c.flag())
    else:
        other = partner(n, x, lambda t: t.quant == x.quant and changed(t.shape, axis, x.shape[axis]) == [*x.shape])
    parts = c.pick([x, other], [other, x])
    if other.shape == x.shape and len(x.shape) < MAX_RANK and c.flag():
        return n.move("PACK", parts, [*x.shape[:axis], 2, *x.shape[axis:]], axis=axis, values_count=2)
    return n.move("CONCATENATION", parts, changed(x.shape, axis, x.shape[axis] + other.shape[axis]), axis=axis)


def halved(n, x):
    axis = any_axis(n, x)
    if x.shape[axis] % 2:
        return x
    parts = [n.c.g.tensor(changed(x.shape, axis, x.shape[axis] // 2), x.dtype, x.quant) for _ in range(2)]
    n.c.g.op("SPLIT", [n.ints(axis), x], parts, num_splits=2)
    n.errors |= dict.fromkeys(parts, n.errors.get(x, 0))
    n.made += parts
    return n.gate(*parts) if n.c.flag() else n.c.pick(*parts)


def combined(n, x):
    c = n.c
    if c.flag():
        return n.binary(c.pick("ADD", "SUB"), x, partner(n, x, lambda t: t.shape == x.shape))
    other = c.random(c.broadcastable(x.shape), -1, 1, quant=c.quant(1), constant=c.flag())
    return n.binary(c.pick("ADD", "SUB", "MUL"), x, other)


def bounded(n, x):
    limit = n.c.random(n.c.pick([], [1]), -1, 1, quant=x.quant, constant=True)
    return n.move(n.c.pick("MINIMUM", "MAXIMUM"), [x, limit], x.shape)


def reduced(n, x):
    c = n.c
    axes = sorted({any_axis(n, x), any_axis(n, x)})
    keep = c.flag() or len(axes) == len(x.shape)
    shape = [1 if axis in axes else extent for axis, extent in enumerate(x.shape) if keep or axis not in axes]
    y = n.op(c.pick("MEAN", "REDUCE_MAX"), [x, n.ints(axes)], shape, like=x, keep_dims=keep)
    if keep and c.flag():
        y = n.move("BROADCAST_TO", [y, n.ints(x.shape)], x.shape, version=2) if c.flag() else y
        return n.binary("SUB", x, y)
    return y


def multiplied(n, x):
    c = n.c
    if len(x.shape) == 4 and x.shape[3] < 100 and c.flag():
        return plain(n, x)
    if len(x.shape) < 2 or c.dtype == "uint8" or c.flag():
        return n.dense(x, c.integer(1, 20))
    adjoint, columns, depth = c.flag(), c.integer(1, 9), x.shape[-1]
    shape, reach = [*x.shape[:-2], *([columns, depth] if adjoint else [depth, columns])], depth**-0.5
    other = c.random(shape, -reach, reach, quant=c.quant(reach), constant=c.flag())
    return n.op("BATCH_MATMUL", [x, other], [*x.shape[:-1], columns], 1.5, adj_y=adjoint)


def softmax(n, x):
    """Whole, or spelt out along any axis."""
    if n.c.quantized:
        return x
    if n.c.flag():
        return n.op("SOFTMAX", [x], x.shape)
    axis = any_axis(n, x)
    along = [n.ints([axis]), changed(x.shape, axis, 1)]
    top = n.op("REDUCE_MAX", [x, along[0]], along[1], keep_dims=True)
    powers = n.op("EXP", [n.binary("SUB", x, top)], x.shape)
    return n.binary("DIV", powers, n.op("SUM", [powers, along[0]], along[1], keep_dims=True))


MOVES = (transposed, transposed, reshaped, reshaped, sliced, padded, joined, halved)
WORK = (combined, combined, Network.activate, bounded, reduced, multiplied, softmax, converted)


def rearranged(c: Case):
    n = Network(c)
    x = transposed(n, c.random([c.pick(2, 1, 3, 4, 6, 17) for _ in range(c.integer(1, 4))], -3, 3))
    for _ in range(c.integer(1, 8)):
        if math.prod(x.shape) < MAX_ELEMENTS:
            x = c.pick(*MOVES, *WORK)(n, x)
    n.finish(x)
