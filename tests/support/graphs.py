"""Pieces of graphs, and checks, for the tests of the delegate's life inside a host."""

import numpy as np

import slipstream
from slipstream.hosts import litert
from slipstream.modelfile import ModelBuilder, Quant
from slipstream.modelfile.encoding import names_in
from support.compare import check_calls


def agree(model, calls, target, **arguments):
    """`check_calls` with CpuRef behind the target's back end, for graphs of a few float operators."""
    every_operator = tuple(names_in("BuiltinOperator").values())
    return check_calls(model, calls, target, **{"atol": 1e-5, "rtol": 1e-5, "on_reference": every_operator} | arguments)


def floats(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def through_host(g, x, width):
    """`x` as rows of `width`, by way of two RESHAPEs that stay with the host because one tensor has nine axes."""
    deep = g.op("RESHAPE", [x, g.constant([1] * 8 + [-1])], g.tensor([1] * 9, x.dtype))
    return g.op("RESHAPE", [deep, g.constant([-1, width])])


def dense(g, x, weights, **details):
    out = g.tensor([x.shape[0], len(weights)], **details)
    return g.op("FULLY_CONNECTED", [x, g.constant(weights), None], out)


def two_layers(rng, width=8):
    """A model with tensors "x", "hidden" and "y", and a function that computes it."""
    first, second = floats(rng, width, width) / width, floats(rng, width, width)
    model = ModelBuilder()
    g = model.main
    hidden = dense(g, g.input([2, width], name="x", shape_signature=[-1, width]), first, name="hidden")
    g.output(dense(g, g.op("RELU", [hidden], g.tensor([2, width])), second, name="y"))
    return model, lambda x: np.maximum(x @ first.T, 0) @ second.T


def variable(g, name):
    return g.op("VAR_HANDLE", [], g.tensor([], "resource"), shared_name=name)


def read(g, handle, shape, dtype="float32", quant: Quant | None = None):
    return g.op("READ_VARIABLE", [handle], g.tensor(shape, dtype, quant))


def assign(g, handle, value):
    g.op("ASSIGN_VARIABLE", [handle, value], [])


def initialise(model, **values):
    """Starts the main graph with a CALL_ONCE that gives the variables these values."""
    g = model.subgraph("initialiser")
    for name, value in values.items():
        assign(g, variable(g, name), g.constant(value))
    model.main.op("CALL_ONCE", [], [], init_subgraph_index=g.index)


def load(model, delegate=None, **arguments):
    """An allocated interpreter of this Python's host, and its delegate."""
    delegate = delegate or slipstream.load()
    if arguments.get("experimental_preserve_all_tensors"):  # With any other resolver, the host warns.
        arguments["experimental_op_resolver_type"] = litert().OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    content = model.build() if isinstance(model, ModelBuilder) else model
    interpreter = litert().Interpreter(model_content=content, experimental_delegates=[delegate], **arguments)
    interpreter.allocate_tensors()
    return interpreter, delegate


def partitions(report, subgraph=0):
    return report["subgraphs"][subgraph]["partitions"]


def on_host(report):
    return [node["operator"] for graph in report["subgraphs"] for node in graph["nodes"] if node["backend"] is None]
