"""Times small networks at ten times the batch, image area and sequence length, and with more threads than cores.

A network's time should grow no faster than its work, and surplus threads should cost little.
"""

import argparse
import functools
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import slipstream
from slipstream.hosts import litert
from slipstream.modelfile import GraphBuilder, ModelBuilder, Quant, Tensor
from slipstream.report import all_steps

ROUNDS = 7
MOST_EXCESS = 1.5  # Of time over work: the larger size may no longer fit a cache.
MOST_SLOWDOWN = 2.0


def weights(g: GraphBuilder, *shape: int) -> Tensor:
    return g.constant(np.random.default_rng(1).normal(0, shape[-1] ** -0.5, shape), dtype="float32")


def blocks(batch: int, height: int, dtype: str) -> bytes:
    """A 3x3 convolution, then two residual expand, depthwise and project blocks."""
    model = ModelBuilder()
    g, quant = model.main, Quant(0.05) if dtype == "int8" else None

    def image(channels: int) -> Tensor:
        return g.tensor([batch, height, 96, channels], dtype, quant)

    def layer(operator: str, x: Tensor, channels: int, *shape: int) -> Tensor:
        if quant is None:
            operands = [weights(g, *shape), weights(g, channels)]
        else:
            values = np.random.default_rng(1).integers(-127, 128, shape, np.int8)
            operands = [g.constant(values, Quant(0.002)), g.constant(np.zeros(channels, np.int32), Quant(0.0001))]
        result: Tensor = g.op(operator, [x, *operands], image(channels), activation="RELU6")
        return result

    x = layer("CONV_2D", g.input([batch, height, 96, 16], dtype, quant), 16, 16, 3, 3, 16)
    for _ in range(2):
        wide = layer("DEPTHWISE_CONV_2D", layer("CONV_2D", x, 64, 64, 1, 1, 16), 64, 1, 3, 3, 64)
        x = g.op("ADD", [layer("CONV_2D", wide, 16, 16, 1, 1, 64), x], image(16))
    g.output(x)
    return model.build()


def attention(length: int, dtype: str) -> bytes:
    model = ModelBuilder()
    g, states, pairs = model.main, [1, 2, length, 32], [1, 2, length, length]

    def quant(scale: float = 0.05, zero_point: int = 0) -> Quant | None:
        return Quant(scale, zero_point) if dtype == "int8" else None

    query, key, value = (g.input(states, dtype, quant()) for _ in range(3))
    factor = g.constant(np.array([100], np.int8), Quant(0.002)) if quant() else g.constant(0.2)
    scores = g.op("BATCH_MATMUL", [query, key], g.tensor(pairs, dtype, quant(0.25)), adj_y=True)
    scores = g.op("MUL", [scores, factor], g.tensor(pairs, dtype, quant()))
    shares = g.op("SOFTMAX", [scores], g.tensor(pairs, dtype, quant(1 / 256, -128)), beta=1.0)
    g.output(g.op("BATCH_MATMUL", [shares, value], g.tensor(states, dtype, quant())))
    return model.build()


def recurrence(length: int) -> bytes:
    model = ModelBuilder()
    g = model.main
    x = g.op(
        "FULLY_CONNECTED",
        [g.input([1, length, 64]), weights(g, 64, 64), None],
        g.tensor([1, length, 64]),
        keep_num_dims=True,
    )
    operands = [x, weights(g, 128, 64), weights(g, 128, 128), weights(g, 128), g.tensor([1, 128], variable=True)]
    g.output(g.op("UNIDIRECTIONAL_SEQUENCE_RNN", operands, g.tensor([1, length, 128]), activation="TANH"))
    return model.build()


# Each makes its model at a multiple of its smallest size.
NETWORKS: dict[str, Callable[[int], bytes]] = {
    "batch, float": lambda times: blocks(times, 96, "float32"),
    "batch, int8": lambda times: blocks(times, 96, "int8"),
    "area, float": lambda times: blocks(1, 96 * times, "float32"),
    "area, int8": lambda times: blocks(1, 96 * times, "int8"),
    "attention, float": lambda times: attention(128 * times, "float32"),
    "attention, int8": lambda times: attention(128 * times, "int8"),
    "sequence, recurrent": lambda times: recurrence(100 * times),
}


def load(content: bytes, threads: int) -> tuple[Any, int]:
    """An interpreter that has run once, and its multiply-accumulates."""
    delegate = slipstream.load(backends="CpuAcc", disable_tflite_runtime_fallback=True, number_of_threads=threads)
    interpreter = litert().Interpreter(model_content=content, experimental_delegates=[delegate])
    interpreter.allocate_tensors()
    for detail in interpreter.get_input_details():
        values = np.random.default_rng(2).normal(0, 1 if detail["dtype"] == np.float32 else 30, detail["shape"])
        interpreter.set_tensor(detail["index"], values.clip(-127, 127).astype(detail["dtype"]))
    interpreter.invoke()
    return interpreter, sum(step["macs"] for step in all_steps(delegate.report()))


def seconds_a_call(interpreters: list[Any], seconds: float) -> list[float]:
    """The median round of each. They take turns, so that a disturbance falls on all."""
    rounds = np.empty((ROUNDS, len(interpreters)))
    for turn, position in np.ndindex(rounds.shape):
        calls, start = 0, time.perf_counter()
        while calls == 0 or time.perf_counter() - start < seconds / ROUNDS:
            interpreters[position].invoke()
            calls += 1
        rounds[turn, position] = (time.perf_counter() - start) / calls
    return [float(median) for median in np.median(rounds, axis=0)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.3, help="spent on each figure")
    measure = functools.partial(seconds_a_call, seconds=parser.parse_args().seconds)
    cores, holds = len(os.sched_getaffinity(0)), True
    crowds = (2 * cores, 8 * cores)
    print(f"{'':22}{'ten times larger, one thread':>30}    against {cores} threads")
    print(f"{'network':22}{'work':>20}{'time':>10}    " + "".join(f"{f'{n} threads':>12}" for n in crowds))
    for name, network in NETWORKS.items():
        (small, small_work), (large, large_work) = load(network(1), 1), load(network(10), 1)
        before, after = measure([small, large])
        fitting, *crowded = measure([load(network(1), threads)[0] for threads in (cores, *crowds)])
        work, growth, slowdowns = large_work / small_work, after / before, [taken / fitting for taken in crowded]
        is_fine = growth <= MOST_EXCESS * work and max(slowdowns) <= MOST_SLOWDOWN
        holds &= is_fine
        columns = "".join(f"{slowdown:11.2f}x" for slowdown in slowdowns)
        print(f"{name:22}{work:19.1f}x{growth:9.1f}x    {columns}{'' if is_fine else '  too slow'}")
    return int(not holds)


if __name__ == "__main__":
    raise SystemExit(main())
