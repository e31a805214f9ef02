"""Real models give the known answers on real photographs and sounds, wholly delegated, on both hosts."""

import numpy as np
import pytest
from PIL import Image

from slipstream.report import all_nodes
from slipstream.tools.engine import OPTIMISED, Engine, Job
from slipstream.tools.files import read_inputs
from support import run_slipstream

CAT, PARROT, HOPPER, BIRD = "cat.bmp", "parrot_224.bmp", "grace_hopper.bmp", "bird_segmentation.bmp"
IMAGENET = {CAT: 286, PARROT: 89}
LARGE_IMAGENET = {**IMAGENET, HOPPER: 653}


@pytest.fixture
def outputs(shared, host_target):
    """For each file, the model's outputs."""

    def run(name, files, pixels=None):
        path = shared / "models" / f"{name}.tflite"
        ports = Engine(Job(path), OPTIMISED).inputs
        calls = [read_inputs([shared / "inputs" / file], ports, pixels, 16000, keep_shape=True) for file in files]
        result = run_slipstream(path.read_bytes(), calls, host_target, {"backends": "CpuAcc,CpuRef"})
        backends = [node["backend"] for node in all_nodes(result.report)]
        assert None not in backends and "CpuAcc" in backends
        return result.calls

    return run


@pytest.mark.parametrize(
    ("model", "answers", "pixels"),
    [
        ("mobilenet_v2_1.0_224_uint8", LARGE_IMAGENET, None),
        ("mobilenet_v2_1.0_224_int8", LARGE_IMAGENET, None),
        ("mobilenet_v3_small_224_uint8", LARGE_IMAGENET, None),
        ("mobilenet_v1_0.25_128_uint8", IMAGENET, None),
        ("mobilenet_v1_0.25_224_float32", IMAGENET, None),
        ("visual_wake_words_96_int8", {HOPPER: 1, CAT: 0}, None),
        ("mnist_lstm_float32", {"digit7.bmp": 7}, "unit"),
        ("yamnet_mixed", {"yes_1000ms.wav": 0, "no_1000ms.wav": 0}, None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_classifiers(outputs, model, answers, pixels):
    assert [call[0].argmax() for call in outputs(model, answers, pixels)] == list(answers.values())


def test_object_detection(outputs):
    answers = {HOPPER: {0, 31}, CAT: {16}, PARROT: {15}, BIRD: {15}}
    calls = outputs("ssd_mobilenet_v1_coco_300_uint8", answers)
    for (_, classes, _, _), expected in zip(calls, answers.values(), strict=True):
        assert set(classes[0, : len(expected)].tolist()) == expected


def test_face_detection(outputs):
    (_, face_logits), (_, cat_logits) = outputs("blazeface_front_128_fp16", [HOPPER, CAT])
    assert face_logits.max() > 0 > cat_logits.max()


def test_segmentation(outputs, shared):
    bird = 3
    ((scores,),) = outputs("deeplabv3_257_float32", [BIRD])
    assert 0.15 < np.mean(scores.argmax(axis=-1) == bird) < 0.25
    ((classes,),) = outputs("deeplabv3_mnv2_0.5_513_uint8", [BIRD])
    with Image.open(shared / "inputs/bird_segmentation_mask.bmp") as mask:
        assert np.mean(classes[0] == np.asarray(mask)) > 0.95
