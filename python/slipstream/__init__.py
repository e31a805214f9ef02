"""Slipstream: a LiteRT delegate with its own inference engine.

interpreter = Interpreter("model.tflite", experimental_delegates=[slipstream.load()])
"""

from typing import TYPE_CHECKING

from slipstream.delegate import Delegate, library_path, load, nnapi_library_path
from slipstream.errors import SlipstreamError
from slipstream.report import Report

if TYPE_CHECKING:
    from slipstream.interpreter import Interpreter as Interpreter
else:

    def __getattr__(name):
        """`Interpreter` derives from the host's class, so the host is imported only when it is asked for."""
        if name != "Interpreter":
            raise AttributeError(f"module 'slipstream' has no attribute {name!r}")
        from slipstream.interpreter import Interpreter

        return Interpreter


__all__ = ["Delegate", "Interpreter", "Report", "SlipstreamError", "library_path", "load", "nnapi_library_path"]
