"""Models of one operator, which both halves are tested with."""

import re
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import test_recurrent_operators as recurrent
from differential import REGISTRY, Case
from differential.case import CHOICES, LONG
from support import ModelBuilder, assert_close, random_inputs, run_reference

KINDS = {"float32", "float16", "int32", "bool", "q-uint8", "q-int8", "dynamic-int8"}


@dataclass
class Example:
    kind: str
    content: bytes
    calls: list
    expected: list
    tolerance: dict
    model: ModelBuilder

    def assert_answers(self, calls):
        for call, wanted in zip(calls, self.expected, strict=True):
            for actual, expected in zip(call, wanted, strict=True):
                assert_close(actual, np.asarray(expected), what=f"the {self.kind} output", **self.tolerance)


def documented_operators():
    """Those in the first column of the table in docs/nnapi.md."""
    text = (Path(__file__).resolve().parents[2] / "docs/nnapi.md").read_text()
    rows = text.partition("| operators |")[2].partition("\n\n")[0].splitlines()[2:]
    return [name for row in rows for name in re.findall(r"\b[A-Z][A-Za-z0-9_]+", row.split("|")[1])]


def _floats(g, rng, *shapes):
    return [recurrent.weights(g, rng, shape, "float32") for shape in shapes]


def _bidirectional_lstm(g, rng, variant):
    cell, shape = recurrent.Cell(peephole=True, projection=6), [5, 2, 7]
    operands = [g.input(shape), *cell.weights(g, rng, "float32"), *cell.weights(g, rng, "float32")]
    operands += [*cell.state(g, 2), *cell.state(g, 2), g.input(shape) if variant else None]
    operands += _floats(g, rng, *[[11, 7]] * 8) if variant == 1 else [None] * 8
    results = [g.tensor() for _ in range(1 if variant == 1 else 2)]
    return operands, results, {"time_major": True, "merge_outputs": variant == 1, "activation": "TANH"}


def _rnn(g, rng, shape, **options):
    return [g.input(shape), *recurrent.rnn_operands(g, rng, "float32")], [g.tensor()], options


def _svdf(g, rng, variant):
    operands = [
        g.input([2, 7]),
        *_floats(g, rng, [6, 7], [6, 3], [6 // (variant + 1)]),
        g.tensor([2, 18], variable=True),
    ]
    return operands, [g.tensor()], {"rank": variant + 1, "activation": "RELU"}


def _hashtable(g, rng, variant):
    keys = g.constant([-11, 0, 7, 1234])
    return [g.constant([7, 8, -11]), keys, g.input([4, 3 + variant])], [g.tensor(), g.tensor(None, "uint8")], {}


def _projection(g, rng, variant):
    operands = [*_floats(g, rng, [4, 8]), g.input([5, 3], "int32"), *([] if variant else [g.input([5])])]
    return operands, [g.tensor(None, "int32")], {"type": "SPARSE" if variant else "DENSE"}


# The operators that the differential suite has no generator for. Each gives operands, results and options.
BY_HAND = {
    "BIDIRECTIONAL_SEQUENCE_LSTM": _bidirectional_lstm,
    "RNN": lambda g, rng, variant: _rnn(g, rng, [2, 7], activation=["RELU", "TANH", "NONE"][variant]),
    "UNIDIRECTIONAL_SEQUENCE_RNN": lambda g, rng, variant: _rnn(
        g, rng, [2, 2, 7], activation="TANH", time_major=variant == 1
    ),
    "SVDF": _svdf,
    "HASHTABLE_LOOKUP": _hashtable,
    "LSH_PROJECTION": _projection,
}


def _models_by_hand(operator, rng):
    if operator in ("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"):
        for number, cell in enumerate(recurrent.CELLS.values()):
            layout = "step" if operator == "LSTM" else ["time", "batch"][number % 2]
            yield recurrent.lstm_model(rng, cell, layout, "float32", cell_clip=0.9, proj_clip=0.8)
        return
    for variant in range(3):
        model = ModelBuilder()
        g = model.main
        if operator == "SquaredDifference":
            g.output(g.custom(operator, [g.input([2, 3]), g.input([3] if variant else [2, 3])]))
        else:
            operands, results, options = BY_HAND[operator](g, rng, variant)
            g.output(*g.op(operator, operands, results, **options))
        yield model


def examples(operator, count=3):
    """`count` random models for each type, or a few fixed ones with several calls each."""
    rng = np.random.default_rng(None if LONG else zlib.crc32(operator.encode()))
    if operator not in REGISTRY:
        for model in _models_by_hand(operator, rng):
            calls = [random_inputs(model, rng) for _ in range(3)]
            if operator == "SquaredDifference":
                expected = [[(a - b) ** 2] for a, b in calls]
            else:
                expected = run_reference(model, calls).calls
            yield Example("float32", model.build(), calls, expected, recurrent.FLOAT, model)
        return
    entry = REGISTRY[operator]
    for kind in sorted(KINDS & set(entry.kinds)):
        for _ in range(max(count, entry.examples // 2) * max(LONG, 1)):
            case = Case(rng.bytes(CHOICES), kind)
            entry.build(case, operator)
            inputs, expected = case.oracle()
            tolerance = {"atol": case.atol, "rtol": case.rtol, "steps": case.steps}
            yield Example(kind, case.model.build(), [inputs], [expected], tolerance, case.model)
