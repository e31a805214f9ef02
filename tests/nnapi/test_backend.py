"""The Nnapi back end on our library, against LiteRT's reference kernels."""

import csv

import pytest

import slipstream
from nnapi.examples import documented_operators, examples
from slipstream.report import all_nodes
from slipstream.tools.engine import OPTIMISED, Engine, Job
from slipstream.tools.files import read_inputs
from support import Target, random_values, run_slipstream
from support.graphs import partitions


def run_on_nnapi(content, calls, old_host=False):
    options = {"backends": "Nnapi,CpuAcc,CpuRef", "nnapi-library": slipstream.nnapi_library_path()}
    return run_slipstream(content, calls, Target("Nnapi", old_host=old_host), options)


def macs(report, backend):
    return sum(step["macs"] for part in partitions(report) for step in part["steps"] if step["backend"] == backend)


@pytest.mark.parametrize("operator", documented_operators())
def test_operator(operator):
    taken = 0
    for example in examples(operator):
        result = run_on_nnapi(example.content, example.calls)
        example.assert_answers(result.calls)
        for node in all_nodes(result.report):
            taken += node["backend"] == "Nnapi"
            # Whatever the back end builds, our library must find valid.
            reasons = [refusal["reason"] for refusal in node["refusals"] if refusal["backend"] == "Nnapi"]
            assert not any(word in reason for reason in reasons for word in ("device", "ANeural", "failed")), reasons
    assert taken > 0


@pytest.mark.parametrize("old_host", [False, True])
@pytest.mark.parametrize("name", ["mobilenet_v1_0.25_128_uint8", "mobilenet_v1_0.25_224_float32"])
def test_a_real_model_is_one_step(shared, name, old_host):
    path = shared / "models" / f"{name}.tflite"
    inputs = read_inputs([shared / "inputs/cat.bmp"], Engine(Job(path), OPTIMISED).inputs, None, 16000, keep_shape=True)
    result = run_on_nnapi(path.read_bytes(), [inputs], old_host)
    assert result.outputs[0].argmax() == 286
    assert [step["backend"] for part in partitions(result.report) for step in part["steps"]] == ["Nnapi"]


@pytest.mark.long
def test_vision_models_do_nearly_all_their_arithmetic_there(shared, rng):
    with (shared / "models/SUITE.tsv").open() as suite:
        names = [row["name"] for row in csv.DictReader(suite, delimiter="\t") if row["class"].startswith("vision")]
    assert names
    for name in names:
        content = (shared / "models" / f"{name}.tflite").read_bytes()
        ports = slipstream.Interpreter(model_content=content).get_input_details()
        inputs = [random_values(rng, port["shape"], port["dtype"].__name__) for port in ports]
        report = run_on_nnapi(content, [inputs]).report
        assert macs(report, "Nnapi") >= 19 * macs(report, "CpuAcc"), name
        heavy = [node for node in all_nodes(report) if "CONV" in node["operator"].upper()]
        assert {node["backend"] for node in heavy} <= {"Nnapi", "CpuAcc"}, name
