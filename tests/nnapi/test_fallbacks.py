"""The Nnapi back end on libraries that lack functions, understate their level or fail."""

import ctypes
import gc
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import slipstream
import test_recurrent_operators as recurrent
from slipstream.report import all_nodes
from support import ModelBuilder, Quant, Target, assert_close, random_inputs, run_reference, run_slipstream
from support.graphs import floats, two_layers

SOURCE = Path(__file__).with_name("mock_library.c")
FUNCTIONS = re.findall(r"^(?:CALL|FREE)\((\w+)", SOURCE.read_text(), re.MULTILINE)
LATER_THAN_LEVEL_1 = [name for name in FUNCTIONS if re.search("Device|PerChannel|Ex$|_compute", name)]
SUB, MUL, ARGMAX, SPLIT, TOPK_V2 = 36, 18, 39, 87, 90
SQUARED_DIFFERENCE_EX, PACK_EX, UNPACK_EX = 50006, 50013, 50014


class Mock:
    def __init__(self, path):
        self.path, self.library = path, ctypes.CDLL(str(path))

    def __getitem__(self, name):
        return ctypes.c_int.in_dll(self.library, f"mock_{name}").value

    def __setitem__(self, name, value):
        ctypes.c_int.in_dll(self.library, f"mock_{name}").value = value

    def operations(self):
        return list((ctypes.c_int * self["operation_count"]).in_dll(self.library, "mock_operations"))

    def run(self, model, calls, **options):
        """Checks the answers, and returns each node's back end and the reasons for refusals."""
        expected = run_reference(model, calls).calls
        options = {"backends": "Nnapi,CpuAcc,CpuRef", "nnapi-library": str(self.path)} | options
        result = run_slipstream(model, calls, Target("Nnapi"), options)
        for ours, theirs in zip(result.calls, expected, strict=True):
            for actual, wanted in zip(ours, theirs, strict=True):
                assert_close(actual, wanted, atol=1e-4)
        nodes = list(all_nodes(result.report))
        return [node["backend"] for node in nodes], " ".join(r["reason"] for node in nodes for r in node["refusals"])


@pytest.fixture(scope="session")
def mock_object(tmp_path_factory):
    path = tmp_path_factory.mktemp("nnapi") / "mock.o"
    real = f'-DREAL_LIBRARY="{slipstream.nnapi_library_path()}"'
    subprocess.run(["cc", "-c", "-fPIC", real, SOURCE, "-o", path], check=True)
    return path


@pytest.fixture
def mock(mock_object, tmp_path):
    def link(name="libmock.so", without=()):
        hidden = "".join(f"ANeuralNetworks{function};" for function in ["None", *without])
        (tmp_path / "exports").write_text(f"{{ global: *; local: {hidden} }};")
        flags = [f"-Wl,--version-script={tmp_path / 'exports'}", "-ldl"]
        subprocess.run(["cc", "-shared", mock_object, "-o", tmp_path / name, *flags], check=True)
        return Mock(tmp_path / name)

    return link


def one_operator(name, *inputs, results=None, **options):
    model = ModelBuilder()
    g = model.main
    outputs = g.op(name, [make(g) for make in inputs], results and results(g), **options)
    g.output(*(outputs if isinstance(outputs, list) else [outputs]))
    return model


def matrix(g):
    return g.input([2, 4])


@pytest.mark.parametrize("without", [[], ["Execution_compute"]], ids=["synchronous", "asynchronous"])
def test_each_call_fails_in_turn(mock, rng, without):
    """The RNN stays on the CPU and runs first, so a repeated stage must not advance its state twice."""
    model = ModelBuilder()
    g = model.main
    operands = [g.input([2, 2, 7]), *recurrent.rnn_operands(g, rng, "float32")]
    g.output(g.op("ABS", [g.op("UNIDIRECTIONAL_SEQUENCE_RNN", operands, activation="TANH")]))
    calls = [random_inputs(model, rng) for _ in range(2)]
    library = mock(without=without)
    library["level"] = 29  # Sequences give their state back only from level 4.
    assert library.run(model, calls)[0] == ["CpuAcc", "Nnapi"]
    reasons = ""
    for failing in range(library["calls"]):
        library["calls"], library["fail_at"] = 0, failing
        reasons += library.run(model, calls)[1]
    for stage in ("getDeviceCount returned", "addOperation returned", "failed to compile", "failed to run"):
        assert stage in reasons
    gc.collect()
    assert library["live_objects"] == 0


def svdf_model(rng):
    model = ModelBuilder()
    g = model.main
    weights = [g.constant(floats(rng, *shape)) for shape in ([6, 7], [6, 4], [3])]
    g.output(g.op("SVDF", [g.input([2, 7]), *weights, g.tensor([2, 24], variable=True)], rank=2))
    return model


@pytest.mark.parametrize(("cell", "successor"), [("LSTM", "CpuAcc"), ("SVDF", "CpuAcc"), ("SVDF", "CpuRef")])
def test_state_carries_over_when_the_library_fails_in_mid_stream(mock, rng, cell, successor):
    model = svdf_model(rng) if cell == "SVDF" else recurrent.lstm_model(rng, recurrent.Cell(), "time", "float32")
    calls = [random_inputs(model, rng) for _ in range(3)]
    library = mock()
    assert library.run(model, calls[:2])[0] == ["Nnapi"]
    library["calls"], library["fail_at"] = 0, library["calls"] - 1
    backends, reasons = library.run(model, calls, backends=f"Nnapi,{successor}")
    assert backends == [successor] and "failed to run" in reasons


def test_a_failure_with_no_back_end_left_is_an_error_that_passes(mock, rng):
    library, model = mock(), one_operator("ABS", matrix)
    delegate = slipstream.load(backends="Nnapi", nnapi_library=str(library.path))
    interpreter = slipstream.hosts.litert().Interpreter(model_content=model.build(), experimental_delegates=[delegate])
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, np.full([2, 4], -2, np.float32))
    library["fail_at"] = library["calls"]
    with pytest.raises(RuntimeError, match="Execution_create returned error 5"):
        interpreter.invoke()
    interpreter.invoke()
    assert np.all(interpreter.get_tensor(1) == 2)


def test_a_missing_library(rng):
    options = {"backends": "Nnapi,CpuAcc", "nnapi-library": "libabsent.so"}
    model = one_operator("ABS", matrix)
    (node,) = all_nodes(run_slipstream(model, [random_inputs(model, rng)], Target("Nnapi"), options).report)
    assert node["backend"] == "CpuAcc" and "libabsent.so" in node["refusals"][0]["reason"]
    with pytest.raises(slipstream.SlipstreamError, match=r"No listed backend is available.*libabsent.so"):
        slipstream.load(backends="Nnapi", nnapi_library="libabsent.so")


@pytest.mark.parametrize("function", ["Model_finish", "Event_free", "Device_getName", "Compilation_createForDevices"])
def test_a_missing_function(mock, rng, function):
    model = one_operator("ABS", matrix)
    backends, reasons = mock(without=[function]).run(model, [random_inputs(model, rng)])
    assert backends == ["CpuAcc"] and f"lacks ANeuralNetworks{function}" in reasons


@pytest.mark.parametrize("level", [1, 2, 3, 4, "first version"])
def test_operators_wait_for_their_feature_level(mock, rng, level):
    model = ModelBuilder()
    g = model.main
    x, signed = matrix(g), g.input([2, 4], "int8", Quant(0.1))
    g.output(g.op("ADD", [x, x]), g.op("SUB", [x, x]), g.op("ABS", [x]), g.op("ADD", [signed, signed]))
    if level == "first version":
        library, level = mock(without=LATER_THAN_LEVEL_1), 1
    else:
        library = mock()
        library["level"] = 26 + level
    backends, reasons = library.run(model, [random_inputs(model, rng)])
    assert backends == ["Nnapi"] * level + ["CpuAcc"] * (4 - level)
    assert ("needs feature level" in reasons) == (level < 4)


def test_the_device_is_asked_and_can_be_chosen(mock, rng):
    library, model = mock(), one_operator("ABS", matrix)
    calls = [random_inputs(model, rng)]
    assert library.run(model, calls, **{"nnapi-device": "slipstream-cpu"})[0] == ["Nnapi"]
    assert "no device 'npu', only slipstream-cpu" in library.run(model, calls, **{"nnapi-device": "npu"})[1]
    library["supports_nothing"] = 1
    assert library.run(model, calls) == (["CpuAcc"], "the device does not support it")


def test_a_folder_of_libraries_gives_back_ends(mock, rng, tmp_path):
    library, model = mock("libacme_npu.so"), one_operator("ABS", matrix)
    (tmp_path / "libbroken.so").write_text("not a library")
    options = {"backends": "broken,acme_npu,CpuAcc", "dynamic-backends-path": str(tmp_path), "nnapi-library": ""}
    backends, reasons = library.run(model, [random_inputs(model, rng)], **options)
    assert backends == ["acme_npu"] and "cannot be loaded" in reasons and library["compilations"] == 1


def test_it_compiles_once_for_each_shape(mock, rng):
    library = mock()
    backends, _ = library.run(two_layers(rng)[0], [[floats(rng, rows, 8)] for rows in (2, 3, 2, 3, 3)])
    assert set(backends) == {"Nnapi"} and library["compilations"] == 2


def test_extensions_are_used_only_where_the_library_has_them(mock, rng):
    model = ModelBuilder()
    g = model.main
    rows = g.op("UNPACK", [g.op("SQUARED_DIFFERENCE", [matrix(g), matrix(g)])], [g.tensor(), g.tensor()], num=2)
    g.output(g.op("PACK", rows[::-1], values_count=2, axis=1))
    calls = [random_inputs(model, rng)]
    extended, plain = mock(), mock("libplain.so", without=["Model_addOperationEx"])
    assert extended.run(model, calls)[0] == plain.run(model, calls)[0] == ["Nnapi"] * 3
    assert extended.operations() == [SQUARED_DIFFERENCE_EX, UNPACK_EX, PACK_EX]
    assert plain.operations()[:2] == [SUB, MUL] and max(plain.operations()) < 50000

    constants = [lambda g, value=value: g.constant(value) for value in (3, 1.0, 0.0)]
    model = one_operator("ONE_HOT", lambda g: g.input([2], "int32"), *constants, results=lambda g: g.tensor(), axis=-1)
    assert extended.run(model, [[np.int32([2, 0])]])[0] == ["Nnapi"]
    assert plain.run(model, [[np.int32([2, 0])]])[0] != ["Nnapi"]


# The four defects of ONE's delegate.


def test_bools_are_not_inverted(mock):
    pattern = np.bool_([1, 0, 1, 0])
    model = one_operator("LOGICAL_AND", lambda g: g.input([4], "bool"), lambda g: g.constant(pattern))
    assert mock().run(model, [[np.bool_([1, 1, 0, 0])]])[0] == ["Nnapi"]


def test_long_constants_stay_alive(mock, rng):
    """Both the model's own and those that lowering makes: a bias of zeros and dequantised weights."""
    model = ModelBuilder()
    g = model.main
    mask = g.op("LOGICAL_OR", [g.input([1, 300], "bool"), g.constant(rng.random([1, 300]) < 0.5)])
    weights = g.constant(rng.integers(-127, 127, [300, 4]).astype(np.int8), Quant(1e-7))
    y = g.op("FULLY_CONNECTED", [g.input([1, 4]), weights, None], g.tensor())
    g.output(mask, y)
    library = mock()
    assert library.run(model, [random_inputs(model, rng) for _ in range(2)])[0] == ["Nnapi"] * 2
    assert library["stale_constants"] == 0


def test_outputs_of_extensions_are_operands_not_tensors_of_the_file(mock, rng):
    model = ModelBuilder()
    g = model.main
    for _ in range(40):  # So that no number in the file is also an operand's.
        g.tensor([1])
    g.output(g.op("NEG", [g.op("SQUARED_DIFFERENCE", [matrix(g), matrix(g)])]))
    library = mock()
    assert library.run(model, [random_inputs(model, rng)])[0] == ["Nnapi"] * 2
    assert SQUARED_DIFFERENCE_EX in library.operations()


def test_axes_and_k_are_scalars(mock, rng):
    """Our library refuses a tensor in these places (test_library.py)."""
    model = ModelBuilder()
    g = model.main
    x = matrix(g)
    g.output(g.op("ARG_MAX", [x, g.constant([1])], g.tensor(None, "int32"), output_type="INT32"))
    g.output(*g.op("SPLIT", [g.constant(1), x], [g.tensor(), g.tensor()], num_splits=2))
    g.output(*g.op("TOPK_V2", [x, g.constant(2)], [g.tensor(), g.tensor(None, "int32")]))
    library = mock()
    assert library.run(model, [random_inputs(model, rng)])[0] == ["Nnapi"] * 3
    assert library.operations() == [ARGMAX, SPLIT, TOPK_V2]
