"""Reads, writes and cuts .tflite files."""

from slipstream.modelfile.builder import GraphBuilder, ModelBuilder, Quant, Tensor

__all__ = ["GraphBuilder", "ModelBuilder", "Quant", "Tensor"]
