"""Tells a user what a file is when it is not a model that can run here."""

import mmap
import struct
from pathlib import Path
from typing import Any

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

# The parts of a model that may lie last in its file, by field number: a vector's element size, a table, or a list
# that stands for a vector of such tables.
_TENSOR = {0: 4, 3: 1, 4: {0: 4, 1: 4, 2: 4, 3: 8}, 7: 4}
_OPERATOR = {1: 4, 2: 4, 4: {}, 5: 1}
_SUBGRAPH = {0: [_TENSOR], 1: 4, 2: 4, 3: [_OPERATOR], 4: 1}
_MODEL = {1: [{1: 1}], 2: [_SUBGRAPH], 3: 1, 4: [{0: 1}], 6: [{0: 1}], 7: [{0: [{0: 1}], 1: [{0: 1}], 2: 1}]}


def _is_whole(content: mmap.mmap) -> bool:
    """Whether those parts lie inside the file. Older hosts do not check, and crash on a truncated one."""
    seen: set[int] = set()

    def read(kind: str, position: int) -> int:
        return int(struct.unpack_from(kind, content, position if position >= 0 else len(content))[0])

    def follow(reference: int, layout: Any) -> None:
        start = reference + read("<I", reference)
        if start in seen:
            return
        seen.add(start)
        if isinstance(layout, dict):
            fields = start - read("<i", start)
            read("B", start + read("<H", fields + 2) - 1)
            for number, inner in layout.items():
                if 4 + 2 * number < read("<H", fields) and (offset := read("<H", fields + 4 + 2 * number)):
                    follow(start + offset, inner)
        elif isinstance(layout, list):
            for element in range(read("<I", start)):
                follow(start + 4 + 4 * element, layout[0])
        else:
            read("B", start + 3 + layout * read("<I", start))

    try:
        follow(0, _MODEL)
    except struct.error:
        return False
    return True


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
            return None if _is_whole(content) else "is truncated or damaged; download or export it again"
        start = content[:64]
    for first_bytes, problem in _FIRST_BYTES.items():
        if start.lstrip().startswith(first_bytes):
            return problem
    if path.suffix == ".onnx" or (start[:1] == _ONNX_IR_VERSION_TAG and start[2:3] == b"\x12"):
        return f"is an ONNX model; {_CONVERT}"
    return "is not a TFLite model (it lacks the identifier TFL3); name a .tflite file"


def require_model(path: Path) -> None:
    """Raises unless the file looks like a whole model that can run on a CPU."""
    if problem := _problem(path):
        raise SlipstreamError(f"{path} {problem}")
