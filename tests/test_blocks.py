"""Real models, cut into operators and fused steps that each get the reference's own inputs, keep to tight bounds."""

from pathlib import Path

import pytest

from slipstream.tools.checking import Checker
from slipstream.tools.engine import OPTIMISED, Engine, HostError, Job
from slipstream.tools.files import read_inputs
from slipstream.tools.samples import sample_inputs

ALL = sorted(path.stem for path in (Path(__file__).resolve().parents[2] / "shared/models").glob("*.tflite"))

# Small models of each kind of arithmetic.
QUICK = [
    "blazeface_front_128_fp16",
    "dtln_2_dynrange",
    "kws_ds_cnn_small_int16x8",
    "mnist_lstm_float32",
    "mobilenet_v1_0.25_128_uint8",
    "resnet8_cifar10_int8",
    "yolo_face_128x160_int8",
]


def check_blocks(shared, name, target, threads, monkeypatch):
    if target.library:
        monkeypatch.setenv("SLIPSTREAM_LIBRARY", target.library)
    job = Job(shared / "models" / f"{name}.tflite", threads=threads)
    try:
        host = Engine(job, OPTIMISED)
        host.run(sample_inputs(ports := host.inputs))
    except HostError as error:
        pytest.skip(f"there is no reference: {error}")
    takes_photograph = len(ports) == 1 and len(ports[0].shape) == 4 and 3 in ports[0].shape[1::2]
    inputs = read_inputs([shared / "inputs/grace_hopper.bmp"], ports, None, 0, True) if takes_photograph else None
    result = Checker(job, {"isa": target.isa}, inputs).check()
    assert result.first_difference is None
    assert result.agrees, result.outputs
    assert [block for block in result.blocks if "left to the host" in block.note] == []
    assert any(block.verdict == "agrees" and "CpuAcc" in "".join(block.kernels) for block in result.blocks)


@pytest.mark.parametrize("name", QUICK)
def test_small_models(shared, name, acc_target, monkeypatch):
    check_blocks(shared, name, acc_target, 1, monkeypatch)


@pytest.mark.long
@pytest.mark.parametrize("name", ALL)
def test_every_model(shared, name, acc_target, monkeypatch):
    if acc_target.library:
        pytest.skip("the emulated instruction set is too slow for the large models")
    check_blocks(shared, name, acc_target, 2, monkeypatch)
