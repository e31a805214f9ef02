"""Random graphs of vectors whose lengths depend on shapes and on data, cut here and there by the host's nodes."""

import numpy as np
import pytest

from support import CPU_ACC, ModelBuilder, Target
from support.graphs import agree, floats


def random_graph(rng):
    """Every vector keeps at least two elements, and the integer input is 1 or 2."""
    model = ModelBuilder()
    g = model.main
    vectors, count = [g.input([3]), g.input([2])], g.input([1], "int32")

    def length(x):
        return g.op("SHAPE", [x], g.tensor(None, "int32"), out_type="int32")

    def part(x, y, start, size):
        return g.op("SLICE", [g.op("CONCATENATION", [x, y]), start, size], g.tensor([1], shape_signature=[-1]))

    def at_moving_place(x, _):
        start = g.op("SUB", [count, g.constant(1)])
        return part(x, x, start, g.constant([3]))

    def largest(x, y):
        is_largest = g.op("EQUAL", [x, g.op("REDUCE_MAX", [x, g.constant([0])])], g.tensor(None, "bool"))
        places = g.op("WHERE", [is_largest], g.tensor(None, "int64"))
        return g.op("CONCATENATION", [g.op("GATHER_ND", [x, places]), y])

    def on_host(x, _):
        deep = g.op("RESHAPE", [x, g.constant([1] * 8 + [-1])], g.tensor([1] * 9))
        return g.op("RESHAPE", [deep, g.constant([-1])])

    layers = [
        lambda x, y: g.op("NEG", [x]),
        lambda x, y: g.op("MAXIMUM", [x, g.op("REDUCE_MIN", [y, g.constant([0])])]),
        lambda x, y: g.op("CONCATENATION", [x, y]),
        lambda x, y: g.op("TILE", [x, count]),
        lambda x, y: g.op("ADD", [x, g.op("FILL", [length(x), g.constant(1.0)], g.tensor())]),
        lambda x, y: part(x, y, g.constant([1]), length(y)),
        lambda x, y: part(x, y, g.constant([0]), g.op("ADD", [length(y), count])),
        at_moving_place,
        largest,
        on_host,
    ]
    for _ in range(rng.integers(3, 12)):
        x, y = (vectors[-1 - rng.integers(min(4, len(vectors)))] for _ in range(2))
        vectors.append(layers[rng.integers(len(layers))](x, y))
    g.output(*vectors[:2], count, length(vectors[-2]), vectors[-1], *(x for x in vectors[2:] if rng.random() < 0.3))
    return model


@pytest.mark.parametrize("where", [CPU_ACC, Target("CpuRef", old_host=True)], ids=str)
def test_random_graphs(where):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        sizes = [(3, 2, 1), (3, 2, 2), (5, 4, 2), (3, 2, 1), (2, 6, 1)]
        calls = [[floats(rng, first), floats(rng, second), np.int32([count])] for first, second, count in sizes]
        try:
            agree(random_graph(rng), calls, where, on_host=["RESHAPE"], atol=0, rtol=1e-6)
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error
