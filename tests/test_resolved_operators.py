"""Operators that need no kernel, because the importer resolves them."""

import numpy as np

from support import ModelBuilder, check, check_calls, random_inputs, random_values

OPERATORS = ["DENSIFY", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE"]


def test_sparse_weights(new_host_target, rng):
    model = ModelBuilder()
    g = model.main
    values = np.float32(random_values(rng, [6, 8], "int32") * (rng.random([6, 8]) < 0.3))
    weights = g.op("DENSIFY", [g.constant(values, sparse_block=())], g.tensor([6, 8]))
    g.output(g.op("FULLY_CONNECTED", [g.input([2, 8]), weights, None]))
    check(model, [np.round(x) for x in random_inputs(model, rng, -9, 9)], new_host_target)


def test_a_variable_gives_back_what_it_was_given(target, rng):
    model = ModelBuilder()
    g = model.main
    handle = g.op("VAR_HANDLE", [], g.tensor([], "resource"), shared_name="kept")
    g.op("ASSIGN_VARIABLE", [handle, g.op("NEG", [g.input([2, 3])], g.tensor([2, 3]))], [])
    g.output(g.op("ABS", [g.op("READ_VARIABLE", [handle], g.tensor([2, 3]))]))
    check_calls(model, [random_inputs(model, rng) for _ in range(2)], target)
