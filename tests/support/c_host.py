"""LiteRT's C API, from the litert-lm-api package, through ctypes.

Its symbols must be visible to the whole process for the opaque delegate to find them, and would then get in the way of
the Python host. So a test that uses it runs in a process of its own, which this file is the program for.
"""

import ctypes
import functools
import importlib.util
import json
import os
import pickle
import runpy
import subprocess
import sys
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import pytest

import slipstream

HANG_SECONDS = 900
INTERFACES = ("classic", "opaque")
DTYPES = {1: np.float32, 2: np.int32, 3: np.uint8, 4: np.int64, 6: np.bool_, 7: np.int16, 9: np.int8}


def host_path():
    """Skips the test if the package is missing."""
    spec = importlib.util.find_spec("litert_lm")
    if spec is None:
        pytest.skip("the C host is not installed (litert-lm-api)")
    return str(Path(spec.origin).with_name("liblitert-lm.so"))


def in_own_process(test):
    @functools.wraps(test)
    def launch(**arguments):
        host_path()
        request = pickle.dumps((test.__code__.co_filename, test.__name__, arguments))
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(path for path in sys.path if path)}
        command = [sys.executable, "-X", "faulthandler", "-m", __name__]
        done = subprocess.run(command, input=request, env=environment, capture_output=True, timeout=HANG_SECONDS)
        assert done.returncode == 0, done.stderr[-4000:].decode(errors="replace")

    return launch


def call(library, name, *arguments, returns=c_void_p):
    """Integers are passed as pointers, which serves narrower ones too."""
    function = getattr(library, name)
    function.restype = returns
    return function(*(c_void_p(value) if isinstance(value, int) else value for value in arguments))


class Plugin(ctypes.Structure):
    _fields_ = (
        ("create", CFUNCTYPE(c_void_p, c_void_p)),
        ("destroy", CFUNCTYPE(None, c_void_p)),
        ("errno", CFUNCTYPE(c_int, c_void_p)),
    )


class StableDelegate(ctypes.Structure):
    _fields_ = (("abi_version", c_char_p), ("name", c_char_p), ("version", c_char_p), ("plugin", POINTER(Plugin)))


class Slipstream:
    """The library, as a C host sees it."""

    def __init__(self):
        self.library = ctypes.CDLL(slipstream.library_path())
        self.stable = StableDelegate.in_dll(self.library, "TFL_TheStableDelegate")
        self.plugin = self.stable.plugin.contents

    def classic(self, **options):
        texts = [[key.replace("_", "-") for key in options], options.values()]
        keys, values = ((c_char_p * len(options))(*(str(text).encode() for text in side)) for side in texts)
        return call(self.library, "tflite_plugin_create_delegate", keys, values, len(options), None)

    def create(self, interface):
        delegate = self.classic() if interface == "classic" else self.plugin.create(None)
        assert self.report(delegate)["interface"] == interface
        return delegate

    def report(self, delegate):
        length = call(self.library, "slipstream_delegate_report", delegate, None, 0, returns=c_size_t)
        buffer = ctypes.create_string_buffer(length + 1)
        call(self.library, "slipstream_delegate_report", delegate, buffer, len(buffer))
        return json.loads(buffer.value)


def open_host(visible=True):
    return ctypes.CDLL(host_path(), os.RTLD_GLOBAL if visible else os.RTLD_LOCAL)


class Interpreter:
    def __init__(self, host, content, *delegates, threads=1, profiler=None, use_nnapi=False):
        self.host, self.content = host, content
        self.model = self.call("ModelCreate", content, len(content))
        options = self.call("InterpreterOptionsCreate")
        self.call("InterpreterOptionsSetNumThreads", options, threads)
        if use_nnapi:
            self.call("InterpreterOptionsSetUseNNAPI", options, 1)
        if profiler is not None:
            self.call("InterpreterOptionsSetTelemetryProfiler", options, ctypes.byref(profiler))
        for delegate in delegates:
            self.call("InterpreterOptionsAddDelegate", options, delegate)
        self.pointer = self.call("InterpreterCreate", self.model, options)
        self.call("InterpreterOptionsDelete", options)
        assert self.pointer

    def call(self, name, *arguments, returns=c_void_p):
        return call(self.host, "TfLite" + name, *arguments, returns=returns)

    def do(self, name, *arguments):
        assert self.call("Interpreter" + name, self.pointer, *arguments, returns=c_int) == 0, f"{name} failed"

    def tensors(self, side):
        count = self.call(f"InterpreterGet{side}TensorCount", self.pointer, returns=c_int)
        return [self.call(f"InterpreterGet{side}Tensor", self.pointer, position) for position in range(count)]

    def describe(self, tensor):
        rank = self.call("TensorNumDims", tensor, returns=c_int)
        shape = tuple(self.call("TensorDim", tensor, axis, returns=c_int) for axis in range(rank))
        return shape, DTYPES[self.call("TensorType", tensor, returns=c_int)]

    def run(self, *inputs):
        for position, (tensor, value) in enumerate(zip(self.tensors("Input"), inputs, strict=True)):
            if self.describe(tensor)[0] != value.shape:
                self.do("ResizeInputTensor", position, (c_int * value.ndim)(*value.shape), value.ndim)
        self.do("AllocateTensors")
        for tensor, value in zip(self.tensors("Input"), inputs, strict=True):
            assert self.call("TensorCopyFromBuffer", tensor, value.tobytes(), value.nbytes, returns=c_int) == 0
        self.do("Invoke")
        outputs = []
        for tensor in self.tensors("Output"):
            outputs.append(np.empty(*self.describe(tensor)))
            ctypes.memmove(outputs[-1].ctypes.data, self.call("TensorData", tensor), outputs[-1].nbytes)
        return outputs

    def close(self):
        self.call("InterpreterDelete", self.pointer)
        self.call("ModelDelete", self.model)


if __name__ == "__main__":
    file, name, given = pickle.load(sys.stdin.buffer)
    runpy.run_path(file)[name].__wrapped__(**given)
