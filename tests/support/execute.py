"""Runs a model in the host of this Python. As a program, it does so for another Python, over its standard streams."""

import os
import pickle
import sys
from dataclasses import dataclass, field

import numpy as np

from slipstream import Delegate
from slipstream.hosts import litert

RESET = "reset"  # In a list of calls: reset_all_variables().
PICKLE_PROTOCOL = 4  # numpy 1 reads numpy 2's arrays at this protocol.


@dataclass
class Call:
    """A call of a signature, with inputs by name. Its outputs come sorted by name."""

    signature: str
    inputs: dict


@dataclass
class Result:
    calls: list  # The outputs of each call.
    report: dict | None = None
    interpreter: object = field(default=None, repr=False)  # None from another Python.

    @property
    def outputs(self):
        return self.calls[-1]


def invoke(interpreter, inputs, allocate):
    details = interpreter.get_input_details()
    for detail, value in zip(details, inputs, strict=True):
        if tuple(detail["shape"]) != np.shape(value):
            interpreter.resize_tensor_input(detail["index"], np.shape(value))
            allocate = True
    if allocate:
        interpreter.allocate_tensors()
    for detail, value in zip(details, inputs, strict=True):
        if np.size(value):
            interpreter.set_tensor(detail["index"], value)
    interpreter.invoke()
    return [read_output(interpreter, detail) for detail in interpreter.get_output_details()]


def read_output(interpreter, detail):
    if 0 in detail["shape"]:  # The hosts refuse to read a tensor that has no memory.
        return np.empty(detail["shape"], detail["dtype"])
    return interpreter.get_tensor(detail["index"])


def execute(content, calls, resolver, options=None, library=None, **interpreter_arguments):
    """Makes the calls on one interpreter, which has Slipstream if `options` is not None."""
    delegate = None if options is None else Delegate(options, library)
    interpreter = litert().Interpreter(
        model_content=content,
        experimental_delegates=[delegate] if delegate else None,
        experimental_op_resolver_type=litert().OpResolverType[resolver],
        **interpreter_arguments,
    )
    outputs = []
    for call in calls:
        if isinstance(call, Call):
            named = interpreter.get_signature_runner(call.signature)(**call.inputs)
            outputs.append([named[name] for name in sorted(named)])
        elif isinstance(call, str):
            assert call == RESET
            interpreter.reset_all_variables()
        else:
            outputs.append(invoke(interpreter, call, allocate=not outputs))
    return Result(outputs, delegate.report() if delegate else None, interpreter)


def serve():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a host prints must stay out of the replies.
    while sys.stdin.buffer.peek(1):
        content, calls, arguments = pickle.load(sys.stdin.buffer)
        try:
            result = execute(content, [Call(*c) if isinstance(c, tuple) else c for c in calls], **arguments)
            reply = (result.calls, result.report)
            del result
        except (RuntimeError, ValueError) as error:
            reply = error
        pickle.dump(reply, replies, PICKLE_PROTOCOL)
        replies.flush()


if __name__ == "__main__":
    serve()
