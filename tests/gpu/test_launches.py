"""Work that is cut into more launches than it has nodes, or into fewer. On Oclgrind, and with `--gpu` on a GPU."""

import re

import numpy as np
import pytest

from gpu import models
from gpu.checks import run_cleanly
from support import ModelBuilder


def launches(worker, model, inputs, **arguments):
    log = run_cleanly(worker, model, inputs, logging_severity="debug", **arguments).log
    return re.findall(r"GpuAcc runs (\w+) as (.*)\.", log)


@pytest.mark.parametrize("kind", ["float32", "q-uint8"])
@pytest.mark.parametrize("channels", [1, 5])
def test_a_long_reduction_with_few_results_goes_in_parts(desktop, kind, channels):
    n = models.network(kind)
    shape = [1, 91, 91, 1] if channels == 1 else [2, 45, 47, channels]
    x, kept = n.c.random(shape, -1, 2), [shape[0], 1, 1, channels]
    window = {"filter_height": shape[1], "filter_width": shape[2], "padding": "VALID"}
    pooled = n.op("AVERAGE_POOL_2D", [x], kept, like=x, **window)
    least = n.op("REDUCE_MIN", [x, n.ints([1, 2])], kept, like=x, keep_dims=True)
    ran = launches(desktop, *models.finished(n, pooled, least, n.mean(x, [1, 2])))
    assert [kernel for kernel, _ in ran] == ["reduce"] * 6


@pytest.mark.parametrize("length", [40, 300])
def test_items_that_share_a_search_find_the_first_extreme(desktop, rng, length):
    values = rng.integers(0, 4, (2, length, 3)).astype(np.float32)
    values[:, :, 1] = 1
    values[0, -1, 1], values[0, 0, 2], values[1, 5, 2] = 2, np.nan, np.nan
    model = ModelBuilder()
    g = model.main
    x = g.input(values.shape)
    for name in ("ARG_MAX", "ARG_MIN"):
        g.output(g.op(name, [x, g.constant(1)], g.tensor([2, 3], "int32"), output_type="int32"))
    assert all(not variant.endswith("lanes 1") for _, variant in launches(desktop, model, [values]))


@pytest.mark.parametrize("kind", ["float32", "q-int8"])
@pytest.mark.parametrize(("axis", "widths"), [(3, (8, 4)), (3, (3, 4)), (1, (3, 3))])
def test_kernels_store_the_parts_of_a_concatenation_in_place(desktop, kind, axis, widths):
    n = models.network(kind)
    x = n.c.random([1, 3, 5, widths[1]], -2, 2)
    first = n.convolve(x, widths[0])
    parts = [first, *(n.op(name, [x], x.shape, like=first) for name in ("RELU", "HARD_SWISH"))]
    shape = list(x.shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    ran = launches(desktop, *models.finished(n, n.move("CONCATENATION", parts, shape, axis=axis)), steps=1)
    assert [kernel for kernel, _ in ran if kernel != "copy"] == ["gemm", "elementwise", "elementwise"]
    assert ran[-1][0] != "copy"


def test_a_part_that_is_needed_again_or_has_uneven_rows_is_copied(desktop):
    n = models.network("float32")
    x = n.c.random([2, 3, 4], -2, 2)
    twice, shared, uneven = (n.op(name, [x], x.shape) for name in ("NEG", "ABS", "TANH"))
    joined = n.move("CONCATENATION", [twice, shared, twice], [2, 3, 12], axis=2)
    stacked = n.move("CONCATENATION", [uneven, shared], [2, 6, 4], axis=1)
    ran = launches(desktop, *models.finished(n, joined, stacked))
    assert [kernel for kernel, _ in ran].count("copy") == 5


def test_a_shortcut_with_padded_channels_joins_the_epilogue(desktop):
    n = models.network("float32")
    x = n.op("ABS", [n.c.random([1, 3, 3, 4], -2, 2)], [1, 3, 3, 4])
    y = n.binary("ADD", n.convolve(x, 8), n.pad(x, [[0, 0], [0, 0], [0, 0], [0, 4]]))
    assert [kernel for kernel, _ in launches(desktop, *models.finished(n, y))] == ["elementwise", "copy", "gemm"]
