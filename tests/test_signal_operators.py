"""The Fourier transform, alone and with the operators that read its result, and the Hadamard transform."""

import numpy as np
import pytest

from support import ModelBuilder, check, random_inputs, run_slipstream

OPERATORS = ["RFFT2D", "aeq.hadamard_rotation"]


def spectrum(g, shape, lengths):
    return g.op("RFFT2D", [g.input(shape), g.constant(lengths)], g.tensor(None, "complex64"))


def tolerance(lengths):
    """Rounding errors add up at random over the log2(n) passes, on values of about sqrt(n)."""
    size = np.prod(lengths)
    return {"atol": 4 * np.finfo(np.float32).eps * np.sqrt(size) * (1 + np.log2(size))}


@pytest.mark.parametrize(
    ("shape", "lengths"),
    [
        ([1, 2], [1, 2]),
        ([3, 1, 4], [1, 4]),
        ([37, 1, 400], [1, 512]),
        ([1, 1, 1024], [1, 1024]),
        ([2, 3, 1, 300], [1, 256]),
        ([4, 4], [4, 4]),
        ([2, 5, 11], [8, 8]),
        ([3, 40, 50], [32, 64]),
    ],
    ids=str,
)
def test_fft(target, rng, shape, lengths):
    model = ModelBuilder()
    model.main.output(spectrum(model.main, shape, lengths))
    check(model, random_inputs(model, rng), target, resolver="BUILTIN_WITHOUT_DEFAULT_DELEGATES", **tolerance(lengths))


@pytest.mark.parametrize("names", [["COMPLEX_ABS"], ["REAL"], ["IMAG"], ["REAL", "IMAG", "COMPLEX_ABS"]], ids=str)
def test_parts_of_a_spectrum(target, rng, names):
    model = ModelBuilder()
    g = model.main
    frames = g.op("RESHAPE", [spectrum(g, [19, 1, 100], [1, 128]), g.constant([19, 65])])
    g.output(*[g.op(name, [frames], g.tensor()) for name in names])
    check(model, random_inputs(model, rng), target, resolver="BUILTIN_WITHOUT_DEFAULT_DELEGATES", **tolerance([128]))


def test_fft_length_must_be_a_power_of_two(target):
    model = ModelBuilder()
    g = model.main
    g.output(g.op("RFFT2D", [g.input([1, 12]), g.input([2], "int32")], g.tensor(None, "complex64")))
    with pytest.raises(RuntimeError, match="power of two"):
        run_slipstream(model, [[np.zeros([1, 12], np.float32), np.array([1, 12], np.int32)]], target)


def rotation(shape, size):
    model = ModelBuilder()
    g = model.main
    options = {"hadamard_size": size, "random_binary_vector": [1] * size}
    g.output(g.custom("aeq.hadamard_rotation", [g.input(shape)], g.tensor(shape), options))
    return model


@pytest.mark.parametrize(("shape", "size"), [([3, 16], 16), ([2, 5, 96], 32), ([1, 70, 2048], 2048), ([4, 12], 4)])
def test_hadamard_rotation(new_host_target, rng, shape, size):
    model = rotation(shape, size)
    small = ["aeq.hadamard_rotation"] if size < 16 else []
    arguments = {"atol": 2e-6, "resolver": "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "on_reference": small}
    check(model, random_inputs(model, rng), new_host_target, **arguments)


def test_a_rotation_must_divide_its_rows(new_host_target, rng):
    model = rotation([2, 48], 32)
    with pytest.raises(RuntimeError, match="transforms of size 32 do not divide the last axis"):
        run_slipstream(model, [random_inputs(model, rng)], new_host_target)
