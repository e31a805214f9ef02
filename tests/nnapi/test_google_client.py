"""Google's NNAPI client, in LiteRT's C library, on our libneuralnetworks.so. Our back end has no part in these."""

import ctypes
import sys

import numpy as np
import pytest

import slipstream
from nnapi.examples import documented_operators, examples
from slipstream.report import all_nodes
from slipstream.tools.engine import OPTIMISED, Engine, Job
from slipstream.tools.files import read_inputs
from support import ModelBuilder, c_host, run_reference
from support.c_host import in_own_process

# The client has no mapping for these, or only one above feature level 4.
BEYOND_THE_CLIENT = {"BATCH_MATMUL", "BROADCAST_TO", "MIRROR_PAD", "ONE_HOT", "REVERSE_V2", "SELECT_V2", "SQUARE"}
BEYOND_THE_CLIENT |= {"SquaredDifference"}

MODELS = {
    "mobilenet_v1_0.25_128_uint8": "cat.bmp",
    "mobilenet_v1_0.25_224_float32": "cat.bmp",
    "resnet8_cifar10_int8": "cat.bmp",
    "resnet8_cifar10_float32": "cat.bmp",
}
LARGE_MODELS = {
    "mobilenet_v2_1.0_224_uint8": "cat.bmp",
    "mobilenet_v2_1.0_224_int8": "cat.bmp",
    "mobilenet_v3_small_224_uint8": "cat.bmp",
    "resnet18_int8": "cat.bmp",
    "resnet18_fp16": "cat.bmp",
    "deeplabv3_257_float32": "bird_segmentation.bmp",
    "deeplabv3_mnv2_0.5_513_uint8": "bird_segmentation.bmp",
}
# NNAPI has no int64.
LEFT_TO_THE_HOST = {"deeplabv3_mnv2_0.5_513_uint8": ["ARG_MAX"]}


class Client:
    def __init__(self):
        self.library = ctypes.CDLL(slipstream.nnapi_library_path())  # The client now finds it by its name.
        self.host = c_host.open_host(visible=False)
        self.ours = c_host.Slipstream()

    def load(self, content):
        return c_host.Interpreter(self.host, content, use_nnapi=True)

    def leftovers(self, content):
        """The operators that the client leaves, as seen by a delegate that comes after it."""
        observer = self.ours.classic()
        interpreter = c_host.Interpreter(self.host, content, observer, use_nnapi=True)
        report = self.ours.report(observer)
        interpreter.close()
        c_host.call(self.ours.library, "tflite_plugin_destroy_delegate", observer)
        assert report["subgraphs"]
        return [node["operator"] for node in all_nodes(report)]

    def run(self, content, calls):
        interpreter = self.load(content)
        results = [interpreter.run(*inputs) for inputs in calls]
        interpreter.close()
        return results


@in_own_process
def test_what_the_library_lacks_stays_with_the_host():
    model = ModelBuilder()
    g = model.main
    g.output(g.op("GELU", [g.op("ABS", [g.input([3])], g.tensor([3]))], g.tensor([3])))
    assert Client().leftovers(model.build()) == ["GELU"]


def client_changes_meaning(operator, example):
    """Forms that the client passes on, although NNAPI defines them otherwise or cannot say them."""
    if operator in ("MAXIMUM", "MINIMUM"):
        return example.kind.startswith("q-")  # LiteRT compares stored numbers, and NNAPI real ones.
    if operator == "CAST" and example.kind == "int32" and example.expected[0][0].dtype == "uint8":
        values = example.calls[0][0]
        return np.any((values < 0) | (values > 255))  # LiteRT wraps these around, and NNAPI clamps them.
    if operator == "DEQUANTIZE" and example.kind.startswith("q-"):
        quant = example.model.main.inputs[0].quant  # NNAPI's per-channel type is signed, and has no zero points.
        return np.size(quant.scale) > 1 and (example.kind == "q-uint8" or np.any(quant.zero_point))
    return False


def steps_lost_by_the_client(operator, graph):
    """It spells two 8-bit operators as two operations each. This is what rounding between them can cost."""
    source, result = graph.inputs[0].quant, graph.outputs[0].quant
    if operator == "MEAN":  # The mean is first rounded to the input's steps.
        return int(source.scale / result.scale / 2)
    if operator == "SQUARED_DIFFERENCE":  # The largest difference that the output can hold is 127 steps.
        return (np.iinfo(graph.outputs[0].dtype).max - result.zero_point) // 127
    return 0


def check_if_taken(client, operator, example):
    """Whether the client handed the whole example to our library, whose answers must then be right."""
    if client_changes_meaning(operator, example):
        return False
    if "SEQUENCE" in operator:  # The client does not carry their state to the next call.
        example.calls, example.expected = example.calls[:1], example.expected[:1]
    try:
        if client.leftovers(example.content):
            return False
        results = client.run(example.content, example.calls)
    except AssertionError:
        return False  # The client passes on some forms that NNAPI forbids, such as scalars and absent biases.
    if example.kind.startswith("q-"):
        example.tolerance["steps"] += steps_lost_by_the_client(operator, example.model.main)
    print("checking", operator, file=sys.stderr)
    example.assert_answers(results)
    return True


@in_own_process
def test_each_operator():
    client, missed = Client(), []
    for operator in sorted(set(documented_operators()) - BEYOND_THE_CLIENT):
        taken = sum(check_if_taken(client, operator, example) for example in examples(operator))
        if not taken and not any(check_if_taken(client, operator, example) for example in examples(operator, 100)):
            missed.append(operator)
    assert not missed, missed


@in_own_process
def test_bool_constants_and_inputs():
    pattern = np.arange(300) % 3 == 0
    model = ModelBuilder()
    g = model.main
    x = g.input([300], "bool")
    g.output(g.op("LOGICAL_AND", [x, g.constant(pattern)]), g.op("LOGICAL_OR", [x, g.constant(pattern[1:2])]))
    g.output(g.op("LOGICAL_NOT", [x]))
    value = np.arange(300) % 2 == 0
    run_reference(model, [[value]])
    client = Client()
    assert client.leftovers(model.build()) == []
    np.testing.assert_array_equal(client.run(model.build(), [[value]])[0], [value & pattern, value, ~value])


def read_model(shared, name):
    path = shared / "models" / f"{name}.tflite"
    picture = shared / "inputs" / (MODELS | LARGE_MODELS)[name]
    return path.read_bytes(), read_inputs([picture], Engine(Job(path), OPTIMISED).inputs, None, 16000, keep_shape=True)


def check_models(shared, names):
    client = Client()
    for name in names:
        content, inputs = read_model(shared, name)
        assert client.leftovers(content) == LEFT_TO_THE_HOST.get(name, []), name
        ((ours,),) = client.run(content, [inputs])
        (theirs,) = run_reference(content, [inputs], "BUILTIN").outputs
        if theirs.dtype == np.float32:
            assert np.abs(ours - theirs).max() <= 0.02 * np.abs(theirs).max(), name
        if theirs.dtype != np.int64:
            ours, theirs = ours.argmax(axis=-1), theirs.argmax(axis=-1)
        assert np.mean(ours == theirs) > 0.99, name


@in_own_process
def test_small_models(shared):
    check_models(shared, MODELS)


@pytest.mark.long
@in_own_process
def test_large_models(shared):
    check_models(shared, LARGE_MODELS)
