"""The differential suite's random models on GpuAcc, against LiteRT's reference kernels."""

import pytest

from differential import REGISTRY, explore, graphs, rearrangements
from differential.documented import GPU
from support import assert_close

# The forms of a documented operator that GpuAcc may leave to the next back end.
EXCUSES = ("not constant", "not one constant list", "with several scales", "on int16", "too little work")
MIXED_SCALES = {"MAXIMUM": ("no kernel for this operator",), "MINIMUM": ("no kernel for this operator",)}
SELDOM_CONSTANT = ("GATHER", "PADV2")


def checker(worker, excuses=EXCUSES, **options):
    def check(case):
        case.describe()
        inputs, expected = case.oracle()
        run = worker.run(case.model, [inputs], **options)
        assert None not in run.backends
        assert all(any(excuse in reason for excuse in excuses) for reason in run.refusals), run.refusals
        for actual, wanted in zip(run.outputs, expected, strict=True):
            assert_close(actual, wanted, atol=case.atol, rtol=case.rtol, steps=case.steps)
        return {step["backend"] for step in run.steps}

    return check


@pytest.mark.parametrize(("operator", "kind"), [(name, kind) for name, kinds in GPU.items() for kind in kinds])
def test_operator(device, operator, kind):
    entry, check = REGISTRY[operator], checker(device, EXCUSES + MIXED_SCALES.get(operator, ()))
    examples = entry.examples * (5 if operator in SELDOM_CONSTANT else 1)
    assert "GpuAcc" in explore(lambda case: entry.build(case, operator), kind, examples, operator, check)


@pytest.mark.parametrize("kind", ["float32", "q-uint8", "q-int8", "dynamic-int8", "dynamic-int4"])
@pytest.mark.parametrize("network", [graphs.convolutional, graphs.transformer], ids=lambda build: build.__name__)
def test_network(device, network, kind):
    assert "GpuAcc" in explore(network, kind, 15 if kind == "float32" else 6, network.__name__, checker(device))


@pytest.mark.parametrize("kind", ["float32", "q-int8"])
def test_rearranged_graph(device, kind):
    assert "GpuAcc" in explore(rearrangements.rearranged, kind, 20, "rearranged", checker(device))


@pytest.mark.long
@pytest.mark.parametrize("kernels", ["mobile", "desktop"])
@pytest.mark.parametrize("kind", ["float32", "q-uint8"])
def test_network_with_specialised_kernels(device, kernels, kind):
    """Each of these compiles programs of its own."""
    assert "GpuAcc" in explore(graphs.convolutional, kind, 1, kernels, checker(device, gpu_kernels=kernels))
