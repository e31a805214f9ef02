"""Times Google's NNAPI client on our libneuralnetworks.so against the XNNPACK delegate, both in LiteRT's C library.

python scripts/bench_nnapi.py build/release/nnapi/libneuralnetworks.so MODEL... [--threads N]
"""

import argparse
import ctypes
import importlib.util
import os
import statistics
import time
from ctypes import c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

ROUNDS, SECONDS_A_ROUND = 9, 0.05


class Host:
    def __init__(self) -> None:
        spec = importlib.util.find_spec("litert_lm")
        if spec is None or spec.origin is None:
            raise SystemExit("LiteRT's C library is missing; run: pip install litert-lm-api")
        self.library = ctypes.CDLL(str(Path(spec.origin).with_name("liblitert-lm.so")))

    def __call__(self, name: str, *arguments: Any, returns: Any = c_void_p) -> Any:
        function = self.library["TfLite" + name]
        function.restype = returns
        return function(*(c_void_p(value) if isinstance(value, int) else value for value in arguments))

    def interpreter(self, content: bytes, threads: int, use_nnapi: bool) -> int:
        options = self("InterpreterOptionsCreate")
        if use_nnapi:
            self("InterpreterOptionsSetUseNNAPI", options, 1)
        else:
            settings = self("XNNPackDelegateOptionsDefault", returns=_XnnpackOptions)
            settings.threads = threads
            self("InterpreterOptionsAddDelegate", options, self("XNNPackDelegateCreate", ctypes.byref(settings)))
        interpreter: int = self("InterpreterCreate", self("ModelCreate", content, len(content)), options)
        if not interpreter or self("InterpreterAllocateTensors", interpreter, returns=c_int) != 0:
            raise SystemExit("the model cannot be loaded")
        for position in range(self("InterpreterGetInputTensorCount", interpreter, returns=c_int)):
            tensor = self("InterpreterGetInputTensor", interpreter, position)
            ctypes.memset(self("TensorData", tensor), 0x3C, self("TensorByteSize", tensor, returns=c_size_t))
        return interpreter

    def seconds_a_call(self, interpreter: int) -> float:
        calls, start = 0, time.perf_counter()
        while calls == 0 or time.perf_counter() - start < SECONDS_A_ROUND:
            if self("InterpreterInvoke", interpreter, returns=c_int) != 0:
                raise SystemExit("the model cannot be run")
            calls += 1
        return (time.perf_counter() - start) / calls


class _XnnpackOptions(ctypes.Structure):
    """The real structure starts with the thread count, and is shorter than this."""

    _fields_ = (("threads", c_int), ("rest", ctypes.c_byte * 252))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("library", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    os.environ["SLIPSTREAM_OPTIONS"] = f"number-of-threads={arguments.threads}"
    ctypes.CDLL(str(arguments.library.resolve()))  # The client now finds it by its name.
    host = Host()
    print(f"{'model':36} {'XNNPACK ms':>10} {'NNAPI ms':>10} {'ratio':>6}")
    for path in arguments.models:
        content = path.read_bytes()
        pair = [host.interpreter(content, arguments.threads, use_nnapi) for use_nnapi in (False, True)]
        rounds = [[host.seconds_a_call(interpreter) for interpreter in pair] for _ in range(ROUNDS + 1)][1:]
        theirs, ours = (statistics.median(times) for times in zip(*rounds, strict=True))
        print(f"{path.stem:36} {theirs * 1e3:10.3f} {ours * 1e3:10.3f} {theirs / ours:6.2f}")
        for interpreter in pair:
            host("InterpreterDelete", interpreter)


if __name__ == "__main__":
    main()
