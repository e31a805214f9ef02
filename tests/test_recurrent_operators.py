"""LSTM, RNN and SVDF in all their forms, over several calls, so that their state is tested too."""

from dataclasses import dataclass

import numpy as np
import pytest

from support import RESET, ModelBuilder, Quant, check_calls, random_inputs, random_values, run_slipstream

OPERATORS = [
    "LSTM",
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    "BIDIRECTIONAL_SEQUENCE_LSTM",
    "RNN",
    "UNIDIRECTIONAL_SEQUENCE_RNN",
    "BIDIRECTIONAL_SEQUENCE_RNN",
    "SVDF",
]

FLOAT = {"atol": 2e-5, "rtol": 2e-5}
# A value that rounds the other way when it is quantised moves a sum by one step times one weight.
HYBRID = {"atol": 1e-2}


def calls_with_reset(model, rng):
    return [random_inputs(model, rng), random_inputs(model, rng), RESET, random_inputs(model, rng)]


def weights(g, rng, shape, kind):
    """Weights that keep the sums near one, as "float32", or as "int8" or "uint8" for dynamic-range quantisation."""
    reach = 1.5 / np.sqrt(shape[-1])
    if kind == "float32":
        return g.constant(random_values(rng, shape, kind, -reach, reach))
    stored = random_values(rng, shape, "int8", -127, 127).view(kind)  # uint8 weights are signed in all but name.
    return g.constant(stored, Quant(reach / 127 * rng.uniform(0.7, 1.0)))


def vector(g, rng, size):
    return g.constant(random_values(rng, [size], "float32", -1, 1))


def sequence_shape(layout, steps, batch, size):
    return {"step": [batch, size], "time": [steps, batch, size], "batch": [batch, steps, size]}[layout]


@dataclass
class Cell:
    inputs: int = 7
    cells: int = 11
    projection: int = 0
    coupled: bool = False
    peephole: bool = False
    norm: bool = False

    @property
    def outputs(self):
        return self.projection or self.cells

    def gates(self, make, present=True):
        return [make() if present and not (gate == 0 and self.coupled) else None for gate in range(4)]

    def peepholes(self, make):
        input_gate, forget_gate, _, output_gate = self.gates(make, self.peephole)
        return [input_gate, forget_gate, output_gate]

    def weights(self, g, rng, kind, inputs=None):
        """LiteRT's operands 1 to 17."""
        return [
            *self.gates(lambda: weights(g, rng, [self.cells, inputs or self.inputs], kind)),
            *self.gates(lambda: weights(g, rng, [self.cells, self.outputs], kind)),
            *self.peepholes(lambda: weights(g, rng, [self.cells], kind)),
            *self.gates(lambda: vector(g, rng, self.cells)),
            weights(g, rng, [self.outputs, self.cells], kind) if self.projection else None,
            vector(g, rng, self.outputs) if self.projection else None,
        ]

    def state(self, g, batch):
        return [g.tensor([batch, self.outputs], variable=True), g.tensor([batch, self.cells], variable=True)]


CELLS = {
    "plain": Cell(),
    "one_cell": Cell(inputs=1, cells=1),
    "wide": Cell(inputs=67, cells=48),
    "coupled": Cell(coupled=True),
    "peephole": Cell(peephole=True),
    "projection": Cell(projection=5),
    "norm": Cell(norm=True, cells=16),
    "everything": Cell(cells=19, projection=19, coupled=True, peephole=True, norm=True),
}


def add_lstm(g, layout, operands, output=None, **options):
    if layout == "step":
        return g.op("LSTM", operands, output, **options)
    return g.op("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, output, time_major=layout == "time", **options)


def lstm_model(rng, cell, layout, kind, batch=2, steps=4, **options):
    model = ModelBuilder()
    g = model.main
    x = g.input(sequence_shape(layout, steps, batch, cell.inputs))
    gains = cell.gates(lambda: vector(g, rng, cell.cells), cell.norm)
    operands = [x, *cell.weights(g, rng, kind), *cell.state(g, batch), *gains]
    g.output(add_lstm(g, layout, operands, **({"activation": "TANH"} | options)))
    return model


@pytest.mark.parametrize("layout", ["step", "time", "batch"])
@pytest.mark.parametrize("cell", CELLS)
def test_float_lstm(target, rng, cell, layout):
    model = lstm_model(rng, CELLS[cell], layout, "float32", cell_clip=0.9, proj_clip=0.8)
    check_calls(model, calls_with_reset(model, rng), target, **FLOAT)


@pytest.mark.parametrize("activation", ["RELU", "RELU6", "RELU_N1_TO_1"])
def test_lstm_with_another_activation(target, rng, activation):
    model = lstm_model(rng, Cell(), "time", "float32", batch=1, activation=activation)
    check_calls(model, calls_with_reset(model, rng), target, **FLOAT)


@pytest.mark.parametrize(("layout", "asymmetric"), [("step", False), ("time", True), ("batch", False)])
@pytest.mark.parametrize("cell", CELLS)
def test_hybrid_lstm(target, rng, cell, layout, asymmetric):
    model = lstm_model(rng, CELLS[cell], layout, "int8", asymmetric_quantize_inputs=asymmetric)
    check_calls(model, calls_with_reset(model, rng), target, **HYBRID)


def test_hybrid_lstm_with_weights_marked_unsigned(target, rng):
    model = lstm_model(rng, Cell(projection=5, peephole=True), "time", "uint8")
    check_calls(model, calls_with_reset(model, rng), target, **HYBRID)


def test_lstm_follows_the_length_of_the_sequence(target, rng):
    model = lstm_model(rng, Cell(), "batch", "float32", batch=3)
    calls = [[random_values(rng, [3, steps, 7], "float32")] for steps in (4, 70, 1, 4)]
    check_calls(model, calls, target, **FLOAT)


def test_lstm_with_weights_that_arrive_at_run_time(target, rng):
    model = ModelBuilder()
    g = model.main
    cell = Cell()
    operands = [g.input([3, 2, 7]), *cell.weights(g, rng, "float32"), *cell.state(g, 2)]
    operands[2], operands[13] = g.input([11, 7]), g.input([11])
    g.output(add_lstm(g, "time", operands, activation="TANH"))
    check_calls(model, calls_with_reset(model, rng), target, on_reference=["UNIDIRECTIONAL_SEQUENCE_LSTM"], **FLOAT)


def test_lstm_state_of_another_batch_is_an_error(target, rng):
    model = lstm_model(rng, Cell(), "batch", "float32", batch=2)
    calls = [[random_values(rng, [batch, 4, 7], "float32")] for batch in (2, 3)]
    with pytest.raises(RuntimeError, match="state"):
        run_slipstream(model, calls, target)


def integer_lstm_model(rng, cell, layout, cell_exponent=-11, batch=2, **options):
    model = ModelBuilder()
    g = model.main
    input_scale, output = 0.02, Quant(1 / 128, 0 if not cell.projection else 5)
    weight_scale = 1.5 / 127 / np.sqrt(cell.inputs)

    def constant(shape, dtype, reach, scale):
        return g.constant(random_values(rng, shape, dtype, -reach, reach), Quant(scale))

    gain_scale = 1 / 32767
    bias_scale = gain_scale / 1024 if cell.norm else input_scale * weight_scale
    operands = [
        g.input(sequence_shape(layout, 6, batch, cell.inputs), "int8", Quant(input_scale, -7)),
        *cell.gates(lambda: constant([cell.cells, cell.inputs], "int8", 127, weight_scale * rng.uniform(0.7, 1))),
        *cell.gates(lambda: constant([cell.cells, cell.outputs], "int8", 127, rng.uniform(0.004, 0.008))),
        *cell.peepholes(lambda: constant([cell.cells], "int16", 32767, 1e-5)),
        *cell.gates(lambda: constant([cell.cells], "int32", int(1 / bias_scale), bias_scale)),
        constant([cell.outputs, cell.cells], "int8", 127, 0.005) if cell.projection else None,
        constant([cell.outputs], "int32", 3000, 0.005 / 128) if cell.projection else None,
        g.tensor([batch, cell.outputs], "int8", output, variable=True),
        g.tensor([batch, cell.cells], "int16", Quant(2.0**cell_exponent), variable=True),
        *cell.gates(lambda: constant([cell.cells], "int16", 32767, gain_scale), cell.norm),
    ]
    intermediates = [g.tensor([0], "int16", Quant(3e-4 + 5e-5 * gate)) for gate in range(4)]
    intermediates.append(g.tensor([0], "int8", Quant(1 / 128, 0)))
    y = g.tensor(None, "int8", output)
    g.output(add_lstm(g, layout, operands, y, intermediates=intermediates, activation="TANH", **options))
    return model


@pytest.mark.parametrize("layout", ["step", "time", "batch"])
@pytest.mark.parametrize("cell", CELLS)
def test_integer_lstm(target, rng, cell, layout):
    model = integer_lstm_model(rng, CELLS[cell], layout, cell_clip=1.5, proj_clip=0.7)
    # Only the root in a layer norm is not computed to the same bits.
    check_calls(model, calls_with_reset(model, rng), target, steps=2 if CELLS[cell].norm else 0)


@pytest.mark.parametrize("cell_exponent", [-15, -13, -12, -10, -9])
def test_integer_lstm_at_each_cell_scale(target, rng, cell_exponent):
    model = integer_lstm_model(rng, CELLS["wide"], "batch", cell_exponent, batch=1)
    check_calls(model, calls_with_reset(model, rng), target, steps=0)


# LiteRT's kernel looks for the state in the wrong place when a batch-major result is merged.
@pytest.mark.parametrize("kind", ["float32", "int8"])
@pytest.mark.parametrize(
    ("layout", "merged", "second_input"),
    [("time", True, None), ("batch", False, None), ("time", True, "weighted"), ("batch", False, "backward")],
)
def test_bidirectional_lstm(target, rng, kind, layout, merged, second_input):
    model = ModelBuilder()
    g = model.main
    forward, backward = Cell(peephole=True, projection=6), Cell(peephole=True, projection=6)
    shape = sequence_shape(layout, 5, 2, 7)
    x = g.input(shape)
    extra = [c.gates(lambda: weights(g, rng, [11, 7], kind), second_input == "weighted") for c in (forward, backward)]
    operands = [
        x,
        *forward.weights(g, rng, kind),
        *backward.weights(g, rng, kind),
        *forward.state(g, 2),
        *backward.state(g, 2),
        g.input(shape) if second_input else None,
        *extra[0],
        *extra[1],
    ]
    outputs = [g.tensor() for _ in range(1 if merged else 2)]
    options = {"time_major": layout == "time", "merge_outputs": merged, "activation": "TANH"}
    g.output(*g.op("BIDIRECTIONAL_SEQUENCE_LSTM", operands, outputs, **options))
    check_calls(model, calls_with_reset(model, rng), target, **(FLOAT if kind == "float32" else HYBRID))


@pytest.mark.parametrize("quantized", [False, True])
def test_basic_lstm(ref_target, rng, quantized):
    model = ModelBuilder()
    g = model.main
    if quantized:
        narrow, cell, sums = ("uint8", Quant(1 / 128, 128)), ("int16", Quant(2**-11)), ("int16", Quant(2**-12))
        # At this scale the sums are rounded only once, so that LiteRT's kernels agree on them.
        matrix = g.constant(random_values(rng, [20, 8], "uint8", 60, 180), Quant(0.02, 120))
        bias = g.constant(random_values(rng, [20], "int32", -9000, 9000), Quant(0.02 / 128))
    else:
        narrow = cell = sums = ("float32",)
        matrix, bias = weights(g, rng, [20, 8], "float32"), vector(g, rng, 20)
    state = [g.tensor([2, 5], *narrow, variable=True), g.tensor([2, 5], *cell, variable=True)]
    outputs = [g.tensor(None, *kind) for kind in (narrow, cell, narrow, sums)]
    operands = [g.input([2, 3], *narrow), state[0], matrix, bias, state[1]]
    g.output(*g.op("LSTM", operands, outputs, kernel_type="BASIC", activation="TANH", version=2))
    check_calls(model, [random_inputs(model, rng) for _ in range(3)], ref_target, steps=0, **FLOAT)


def rnn_operands(g, rng, kind, units=13, inputs=7, batch=2):
    matrices = [weights(g, rng, [units, inputs], kind), weights(g, rng, [units, units], kind)]
    return [*matrices, vector(g, rng, units), g.tensor([batch, units], variable=True)]


@pytest.mark.parametrize(("kind", "asymmetric"), [("float32", False), ("int8", False), ("int8", True)])
@pytest.mark.parametrize(("layout", "activation"), [("step", "RELU"), ("time", "TANH"), ("batch", "NONE")])
def test_rnn(target, rng, kind, asymmetric, layout, activation):
    model = ModelBuilder()
    g = model.main
    operands = [g.input(sequence_shape(layout, 4, 2, 7)), *rnn_operands(g, rng, kind)]
    options = {"activation": activation, "asymmetric_quantize_inputs": asymmetric}
    if layout == "step":
        g.output(g.op("RNN", operands, **options))
    else:
        g.output(g.op("UNIDIRECTIONAL_SEQUENCE_RNN", operands, time_major=layout == "time", **options))
    check_calls(model, calls_with_reset(model, rng), target, **(FLOAT if kind == "float32" else HYBRID))


# LiteRT's dynamic-range kernel runs a time-major sequence several times over, and its batch-major ones overlook the
# backward direction's own input.
@pytest.mark.parametrize(
    ("kind", "layout", "merged", "second_input"),
    [
        ("float32", "time", True, None),
        ("float32", "time", False, "backward"),
        ("float32", "batch", False, "weighted"),
        ("int8", "batch", False, None),
        ("int8", "batch", True, "weighted"),
    ],
)
def test_bidirectional_rnn(target, rng, kind, layout, merged, second_input):
    model = ModelBuilder()
    g = model.main
    shape = sequence_shape(layout, 5, 2, 7)
    operands = [g.input(shape), *rnn_operands(g, rng, kind), *rnn_operands(g, rng, kind)]
    operands.append(g.input(shape) if second_input else None)
    operands += [weights(g, rng, [13, 7], kind) if second_input == "weighted" else None for _ in range(2)]
    outputs = [g.tensor() for _ in range(1 if merged else 2)]
    options = {"time_major": layout == "time", "merge_outputs": merged, "activation": "TANH"}
    g.output(*g.op("BIDIRECTIONAL_SEQUENCE_RNN", operands, outputs, **options))
    check_calls(model, calls_with_reset(model, rng), target, **(FLOAT if kind == "float32" else HYBRID))


@pytest.mark.parametrize(("kind", "asymmetric"), [("float32", False), ("int8", False), ("int8", True)])
@pytest.mark.parametrize(("rank", "has_bias"), [(1, True), (3, False)])
def test_svdf(target, rng, kind, asymmetric, rank, has_bias):
    model = ModelBuilder()
    g = model.main
    operands = [
        g.input([2, 7]),
        weights(g, rng, [6, 7], kind),
        weights(g, rng, [6, 3], kind),
        vector(g, rng, 6 // rank) if has_bias else None,
        g.tensor([2, 18], variable=True),
    ]
    g.output(g.op("SVDF", operands, rank=rank, activation="RELU", asymmetric_quantize_inputs=asymmetric))
    calls = [random_inputs(model, rng) for _ in range(5)]
    check_calls(model, calls, target, **(FLOAT if kind == "float32" else HYBRID))


def test_integer_svdf(target, rng):
    model = ModelBuilder()
    g = model.main
    operands = [
        g.input([2, 7], "int8", Quant(0.01, 3)),
        g.constant(random_values(rng, [6, 7], "int8"), Quant(0.004)),
        g.constant(random_values(rng, [6, 3], "int16", -512, 512), Quant(0.002)),
        g.constant(random_values(rng, [3], "int32", -90000, 90000), Quant(0.002 / 4096)),
        g.tensor([2, 18], "int16", Quant(1 / 4096), variable=True),
    ]
    g.output(g.op("SVDF", operands, g.tensor(None, "int8", Quant(0.02, -4)), rank=2, activation="RELU"))
    check_calls(model, [random_inputs(model, rng) for _ in range(5)], target, steps=0)
