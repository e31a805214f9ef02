import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from slipstream.tools.engine import REFERENCE, Engine, Job
from support import CPU_ACC, assert_close, assert_delegated, check, networks

ROOT = Path(__file__).parents[1]


def test_embeddings(tmp_path, monkeypatch, capsys, rng):
    image = rng.random((1, 16, 16, 3), np.float32)
    monkeypatch.chdir(tmp_path)
    np.save("image.npy", image)
    Path("model.tflite").write_bytes(networks.vision())
    monkeypatch.setattr(sys, "argv", ["embeddings.py", "model.tflite", "features", "image.npy"])
    interpreter = runpy.run_path(str(ROOT / "examples/embeddings.py"))["interpreter"]
    embedding, *nodes = capsys.readouterr().out.splitlines()
    reference = Engine(Job(networks.vision()), REFERENCE, keep_all_tensors=True)
    reference.run([image])
    expected = reference.tensor(interpreter.tensor_index("features"))
    assert_close(np.float32([json.loads(embedding.partition(":")[2])]), expected, atol=1e-5)
    assert [line.split()[-1] for line in nodes] == ["CpuAcc"] * 6


def test_the_frigate_plug_in_sets_the_thread_count(tmp_path, monkeypatch):
    """Frigate itself is not a package, so its three modules are stood in for."""
    frigate = SimpleNamespace(
        DetectionApi=object,
        BaseDetectorConfig=object,
        tflite_init=lambda detector, interpreter: setattr(detector, "interpreter", interpreter),
        tflite_detect_raw=lambda detector, frame: (detector.interpreter, frame),
    )
    for name in ("detection_api", "detector_config", "detector_utils"):
        monkeypatch.setitem(sys.modules, f"frigate.detectors.{name}", frigate)
    plug_in = runpy.run_path(str(ROOT / "examples/frigate_detector.py"))
    (tmp_path / "model.tflite").write_bytes(networks.vision())
    config = plug_in["SlipstreamDetectorConfig"]()
    config.model = SimpleNamespace(path=str(tmp_path / "model.tflite"))
    interpreter, _ = plug_in["SlipstreamDetector"](config).detect_raw(None)
    assert interpreter.report()["threads"] == 3
    assert_delegated(interpreter.report(), "CpuAcc")


def test_the_demos_generated_network(rng):
    resnet = runpy.run_path(str(ROOT / "scripts/resnet.py"))
    model, image = resnet["resnet18"](resnet["random_parameters"]()), rng.normal(size=(1, 224, 224, 3))
    optimised = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"  # The reference kernels would take ten seconds.
    (probabilities,) = check(model, [np.float32(image)], CPU_ACC, rtol=1e-3, resolver=optimised).outputs
    assert probabilities.shape == (1, 1000) and probabilities.sum() == pytest.approx(1, abs=1e-4)
