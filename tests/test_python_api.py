import gc

import numpy as np
import pytest

import slipstream
from slipstream.hosts import litert
from support import assert_close, assert_delegated, networks

IMAGE = np.random.default_rng(0).random((1, 16, 16, 3), np.float32)


def run(interpreter):
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], IMAGE)
    interpreter.invoke()
    return interpreter


def assert_same_tensors(ours, *names):
    reference = litert().Interpreter(
        model_content=networks.vision(),
        experimental_op_resolver_type=litert().OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    run(reference)
    for index in map(ours.tensor_index, names):
        assert_close(ours.get_tensor(index), reference.get_tensor(index), atol=1e-5)
    assert_delegated(ours.report(), "CpuAcc")


def test_load_takes_python_values():
    report = slipstream.load(backends=["CpuRef", "CpuAcc"], number_of_threads=3, profile=True, isa=None).report()
    assert (report["backends"], report["threads"]) == (["CpuRef", "CpuAcc"], 3)
    with pytest.raises(ValueError, match="No known backend specified"):
        slipstream.load(backends="Abacus")


def test_the_interpreter_is_a_drop_in():
    interpreter = slipstream.Interpreter(None, networks.vision(), None, 2)
    assert isinstance(interpreter, litert().Interpreter)
    assert_same_tensors(run(interpreter), "logits")
    assert interpreter.report()["threads"] == 2


def test_options_and_signatures():
    interpreter = slipstream.Interpreter(model_content=networks.sequence(), options={"backends": "CpuRef"})
    assert interpreter.get_signature_runner("negate")(x=np.float32([1, -2]))["y"].tolist() == [-1, 2]
    assert_delegated(interpreter.report(), "CpuRef")


def test_a_kept_tensor_is_readable_while_the_rest_stays_fused():
    interpreter = run(slipstream.Interpreter(model_content=networks.vision(), keep_tensors=["features"]))
    assert_same_tensors(interpreter, "features", "logits")
    (partition,) = interpreter.report()["subgraphs"][0]["partitions"]
    assert any(len(step["nodes"]) > 1 for step in partition["steps"])

    by_index = slipstream.Interpreter(model_content=networks.vision(), keep_tensors=interpreter.tensor_index("stem"))
    assert_same_tensors(run(by_index), "stem")


def test_all_tensors_can_be_preserved():
    interpreter = slipstream.Interpreter(
        model_content=networks.vision(),
        experimental_op_resolver_type=litert().OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        experimental_preserve_all_tensors=True,
    )
    assert_same_tensors(run(interpreter), "stem", "scaled", "branch", "sum", "features", "logits")


def test_mistakes_are_named():
    with pytest.raises(slipstream.SlipstreamError, match="adds the delegate itself"):
        slipstream.Interpreter(model_content=networks.vision(), experimental_delegates=[slipstream.load()])
    with pytest.raises(slipstream.SlipstreamError, match="no tensor is named nose"):
        slipstream.Interpreter(model_content=networks.vision()).tensor_index("nose")


def test_the_collector_may_finalise_the_delegate_first():
    delegate = slipstream.load()
    cycle = [delegate, run(litert().Interpreter(model_content=networks.vision(), experimental_delegates=[delegate]))]
    cycle.append(cycle)
    assert_delegated(delegate.report(), "CpuAcc")
    del delegate, cycle
    assert gc.collect() > 0
