"""Every request for memory or a thread is refused in turn: in our NNAPI library, and in the back end that calls it."""

import ctypes
import mmap
import os
import sys
from ctypes import byref, c_float, c_void_p

import numpy as np
import pytest

import slipstream
from nnapi import test_library as api
from nnapi.test_library import BAD_DATA, OK, UNMAPPABLE, OperandType, listed, memory_of, operand_type
from slipstream.report import all_nodes
from support import assert_close, injector
from support.c_host import Interpreter, Slipstream, in_own_process, open_host
from support.graphs import floats, two_layers

OUT_OF_MEMORY, FULLY_CONNECTED = 1, 9
X, WEIGHTS, BIAS = api.X, np.float32([[1, 2, 3], [-1, 0, 2]]), np.float32([1, -2])
Y = np.maximum(X @ WEIGHTS.T + BIAS, 0)

pytestmark = pytest.mark.usefixtures("injected")
shortages = pytest.mark.parametrize("lasting", [False, pytest.param(True, marks=pytest.mark.long)])


def watch_library():
    return injector.watch_owner_of(ctypes.CDLL(slipstream.nnapi_library_path()).ANeuralNetworksModel_create)


def in_turn(system, lasting, live):
    """Yields what each life gives. A lasting shortage goes on until a call has failed."""
    for _ in range(2):  # The first life fills what lasts as long as the process.
        system.refuse(0, 0)
        live()
    requests, held = system.requests, system.bytes
    assert requests > 100
    for number in range(1, requests + 1):
        system.refuse(number, sys.maxsize if lasting else number)
        yield live()
        assert system.bytes == held, number


class Application:
    """After a failure, nothing more is refused and the call is made again."""

    def __init__(self, system):
        self.system, self.objects = system, []

    def has_failed(self, name, result):
        if result != OK:
            assert result == OUT_OF_MEMORY or (name, result) == ("Memory_createFromFd", UNMAPPABLE), (name, result)
            assert self.system.last_refused > 0 and self.system.requests >= self.system.first_refused
            self.system.relent()
        return result != OK

    def do(self, name, *arguments):
        if self.has_failed(name, api.call(name, *arguments)):
            assert api.call(name, *arguments) == OK, name

    def make(self, name, *arguments, kind=None):
        handle = c_void_p()
        self.do(name, *arguments, byref(handle))
        self.objects.append((kind or name.split("_")[0], handle))
        return handle

    def execute(self, compilation, set_arguments, compute):
        """An execution runs only once, so one that has failed is replaced."""
        for _ in range(2):
            execution = self.make("Execution_create", compilation)
            set_arguments(execution)
            if not self.has_failed("compute", compute(execution)):
                return

    def close(self):
        for kind, handle in self.objects:
            api.call(f"{kind}_free", handle)


def compile_layer(app, memory, open_shape):
    """The weights lie in the memory, after the input."""
    model, device, supported = app.make("Model_create"), api.make("_getDevice", 0), ctypes.c_bool()
    x, y = operand_type(X, [0, 3] if open_shape else None), operand_type(Y, [0, 2])
    for described in (x, operand_type(WEIGHTS), operand_type(BIAS), OperandType(1), y):
        app.do("Model_addOperand", model, byref(described))
    app.do("Model_setOperandValueFromMemory", model, 1, memory, X.nbytes, WEIGHTS.nbytes)
    app.do("Model_setOperandValue", model, 2, *memory_of(BIAS))
    app.do("Model_setOperandValue", model, 3, byref(ctypes.c_int32(1)), 4)
    app.do("Model_addOperation", model, FULLY_CONNECTED, *listed(range(4)), *listed([4]))
    app.do("Model_identifyInputsAndOutputs", model, *listed([0]), *listed([4]))
    app.do("Model_finish", model)
    app.do("Model_getSupportedOperationsForDevices", model, byref(device), 1, byref(supported))
    assert supported
    compilation = app.make("Compilation_createForDevices", model, byref(device), 1)
    app.do("Compilation_finish", compilation)
    return compilation


def use_library(system, file, open_shape):
    """Computes in a burst on buffers, and then asynchronously from a file to described memory."""
    app, y = Application(system), np.zeros_like(Y)
    os.pwrite(file, y.tobytes(), 0)
    os.pwrite(file, X.tobytes() + WEIGHTS.tobytes(), mmap.PAGESIZE)
    source = app.make("Memory_createFromFd", X.nbytes + WEIGHTS.nbytes, mmap.PROT_READ, file, mmap.PAGESIZE)
    target = app.make("Memory_createFromFd", y.nbytes, mmap.PROT_READ | mmap.PROT_WRITE, file, 0)
    compilation = compile_layer(app, source, open_shape)
    burst, description = app.make("Burst_create", compilation), app.make("MemoryDesc_create")
    app.do("MemoryDesc_addOutputRole", description, compilation, 0, c_float(1))
    app.do("MemoryDesc_setDimensions", description, *listed(y.shape))
    app.do("MemoryDesc_finish", description)
    described = app.make("Memory_createFromDesc", description)

    def set_buffers(execution):
        app.do("Execution_setInput", execution, 0, byref(operand_type(X)), *memory_of(X))
        app.do("Execution_setOutput", execution, 0, None, *memory_of(y))

    def set_memories(execution):
        app.do("Execution_setInputFromMemory", execution, 0, byref(operand_type(X)), source, 0, X.nbytes)
        app.do("Execution_setOutputFromMemory", execution, 0, None, described, 0, 0)

    def start_and_wait(execution):
        return api.call("Event_wait", app.make("Execution_startCompute", execution, kind="Event"))

    app.execute(compilation, set_buffers, lambda execution: api.call("Execution_burstCompute", execution, burst))
    app.execute(compilation, set_memories, start_and_wait)
    app.do("Memory_copy", described, target)
    app.close()
    return y.tobytes(), os.pread(file, y.nbytes, 0)


@shortages
@pytest.mark.parametrize("open_shape", [False, True])
@in_own_process
def test_the_library(open_shape, lasting):
    system, file = watch_library(), os.memfd_create("operands")
    assert set(in_turn(system, lasting, lambda: use_library(system, file, open_shape))) == {(Y.tobytes(),) * 2}
    assert system.refused_threads >= 1
    assert system.refused_mappings >= 2


@in_own_process
def test_a_shortage_while_reporting_an_error_prints_nothing(tmp_path):
    system, model, results = watch_library(), api.make("Model_create"), set()
    errors = os.dup(2)
    with (tmp_path / "errors").open("w") as file:
        os.dup2(file.fileno(), 2)
    os.environ["SLIPSTREAM_OPTIONS"] = "number-of-threads=2"
    for number in range(1, 50):
        system.refuse(number, sys.maxsize)
        results.add(api.call("Model_addOperand", model, byref(OperandType(15))))
    os.dup2(errors, 2)
    assert results == {OUT_OF_MEMORY, BAD_DATA}
    assert (tmp_path / "errors").read_text() == ""


@shortages
@pytest.mark.parametrize("short", ["delegate", "library"])
@in_own_process
def test_the_back_end(short, lasting, rng):
    """If the delegate is short, a call fails and then works. If the library is, CpuAcc takes over."""
    host, library, model, x = open_host(), Slipstream(), two_layers(rng)[0], floats(rng, 2, 8)
    system = injector.watch(library) if short == "delegate" else watch_library()
    content, options = model.build(), {"backends": "Nnapi,CpuAcc", "nnapi_library": slipstream.nnapi_library_path()}

    def insist(action):
        try:
            return action()
        except AssertionError:
            assert short == "delegate" and system.requests >= system.first_refused > 0
            system.relent()
            return action()

    def create():
        delegate = library.classic(**options)
        assert delegate
        return delegate

    def live():
        delegate = insist(create)
        interpreter = insist(lambda: Interpreter(host, content, delegate))
        [y] = insist(lambda: interpreter.run(x))
        system.relent()
        requests, backends = system.requests, {node["backend"] for node in all_nodes(library.report(delegate))}
        interpreter.close()
        library.plugin.destroy(delegate)
        system.requests = requests  # Without the report's.
        return y, backends

    expected, used = live(), set()
    assert expected[1] == {"Nnapi"}
    for y, backends in in_turn(system, lasting, live):
        assert_close(y, expected[0], atol=1e-5)
        used |= backends
    assert used == ({"Nnapi"} if short == "delegate" else {"Nnapi", "CpuAcc"})
