"""Outputs, constants and tensors at the edges of partitions; one delegate for many interpreters."""

import gc

import numpy as np
import pytest

import slipstream
from support import ModelBuilder, Quant, run_slipstream
from support.execute import invoke
from support.graphs import agree, dense, floats, load, on_host, partitions, through_host, two_layers


def test_an_output_may_be_read_again_listed_twice_or_be_an_input(target, rng):
    model = ModelBuilder()
    g = model.main
    x = g.input([2, 8])
    hidden = dense(g, x, floats(rng, 8, 8))
    active = g.op("RELU", [hidden])
    flat = g.op("RESHAPE", [active, g.constant([16])])
    g.output(hidden, active, hidden, flat, x, g.op("CONCATENATION", [hidden, active, x]))
    agree(model, [[floats(rng, 2, 8)], [floats(rng, 2, 8)]], target)


@pytest.mark.parametrize("split", [False, True])
def test_outputs_that_are_constant_are_written_at_every_run(split, target, rng):
    model = ModelBuilder()
    g = model.main
    x = g.input([2, 4])
    weights = g.half_constant(floats(rng, 4))
    g.output(
        weights, g.op("NEG", [weights]), g.op("ADD", [through_host(g, g.op("NEG", [x]), 4) if split else x, weights])
    )
    expected = agree(model, [[floats(rng, 2, 4)]], target, on_host=["RESHAPE"]).outputs
    again = run_slipstream(model, [[floats(rng, 2, 4)]] * 3, target, {"backends": f"{target.backend},CpuRef"})
    np.testing.assert_array_equal(again.outputs[:2], expected[:2])


def test_folded_weights_reach_later_partitions_and_the_hosts_nodes(target, rng):
    model = ModelBuilder()
    g = model.main
    weights = g.op("TRANSPOSE", [g.half_constant(floats(rng, 8, 8)), g.constant([1, 0])])
    x = through_host(g, g.op("TANH", [g.input([2, 8])]), 8)
    g.output(g.op("FULLY_CONNECTED", [x, weights, None]), through_host(g, g.half_constant(floats(rng, 4)), 2))
    report = agree(model, [[floats(rng, 2, 8)], [floats(rng, 3, 8)]], target, on_host=["RESHAPE"]).report
    assert len(partitions(report)) == 2
    assert all(node["folded"] for node in report["subgraphs"][0]["nodes"] if node["operator"] == "TRANSPOSE")


@pytest.mark.parametrize("split", [False, True])
def test_large_folded_steps_outlast_their_folded_readers_only_if_they_are_needed(split, target, rng):
    model, side = ModelBuilder(), 160
    g = model.main
    x = g.input([side, side])
    row = g.op("BROADCAST_TO", [g.constant(floats(rng, side)), g.constant([side, side])], version=2)
    turned = g.op("TRANSPOSE", [g.half_constant(floats(rng, side, side)), g.constant([1, 0])])
    shown = g.op("MUL", [turned, row])
    squared = g.op("MUL", [shown, shown])
    if split:  # The rest is then folded in a later partition.
        x = through_host(g, g.op("NEG", [x]), side)
    read_later = g.op("SUB", [squared, row])
    last = g.op("ADD", [read_later, g.constant(floats(rng, side, 1))])
    g.output(shown, g.op("MAXIMUM", [g.op("ADD", [x, last]), read_later]))
    report = agree(model, [[floats(rng, side, side)]] * 2, target, on_host=["RESHAPE"]).report
    assert sum(node["folded"] for node in report["subgraphs"][0]["nodes"]) >= 7


def test_a_large_folded_step_can_be_kept(rng):
    model, values = ModelBuilder(), floats(rng, 160, 160)
    g = model.main
    turned = g.op("TRANSPOSE", [g.constant(values), g.constant([1, 0])], g.tensor([160, 160], name="turned"))
    g.output(g.op("ADD", [g.input([160, 160]), g.op("NEG", [turned], g.tensor([160, 160]))]))
    interpreter = slipstream.Interpreter(model_content=model.build(), keep_tensors=["turned"])
    interpreter.allocate_tensors()
    interpreter.invoke()
    assert on_host(interpreter.report()) == []
    np.testing.assert_array_equal(interpreter.get_tensor(interpreter.tensor_index("turned")), values.T)


@pytest.mark.parametrize("block", [(), (1, 4), (2, 2)])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_sparse_weights_behind_densify(block, dtype, ref_target, rng):
    values = (rng.integers(-9, 9, (6, 8)) * (rng.random((6, 2)) < 0.6).repeat(4, axis=1)).astype(dtype)
    quant = Quant(0.5) if dtype == "int8" else None
    model = ModelBuilder()
    g = model.main
    weights = g.op("DENSIFY", [g.constant(values, quant, sparse_block=block)], g.tensor([6, 8], dtype, quant))
    if dtype != "float32":
        weights = g.op("DEQUANTIZE", [weights], g.tensor([6, 8]), version=3)
    g.output(g.op("ADD", [g.input([6, 8]), weights]))
    x = floats(rng, 6, 8)
    agree(model, [[x]], ref_target, expected=[[x + values.astype(np.float32) * np.float32(0.5 if quant else 1)]])


def test_equal_bytes_with_different_scales_stay_different(target, rng):
    model = ModelBuilder()
    g = model.main
    x, stored = g.input([2, 8]), rng.integers(-100, 100, (4, 8), dtype=np.int8)
    for scale in (0.01, 0.03):
        weights = g.op("DEQUANTIZE", [g.constant(stored, Quant(scale))], g.tensor([4, 8]), version=2)
        g.output(g.op("FULLY_CONNECTED", [x, weights, None]))
    agree(model, [[floats(rng, 2, 8)]], target)


def test_a_result_that_nobody_reads_is_not_computed(rng):
    model = ModelBuilder()
    g = model.main
    x = g.input([4])
    g.op("EXP", [x])
    g.output(g.op("NEG", [x]))
    _, delegate = load(model)
    assert [step["nodes"] for step in partitions(delegate.report())[0]["steps"]] == [[1]]


def test_the_arena_is_reused_along_a_chain():
    model = ModelBuilder()
    g = model.main
    x = g.input([1024])
    for _ in range(20):
        x = g.op("NEG", [x])
    g.output(x)
    _, delegate = load(model, slipstream.load(backends="CpuRef"))
    assert partitions(delegate.report())[0]["arena_bytes"] == 2 * 4096


def test_an_error_in_the_data_names_its_node_and_the_next_run_works(rng):
    model = ModelBuilder()
    g = model.main
    g.output(g.op("GATHER", [g.input([3]), g.input([1], "int32")], g.tensor([1], name="picked\n%s")))
    interpreter, _ = load(model)
    values = floats(rng, 3)
    with pytest.raises(RuntimeError, match=r"node 0 \(GATHER 'picked\\x0a%s'\)"):
        invoke(interpreter, [values, np.int32([3])], allocate=False)
    assert invoke(interpreter, [values, np.int32([2])], allocate=False)[0] == values[2]


def test_one_delegate_serves_successive_models_at_the_same_address(rng):
    delegate, x = slipstream.load(), floats(rng, 2, 8)
    for _ in range(8):
        model, function = two_layers(rng)
        interpreter, _ = load(model, delegate)
        np.testing.assert_allclose(invoke(interpreter, [x], allocate=False)[0], function(x), atol=1e-5)
        assert partitions(delegate.report())[0]["plans_built"] == 1
        del interpreter, model


def test_the_report_follows_the_newest_live_interpreter(rng):
    delegate = slipstream.load()
    assert delegate.report()["subgraphs"] == []
    older, _ = load(two_layers(rng)[0], delegate, num_threads=1)
    newer, _ = load(two_layers(rng)[0], delegate, num_threads=3)
    assert delegate.report()["threads"] == 3
    del newer
    gc.collect()
    assert delegate.report()["threads"] == 1
    del older
    gc.collect()
    assert delegate.report()["subgraphs"] == []


def test_a_model_of_which_nothing_is_taken_still_runs_and_is_reported(ref_target, rng):
    model = ModelBuilder()
    g = model.main
    g.output(through_host(g, g.input([2, 2]), 4))
    report = agree(model, [[floats(rng, 2, 2)]], ref_target, on_host=["RESHAPE"]).report
    assert partitions(report) == []
    assert "more than 8 axes" in report["subgraphs"][0]["nodes"][0]["refusals"][0]["reason"]


def test_names_of_any_bytes_survive_the_report():
    model = ModelBuilder()
    g = model.main
    g.output(g.op("NEG", [g.input([1])], g.tensor([1], name='"\\\n\u00e9\U0001f600'.encode() + b"\xff")))
    _, delegate = load(model)
    assert delegate.report()["subgraphs"][0]["nodes"][0]["name"] == '"\\\n\u00e9\U0001f600\ufffd'


def damage_scale(tensor, model):
    tensor.table.quantization.scale[0] = np.nan


def damage_zero_point(tensor, model):
    tensor.table.quantization.zeroPoint[:] = 300


def damage_sparse_index(tensor, model):
    tensor.table.sparsity.dimMetadata[1].arrayIndices.values = [0, 1, 2, 99] * 4


def damage_sparse_segment(tensor, model):
    tensor.table.sparsity.dimMetadata[1].arraySegments.values = [0, 4, 8, 12, 100]


def damage_sparse_values(tensor, model):
    buffer = model.table.buffers[tensor.table.buffer]
    buffer.data = buffer.data[:8]


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (damage_scale, "the scale nan"),
        (damage_zero_point, "zero point 300"),
        (damage_sparse_index, "an index out of range"),
        (damage_sparse_segment, "a segment out of range"),
        (damage_sparse_values, "too few values"),
    ],
)
def test_a_damaged_constant_is_refused_with_the_cause(damage, reason):
    model = ModelBuilder()
    g = model.main
    stored = g.constant(np.ones((4, 4), np.int8), Quant(0.5), name="weights", sparse_block=())
    g.output(g.op("DENSIFY", [stored]))
    damage(stored, model)
    with pytest.raises((RuntimeError, ValueError), match=f"'weights' cannot be used: .*{reason}"):
        load(model, slipstream.load(disable_tflite_runtime_fallback=True))


def test_blocks_with_zero_points_are_refused():
    model = ModelBuilder()
    g = model.main
    x = g.input([1, 32])
    weights = g.constant(np.ones((2, 32)), Quant([[1.0], [2.0]], block_size=32), dtype="int4")
    weights.table.quantization.details.zeroPoints = g.constant([[0], [3]]).index
    g.output(g.op("FULLY_CONNECTED", [x, weights, None]))
    with pytest.raises(RuntimeError, match="blocks with zero points"):
        load(model, slipstream.load(disable_tflite_runtime_fallback=True))


def test_a_block_with_an_infinite_scale_is_refused():
    model = ModelBuilder()
    g = model.main
    x = g.input([1, 32])
    weights = g.constant(np.ones((2, 32)), Quant([[1.0], [np.inf]], block_size=32), dtype="int4")
    g.output(g.op("FULLY_CONNECTED", [x, weights, None]))
    with pytest.raises(RuntimeError, match="it has the scale inf"):
        load(model, slipstream.load(disable_tflite_runtime_fallback=True))
