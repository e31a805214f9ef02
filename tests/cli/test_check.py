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


def test_a_fused_block_may_be_off_by_what_it_magnifies(command, save):
    """One step of the convolution is four of the sum, which rounds once more."""
    content = networks.residual_int8()
    graph = Graph(read_model(content), 0)
    (x, *_), (y,), (total,) = graph.inputs(0), graph.outputs(0), graph.outputs(1)
    values = dict.fromkeys((x, y, total), np.zeros((1, 12, 12, 16), np.int8))

    def add(node, operands):
        assert node == 1
        return {total: (4 * operands[y] + 0.4 * operands[x]).round().astype(np.int8)}

    assert tolerance.propagated_rounding(graph, [0, 1], values, add) == {y: 1, total: 5}
    blocks = command("check", save(content), "--json").json["blocks"]
    assert [block["allowed"] for block in blocks if len(block["nodes"]) == 1] == [1, 1]


def test_signatures_shapes_and_inputs(command, save):
    model = save(networks.sequence())
    np.savez("inputs.npz", ids=[[3, 2, 1]], gain=[2.0])
    assert "2 operators" in command("check", model, "inputs.npz", "--signature", "encode").out
    assert "1 operator," in command("check", model, "--signature", "negate", "--shape", "7").out


def test_save_never_overwrites_the_model(error, vision):
    assert "would overwrite" in error("check", vision, "--save", vision)
