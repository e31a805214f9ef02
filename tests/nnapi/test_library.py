"""Our libneuralnetworks.so through its C API: the forms that neither client uses, and what it must refuse."""

import ctypes
import mmap
import os
import subprocess
from ctypes import POINTER, byref, c_float, c_int32, c_size_t, c_uint32, c_uint64, c_void_p

import numpy as np
import pytest

import slipstream

OK, UNEXPECTED_NULL, BAD_DATA, OP_FAILED, BAD_STATE, UNMAPPABLE, INSUFFICIENT_SIZE = 0, 3, 4, 5, 6, 7, 8
ADD, AVERAGE_POOL_2D, CONV_2D, LOGISTIC, RESIZE_BILINEAR, SOFTMAX, ARGMAX, CAST = 0, 1, 3, 14, 23, 25, 39, 45
RNN, SVDF, GATHER, LOGICAL_NOT, ROI_ALIGN, SPLIT, TOPK_V2, ELU = 24, 27, 51, 62, 81, 87, 90, 98
SHAPE_EX, ZEROS_LIKE_EX, MATRIX_BAND_PART_EX = 50026, 50031, 50036
SCALARS = {float: (0, np.float32), int: (1, np.int32), bool: (6, np.bool_)}
TENSORS = {"float32": 3, "int32": 4, "uint8": 5, "float16": 8, "bool": 9, "int8": 14}


class OperandType(ctypes.Structure):
    _fields_ = (
        ("type", c_int32),
        ("rank", c_uint32),
        ("dims", POINTER(c_uint32)),
        ("scale", c_float),
        ("zero", c_int32),
    )


def listed(values):
    return len(values), (c_uint32 * len(values))(*values)


def operand_type(array, shape=None, scale=1.0):
    return OperandType(
        TENSORS[array.dtype.name],
        *listed(array.shape if shape is None else shape),
        scale * (array.dtype.name in ("uint8", "int8")),
    )


def call(name, *arguments):
    function = ctypes.CDLL(slipstream.nnapi_library_path())["ANeuralNetworks" + name]
    return function(*(c_size_t(value) if type(value) is int else value for value in arguments))


def make(name, *arguments):
    handle = c_void_p()
    assert call(name, *arguments, byref(handle)) == OK
    return handle


def memory_of(array):
    return c_void_p(array.ctypes.data), array.nbytes


class Model:
    """One operation. Its first operand is the model's input, and the others are constants."""

    def __init__(self, code, x, *constants, like=None, open_shape=False, results=1):
        self.handle, self.x, self.like = make("Model_create"), x, x if like is None else like
        self.constants = [np.array(c, SCALARS[type(c)][1]) if type(c) in SCALARS else c for c in constants]
        types = [operand_type(x, [0] * x.ndim if open_shape else None)]
        types += [OperandType(SCALARS[type(c)][0]) if type(c) in SCALARS else operand_type(c) for c in constants]
        for described in types + [operand_type(self.like, [])] * results:
            assert call("Model_addOperand", self.handle, byref(described)) == OK
        for index, value in enumerate(self.constants, 1):
            assert call("Model_setOperandValue", self.handle, index, *memory_of(value)) == OK
        adder = "Model_addOperationEx" if code > 50000 else "Model_addOperation"
        result = listed(range(len(types), len(types) + results))
        self.added = call(adder, self.handle, code, *listed(range(len(types))), *result)
        assert call("Model_identifyInputsAndOutputs", self.handle, *listed([0]), *result) == OK

    def compiled(self):
        assert self.added == call("Model_finish", self.handle) == OK
        compilation = make("Compilation_createForDevices", self.handle, byref(make("_getDevice", 0)), 1)
        assert call("Compilation_finish", compilation) == OK
        return compilation

    def run(self):
        y = np.empty(1000, self.like.dtype)
        execution = prepared(self.compiled(), self.x, y)
        assert call("Execution_compute", execution) == OK
        shape = output_shape(execution)
        return y[: np.prod(shape)].reshape(shape)


def prepared(compilation, x, y):
    execution = make("Execution_create", compilation)
    assert call("Execution_setInput", execution, 0, byref(operand_type(x)), *memory_of(x)) == OK
    assert call("Execution_setOutput", execution, 0, None, *memory_of(y)) == OK
    return execution


def output_shape(execution, result=OK):
    rank, dims = c_uint32(), (c_uint32 * 8)()
    assert call("Execution_getOutputOperandRank", execution, 0, byref(rank)) == result
    assert call("Execution_getOutputOperandDimensions", execution, 0, dims) == result
    return dims[: rank.value]


X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2
IMAGE = np.arange(8, dtype=np.float32).reshape(1, 2, 2, 2)


def doubling(**arguments):
    return Model(ADD, X, X, 0, **arguments)


def test_each_library_exports_only_its_own_interface():
    def symbols(path):
        listing = subprocess.run(["nm", "-D", "--defined-only", path], capture_output=True, text=True, check=True)
        return [line.split()[-1] for line in listing.stdout.splitlines() if " T " in line]

    assert all(name.startswith("ANeuralNetworks") for name in symbols(slipstream.nnapi_library_path()))
    assert not any(name.startswith("ANeuralNetworks") for name in symbols(slipstream.library_path()))
    assert os.listdir(os.path.dirname(slipstream.nnapi_library_path())) == ["libneuralnetworks.so"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((SOFTMAX, X, 1.0, 0), np.exp(X) / np.exp(X).sum(axis=0)),
        ((ELU, X, 0.5), np.where(X < 0, 0.5 * np.expm1(X), X)),
        (
            (ADD, X.astype(np.float16), np.float16([1, 2, 3]), 1),
            np.maximum(X + np.float32([1, 2, 3]), 0).astype(np.float16),
        ),
        ((CAST, X * 100), np.uint8([[0, 0, 0], [100, 200, 255]])),
        ((LOGICAL_NOT, np.uint8([0, 1, 2, 255]).view(bool)), np.bool_([1, 0, 0, 0])),
        ((ARGMAX, X[0], 0), np.int32([2])),
        ((SHAPE_EX, X), np.int32([2, 3])),
        ((ZEROS_LIKE_EX, X), 0 * X),
        ((MATRIX_BAND_PART_EX, X, np.int32([0]), np.int32([1])), np.tril(np.triu(X), 1)),
        # Channels first.
        ((AVERAGE_POOL_2D, IMAGE, 2, 1, 1, 2, 2, 0, True), IMAGE.mean(axis=(2, 3), keepdims=True)),
        ((RESIZE_BILINEAR, IMAGE, 0.5, 1.0, True), IMAGE[..., :1]),
        # Padding that is no scheme's: on the left alone, and then wider than the filter.
        ((AVERAGE_POOL_2D, IMAGE, 1, 0, 0, 0, 1, 1, 2, 1, 0), np.float32([[[[0, 1], [1, 2]], [[4, 5], [5, 6]]]])),
        (
            (CONV_2D, IMAGE, np.ones([1, 1, 1, 2], np.float32), np.float32([1]), 2, 0, 0, 1, 1, 1, 0),
            np.pad(IMAGE.sum(axis=3, keepdims=True), [(0, 0), (0, 1), (2, 0), (0, 0)]) + 1,
        ),
    ],
)
def test_answers(arguments, expected):
    y = Model(*arguments, like=expected).run()
    assert y.shape == expected.shape
    np.testing.assert_allclose(y.astype(float), expected.astype(float), rtol=1e-6)


@pytest.mark.parametrize(
    "arguments",
    [
        (ADD, X, X),
        (ADD, X, X, 0, 0),
        (ADD, X, X.astype(np.int32), 0),
        (ADD, X, X, 0.0),
        (ARGMAX, X.astype(np.int32), np.int32([0])),
        (SPLIT, X, np.int32([0]), 1),
        (TOPK_V2, X, np.int32([1])),
        (LOGICAL_NOT, X.astype(np.uint8)),
        (200, X),
        (50001, X),
    ],
)
def test_wrong_operands_are_refused_at_once(arguments):
    assert Model(*arguments).added == BAD_DATA


@pytest.mark.parametrize(
    "arguments",
    [
        (ROI_ALIGN, X),
        (ADD, X, X.T.copy(), 0),
        (ADD, X, X, 9),
        (ADD, X.reshape(1, 1, 1, 2, 3), X, 0),
        (LOGISTIC, X.astype(np.uint8)),
        (AVERAGE_POOL_2D, IMAGE, 1, 0, 1, 2, 2, 0),
        (CONV_2D, IMAGE, X, np.float32([1]), 1, 1, 1, 0),
    ],
)
def test_what_cannot_run_is_unsupported(arguments):
    model, supported = Model(*arguments), ctypes.c_bool(True)
    assert model.added == call("Model_finish", model.handle) == OK
    device = make("_getDevice", 0)
    assert call("Model_getSupportedOperationsForDevices", model.handle, byref(device), 1, byref(supported)) == OK
    assert not supported.value
    assert call("Compilation_finish", make("Compilation_create", model.handle)) == BAD_DATA


def test_a_state_that_cannot_run_is_unsupported_before_the_shapes_are_known():
    x, square = X.astype(np.float16), np.ones([3, 3], np.float16)
    model = Model(RNN, x, square, square, square[0], x, 0, open_shape=True, results=2)
    assert model.added == call("Model_finish", model.handle) == OK
    assert call("Compilation_finish", make("Compilation_create", model.handle)) == BAD_DATA


@pytest.mark.parametrize("memory", [1, 3])
@pytest.mark.parametrize(("activation", "function"), [(0, lambda y: y), (1, lambda y: y.clip(0)), (4, np.tanh)])
def test_svdf_has_androids_layout_of_the_state(rng, memory, activation, function):
    """The last place of each history is free for the new feature, and the history moves up after the step."""
    shapes = ([4, 3], [4, memory], [2], [2, 4, memory])
    features, time, bias, history = (rng.uniform(-1, 1, shape).astype(np.float32) for shape in shapes)
    model = Model(SVDF, X, features, time, bias, history.reshape(2, -1), 2, activation, results=2)
    state, y = np.empty_like(history), np.empty([2, 2], np.float32)
    execution = prepared(model.compiled(), X, state)
    assert call("Execution_setOutput", execution, 1, None, *memory_of(y)) == call("Execution_compute", execution) == OK
    history[..., -1] = X @ features.T
    np.testing.assert_allclose(y, function((history * time).reshape(2, 2, -1).sum(axis=2) + bias), atol=1e-5)
    np.testing.assert_allclose(state, np.pad(history[..., 1:], [(0, 0), (0, 0), (0, 1)]), atol=1e-6)


def test_the_callers_rounding_mode_is_neither_used_nor_changed():
    """The scaled width is just below 3, and would reach it if it were rounded upwards."""
    libm, upward = ctypes.CDLL("libm.so.6"), {"x86_64": 0x800, "aarch64": 0x400000}[os.uname().machine]
    model = Model(RESIZE_BILINEAR, np.ones([1, 1, 3, 1], np.float32), 0.99999994, 1.0, False)
    libm.fesetround(upward)
    try:
        shape, mode = model.run().shape, libm.fegetround()
    finally:
        libm.fesetround(0)
    assert (shape, mode) == ((1, 1, 2, 1), upward)


def test_calls_out_of_order():
    model, handle, y = doubling(), c_void_p(), np.empty_like(X)
    assert call("Compilation_create", model.handle, byref(handle)) == BAD_STATE
    compilation = model.compiled()
    assert call("Model_finish", model.handle) == call("Compilation_finish", compilation) == BAD_STATE
    assert call("Model_addOperand", model.handle, byref(operand_type(X))) == BAD_STATE
    assert call("Execution_create", make("Compilation_create", model.handle), byref(handle)) == BAD_STATE
    assert call("Execution_compute", make("Execution_create", compilation)) == BAD_DATA
    assert call("Execution_setInput", make("Execution_create", compilation), 0, None, *memory_of(X[0])) == BAD_DATA
    execution = prepared(compilation, X, y)
    assert call("Execution_getOutputOperandRank", execution, 0, byref(c_uint32())) == BAD_STATE
    assert [call("Execution_compute", execution) for _ in range(2)] == [OK, BAD_STATE]
    assert call("Execution_compute", None) == call("Model_create", None) == UNEXPECTED_NULL


def test_an_operand_without_a_source():
    model = doubling()
    assert call("Model_identifyInputsAndOutputs", model.handle, *listed([]), *listed([3])) == OK
    assert call("Model_finish", model.handle) == BAD_DATA


def test_what_needs_android_is_refused():
    handle, model = c_void_p(), doubling().handle
    assert call("Memory_createFromAHardwareBuffer", byref(handle), byref(handle)) == UNMAPPABLE
    assert call("Event_createFromSyncFenceFd", 0, byref(handle)) == BAD_DATA
    assert call("Model_addOperand", model, byref(OperandType(15))) == BAD_DATA
    assert call("Model_setOperandValueFromModel", model, 1, model) == BAD_DATA


def test_bad_data_fails_the_execution():
    model = Model(GATHER, X, 0, np.int32([5]))
    assert call("Execution_compute", prepared(model.compiled(), X, np.empty(3, np.float32))) == OP_FAILED


def test_shapes_that_come_with_the_execution():
    model = Model(ADD, X, X[0], 0, open_shape=True)
    compilation = model.compiled()
    for x in (X, X[:1], np.tile(X, [2, 1])):
        y = np.zeros(6, np.float32)
        execution = prepared(compilation, x, y)
        result = OK if x.size <= y.size else INSUFFICIENT_SIZE
        assert call("Execution_compute", execution) == result
        assert output_shape(execution, result) == list(x.shape)
        assert result != OK or np.array_equal(y[: x.size], (x + X[0]).ravel())


def test_an_output_must_have_the_shape_that_comes_with_the_execution():
    model, y = doubling(), np.empty_like(X)
    compilation = model.compiled()
    for shape, result in (([2, 3], OK), ([0, 3], OK), ([3, 2], OP_FAILED), ([6], OP_FAILED)):
        execution = make("Execution_create", compilation)
        assert call("Execution_setInput", execution, 0, None, *memory_of(X)) == OK
        assert call("Execution_setOutput", execution, 0, byref(operand_type(y, shape)), *memory_of(y)) == OK
        assert call("Execution_compute", execution) == result


def test_asynchronous_and_burst_executions():
    model = doubling()
    compilation, results = model.compiled(), [np.empty_like(X) for _ in range(6)]
    first, second, *others = (prepared(compilation, X, y) for y in results)
    assert call("Execution_setMeasureTiming", first, 1) == OK
    assert call("Execution_burstCompute", first, make("Burst_create", compilation)) == OK
    duration = c_uint64()
    assert call("Execution_getDuration", first, 0, byref(duration)) == OK and duration.value < 2**63
    call("Compilation_free", compilation)
    call("Model_free", model.handle)
    events = [make("Execution_startCompute", execution) for execution in others]
    events.append(make("Execution_startComputeWithDependencies", second, byref(events[0]), 1, 0))
    for event in events:
        assert call("Event_wait", event) == OK
        call("Event_free", event)
    np.testing.assert_array_equal(results, [2 * X] * 6)


def test_memory():
    """The input lies misaligned in a file; the result goes to described memory, and from there to another file."""
    files = [os.memfd_create("operand") for _ in range(2)]
    os.write(files[0], b"\0" + X.tobytes())
    os.write(files[1], bytes(X.nbytes))
    both = mmap.PROT_READ | mmap.PROT_WRITE
    assert call("Memory_createFromFd", 4096, both, files[0], 0, byref(c_void_p())) == BAD_DATA
    source = make("Memory_createFromFd", 1 + X.nbytes, mmap.PROT_READ, files[0], 0)
    target = make("Memory_createFromFd", X.nbytes, both, files[1], 0)
    model = doubling()
    compilation, description = model.compiled(), make("MemoryDesc_create")
    assert call("MemoryDesc_addOutputRole", description, compilation, 0, c_float(1)) == OK
    assert call("MemoryDesc_setDimensions", description, *listed(X.shape)) == OK
    assert call("MemoryDesc_finish", description) == OK
    described, execution = make("Memory_createFromDesc", description), make("Execution_create", compilation)
    assert call("Memory_copy", described, target) == BAD_DATA
    assert call("Execution_setInputFromMemory", execution, 0, None, source, 2, X.nbytes) == BAD_DATA
    assert call("Execution_setInputFromMemory", execution, 0, None, described, 0, 0) == BAD_DATA
    assert call("Execution_setOutputFromMemory", execution, 0, None, source, 0, X.nbytes) == BAD_DATA
    assert call("Execution_setInputFromMemory", execution, 0, None, source, 1, X.nbytes) == OK
    assert call("Execution_setOutputFromMemory", execution, 0, None, described, 0, 0) == OK
    assert call("Execution_compute", execution) == call("Memory_copy", described, target) == OK
    assert os.pread(files[1], X.nbytes, 0) == (2 * X).tobytes()
    for file in files:
        os.close(file)


def described_output(compilation, shape):
    description = make("MemoryDesc_create")
    assert call("MemoryDesc_addOutputRole", description, compilation, 0, c_float(1)) == OK
    assert call("MemoryDesc_setDimensions", description, *listed(shape)) == OK
    assert call("MemoryDesc_finish", description) == OK
    return make("Memory_createFromDesc", description)


def test_described_memory_holds_no_value_after_a_failure():
    model = doubling(open_shape=True)
    compilation = model.compiled()
    first, second, turned = (described_output(compilation, shape) for shape in ([2, 3], [2, 3], [3, 2]))

    def compute(x):
        execution = make("Execution_create", compilation)
        assert call("Execution_setInput", execution, 0, byref(operand_type(x)), *memory_of(x)) == OK
        assert call("Execution_setOutputFromMemory", execution, 0, None, first, 0, 0) == OK
        return call("Execution_compute", execution)

    assert compute(X) == call("Memory_copy", first, second) == OK
    assert call("Memory_copy", first, turned) == BAD_DATA
    assert compute(X.reshape(3, 2)) == OP_FAILED
    assert call("Memory_copy", first, second) == BAD_DATA
    assert compute(X) == OK
    assert call("Memory_copy", second, first) == BAD_DATA


def test_an_operand_past_the_limits_is_not_supported():
    model = Model(LOGICAL_NOT, np.broadcast_to(np.True_, (1 << 16, 1 << 15)))
    assert model.added == call("Model_finish", model.handle) == OK
    supported, device = ctypes.c_bool(True), make("_getDevice", 0)
    assert call("Model_getSupportedOperationsForDevices", model.handle, byref(device), 1, byref(supported)) == OK
    assert not supported
    assert call("Compilation_finish", make("Compilation_create", model.handle)) == BAD_DATA
