"""Lists of class names, and the best classes of a model's output."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from slipstream.errors import SlipstreamError
from slipstream.text import shapes_text
from slipstream.tools import Array
from slipstream.tools.files import first_bytes

_INDEX_PREFIX = re.compile(r"(\d{1,9})(?:\s*[:,;]\s*|\s+)(\S.*)")
_IMAGENET_CLASSES = 1000


@dataclass
class Prediction:
    index: int
    label: str
    score: float


def read_labels(path: Path) -> dict[int, str]:
    """A label on each line, in the order of the classes; or, on every line, an index and then the label."""
    is_utf16 = first_bytes(path).startswith((b"\xff\xfe", b"\xfe\xff"))
    try:
        text = path.read_text("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeError:
        raise SlipstreamError(f"{path} is not UTF-8 text; save it as UTF-8, with one label on each line") from None
    lines = [line.strip() for line in text.rstrip().split("\n")]
    matches = [_INDEX_PREFIX.fullmatch(line) for line in lines if line]
    indexed = {int(match[1]): match[2] for match in matches if match}
    return indexed if matches and len(indexed) == len(matches) else dict(enumerate(lines))


def _offset(labels: Mapping[int, str], classes: int) -> int | None:
    """What to add to a class to find its label. Lists and models differ in having a leading background class."""
    length = max(labels) + 1
    if length == classes:
        return 0
    if length == classes + 1 and "background" in labels.get(0, "background").lower():
        return 1
    return -1 if (length, classes) == (_IMAGENET_CLASSES, _IMAGENET_CLASSES + 1) else None


def top_labels(outputs: Sequence[Array], labels: Mapping[int, str], top: int) -> list[Prediction]:
    """From the first output whose last axis has as many classes as there are labels, averaged over its other axes."""
    for values in outputs:
        classes = next((extent for extent in reversed(values.shape) if extent != 1), 1)
        offset = _offset(labels, classes)
        if offset is not None and values.size and values.dtype.kind in "biuf":
            scores = values.reshape(-1, classes).mean(axis=0, dtype=np.float64)
            best = np.argsort(-scores, kind="stable")[:top].tolist()
            return [Prediction(index, labels.get(index + offset, "(no label)"), float(scores[index])) for index in best]
    raise SlipstreamError(
        f"there are {max(labels) + 1} labels, but no output has that many classes "
        f"({shapes_text(values.shape for values in outputs)}); use the model's own list, or --output"
    )
