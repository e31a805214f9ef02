"""Slipstream: a LiteRT delegate with its own inference engine.

interpreter = Interpreter("model.tflite", experimental_delegates=[slipstream.load()])
"""

from slipstream.delegate import Delegate, library_path, load
from slipstream.errors import SlipstreamError
from slipstream.report import Report

__all__ = ["Delegate", "Report", "SlipstreamError", "library_path", "load"]
