"""Variable tensors, resource variables, signatures and control flow."""

import numpy as np
import pytest

import slipstream
from support import RESET, Call, ModelBuilder, Quant, Target, old_host, run_reference, run_slipstream
from support.execute import invoke
from support.graphs import (
    agree,
    assign,
    dense,
    floats,
    initialise,
    load,
    on_host,
    partitions,
    read,
    through_host,
    variable,
)


def test_variable_tensors_carry_over_until_they_are_reset(target, rng):
    model = ModelBuilder()
    g = model.main
    weights = [g.constant(floats(rng, *shape) / 2) for shape in [(4, 3), (4, 4), (4,)]]
    state = g.tensor([2, 4], variable=True)
    g.output(g.op("RNN", [g.input([2, 3]), *weights, state], activation="TANH"))
    x = [floats(rng, 2, 3)]
    first, second, third = (outputs[0] for outputs in agree(model, [x, x, RESET, x], target).calls)
    np.testing.assert_array_equal(first, third)
    assert not np.allclose(first, second)


def accumulator(split=False):
    """Adds its input to a variable, and gives the old and the new total."""
    model = ModelBuilder()
    initialise(model, total=np.ones((1, 4), np.float32))
    g = model.main
    handle = variable(g, "total")
    old = read(g, handle, [1, 4])
    total = g.op("ADD", [old, g.input([1, 4])], g.tensor([1, 4]))
    assign(g, handle, through_host(g, total, 4) if split else total)
    g.output(old, read(g, handle, [1, 4]))
    return model


@pytest.mark.parametrize("split", [False, True])
def test_resource_variables_carry_over(split, target, rng):
    calls = [[floats(rng, 1, 4)] for _ in range(4)]
    result = agree(accumulator(split), [*calls[:2], RESET, *calls[2:]], target, on_host=["CALL_ONCE", "RESHAPE"])
    np.testing.assert_allclose(result.outputs[1], 1 + np.sum(calls, axis=(0, 1)), atol=1e-5)


def test_variables_can_trade_values(target, rng):
    model = ModelBuilder()
    initialise(model, a=floats(rng, 3), b=floats(rng, 3), c=floats(rng, 3))
    g = model.main
    a, b, c = (variable(g, name) for name in "abc")
    old_a, old_b, old_c = (read(g, handle, [3]) for handle in (a, b, c))
    assign(g, a, g.op("NEG", [old_c]))
    assign(g, a, old_b)
    assign(g, b, old_a)
    assign(g, c, g.input([3]))
    g.output(old_a, g.op("SUB", [read(g, a, [3]), old_c]))
    agree(model, [[floats(rng, 3)] for _ in range(4)], target, on_host=["CALL_ONCE"])


def test_a_variable_is_read_back_as_bytes_under_another_scale(target):
    model = ModelBuilder()
    g = model.main
    handle = variable(g, "bytes")
    assign(g, handle, g.input([4], "int8", Quant(0.5)))
    g.output(g.op("DEQUANTIZE", [read(g, handle, [4], "int8", Quant(0.25, 3))], g.tensor([4]), version=2))
    agree(model, [[np.int8([1, -7, 100, 3])]], target)


def test_a_variable_of_unstated_shape_may_grow(ref_target, rng):
    model = ModelBuilder()
    initialise(model, log=floats(rng, 1))
    g = model.main
    handle = variable(g, "log")
    longer = g.op("CONCATENATION", [read(g, handle, []), g.input([2])], g.tensor([]))
    assign(g, handle, longer)
    g.output(longer)
    calls = [[floats(rng, 2)] for _ in range(3)]
    result = run_slipstream(model, calls, ref_target)
    np.testing.assert_array_equal(result.outputs[0][1:], np.ravel(calls))
    assert on_host(result.report) == ["CALL_ONCE"]


def test_interpreters_do_not_share_variables(rng):
    delegate, x = slipstream.load(), [np.ones((1, 4), np.float32)]
    content = accumulator().build()
    first, second = load(content, delegate)[0], load(content, delegate)[0]
    assert [invoke(one, x, allocate=False)[1][0, 0] for one in (first, first, second, first)] == [2, 3, 2, 4]
    del first, second
    assert invoke(load(content, delegate)[0], x, allocate=False)[1][0, 0] == 2


def test_variables_survive_when_the_host_delegates_again(rng):
    """With XNNPACK after us, this host frees and rebuilds the partitions at each resize."""
    model = accumulator()
    g = model.main
    g.output(g.op("NEG", [g.input([1])]))
    calls = [[np.ones((1, 4), np.float32), floats(rng, length)] for length in (1, 2, 3)]
    result = old_host.execute(model.build(), calls, resolver="AUTO", options={}, library=slipstream.library_path())
    assert [outputs[1][0, 0] for outputs in result.calls] == [2, 3, 4]
    assert on_host(result.report) == ["CALL_ONCE"]


def test_reading_an_unassigned_variable_is_an_error():
    model = ModelBuilder()
    g = model.main
    g.output(read(g, variable(g, "forgotten"), [2]))
    with pytest.raises(RuntimeError, match="variable 'forgotten' is read before it is assigned"):
        load(model)[0].invoke()


def test_signatures_share_variables_and_packed_weights(target, rng):
    weights = floats(rng, 8, 8)

    def build(*names):
        model = ModelBuilder()
        for name in names:
            g = model.subgraph(name) if model.table.signatureDefs else model.main
            x, handle = g.input([2, 8], name="x"), variable(g, "last")
            y = g.op("FULLY_CONNECTED", [x, g.half_constant(weights), None], g.tensor([2, 8], name="y"))
            if name == "store":
                assign(g, handle, y)
                g.output(y)
            else:
                g.output(g.op("MINIMUM", [y, read(g, handle, [2, 8])], g.tensor([2, 8], name="z")))
            model.signature(name, g)
        return model

    calls = [Call(name, {"x": floats(rng, 2, 8)}) for name in ("store", "use", "use", "store", "use")]
    both = agree(build("store", "use"), calls, target).report
    assert both["weights_packed"] == agree(build("store"), calls[:1], target).report["weights_packed"]


def add_while(model, count, carried, body):
    """Runs `body(g, counter, *values) -> values` that many times, and gives the last values."""

    def inputs(g):
        return [g.input([], "int32"), *(g.input(value.shape, value.dtype) for value in carried)]

    test, turn, g = model.subgraph("test"), model.subgraph("turn"), model.main
    test.output(test.op("LESS", [inputs(test)[0], test.constant(count)], test.tensor([], "bool")))
    counter, *values = inputs(turn)
    turn.output(turn.op("ADD", [counter, turn.constant(1)], turn.tensor([], "int32")), *body(turn, counter, *values))
    results = [g.tensor([], "int32"), *(g.tensor(value.shape, value.dtype) for value in carried)]
    return g.op("WHILE", [g.constant(0), *carried], results, cond_subgraph_index=1, body_subgraph_index=2)[1:]


def test_a_loops_body_is_delegated(target, rng):
    model = ModelBuilder()
    g, weights = model.main, floats(rng, 8, 8) / 3
    start = g.op("NEG", [g.input([2, 8])], g.tensor([2, 8]))
    [end] = add_while(model, 5, [start], lambda turn, _, x: [turn.op("TANH", [dense(turn, x, weights)])])
    g.output(g.op("ABS", [end]))
    report = agree(model, [[floats(rng, rows, 8)] for rows in (2, 2, 3)], target, on_host=["WHILE"]).report
    assert [len(partitions(report, index)) for index in range(3)] == [2, 1, 1]


def test_a_loop_that_slices_by_its_counter_keeps_its_plans(target, rng):
    def body(g, counter, rows):
        size = g.op("CONCATENATION", [g.op("RESHAPE", [counter, g.constant([1])]), g.constant([-1])])
        head = g.op("SLICE", [rows, g.constant([0, 0]), size], g.tensor([1, 1], shape_signature=[-1, -1]))
        return [g.op("ADD", [rows, g.op("SUM", [g.op("TANH", [head]), g.constant([0])], g.tensor([1]))])]

    model = ModelBuilder()
    model.main.output(*add_while(model, 6, [model.main.input([6, 2])], body))
    once, thrice = (agree(model, [[floats(rng, 6, 2)]] * n, target, on_host=["WHILE"], atol=1e-4) for n in (1, 3))
    assert partitions(once.report, 2)[0]["plans_built"] == partitions(thrice.report, 2)[0]["plans_built"]


def set_item(g, items, index, item):
    """items[index] = item, as the converter spells it."""

    def leading(value, rest):
        return g.op("CONCATENATION", [g.op("RESHAPE", [value, g.constant([1])]), g.constant([rest])])

    def part(begin, size):
        return g.op("SLICE", [items, begin, size], g.tensor([1, 1], shape_signature=[-1, -1]))

    head = part(g.constant([0, 0]), leading(index, -1))
    tail = part(leading(g.op("ADD", [index, g.constant(1)]), 0), g.constant([-1, -1]))
    return g.op("CONCATENATION", [head, g.op("EXPAND_DIMS", [item, g.constant(0)]), tail], g.tensor(items.shape))


def test_a_loop_fills_a_list_with_one_plan(target, rng):
    def body(g, counter, items, item):
        return [set_item(g, items, counter, item), g.op("ADD", [item, item], g.tensor([2]))]

    model = ModelBuilder()
    model.main.output(*add_while(model, 5, [model.main.input([6, 2]), model.main.input([2])], body))
    report = agree(model, [[floats(rng, 6, 2), floats(rng, 2)]], target, on_host=["WHILE"]).report
    assert partitions(report, 2)[0]["plans_built"] == 1


def test_an_item_beyond_the_list_is_an_error(target, rng):
    model = ModelBuilder()
    g = model.main
    g.output(set_item(g, g.input([6, 2]), g.input([], "int32"), g.input([2])))
    with pytest.raises(RuntimeError, match="index 6 is out of range"):
        run_slipstream(model, [[floats(rng, 6, 2), np.array(6, np.int32), floats(rng, 2)]], target)


def test_a_loops_values_may_grow(target, rng):
    model = ModelBuilder()
    double = lambda g, _, x: [g.op("CONCATENATION", [x, g.op("NEG", [x])])]  # noqa: E731
    [end] = add_while(model, 3, [model.main.input([2])], double)
    model.main.output(model.main.op("EXP", [end]))
    assert agree(model, [[floats(rng, 2)], [floats(rng, 2)]], target, on_host=["WHILE"]).outputs[0].shape == (16,)


def test_a_loops_body_may_use_a_variable(target, rng):
    def body(g, _, x):
        handle = variable(g, "total")
        assign(g, handle, g.op("ADD", [read(g, handle, [3]), x]))
        return [g.op("MUL", [x, g.constant(0.5)])]

    model = ModelBuilder()
    g = model.main
    assign(g, variable(g, "total"), g.input([3]))
    g.output(*add_while(model, 4, [g.input([3])], body), read(g, variable(g, "total"), [3]))
    agree(model, [[floats(rng, 3), floats(rng, 3)] for _ in range(2)], target, on_host=["WHILE"])


def test_both_branches_of_an_if_are_delegated(target, rng):
    model = ModelBuilder()
    for operator in ("EXP", "NEG"):
        branch = model.subgraph(operator)
        branch.output(branch.op(operator, [branch.input([3])]))
    g = model.main
    g.output(
        g.op("IF", [g.input([1], "bool"), g.input([3])], g.tensor([3]), then_subgraph_index=1, else_subgraph_index=2)
    )
    calls = [[np.array([choice]), floats(rng, 3)] for choice in (True, False, True)]
    agree(model, calls, target, on_host=["IF"])


@pytest.mark.parametrize("old", [False, True])
def test_all_variables_stay_with_the_host_if_a_handle_travels(old, rng):
    model = ModelBuilder()
    for operator in ("EXP", "NEG"):
        branch = model.subgraph(operator)
        branch.output(branch.op(operator, [read(branch, branch.input([], "resource"), [3])]))
    g = model.main
    choice, handle = g.input([1], "bool"), variable(g, "passed")
    assign(g, handle, g.op("ABS", [g.input([3])]))
    g.output(g.op("IF", [choice, handle], g.tensor([3]), then_subgraph_index=1, else_subgraph_index=2))
    calls = [[np.array([choice]), floats(rng, 3)] for choice in (True, False)]
    left = ["IF", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE"]
    report = agree(model, calls, Target("CpuRef", old_host=old), on_host=left).report
    assert "handle is passed to IF" in report["subgraphs"][0]["nodes"][0]["refusals"][0]["reason"]


def test_a_model_with_state_agrees_when_the_host_preserves_all_tensors(rng):
    model, calls = accumulator(), [[floats(rng, 1, 4)] for _ in range(3)]
    expected = run_reference(model, calls).calls
    interpreter, delegate = load(model, experimental_preserve_all_tensors=True)
    np.testing.assert_allclose([invoke(interpreter, call, allocate=False) for call in calls], expected, atol=1e-6)
    assert on_host(delegate.report()) == ["CALL_ONCE"]


def test_dynamic_range_layers_keep_nothing_from_the_call_before(rng):
    model = ModelBuilder()
    g = model.main
    x = g.input([2, 20, 20, 32])
    for _ in range(3):
        weights = g.constant(rng.integers(-127, 128, [32, 1, 1, 32], dtype=np.int8), Quant(0.002))
        x = g.op("CONV_2D", [x, weights, g.constant(floats(rng, 32))], g.tensor([2, 20, 20, 32]))
    g.output(x)
    interpreter, delegate = load(model, num_threads=2)
    image = floats(rng, 2, 20, 20, 32)
    first, _, again = (invoke(interpreter, [gain * image], False) for gain in (1, 100, 1))
    assert on_host(delegate.report()) == []
    np.testing.assert_array_equal(again, first)
