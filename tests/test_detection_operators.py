"""Non-max suppression and the post-processing of single-shot detectors."""

import numpy as np
import pytest

from support import ModelBuilder, Quant, check, check_calls, random_values, run_reference, run_slipstream

OPERATORS = ["NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "TFLite_Detection_PostProcess"]


def random_boxes(rng, count):
    """Corners in either order, crowded enough to overlap."""
    corners = rng.uniform(0, 0.5, [count, 2])
    boxes = np.concatenate([corners, corners + rng.uniform(0.2, 0.6, [count, 2])], axis=1).astype(np.float32)
    boxes[::3] = boxes[::3, [2, 3, 0, 1]]
    return boxes


@pytest.mark.parametrize("sigma", [None, 0.0, 0.4])
@pytest.mark.parametrize("most", [1, 8, 60])
def test_non_max_suppression(target, rng, sigma, most):
    model = ModelBuilder()
    g = model.main
    operands = [g.input([40, 4]), g.input([40]), g.constant(most), g.input([]), g.constant(0.2)]
    indices, count = g.tensor(None, "int32"), g.tensor(None, "int32")
    if sigma is None:
        g.output(*g.op("NON_MAX_SUPPRESSION_V4", operands, [indices, count]))
    else:
        g.output(*g.op("NON_MAX_SUPPRESSION_V5", [*operands, g.constant(sigma)], [indices, g.tensor(), count]))
    calls = [[random_boxes(rng, 40), rng.random(40, np.float32), np.array(t, np.float32)] for t in (0.3, 0.6)]
    check_calls(model, calls, target, rtol=1e-6)


def test_non_max_suppression_takes_equal_scores_in_the_order_that_litert_does(target, rng):
    model = ModelBuilder()
    g = model.main
    operands = [g.input([60, 4]), g.input([60]), g.constant(25), g.constant(0.6), g.constant(0.1)]
    g.output(*g.op("NON_MAX_SUPPRESSION_V4", operands, [g.tensor(None, "int32"), g.tensor(None, "int32")]))
    calls = [[random_boxes(rng, 60), rng.integers(1, 4, 60).astype(np.float32) / 4] for _ in range(3)]
    check_calls(model, calls, target)


def test_non_max_suppression_with_a_limit_that_arrives_at_run_time(target, rng):
    model = ModelBuilder()
    g = model.main
    operands = [g.input([20, 4]), g.input([20]), g.input([], "int32"), g.constant(0.5), g.constant(0.1)]
    g.output(*g.op("NON_MAX_SUPPRESSION_V4", operands, [g.tensor(None, "int32"), g.tensor(None, "int32")]))
    calls = [[random_boxes(rng, 20), rng.random(20, np.float32), np.array(n, np.int32)] for n in (3, 30, 3)]
    check_calls(model, calls, target)


def detection_model(rng, dtype, boxes=150, classes=21, background=1, encoding=4, **options):
    model = ModelBuilder()
    g = model.main
    anchors = np.concatenate([rng.uniform(0.3, 0.7, [boxes, 2]), rng.uniform(0.2, 0.6, [boxes, 2])], axis=1)
    quantized = dtype == "uint8"
    operands = [
        g.input([1, boxes, encoding], dtype, Quant(0.02, 120) if quantized else None),
        g.input([1, boxes, classes + background], dtype, Quant(1 / 256) if quantized else None),
        g.constant((anchors * 255).astype(dtype), Quant(1 / 255)) if quantized else g.constant(anchors.astype(dtype)),
    ]
    defaults = {"max_detections": 10, "max_classes_per_detection": 1, "num_classes": classes}
    defaults |= {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.5}
    defaults |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    g.output(*g.custom("TFLite_Detection_PostProcess", operands, [g.tensor() for _ in range(4)], defaults | options))
    return model


def detection_inputs(model, rng):
    encodings, scores = model.main.inputs
    if scores.dtype == "uint8":
        return [random_values(rng, encodings.shape, "uint8"), random_values(rng, scores.shape, "uint8")]
    return [random_values(rng, encodings.shape, "float32"), random_values(rng, scores.shape, "float32", 0, 1)]


def check_detections(model, inputs, target, per_detection=1):
    """LiteRT leaves the places beyond the count unwritten; ours are zero."""
    expected = run_reference(model, [inputs], "BUILTIN_WITHOUT_DEFAULT_DELEGATES").outputs
    for values in expected[:3]:
        values[:, int(expected[3][0]) * per_detection :] = 0
    return check(model, inputs, target, expected=expected, atol=1e-6).outputs


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"background": 0, "encoding": 6, "classes": 70},
        {"classes": 1, "max_detections": 100},
        {"use_regular_nms": True},
        {"use_regular_nms": True, "detections_per_class": 2, "classes": 3},
    ],
    ids=["fast", "no_background", "few_found", "per_class", "few_per_class"],
)
def test_detection_post_process(target, rng, dtype, options):
    model = detection_model(rng, dtype, **options)
    assert check_detections(model, detection_inputs(model, rng), target)[3][0] > 1


def test_detection_with_several_classes_for_each_box(target, rng):
    model = detection_model(rng, "float32", max_classes_per_detection=3)
    check_detections(model, detection_inputs(model, rng), target, per_detection=3)


def test_detection_of_nothing(target, rng):
    model = detection_model(rng, "uint8", nms_score_threshold=1.5)
    assert check_detections(model, detection_inputs(model, rng), target)[3][0] == 0


def test_detection_with_too_few_anchors_is_an_error(target, rng):
    model = detection_model(rng, "float32", boxes=20, classes=2)
    calls = [[np.zeros([1, n, 4], np.float32), np.zeros([1, n, 3], np.float32)] for n in (20, 30)]
    with pytest.raises(RuntimeError, match="anchors"):
        run_slipstream(model, calls, target)
