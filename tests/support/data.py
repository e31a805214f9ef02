"""Seeded random values."""

import numpy as np


def random_values(rng, shape, dtype, low=None, high=None):
    """By default floats are standard normal, 8- and 16-bit integers span their type, and wider ones -100..100."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind == "c":
        return np.asarray(rng.normal(size=shape) + 1j * rng.normal(size=shape), dtype)
    if dtype.kind == "f":
        return np.asarray(rng.normal(size=shape) if low is None else rng.uniform(low, high, shape), dtype)
    limits = np.iinfo(dtype)
    if low is None:
        low, high = (limits.min, limits.max) if dtype.itemsize <= 2 else (max(limits.min, -100), 100)
    return np.asarray(rng.integers(low, high, shape, endpoint=True), dtype)


def random_inputs(model, rng, low=None, high=None):
    """One value for each input of a ModelBuilder's main graph."""
    return [random_values(rng, tensor.shape, tensor.dtype, low, high) for tensor in model.main.inputs]
