import numpy as np
import pytest

import slipstream
from slipstream.modelfile import ModelBuilder
from slipstream.modelfile.cutting import Graph, read_model
from slipstream.tools import tolerance
from support import networks


@pytest.fixture
def plant_fault(compiled, monkeypatch):
    def plant(fewest_nodes):
        monkeypatch.setenv("FAULT_LIBRARY", slipstream.library_path())
        monkeypatch.setenv("FAULT_FEWEST_NODES", str(fewest_nodes))
        monkeypatch.setenv("SLIPSTREAM_LIBRARY", str(compiled("faulty_delegate.cc", "libfaulty.so", "-ldl")))

    return plant


def test_a_sound_model_agrees(command, vision):
    result = command("check", vision, "--json").json
    assert result["agrees"] and result["delegated_nodes"] == 6
    assert {block["verdict"] for block in result["blocks"]} == {"agrees"}
    assert [block["nodes"] for block in result["blocks"] if len(block["nodes"]) == 1] == [[n] for n in range(6)]
    assert all(block["allowed"] < 1e-3 for block in result["blocks"])
    assert "Same answers: 6 operators" in command("check", vision, "--all").out


def test_a_planted_fault_is_named_and_saved(command, vision, plant_fault, monkeypatch, tmp_path):
    sound_library = slipstream.library_path()
    plant_fault(fewest_nodes=1)
    assert "First difference: node 1, MUL (scaled)" in command("check", vision, "--save", "bug", status=1).out
    blocks = command("check", vision, "--json", status=1).json["blocks"]
    assert all((block["verdict"] == "differs") == (1 in block["nodes"]) for block in blocks)

    assert (tmp_path / "bug.tflite").stat().st_size < 1000
    assert "First difference: node 0, MUL (scaled)" in command("check", "bug.tflite", "bug.npz", status=1).out
    monkeypatch.setenv("SLIPSTREAM_LIBRARY", sound_library)
    command("check", "bug.tflite", "bug.npz")


def test_a_fault_in_a_fusion_is_named(command, save, plant_fault):
    model = ModelBuilder()
    g = model.main
    x, y = g.input([64]), g.input([64])
    g.output(g.op("ADD", [g.op("MUL", [x, y], g.tensor([64]), activation="RELU"), y], g.tensor([64], name="sum")))
    plant_fault(fewest_nodes=2)
    assert "the fusion of nodes 0-1, MUL + ADD (sum)" in command("check", save(model.build()), status=1).out


def test_a_fault_of_the_whole_model_alone_is_found(command, vision, plant_fault):
    plant_fault(fewest_nodes=6)
    assert "The whole model differs" in command("check", vision, status=1).out


def test_a_fused_8_bit_block_is_held_to_one_step(command, save):
    """One step of the convolution is four of the sum, so the reference's own rounding would hide a fault."""
    result = command("check", save(networks.residual_int8()), "--json").json
    assert [(block["nodes"], block["allowed"]) for block in result["blocks"]] == [([0], 1), ([1], 1), ([0, 1], 1)]
    assert result["blocks"][2]["against"] == "its operators run one by one"


def test_a_float_bound_follows_from_the_operands():
    """x - y is tiny, yet may be off by the rounding of its large operands."""
    model = ModelBuilder()
    g = model.main
    g.output(g.op("SUB", [g.input([64]), g.input([64])], g.tensor([64])))
    values = {0: np.full(64, 1024, np.float32), 1: np.full(64, 1024, np.float32), 2: np.zeros(64, np.float32)}
    bounds = tolerance.propagated_rounding(
        Graph(read_model(model.build()), 0), [0], values, lambda _, v: {2: v[0] - v[1]}
    )
    assert bounds == {2: pytest.approx(2 * 1024 * tolerance.OPERAND_ROUNDING, rel=1e-4)}


def test_signatures_shapes_and_inputs(command, save):
    model = save(networks.sequence())
    np.savez("inputs.npz", ids=[[3, 2, 1]], gain=[2.0])
    assert "2 operators" in command("check", model, "inputs.npz", "--signature", "encode").out
    assert "1 operator," in command("check", model, "--signature", "negate", "--shape", "7").out


def test_save_never_overwrites_the_model(error, vision):
    assert "would overwrite" in error("check", vision, "--save", vision)


def test_a_model_that_only_xnnpack_runs_is_compared_as_a_whole(command, tmp_path, plant_fault):
    twin = networks.Twin("float16")
    g = twin.g
    y = g.op("FULLY_CONNECTED", [twin.input(4, 16), twin.weights(16, 16), twin.weights(16)])
    g.output(g.op("MUL", [y, twin.weights(16)], activation="RELU"))
    (tmp_path / "half.tflite").write_bytes(twin.model.build())
    assert "only XNNPACK runs this model" in command("check", "half.tflite").out
    plant_fault(fewest_nodes=1)
    assert "The whole model differs" in command("check", "half.tflite", status=1).out


def test_float16_results_may_skip_their_roundings(command, tmp_path):
    twin = networks.Twin("float16")
    g = twin.g
    y = g.op("SUB", [g.op("SOFTMAX", [twin.input(4, 16)], beta=1.0), twin.constant([1 / 16])])
    g.output(g.op("MUL", [y, twin.weights(16)]))
    (tmp_path / "half.tflite").write_bytes(twin.model.build())
    assert command("check", "half.tflite", "--json").json["agrees"]


def test_an_int2_convolution_is_not_given_to_the_host(error, tmp_path):
    (tmp_path / "two.tflite").write_bytes(networks.two_bit_layer("CONV_2D", 8, "int2", "float32").build())
    assert "LiteRT misreads the int2 weights of node 0, CONV_2D" in error("check", "two.tflite")
