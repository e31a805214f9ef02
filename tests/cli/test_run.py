import re
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from slipstream.modelfile import Quant
from support import networks

RED, BLUE = (200, 10, 30), (20, 40, 220)


@pytest.fixture
def fed(command, save):
    """What an identity model of this kind of input receives from a file."""

    def run(file, *options, **input_details):
        outcome = command("run", save(networks.identity(**input_details)), file, "--output", "fed.npy", *options)
        assert "1 of 1 operator delegated" in outcome.out
        return np.load("fed.npy")

    return run


def two_colours():
    return Image.fromarray(np.uint8([[RED, BLUE]] * 2))


def rotated_by_exif(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    two_colours().rotate(90).save(path, exif=exif)


@pytest.mark.parametrize(
    ("write", "row"),
    [
        (lambda path: two_colours().save(path), [RED, BLUE]),
        (lambda path: two_colours().quantize().save(path), [RED, BLUE]),
        (lambda path: two_colours().convert("RGBA").save(path), [RED, BLUE]),
        (rotated_by_exif, [RED, BLUE]),
        (lambda path: Image.new("L", (9, 5), 77).save(path), [(77,) * 3] * 2),
        (lambda path: Image.fromarray(np.full((3, 3), 77 * 257, np.uint16)).save(path), [(77,) * 3] * 2),
        (lambda path: Image.new("RGBA", (2, 2), (0, 0, 0, 0)).save(path), [(255,) * 3] * 2),
    ],
    ids=["rgb", "palette", "rgba", "exif", "grey", "grey 16-bit", "transparent"],
)
def test_kinds_of_image(fed, write, row):
    write("my café.png")
    assert np.array_equal(fed("my café.png", shape=[1, 2, 2, 3], dtype="uint8", quant=Quant(0.5, 3)), [[row, row]])


def test_pixel_scales_and_layouts(fed):
    two_colours().save("a.png")
    pixels = np.asarray(two_colours())[np.newaxis].astype(np.float32)
    shape = [1, 2, 2, 3]
    np.testing.assert_allclose(fed("a.png", shape=shape), pixels / 127.5 - 1, atol=1e-6)
    np.testing.assert_allclose(fed("a.png", "--pixels", "unit", shape=[1, 3, 2, 2]), pixels.transpose(0, 3, 1, 2) / 255)
    assert np.array_equal(fed("a.png", shape=shape, dtype="int8", quant=Quant(0.1)), pixels - 128)
    assert np.array_equal(fed("a.png", "--pixels", "raw", shape=shape, dtype="int8", quant=Quant(2, 1)), pixels / 2 + 1)
    assert fed("a.png", shape=[1, 1, 1, 3], shape_signature=[1, -1, -1, 3]).shape == (1, 2, 2, 3)
    assert fed("a.png", shape=[1, 4, 5]).shape == (1, 4, 5)


def tone(rate):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(rate // 10) / rate)


@pytest.mark.parametrize(
    ("rate", "gains", "encoding", "bits"),
    [(16000, [1], 1, 16), (44100, [1.5, 0.5], 1, 16), (8000, [1], 1, 8), (48000, [1, 1], 1, 24), (22050, [1], 3, 32)],
)
def test_kinds_of_sound(fed, rate, gains, encoding, bits):
    samples = np.outer(tone(rate), gains)
    if encoding == 3:
        data = samples.astype("<f4").tobytes()
    else:
        whole = np.rint(samples * 2 ** (bits - 1) + (128 if bits == 8 else 0)).astype("<i4")
        data = whole.reshape(-1, 1).view(np.uint8)[:, : bits // 8].tobytes()
    frame = len(gains) * bits // 8
    chunks = struct.pack("<4sIHHIIHH", b"fmt ", 16, encoding, len(gains), rate, rate * frame, frame, bits)
    chunks += b"LIST\x01\0\0\0x\0" + struct.pack("<4sI", b"data", len(data)) + data
    Path("a.wav").write_bytes(struct.pack("<4sI4s", b"RIFF", len(chunks) + 4, b"WAVE") + chunks)
    np.testing.assert_allclose(
        fed("a.wav", shape=[1, 2000]), [np.pad(tone(16000), (0, 400))], atol=2.0 ** (2 - min(bits, 16))
    )


def test_arrays(fed, command, save):
    np.save("real.npy", np.asfortranarray([[0.5, -1], [100, 0]]))
    assert fed("real.npy", shape=[1, 2, 2], dtype="int8", quant=Quant(0.5, 1)).tolist() == [[[2, -1], [127, 1]]]
    np.savez("named.npz", gain=[2], ids=[[1, 0]])
    np.savez("ordered.npz", [[3]], [1.0])
    command("run", save(networks.sequence()), "named.npz", "ordered.npz", "--output", "out.npz")
    with np.load("out-1.npz") as first, np.load("out-2.npz") as second:
        assert first["states"].tolist() == [[[6, 8, 10], [0, 2, 4]]]
        assert second["states"].tolist() == [[[9, 10, 11]]]


@pytest.mark.parametrize(
    "content",
    [
        "ant\nbee\ncafé au lait".encode(),
        "\ufeffant\r\nbee\r\ncafé au lait\r\n\r\n\r\n".encode(),
        "ant\nbee\ncafé au lait\n".encode("utf-16"),
        "0 ant\n1  bee\n2\tcafé au lait\n".encode(),
        "2: café au lait\n0:ant\n1,bee\n".encode(),
        "1 ant\n2 bee\n3 café au lait\n".encode(),
        "background\nant\nbee\ncafé au lait\n".encode(),
    ],
)
def test_kinds_of_label_file(command, save, content):
    np.save("scores.npy", np.uint8([[20, 10, 30]]))
    model = save(networks.identity([1, 3], "uint8", Quant(0.5, 10)))
    (run,) = command("run", model, "scores.npy", "--labels", save(content, "l.txt"), "--top", 2, "--json").json["runs"]
    assert run["top"] == [{"index": 2, "label": "café au lait", "score": 10}, {"index": 0, "label": "ant", "score": 5}]


def test_a_photograph_and_a_sound(command, shared):
    models, inputs = shared / "models", shared / "inputs"
    for model, file, labels, answer in [
        ("mobilenet_v1_0.25_224_float32", "parrot_224.bmp", "imagenet_labels.txt", "macaw"),
        ("yamnet_mixed", "yes_1000ms.wav", "yamnet_521_labels.txt", "Speech"),
    ]:
        text = command("run", models / f"{model}.tflite", inputs / file, "--labels", inputs / labels, "--top", 1).out
        assert answer in text and re.search(r"(\d+) of \1 operators delegated", text)
