"""Each mistake gives one line that names the cause."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from slipstream import hosts
from slipstream.errors import SlipstreamError
from slipstream.modelfile.sniffing import require_model
from support import networks


@pytest.mark.parametrize("name", ["bench", "check", "explain", "profile", "run"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "does not exist"),
        (b"", "is empty"),
        (b"hello, world", "not a TFLite model"),
        (b"\x08\x07\x12\x07pytorch\x1a\x032.1", "ONNX"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (b"\n<!DOCTYPE html>", "web page"),
        (b"PK\x03\x04" + bytes(30), "zip archive"),
        (networks.vision()[:8], "truncated"),
        (networks.vision()[:-200], "truncated"),
        (networks.custom_operator("edgetpu-custom-op"), "Edge TPU"),
        (networks.custom_operator("MyOperator"), "MyOperator"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_no_model(error, save, name, content, cause):
    model = "missing.tflite" if content is None else save(content)
    line = error(name, model, *(["a.png"] if name == "run" else []))
    assert cause in line and str(model) in line


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--shape", "1,16,16"], "has 3 axes, but input image has 4 axes (1x16x16x3)"),
        (["--shape", "1,16,16,5"], "--shape"),
        (["--shape", "big"], "is not a shape"),
        (["--shape", "picture=1,16,16,3"], "its inputs are: image"),
        (["--signature", "serve"], "it has none"),
        (["-o", "backends"], "backends=VALUE"),
        (["-o", "backends=Abacus"], "No known backend specified."),
        (["-o", "colour=red"], "colour"),
        (["--dot", "no/such/folder.dot"], "no/such/folder.dot: No such file"),
    ],
)
def test_wrong_arguments(error, vision, arguments, cause):
    assert cause in error("explain", vision, *arguments)


def test_wrong_inputs(error, vision, save):
    np.save("small.npy", np.zeros((1, 8, 8, 3)))
    np.save("objects.npy", np.array([None]))
    np.save("fractions.npy", [[0.5]])
    np.savez("misnamed.npz", a=[1], b=[2])
    Image.new("RGB", (64, 64)).save("a.png")
    sequence = save(networks.sequence(), "sequence.tflite")
    assert "holds 1x8x8x3, but input image is float32 1x16x16x3" in error("run", vision, "small.npy")
    assert "save plain arrays" in error("run", vision, "objects.npy")
    assert "does not exist" in error("run", vision, "b.png")
    assert "is empty" in error("run", vision, save(b"", "empty.png"))
    assert "cannot be decoded" in error("run", vision, save(Path("a.png").read_bytes()[:50], "half.png"))
    assert "is not an image" in error("run", vision, save(b"words", "notes.txt"))
    assert "not a complete WAV" in error("run", vision, save(b"RIFF\0\0\0\0WAVE", "a.wav"))
    assert "there are 2 labels" in error("run", vision, "a.png", "--labels", save(b"a\nb\n", "labels.txt"))
    assert "name a .npz file" in error("run", vision, "a.png", "--output", "out.txt")
    assert "2 inputs (ids, gain)" in error("run", sequence, "small.npy")
    assert "ids, gain" in error("run", sequence, "misnamed.npz")
    assert "do not fit" in error("run", sequence, "fractions.npy", "fractions.npy")
    assert "is an image, but input ids" in error("run", sequence, "a.png", "a.png")


def test_a_missing_host(error, command, vision, monkeypatch):
    monkeypatch.setattr(hosts, "HOSTS", ())
    hosts.litert.cache_clear()
    assert "pip install ai-edge-litert" in error("explain", vision)
    assert "none; run: pip install ai-edge-litert" in command("info").out


def test_a_missing_or_foreign_library(error, save, monkeypatch):
    monkeypatch.setenv("SLIPSTREAM_LIBRARY", "gone.so")
    assert "SLIPSTREAM_LIBRARY names gone.so" in error("info")
    monkeypatch.setenv("SLIPSTREAM_LIBRARY", str(save(b"text", "other.so")))
    assert "is not a Slipstream library" in error("info")


def test_truncation_is_seen_before_a_host_reads_the_file(save):
    content = networks.sequence()
    require_model(save(content))
    for length in range(8, len(content.rstrip(b"\0")), 7):
        with pytest.raises(SlipstreamError, match="truncated"):
            require_model(save(content[:length]))
