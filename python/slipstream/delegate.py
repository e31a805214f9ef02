"""Finds the library and creates delegates from it."""

from __future__ import annotations

import ctypes
import functools
import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, cast

from slipstream.errors import SlipstreamError
from slipstream.report import REPORT_FORMAT, Peaks, Report

_ErrorCallback = ctypes.CFUNCTYPE(None, ctypes.c_char_p)


def library_path() -> str:
    """The path of libslipstream.so: SLIPSTREAM_LIBRARY if that is set, else the package's own copy."""
    if chosen := os.environ.get("SLIPSTREAM_LIBRARY"):
        if not Path(chosen).is_file():
            raise SlipstreamError(f"SLIPSTREAM_LIBRARY names {chosen}, which is not a file; correct it or unset it")
        return os.path.abspath(chosen)
    packaged = Path(__file__).resolve().with_name("libslipstream.so")
    if not packaged.is_file():
        raise SlipstreamError(f"{packaged} is missing; reinstall slipstream-delegate, or set SLIPSTREAM_LIBRARY")
    return str(packaged)


def nnapi_library_path() -> str:
    """The path of our libneuralnetworks.so. It is alone in its folder, which can go on LD_LIBRARY_PATH."""
    path = Path(library_path()).parent / "nnapi" / "libneuralnetworks.so"
    if not path.is_file():
        raise SlipstreamError(f"{path} is missing; reinstall slipstream-delegate, or build the target neuralnetworks")
    return str(path)


@functools.cache
def _open(path: str) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(path)
        strings = ctypes.POINTER(ctypes.c_char_p)
        library.tflite_plugin_create_delegate.argtypes = [strings, strings, ctypes.c_size_t, _ErrorCallback]
        library.tflite_plugin_create_delegate.restype = ctypes.c_void_p
        library.tflite_plugin_destroy_delegate.argtypes = [ctypes.c_void_p]
        library.tflite_plugin_destroy_delegate.restype = None
        library.slipstream_delegate_report.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t]
        library.slipstream_delegate_report.restype = ctypes.c_size_t
    except (OSError, AttributeError) as error:
        raise SlipstreamError(f"{path} is not a Slipstream library for this machine: {error}") from None
    return library


def _read_json(write: Callable[[Any, int], int]) -> Any:
    """Calls a function that fills a buffer as snprintf does, with a buffer that is large enough."""
    size = 1 << 16
    while True:
        buffer = ctypes.create_string_buffer(size)
        length = write(buffer, size)
        if length == 0:
            raise SlipstreamError("the library gave no answer; run with logging-severity=debug to see why")
        if length < size:
            return json.loads(buffer.raw[:length].decode(errors="replace"))
        size = length + 1024


def option_text(value: object) -> str:
    """A Python value as the library reads it: booleans as words, collections joined with commas."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(option_text(item) for item in value)
    return str(value)


class Delegate:
    """One delegate, for the `experimental_delegates` of any host's interpreter."""

    def __init__(self, options: Mapping[str, object] | None = None, library: str | None = None) -> None:
        self._pointer: int | None = None
        self._library = _open(library or library_path())
        given = {key.replace("_", "-"): option_text(v) for key, v in (options or {}).items() if v is not None}
        strings = ctypes.c_char_p * len(given)
        keys, values = (strings(*map(os.fsencode, texts)) for texts in (given.keys(), given.values()))
        messages: list[str] = []
        on_error = _ErrorCallback(lambda text: messages.append(text.decode(errors="replace")))
        self._pointer = self._library.tflite_plugin_create_delegate(keys, values, len(given), on_error)
        if not self._pointer:
            raise SlipstreamError(" ".join(messages) or "the delegate could not be created")

    def __del__(self) -> None:
        if self._pointer:
            self._library.tflite_plugin_destroy_delegate(self._pointer)
            self._pointer = None

    def _get_native_delegate_pointer(self) -> int | None:
        """The one method that the hosts call on a delegate."""
        return self._pointer

    def report(self) -> Report:
        """What ran where and why, for the newest interpreter that uses this delegate and is still alive."""
        report = _read_json(functools.partial(self._library.slipstream_delegate_report, self._pointer))
        if report.get("format") != REPORT_FORMAT:
            raise SlipstreamError("the library and the Python package differ in version; reinstall slipstream-delegate")
        return cast(Report, report)


def load(**options: object) -> Delegate:
    """Creates a delegate. Underscores in an option's name stand for dashes: `load(number_of_threads=2)`."""
    return Delegate(options)


def machine_peaks(isa: str | None = None) -> Peaks:
    """Measures the arithmetic rate and the memory bandwidth of one core."""
    measure = _open(library_path()).slipstream_machine_peaks
    measure.argtypes = [ctypes.c_char_p, ctypes.c_char_p, ctypes.c_size_t]
    measure.restype = ctypes.c_size_t
    return cast(Peaks, _read_json(functools.partial(measure, isa.encode() if isa else None)))
