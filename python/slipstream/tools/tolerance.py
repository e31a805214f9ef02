"""How far a correct result may lie from the reference's.

An operator may be off by its own rounding. Where that is not the whole story, the reference itself is asked: its
operands, or a fused block's inner tensors, are moved by as much as rounding could move them, and the largest change
in its result is allowed too. So the bound follows from the operands, and no model needs a constant of its own.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from slipstream.modelfile.cutting import Graph
from slipstream.tools import Array

# 32 units in the last place of a float32 tensor's largest value: what a kernel's own last roundings may add.
RESULT_ROUNDING = 2.0**-18
# Reordering a float32 sum of n terms acts like moving each term by about sqrt(n) * 2^-24; this covers n = 2^18.
OPERAND_ROUNDING = 2.0**-15
# Dynamic-range kernels round their float input to this share of its largest value, each engine in its own way.
DYNAMIC_RANGE_STEP = 1 / 127
# The reference's 16-bit multipliers are 1.5 steps from the exact result, and a correct kernel half a step.
STEPS = {1: 1, 2: 2}

_COPYING = frozenset(
    """BATCH_TO_SPACE_ND BROADCAST_TO CONCATENATION DEPTH_TO_SPACE EXPAND_DIMS GATHER GATHER_ND MAX_POOL_2D MAXIMUM
    MINIMUM MIRROR_PAD PACK PAD PADV2 REDUCE_MAX REDUCE_MIN RESHAPE RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SELECT SELECT_V2
    SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQUEEZE STRIDED_SLICE TILE TRANSPOSE UNPACK
    CEIL FLOOR ROUND""".split()  # noqa: SIM905
)
_MANY_STAGES = ("LSTM", "RNN", "SVDF")
_WEIGHT_TYPES = ("INT8", "UINT8", "INT4", "INT2")
_DIRECTIONS = ("up", "down", "random", "random", "random")

Values = Mapping[int, Array]
RunNode = Callable[[int, Values], Values]


def _largest(values: Array) -> float:
    magnitudes = np.abs(values[np.isfinite(values)])
    return float(magnitudes.max(initial=0))


def is_stepped(values: Array) -> bool:
    """An 8- or 16-bit integer tensor, whose errors are counted in steps."""
    return values.dtype.kind in "iu" and values.itemsize <= 2


def largest_error(actual: Array, expected: Array) -> float:
    """Infinite if the shapes differ, or a NaN or an infinity is in only one of them."""
    if actual.shape != expected.shape:
        return float("inf")
    different = ~((actual == expected) | ((actual != actual) & (expected != expected)))
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    errors = np.abs(actual[different].astype(wide) - expected[different].astype(wide))
    return float(np.nan_to_num(errors, nan=np.inf, posinf=np.inf).max(initial=0))


def is_dynamic_range(graph: Graph, node: int) -> bool:
    """Float data meets integer weights, here or in a subgraph that the node calls."""
    inputs = graph.inputs(node)
    return (
        any(graph.type(tensor) == "FLOAT32" and not graph.is_fixed(tensor) for tensor in inputs)
        and any(graph.type(tensor) in _WEIGHT_TYPES and graph.is_fixed(tensor) for tensor in inputs)
    ) or any(is_dynamic_range(callee, inner) for callee in graph.callees(node) for inner in callee.nodes)


def _has_many_stages(graph: Graph, node: int) -> bool:
    return any(word in graph.operator(node) for word in _MANY_STAGES) or bool(graph.callees(node))


def _is_exact(graph: Graph, node: int) -> bool:
    result = graph.outputs(node)[0]
    data = [tensor for tensor in graph.inputs(node) if graph.type(tensor) == graph.type(result)]
    same_scale = all(graph.quantisation(tensor) == graph.quantisation(result) for tensor in data)
    return graph.operator(node) in _COPYING and bool(data) and same_scale


def own_rounding(graph: Graph, node: int, result: Array) -> float:
    """The error that this node alone may add to one of its results."""
    if _is_exact(graph, node):
        return 0.0
    if graph.operator(node) == "SOFTMAX" and result.dtype == np.int16:
        # The reference's tables are two steps off for each class, since they stop at e^-10, and for the quotient.
        return STEPS[2] * (int(result.shape[-1]) + 2)
    if is_stepped(result):
        return STEPS[result.itemsize]
    if result.dtype.kind not in "fc":
        return 0.0
    if _has_many_stages(graph, node) and is_dynamic_range(graph, node):
        return DYNAMIC_RANGE_STEP * _largest(result)  # The state is rounded as the input is.
    return max(RESULT_ROUNDING, float(np.finfo(result.dtype).eps)) * _largest(result)


def _operand_rounding(graph: Graph, node: int, operand: Array) -> Array | float:
    """The movement of an operand that has the same effect as the rounding inside the node."""
    if _is_exact(graph, node):
        return 0.0
    if is_stepped(operand):
        return 1.0 if _has_many_stages(graph, node) or operand.itemsize == 2 else 0.0
    if operand.dtype.kind not in "fc" or not all(
        graph.type(t).startswith(("FLOAT", "COMPLEX")) for t in graph.outputs(node)[:1]
    ):
        return 0.0
    if is_dynamic_range(graph, node):
        return DYNAMIC_RANGE_STEP * _largest(operand)
    return np.asarray(OPERAND_ROUNDING * np.nan_to_num(np.abs(operand), posinf=0))


def _moved(values: Array, amount: Array | float, direction: str, rng: np.random.Generator) -> Array:
    if not np.any(amount):
        return values
    signs = rng.choice([-1.0, 1.0], values.shape) if direction == "random" else 1.0 if direction == "up" else -1.0
    moved = values + np.asarray(signs * amount, np.float64)
    if values.dtype.kind in "iu":
        moved = moved.clip(np.iinfo(values.dtype).min, np.iinfo(values.dtype).max)
    with np.errstate(over="ignore"):
        return np.asarray(moved, values.dtype)


def propagated_rounding(graph: Graph, nodes: Sequence[int], values: Values, run_node: RunNode) -> dict[int, float]:
    """For each result of these nodes, the largest change that rounding anywhere among them was seen to cause."""
    rng = np.random.default_rng(0)
    changes = {tensor: 0.0 for node in nodes for tensor in graph.outputs(node)}
    for direction in _DIRECTIONS:
        current = dict(values)
        for node in nodes:
            operands = {t: current[t] for t in graph.inputs(node) if t in values and not graph.is_fixed(t)}
            # Moving every operand of a dynamic-range node the same way would overstate its unbiased rounding.
            way = "random" if is_dynamic_range(graph, node) else direction
            operands = {t: _moved(v, _operand_rounding(graph, node, v), way, rng) for t, v in operands.items()}
            unmoved = all(operand is values[tensor] for tensor, operand in operands.items())
            results = values if unmoved else run_node(node, {**values, **operands})
            for tensor in graph.outputs(node):
                result = results[tensor]
                current[tensor] = _moved(result, own_rounding(graph, node, result), direction, rng)
                if result.shape == values[tensor].shape:
                    comparable = np.isfinite(current[tensor]) & np.isfinite(values[tensor])
                    change = largest_error(current[tensor][comparable], values[tensor][comparable])
                    changes[tensor] = max(changes[tensor], change)
    return changes
