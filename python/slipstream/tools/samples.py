"""Inputs for a model when the user gives none."""

from collections.abc import Sequence

import numpy as np

from slipstream.tools import Array
from slipstream.tools.engine import Port


def _sample(port: Port, rng: np.random.Generator) -> Array:
    kind = port.dtype.kind
    if kind in "SUO":
        return np.full(port.shape, b"sample")
    if kind == "b":
        return np.ones(port.shape, bool)
    if kind in "fc":
        is_image = len(port.shape) == 4
        return np.asarray(rng.random(port.shape) if is_image else rng.normal(0, 0.3, port.shape), port.dtype)
    if port.dtype.itemsize <= 2:
        limits = np.iinfo(port.dtype)
        values = rng.normal((limits.min + limits.max) / 2, (limits.max - limits.min) / 8, port.shape)
        return np.asarray(np.clip(values, limits.min, limits.max), port.dtype)
    # Wide integers are indices, masks or counts, and only 0 and 1 are safe in every table. The first is 1.
    return np.asarray((np.arange(np.prod(port.shape)) % 4 != 3).reshape(port.shape), port.dtype)


def sample_inputs(ports: Sequence[Port], seed: int = 0) -> list[Array]:
    """Seeded values in a plausible range."""
    rng = np.random.default_rng(seed)
    return [_sample(port, rng) for port in ports]
