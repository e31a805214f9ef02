"""Tells a user what a file is when it is not a model that can run here."""

import mmap
from pathlib import Path

from slipstream.errors import SlipstreamError

_CONVERT = "convert it to .tflite first"
_FIRST_BYTES = {
    b"version https://git-lfs": "is a Git LFS pointer, not the model; fetch the model with: git lfs pull",
    b"PK\x03\x04": "is a zip archive; unzip it if it holds a .tflite file (a MediaPipe .task does), else convert it",
    b"\x1f\x8b": "is compressed with gzip; unpack it first",
    b"\x89HDF": f"is a Keras HDF5 model; {_CONVERT}",
    b"GGUF": f"is a GGUF model; {_CONVERT}",
    b"LITERTLM": "is a LiteRT-LM bundle; extract its .tflite file first",
    b"<": "is a web page, not a model; download the raw file",
}
_ONNX_IR_VERSION_TAG = b"\x08"


def _problem(path: Path) -> str | None:
    if path.is_dir():
        return "is a folder; name the .tflite file in it"
    if not path.exists():
        return "does not exist; check the path"
    if not path.is_file():
        return "is not a regular file; save the model to a file first"
    if path.stat().st_size == 0:
        return "is empty; download or export the model again"
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if content[4:8] == b"TFL3":
            if content.find(b"edgetpu-custom-op\0") >= 0:
                return "is compiled for the Edge TPU; use the model as it was before edgetpu_compiler"
            return None
        start = content[:64]
    for first_bytes, problem in _FIRST_BYTES.items():
        if start.lstrip().startswith(first_bytes):
            return problem
    if path.suffix == ".onnx" or (start[:1] == _ONNX_IR_VERSION_TAG and start[2:3] == b"\x12"):
        return f"is an ONNX model; {_CONVERT}"
    return "is not a TFLite model (it lacks the identifier TFL3); name a .tflite file"


def require_model(path: Path) -> None:
    """Raises unless the file starts as a model does. The host verifies the rest when it loads it."""
    if problem := _problem(path):
        raise SlipstreamError(f"{path} {problem}")
