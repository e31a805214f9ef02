"""A random model under construction, with its inputs and its tolerance, and the check that every target must pass."""

import copy
import os
import zlib
from dataclasses import dataclass

import numpy as np
from hypothesis import HealthCheck, given, note, seed, settings
from hypothesis import strategies as st

from slipstream.modelfile import encoding
from slipstream.report import all_nodes
from support import CPU_REF, ModelBuilder, Quant, Target, check, old_host, random_values, run_reference
from support.execute import execute
from support.targets import accelerated_targets

LONG = int(os.environ.get("SLIPSTREAM_LONG", 0))
CHOICES = 128
EPSILON = float(np.finfo(np.float32).eps)
ACTIVATIONS = ("NONE", "RELU", "RELU6", "RELU_N1_TO_1")

# A kind is the type of a case's main operands. These are the quantised ones; the others are numpy's names.
QUANTIZED = {"q-uint8": "uint8", "q-int8": "int8", "q-int16": "int16"}
Q8 = "q-uint8 q-int8"
Q = "q-uint8 q-int8 q-int16"


@dataclass(frozen=True)
class Entry:
    build: object
    kinds: tuple
    examples: int


REGISTRY = {}


def cases(operators, kinds, examples=4):
    """Registers `build(case, operator)` for the operators and kinds named, both separated by spaces."""

    def register(build):
        for operator in operators.split():
            REGISTRY[operator] = Entry(build, tuple(kinds.split()), examples)
        return build

    return register


def along(values, quant, rank):
    return np.reshape(values, [-1 if axis == quant.axis else 1 for axis in range(rank)] if np.ndim(values) else [])


def dequantize(stored, quant):
    if quant.block_size:
        return (stored * np.repeat(np.float16(quant.scale), quant.block_size, axis=1).astype(float)).astype(np.float32)
    centered = stored.astype(float) - along(quant.zero_point, quant, stored.ndim)
    return np.asarray(centered * along(np.float32(quant.scale), quant, stored.ndim), np.float32)


def quantize(real, quant, dtype):
    limits = np.iinfo(dtype)
    steps = np.rint(np.asarray(real, float) / np.float32(quant.scale)) + quant.zero_point
    return np.asarray(np.clip(steps, limits.min, limits.max), dtype)


class Case:
    """Each choice of structure reads one of Hypothesis's bytes, and 0 is the simplest, so that a failure shrinks.

    With a draw for each choice, Hypothesis would spend most of a short run on near copies of one example.
    """

    def __init__(self, choices, kind):
        self._choices, self.kind = iter(choices), kind
        self.quantized = kind in QUANTIZED
        self.dtype = QUANTIZED.get(kind, "float32" if kind.startswith("dynamic") else kind)
        self.rng = np.random.default_rng([self.integer(0, 255) for _ in range(2)])
        self.large = LONG > 0 and self.rarely()  # Enough for several bands, panels and threads.
        self.most_channels = 256 if self.large else 67
        self.model = ModelBuilder()
        self.g = self.model.main
        self.values = {}  # Of inputs and constants.
        self.atol, self.rtol, self.steps = 0.0, 0.0, 0
        # Where LiteRT's quantised kernel is coarse or faulty, the oracle is its float kernel on the real numbers.
        self.through_float = False
        self.expected = None  # Or, where it has no kernel to trust at all, these outputs.
        self.on_old_host = kind != "uint16"  # Its Python binding lacks the type.

    def integer(self, low, high):
        return low + next(self._choices, 0) * (high - low + 1) // 256

    def pick(self, *options):
        return options[self.integer(0, len(options) - 1)]

    def flag(self):
        return self.pick(False, True)

    def rarely(self):
        return self.integer(0, 5) == 5

    def channels(self):
        """Counts below, at and beside the widths of vectors."""
        counts = (1, 3, 5, 2, 4, 8, 16, 17, 24, 32, 33, 48, 64, 67, 96, 130, 256)
        return self.pick(*(count for count in counts if count <= self.most_channels))

    def extent(self, most):
        return self.integer(0, most * (3 if self.large else 1))

    def shape(self, min_rank=0, max_rank=4, empty=False):
        rank = self.integer(min_rank, max_rank)
        shape = [self.integer(1, 5 if rank < 5 else 3) for _ in range(rank)]
        if rank and self.flag():
            shape[self.pick(-1, self.integer(0, rank - 1))] = self.channels()
        if rank and empty and self.rarely():
            shape[self.integer(0, rank - 1)] = 0
        return shape

    def broadcastable(self, shape):
        if self.flag():
            return list(shape)
        return [self.pick(extent, 1) for extent in shape[self.integer(0, len(shape)) :]]

    def axis(self, rank):
        return self.integer(-rank, rank - 1)

    def quant(self, reach=4.0, dtype=None):
        """A quantisation that covers about -reach..reach, or None if the case is not quantised."""
        if dtype is None and not self.quantized:
            return None
        dtype = dtype or self.dtype
        scale = float(np.float32(reach * self.rng.uniform(0.8, 1.25) / (32768 if dtype == "int16" else 128)))
        if dtype == "int16":
            return Quant(scale)
        return Quant(scale, int(self.rng.integers(-40, 40)) + (128 if dtype == "uint8" else 0))

    def operand(self, values, quant=None, constant=False, dtype=None):
        values = np.asarray(values)
        if constant:
            tensor = self.g.constant(values, quant, dtype=dtype or values.dtype)
        else:
            tensor = self.g.input(values.shape, values.dtype, quant)
        self.values[tensor] = values
        return tensor

    def random(self, shape, low=None, high=None, *, quant=None, constant=False):
        """An operand of the case's kind. `low` and `high` bound the real numbers."""
        if not self.quantized:
            return self.operand(random_values(self.rng, shape, self.dtype, low, high), None, constant)
        quant = quant or self.quant()
        bounds = (None, None) if low is None else quantize([low, high], quant, self.dtype)
        return self.operand(random_values(self.rng, shape, self.dtype, *bounds), quant, constant)

    def integers(self, values, dtype="int32"):
        """Axes, sizes or indices, which sometimes arrive at run time."""
        values = np.asarray(values, dtype)
        return self.operand(values, constant=values.size == 0 or not self.rarely())

    def result(self, reach=4.0):
        return self.g.tensor(None, self.dtype, self.quant(reach))

    def finish(self, operator, inputs, outputs=None, **options):
        outputs = self.g.op(operator, inputs, outputs, **options)
        self.g.output(*(outputs if isinstance(outputs, list) else [outputs]))

    def rounds(self, ulps=4, atol=0.0):
        """The operator rounds: by a step, or by some units in the last place."""
        self.rtol = ulps * EPSILON if self.dtype != "float16" else float(np.finfo(np.float16).eps)
        self.atol, self.steps = atol, int(self.quantized)

    def _float_outputs(self):
        twin = copy.copy(self.model.table)
        twin.buffers, twin.subgraphs = list(twin.buffers), [copy.deepcopy(self.g.table)]
        graph, real = twin.subgraphs[0], dict(self.values)
        graph.inputs, graph.outputs = ([t.index for t in side] for side in (self.g.inputs, self.g.outputs))
        for tensor, table in zip(self.g.tensors, graph.tensors, strict=True):
            if tensor.quant is None or not (self.quantized or tensor in real):
                continue
            table.type, table.quantization = encoding.tensor_type("float32"), None
            if tensor in real:
                real[tensor] = dequantize(real[tensor], tensor.quant)
            if table.buffer:
                twin.buffers.append(copy.copy(twin.buffers[0]))
                twin.buffers[-1].data = encoding.stored_bytes(real[tensor], "float32")
                table.buffer = len(twin.buffers) - 1
        result = execute(encoding.serialize(twin), [[real[tensor] for tensor in self.g.inputs]], "BUILTIN_REF")
        self.model.adopt_shapes(result.interpreter)
        pairs = zip(self.g.outputs, result.outputs, strict=True)
        return [values if values.dtype == y.dtype else quantize(values, y.quant, y.dtype) for y, values in pairs]

    def _operators(self):
        names = encoding.names_in("BuiltinOperator")
        return [names[self.model.table.operatorCodes[op.opcodeIndex].builtinCode] for op in self.g.table.operators]

    def describe(self):
        def operand(index):
            tensor = self.g.tensors[index]
            values = self.values.get(tensor, np.empty(0))
            shown = f"={values.tolist()}" if 0 < values.size <= 8 and tensor.quant is None else ""
            return f"{'const ' * bool(tensor.table.buffer)}{tensor.name}:{tensor.dtype}{[*(tensor.shape or ())]}{shown}"

        for name, op in zip(self._operators(), self.g.table.operators, strict=True):
            inputs, outputs = (", ".join(operand(i) for i in side if i >= 0) for side in (op.inputs, op.outputs))
            options = vars(op.builtinOptions) if op.builtinOptions else ""
            note(f"{outputs} = {name}({inputs}) {options}")

    def oracle(self):
        """The inputs, and the outputs that they should give."""
        inputs = [self.values[tensor] for tensor in self.g.inputs]
        if self.expected is not None:
            return inputs, self.expected
        return inputs, self._float_outputs() if self.through_float else run_reference(self.model, [inputs]).outputs

    def check(self):
        """Returns the back ends that ran any of it."""
        self.describe()
        inputs, expected = self.oracle()
        content, operators = self.model.build(), self._operators()
        targets = [CPU_REF, *accelerated_targets()]
        if self.on_old_host and os.path.exists(os.environ.get(old_host.VARIABLE, "")):
            targets.append(Target("CpuAcc", old_host=True))
        used = set()
        tolerance = {"atol": self.atol, "rtol": self.rtol, "steps": self.steps}
        for target, threads in zip(targets, [1, *[1, 3] * len(targets)], strict=False):
            options = {"number-of-threads": threads}
            ran = check(
                content, inputs, target, expected=expected, on_reference=operators, options=options, **tolerance
            )
            used |= {node["backend"] for node in all_nodes(ran.report)}
        return used


def explore(build, kind, examples, name, check=Case.check):
    """Checks `examples` models that `build(case)` makes, seeded by `name`. Returns the back ends that ran them."""
    used = set()

    @settings(
        max_examples=examples * max(LONG, 1),
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.binary(min_size=CHOICES, max_size=CHOICES))
    def run(choices):
        case = Case(choices, kind)
        build(case)
        used.update(check(case))

    if not LONG:
        run = seed(zlib.crc32(f"{name} {kind}".encode()))(run)
    run()
    return used
