"""Operators that write, find or combine elements at places that a tensor gives."""

import numpy as np
import pytest

from support import ModelBuilder, check, check_calls, random_inputs, random_values, run_slipstream

OPERATORS = [
    "WHERE",
    "UNIQUE",
    "DYNAMIC_UPDATE_SLICE",
    "SCATTER_ND",
    "SPARSE_TO_DENSE",
    "SEGMENT_SUM",
    "UNSORTED_SEGMENT_SUM",
    "UNSORTED_SEGMENT_PROD",
    "UNSORTED_SEGMENT_MIN",
    "UNSORTED_SEGMENT_MAX",
    "REVERSE_SEQUENCE",
    "MATRIX_DIAG",
    "MATRIX_SET_DIAG",
    "DILATE",
    "HASHTABLE_LOOKUP",
    "LSH_PROJECTION",
]
BUILTIN = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
SUMS = {"atol": 1e-6, "rtol": 1e-6}  # LiteRT rounds after each of a few terms, and CpuRef once.


def unless_float(dtype):
    """The operators that may run on CpuRef."""
    return [] if dtype == "float32" else OPERATORS


def int32(values):
    return np.array(values, np.int32)


@pytest.mark.parametrize("dtype", ["bool", "float32", "int8", "int32", "int64"])
def test_where(ref_target, rng, dtype):
    model = ModelBuilder()
    g = model.main
    g.output(g.op("WHERE", [g.input([3, 4, 2], dtype)], g.tensor(None, "int64")))
    calls = [[(rng.random([3, 4, 2]) < density).astype(dtype)] for density in (0.5, 0.2, 1.0)]
    check_calls(model, calls, ref_target)


def test_where_feeds_a_gather(ref_target, rng):
    model = ModelBuilder()
    g = model.main
    x = g.input([5, 6])
    positive = g.op("GREATER", [x, g.constant(0.0)], g.tensor(None, "bool"))
    g.output(g.op("GATHER_ND", [x, g.op("WHERE", [positive], g.tensor(None, "int64"))]))
    check_calls(model, [random_inputs(model, rng) for _ in range(3)], ref_target)


@pytest.mark.parametrize(
    ("dtype", "index_type"), [("float32", "int32"), ("int8", "int64"), ("int16", "int32"), ("int64", "int32")]
)
def test_unique(ref_target, rng, dtype, index_type):
    model = ModelBuilder()
    g = model.main
    outputs = [g.tensor(None, dtype), g.tensor(None, index_type)]
    g.output(*g.op("UNIQUE", [g.input([17], dtype)], outputs, idx_out_type=index_type))
    check_calls(model, [[rng.integers(-n, n, 17).astype(dtype)] for n in (2, 50, 5)], ref_target, steps=0)


@pytest.mark.parametrize("dtype", ["float32", "int8", "bool", "int64"])
@pytest.mark.parametrize("update", [[2, 1, 3], [1, 5, 6], [4, 2, 6], [4, 5, 6]], ids=str)
def test_dynamic_update_slice(target, rng, dtype, update):
    model = ModelBuilder()
    g = model.main
    g.output(g.op("DYNAMIC_UPDATE_SLICE", [g.input([4, 5, 6], dtype), g.input(update, dtype), g.input([3], "int32")]))
    calls = [[*random_inputs(model, rng)[:2], int32(start)] for start in ([1, 2, 1], [-3, 9, 2**31 - 1])]
    check_calls(model, calls, target, steps=0, resolver=BUILTIN)


@pytest.mark.parametrize("dtype", ["float32", "int8", "int32", "int64", "bool"])
@pytest.mark.parametrize(("indices", "updates"), [([9, 1], [9, 4, 2]), ([2, 5, 2], [2, 5, 2]), ([7, 3], [7])], ids=str)
def test_scatter_nd(target, rng, dtype, indices, updates):
    model = ModelBuilder()
    g = model.main
    operands = [g.input(indices, "int32"), g.input(updates, dtype), g.constant([3, 4, 2])]
    g.output(g.op("SCATTER_ND", operands, g.tensor(None, dtype)))
    places = int32(rng.integers(0, [3, 4, 2][: indices[-1]], indices))
    check(
        model, [places, random_values(rng, updates, dtype)], target, steps=0, on_reference=unless_float(dtype), **SUMS
    )


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int64"])
@pytest.mark.parametrize(
    ("indices", "values", "shape"),
    [(3, [], [5]), ([1, 4, 6], [3], [8]), ([[0, 1, 1], [2, 0, 1]], [2], [3, 2, 2]), ([[0, 1], [2, 0]], [], [3, 2])],
    ids=str,
)
def test_sparse_to_dense(target, rng, dtype, indices, values, shape):
    model = ModelBuilder()
    g = model.main
    operands = [g.constant(indices), g.constant(shape), g.input(values, dtype), g.input([], dtype)]
    g.output(g.op("SPARSE_TO_DENSE", operands, g.tensor(None, dtype)))
    check(model, random_inputs(model, rng), target, steps=0)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_segment_sum(target, rng, dtype):
    model = ModelBuilder()
    g = model.main
    g.output(g.op("SEGMENT_SUM", [g.input([5, 3], dtype), g.input([5], "int32")]))
    calls = [[random_values(rng, [5, 3], dtype), int32(ids)] for ids in ([0, 0, 1, 2, 2], [0] * 5, range(5))]
    check_calls(model, calls, target, on_reference=unless_float(dtype), **SUMS)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("kind", ["SUM", "PROD", "MIN", "MAX"])
@pytest.mark.parametrize("ids", [[2, 0, -1, 2], [[0, 3, 3], [3, -1, 0], [1, 1, 1], [0, 3, -5]]], ids=["rows", "cells"])
def test_unsorted_segments(target, rng, dtype, kind, ids):
    model = ModelBuilder()
    g = model.main
    operands = [g.input([4, 3, 2], dtype), g.input(np.shape(ids), "int32"), g.constant(5)]
    g.output(g.op(f"UNSORTED_SEGMENT_{kind}", operands))
    check(
        model,
        [random_values(rng, [4, 3, 2], dtype), int32(ids)],
        target,
        resolver=BUILTIN,
        on_reference=unless_float(dtype),
        **SUMS,
    )


@pytest.mark.parametrize(("dtype", "index_type"), [("float32", "int32"), ("int16", "int64"), ("uint8", "int32")])
@pytest.mark.parametrize(("sequence_axis", "batch_axis"), [(1, 0), (0, 2), (2, 1)])
def test_reverse_sequence(target, rng, dtype, index_type, sequence_axis, batch_axis):
    shape = [4, 5, 3, 2]
    model = ModelBuilder()
    g = model.main
    operands = [g.input(shape, dtype), g.input([shape[batch_axis]], index_type)]
    g.output(g.op("REVERSE_SEQUENCE", operands, seq_dim=sequence_axis, batch_dim=batch_axis))
    lengths = random_values(rng, [shape[batch_axis]], index_type, 0, shape[sequence_axis])
    check(model, [random_values(rng, shape, dtype), lengths], target, steps=0)


@pytest.mark.parametrize("dtype", ["float32", "int8", "int64"])
def test_diagonals(ref_target, rng, dtype):
    model = ModelBuilder()
    g = model.main
    diagonal = g.input([2, 3], dtype)
    g.output(g.op("MATRIX_DIAG", [diagonal]))
    g.output(*[g.op("MATRIX_SET_DIAG", [g.input(shape, dtype), diagonal]) for shape in ([2, 3, 5], [2, 4, 3])])
    check(model, random_inputs(model, rng), ref_target, steps=0)


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int64"])
def test_dilate(new_host_target, rng, dtype):
    model = ModelBuilder()
    g = model.main
    g.output(g.op("DILATE", [g.input([3, 2, 4], dtype), g.constant([2, 1, 3]), g.input([], dtype)]))
    check(model, random_inputs(model, rng), new_host_target, steps=0)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_hashtable_lookup(ref_target, rng, dtype):
    model = ModelBuilder()
    g = model.main
    operands = [g.input([6], "int32"), g.constant([-11, 0, 7, 1234]), g.input([4, 3], dtype)]
    g.output(*g.op("HASHTABLE_LOOKUP", operands, [g.tensor(None, dtype), g.tensor(None, "uint8")]))
    check(model, [int32([1234, -292, -11, 0, 8, 5000]), random_values(rng, [4, 3], dtype)], ref_target, steps=0)


@pytest.mark.parametrize(("kind", "weighted"), [("DENSE", True), ("SPARSE", False)])
@pytest.mark.parametrize("row_bytes", [1, 4, 12, 13, 28, 29, 60, 61, 124, 200])  # Each branch of the fingerprint.
def test_lsh_projection(ref_target, rng, kind, weighted, row_bytes):
    model = ModelBuilder()
    g = model.main
    operands = [g.input([4, 8]), g.input([5, row_bytes], "uint8"), *([g.input([5])] if weighted else [])]
    g.output(g.op("LSH_PROJECTION", operands, g.tensor(None, "int32"), type=kind))
    check(model, random_inputs(model, rng), ref_target)


# Each puts the run-time `index`, of shape [2], where it addresses an axis of extent 3.
USES_OF_AN_INDEX = {
    "SCATTER_ND": lambda g, index: ([index, g.constant(1.0), g.constant([3, 3])], {}),
    "SPARSE_TO_DENSE": lambda g, index: ([index, g.constant([3]), g.constant(1.0), g.constant(0.0)], {}),
    "UNSORTED_SEGMENT_SUM": lambda g, index: ([g.constant([1.0, 2.0]), index, g.constant(3)], {}),
    "SEGMENT_SUM": lambda g, index: ([g.constant([1.0, 2.0]), index], {}),
    "REVERSE_SEQUENCE": lambda g, index: ([g.constant([[1.0] * 3] * 2), index], {"seq_dim": 1, "batch_dim": 0}),
}


@pytest.mark.parametrize("name", USES_OF_AN_INDEX)
def test_an_index_out_of_range_is_an_error(target, name):
    model = ModelBuilder()
    g = model.main
    operands, options = USES_OF_AN_INDEX[name](g, g.input([2], "int32"))
    g.output(g.op(name, operands, g.tensor(), **options))
    with pytest.raises(RuntimeError, match=r"\b1000000\b"):
        run_slipstream(model, [[int32([0, 1000000])]], target)
