"""Resizing, shape arithmetic, and shapes that depend on data."""

import itertools

import numpy as np
import pytest

import slipstream
from slipstream.hosts import litert
from slipstream.report import all_steps
from support import ModelBuilder, old_host, run_slipstream
from support.execute import invoke
from support.graphs import agree, dense, floats, load, on_host, partitions, through_host, two_layers


def int32(*values):
    return np.array(values, np.int32)


def test_a_repeated_shape_is_neither_planned_nor_packed_again(target, rng):
    model, _ = two_layers(rng)
    once = agree(model, [[floats(rng, rows, 8)] for rows in (2, 5)], target).report
    often = agree(model, [[floats(rng, rows, 8)] for rows in (2, 5, 2, 5, 2)], target).report
    assert partitions(often)[0]["plans_built"] == 2
    assert often["weights_packed"] == once["weights_packed"]


def test_plans_that_were_forgotten_are_made_again(rng):
    model = ModelBuilder()
    g = model.main
    x = g.input([1])
    for _ in range(1100):
        x = g.op("NEG", [x])
    g.output(x)
    interpreter, delegate = load(model, slipstream.load(backends="CpuRef"))
    for length in [*range(1, 12), 1]:
        values = floats(rng, length)
        np.testing.assert_array_equal(invoke(interpreter, [values], allocate=False)[0], values)
    assert partitions(delegate.report())[0]["plans_built"] == 12


@pytest.mark.parametrize("order", [*itertools.permutations(["resize", "allocate", "delegate"])], ids="-".join)
@pytest.mark.parametrize("resolver", ["AUTO", "BUILTIN_WITHOUT_DEFAULT_DELEGATES"])
@pytest.mark.parametrize("split", [False, True])
def test_any_order_of_resize_allocate_and_delegate(order, resolver, split, rng):
    model = ModelBuilder()
    g = model.main
    x = g.input([2, 3])
    rows = g.op("SHAPE", [x], g.tensor([2], "int32"), out_type="int32")
    total = g.op("ADD", [x, g.op("FILL", [rows, g.constant(2.0)], g.tensor([2, 3]))], g.tensor([2, 3]))
    for _ in range(4):
        total = g.op("NEG", [total], g.tensor([2, 3]))
    one = g.op("NEG", [g.constant([-1.0])], g.tensor([1]))  # Folded in the first partition, and read in the last.
    total = g.op("MUL", [through_host(g, total, 1) if split else total, one], g.tensor([2, 3]))
    g.output(g.op("ABS", [total], g.tensor([2, 3])), rows)
    delegate = slipstream.load()
    resolver = litert().OpResolverType[resolver]
    interpreter = litert().Interpreter(model_content=model.build(), experimental_op_resolver_type=resolver)
    actions = {
        "resize": lambda: interpreter.resize_tensor_input(x.index, [4, 5]),
        "allocate": interpreter.allocate_tensors,
        "delegate": lambda: interpreter._interpreter.ModifyGraphWithDelegate(delegate._get_native_delegate_pointer()),
    }
    for action in order:
        actions[action]()
    for shape in [(4, 5), (1, 2)]:
        values = floats(rng, *shape)
        total, extents = invoke(interpreter, [values], allocate=True)
        np.testing.assert_array_equal(total, np.abs(values + 2).reshape((-1, 1) if split else shape))
        np.testing.assert_array_equal(extents, shape)
    assert partitions(delegate.report())
    assert on_host(delegate.report()) == ["RESHAPE"] * 2 * split


def pairs_model():
    model = ModelBuilder()
    g = model.main
    g.output(g.op("RESHAPE", [g.input([1], shape_signature=[-1]), g.constant([-1, 2])], g.tensor([1, 2], name="pairs")))
    return model


def test_placeholder_shapes_are_tolerated_until_the_real_ones_come(rng):
    interpreter, delegate = load(pairs_model())
    with pytest.raises(RuntimeError, match=r"node 0 \(RESHAPE 'pairs'\)"):
        interpreter.invoke()
    values = floats(rng, 6)
    np.testing.assert_array_equal(invoke(interpreter, [values], allocate=False)[0], values.reshape(3, 2))
    assert not on_host(delegate.report())


def test_a_shape_that_cannot_work_fails_and_the_next_one_runs(rng):
    interpreter, _ = load(pairs_model())
    interpreter.resize_tensor_input(0, [5])
    with pytest.raises(RuntimeError, match=r"node 0 \(RESHAPE 'pairs'\)"):
        interpreter.allocate_tensors()
    assert invoke(interpreter, [floats(rng, 4)], allocate=False)[0].shape == (2, 2)


def flatten_by_shape(g, x):
    shape = g.op("SHAPE", [x], g.tensor([3], "int32"), out_type="int32")
    leading = g.op("REDUCE_PROD", [g.op("GATHER", [shape, g.constant([0, 1])]), g.constant([0])])
    return g.op("RESHAPE", [x, g.op("PACK", [leading, g.constant(8)], values_count=2)], g.tensor([2, 8]))


def test_shape_arithmetic_leaves_no_step(target, rng):
    model = ModelBuilder()
    g = model.main
    g.output(dense(g, flatten_by_shape(g, g.input([1, 2, 8])), floats(rng, 4, 8)))
    report = agree(model, [[floats(rng, 1, 2, 8)], [floats(rng, 3, 5, 8)]], target).report
    assert [node["folded"] for node in report["subgraphs"][0]["nodes"]] == [True] * 4 + [False] * 2
    assert {node for step in all_steps(report) for node in step["nodes"]} <= {4, 5}


def test_shape_arithmetic_works_across_partitions(rng):
    model = ModelBuilder()
    g = model.main
    g.output(g.op("NEG", [flatten_by_shape(g, g.input([1, 2, 8]))]))
    # This makes the host give each node a partition of its own.
    interpreter, delegate = load(
        model, slipstream.load(backends="CpuAcc,CpuRef"), experimental_preserve_all_tensors=True
    )
    for shape in [(1, 2, 8), (3, 2, 8)]:
        values = floats(rng, *shape)
        np.testing.assert_array_equal(invoke(interpreter, [values], allocate=False)[0], -values.reshape(-1, 8))
    assert not on_host(delegate.report())


def test_shape_operands_that_arrive_at_run_time(target, rng):
    model = ModelBuilder()
    g = model.main
    x, paddings, axes = g.input([2, 3]), g.input([2, 2], "int32"), g.input([1], "int32")
    padded = g.op("TANH", [g.op("PAD", [x, paddings])])
    g.output(padded, g.op("SUM", [padded, axes]), g.op("NEG", [x]))
    first, second = int32([1, 0], [0, 2]), int32([0, 0], [4, 1])
    calls = [[floats(rng, 2, 3), p, int32(axis)] for p, axis in [(first, 0), (second, 0), (second, 1), (first, 0)]]
    agree(model, [*calls, [floats(rng, 4, 1), first, int32(1)]], target)


def test_results_whose_size_depends_on_data_feed_ours_and_the_hosts_nodes(target, rng):
    model = ModelBuilder()
    g = model.main
    x = g.input([6])
    positive = g.op("GREATER", [x, g.constant(0.0)], g.tensor(None, "bool"))
    chosen = g.op("GATHER_ND", [x, g.op("WHERE", [positive], g.tensor(None, "int64"))])
    count = g.op("SHAPE", [chosen], g.tensor(None, "int32"), out_type="int32")
    ones = g.op("FILL", [count, g.constant(1.0)], g.tensor())
    g.output(g.op("NEG", [through_host(g, g.op("ADD", [chosen, ones]), 1)]), count)
    signs = [[1, -1, 1, 1, -1, -1], [1] * 6, [-1] * 5 + [1], [1, -1, 1, 1, -1, -1]]
    calls = [[np.abs(floats(rng, 6)) * np.float32(sign)] for sign in signs]
    result = agree(model, calls, target, on_host=["RESHAPE"])
    assert [int(count[0]) for _, count in result.calls] == [3, 6, 1, 3]


def test_a_result_may_be_empty_and_then_not(ref_target, rng):
    model = ModelBuilder()
    g = model.main
    x, size = g.input([5]), g.input([1], "int32")
    head = g.op("EXP", [g.op("SLICE", [x, g.constant([0]), size])])
    g.output(g.op("CONCATENATION", [head, x]))
    agree(model, [[floats(rng, 5), int32(size)] for size in (0, 3, 0, 5)], ref_target)


@pytest.mark.parametrize("operator", ["SLICE", "STRIDED_SLICE"])
def test_reading_at_a_moving_place_keeps_shapes_static_and_the_rest_planned_once(operator, rng):
    model = ModelBuilder()
    g = model.main
    table, weights = floats(rng, 40, 8), floats(rng, 4, 8)
    x, begin = g.input([40, 8]), g.input([2], "int32")
    if operator == "SLICE":
        row = g.op("SLICE", [x, begin, g.constant([1, 8])], g.tensor([7, 7]))
    else:
        end, masks = g.op("ADD", [begin, g.constant([1, 1])]), {"begin_mask": 2, "end_mask": 2, "shrink_axis_mask": 1}
        row = g.op("STRIDED_SLICE", [x, begin, end, g.constant([1, 1])], g.tensor([7, 7]), **masks)
    g.output(dense(g, row, weights))
    interpreter, delegate = load(model)
    assert interpreter.get_output_details()[0]["shape"].tolist() == [1, 4]
    for place in [*range(40)] * 2:
        [result] = invoke(interpreter, [table, int32(place, 0)], allocate=False)
        np.testing.assert_allclose(result[0], weights @ table[place], atol=1e-5)
    assert partitions(delegate.report())[0]["plans_built"] == 1 + 40 + 1


def test_a_bad_shape_operand_names_its_node_and_the_next_run_works(rng):
    model = ModelBuilder()
    g = model.main
    g.output(g.op("RESHAPE", [g.op("NEG", [g.input([6])]), g.input([2], "int32")], g.tensor(name="grid")))
    interpreter, _ = load(model)
    with pytest.raises(RuntimeError, match=r"node 1 \(RESHAPE 'grid'\)"):
        invoke(interpreter, [floats(rng, 6), int32(4, 2)], allocate=False)
    assert invoke(interpreter, [floats(rng, 6), int32(3, 2)], allocate=False)[0].shape == (3, 2)


def test_the_empty_shape_of_a_scalar_is_a_constant(ref_target, rng):
    model = ModelBuilder()
    g = model.main
    g.output(g.op("RESHAPE", [g.input([1, 1]), g.constant(np.zeros(0, np.int32))], g.tensor([])))
    values = floats(rng, 1, 1)
    result = run_slipstream(model, [[values]], ref_target)
    assert result.outputs[0].shape == ()
    assert result.outputs[0] == values[0, 0]
    assert partitions(result.report)[0]["plans_built"] == 1


@pytest.mark.parametrize("from_data", [False, True])
def test_resizing_in_the_old_host_with_xnnpack_after_us(from_data, rng):
    """There, a graph without dynamic tensors is delegated anew at each resize, and must not gain one."""
    model = ModelBuilder()
    g = model.main
    x, shape = g.input([2, 2]), g.input([2], "int32")
    rows = through_host(g, g.op("NEG", [x], g.tensor([2, 2])), 2)
    g.output(g.op("RESHAPE", [rows, shape if from_data else g.constant([-1, 1])], g.tensor([4, 1])), shape)
    calls = [[floats(rng, count, 2), int32(-1, 1)] for count in (2, 5, 3)]
    result = old_host.execute(model.build(), calls, resolver="AUTO", options={}, library=slipstream.library_path())
    for (values, _), (column, _) in zip(calls, result.calls, strict=True):
        np.testing.assert_array_equal(column, -values.reshape(-1, 1))
    assert on_host(result.report) == ["RESHAPE"] * 2


def test_later_nodes_hear_of_a_shape_that_a_failed_run_gave_to_a_result():
    model = ModelBuilder()
    g = model.main
    x, size, index = g.input([64]), g.input([1], "int32"), g.input([1], "int32")
    head = g.op("SLICE", [x, g.constant([0]), size])
    again = g.op("SLICE", [x, g.constant([0]), g.op("GATHER", [g.op("SHAPE", [head], g.tensor([1], "int32")), index])])
    g.output(g.op("NEG", [through_host(g, head, 1)]), again)
    interpreter, delegate = load(model)
    values = np.arange(64, dtype=np.float32)

    def run(size, index):
        return invoke(interpreter, [values, np.int32([size]), np.int32([index])], allocate=False)[0][:, 0]

    for before, after in [(2, 60), (60, 3)]:
        np.testing.assert_array_equal(run(before, 0), -values[:before])
        with pytest.raises(RuntimeError, match="GATHER"):
            run(after, 5)
        np.testing.assert_array_equal(run(after, 0), -values[:after])
    assert on_host(delegate.report()) == ["RESHAPE"] * 2


def test_a_large_batch_runs_in_turns(rng):
    """The wide image has 64 MiB, which makes two turns or more on any machine."""
    model, filters = ModelBuilder(), floats(rng, 16, 1, 1, 1)
    g = model.main
    x, gains = g.input([64, 128, 128, 1]), g.input([64, 1])
    wide = g.op("CONV_2D", [x, g.constant(filters), g.constant(np.zeros(16, np.float32))], g.tensor([64, 128, 128, 16]))
    g.output(g.op("MUL", [g.op("REDUCE_MAX", [wide, g.constant([1, 2])], g.tensor([64, 16])), gains]))
    g.output(g.op("REDUCE_MIN", [wide, g.constant([3])], g.tensor([64, 128, 128])))
    g.output(g.op("SHAPE", [wide], g.tensor([4], "int32")))
    interpreter, delegate = load(model, slipstream.load(profile=True))
    image, factors = floats(rng, 64, 128, 128, 1), floats(rng, 64, 1)
    greatest, least, shape = invoke(interpreter, [image, factors], allocate=False)

    expected = image * filters.ravel()
    np.testing.assert_array_equal(greatest, expected.max(axis=(1, 2)) * factors)
    np.testing.assert_array_equal(least, expected.min(axis=3))
    assert shape.tolist() == [64, 128, 128, 16]
    report = delegate.report()
    assert on_host(report) == []
    assert partitions(report)[0]["arena_bytes"] < 0.6 * expected.nbytes
    assert {step["calls"] for step in all_steps(report)} == {1}
    assert sum(step["macs"] for step in all_steps(report)) == expected.size
