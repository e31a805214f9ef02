"""What a Worker's process can do. As a program, it answers requests on its standard streams."""

import ctypes
import gc
import os
import pickle
import resource
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from slipstream import Delegate
from slipstream.hosts import litert
from slipstream.report import all_nodes
from support.execute import execute, invoke

RESOLVER = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
alive_at_exit = []


def run(content, calls, options):
    result = execute(content, calls, RESOLVER, options)
    return result.calls, result.report


def interpreter_of(content, delegate):
    resolver = litert().OpResolverType[RESOLVER]
    interpreter = litert().Interpreter(
        model_content=content, experimental_delegates=[delegate], experimental_op_resolver_type=resolver
    )
    interpreter.allocate_tensors()
    return interpreter


def backends_of(delegate):
    return {node["backend"] for node in all_nodes(delegate.report()) if not node["folded"]}


def has_loaded_opencl():
    return "libOpenCL" in Path("/proc/self/maps").read_text()


def counts(spy, names):
    gc.collect()
    return {name: ctypes.c_int.in_dll(ctypes.CDLL(spy), f"spy_count_{name}").value for name in names}


def build_options(spy):
    return (ctypes.c_char * 256).in_dll(ctypes.CDLL(spy), "spy_build_options").value.decode()


def fail_call(spy, name, after):
    """Returns whether the failure that was arranged before this one has happened."""
    library = ctypes.CDLL(spy)
    countdown = ctypes.c_int.in_dll(library, "spy_calls_before_failure")
    happened = countdown.value < 0
    (ctypes.c_char * 64).in_dll(library, "spy_failing").value = name.encode()
    countdown.value = after
    return happened


def calls_of_a_warm_run(content, inputs, options, names):
    interpreter = interpreter_of(content, Delegate(options))
    invoke(interpreter, inputs, False)
    before = counts(options["gpu_library"], names)
    invoke(interpreter, inputs, False)
    return {name: count - before[name] for name, count in counts(options["gpu_library"], names).items()}


def limit_file_size(size):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def side_by_side(content, calls, options):
    """Each call is repeated on an interpreter and a thread of its own. They are never destroyed before the exit."""
    shared, own = Delegate(options), Delegate(options)

    def repeat(delegate, inputs):
        interpreter = interpreter_of(content, delegate)
        alive_at_exit.append(interpreter)
        return [invoke(interpreter, inputs, False) for _ in range(20)]

    with ThreadPoolExecutor(len(calls)) as pool:
        results = list(pool.map(repeat, [own, *[shared] * (len(calls) - 1)], calls))
    return results, backends_of(shared) | backends_of(own)


def across_a_fork(content, inputs, options):
    """Outputs and back ends: of the parent's interpreter in the child, of the child's own, and in the parent."""
    delegate = Delegate(options)
    interpreter = interpreter_of(content, delegate)
    invoke(interpreter, inputs, False)
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        signal.alarm(120)
        inherited = invoke(interpreter, inputs, False), backends_of(delegate)
        del interpreter, delegate
        delegate = Delegate(options)
        interpreter = interpreter_of(content, delegate)
        with os.fdopen(writer, "wb") as pipe:
            pickle.dump([inherited, (invoke(interpreter, inputs, False), backends_of(delegate))], pipe)
        os._exit(0)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        results = pickle.load(pipe)
    os.waitpid(child, 0)
    return [*results, (invoke(interpreter, inputs, False), backends_of(delegate))]


def serve():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a host or a driver prints must stay out of the replies.
    while sys.stdin.buffer.peek(1):
        function, arguments = pickle.load(sys.stdin.buffer)
        try:
            reply = globals()[function](*arguments)
        except (RuntimeError, ValueError) as error:
            reply = error
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    serve()
