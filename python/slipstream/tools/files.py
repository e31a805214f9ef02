"""Reads the user's files as a model's inputs: images, WAV sounds, .npy and .npz arrays."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from slipstream.errors import SlipstreamError
from slipstream.text import shape_text
from slipstream.tools import Array
from slipstream.tools.engine import Port
from slipstream.tools.sound import read_wav, resample

# For each way of scaling pixels: the mean and the deviation of each channel, for values in 0..255.
PIXEL_SCALES: dict[str, tuple[tuple[float, ...], tuple[float, ...]]] = {
    "signed": ((127.5,), (127.5,)),
    "unit": ((0.0,), (255.0,)),
    "raw": ((0.0,), (1.0,)),
    "imagenet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
}
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def _describe(port: Port) -> str:
    return f"input {port.name} is {port.dtype} {shape_text(port.signature)}"


def _open_image(path: Path, channels: int) -> Image.Image:
    try:
        with Image.open(path) as stored:
            image = ImageOps.exif_transpose(stored)
    except UnidentifiedImageError:
        raise SlipstreamError(f"{path} is not an image, a WAV, a .npy or a .npz file; convert it to one") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise SlipstreamError(f"{path} cannot be decoded ({error}); save the image again") from None
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip.
        image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    if channels != 4 and (image.mode in ("RGBA", "LA", "PA") or "transparency" in image.info):
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert(_MODES[channels])


def _image_input(path: Path, port: Port, pixels: str | None, keep_shape: bool) -> Array:
    shape = port.shape
    if len(shape) == 4 and shape[3] in _MODES:
        height_axis, channels, channels_first = 1, shape[3], False
    elif len(shape) == 4 and shape[1] in _MODES:
        height_axis, channels, channels_first = 2, shape[1], True
    elif len(shape) == 3 and (shape[0] == 1 or shape[2] in _MODES):
        height_axis, channels, channels_first = (1, 1, False) if shape[0] == 1 else (0, shape[2], False)
    else:
        _open_image(path, 3)
        raise SlipstreamError(f"{path} is an image, but {_describe(port)}, which is not; give a .npy file")
    image = _open_image(path, channels)
    height, width = (
        own if port.signature[axis] < 0 and not keep_shape else shape[axis]
        for axis, own in ((height_axis, image.height), (height_axis + 1, image.width))
    )
    values = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)).reshape(height, width, channels)
    if pixels is None and port.dtype.kind in "iu" and (port.dtype.itemsize == 1 or not port.scale):
        values = (values.astype(np.int32) - (128 if port.dtype == np.int8 else 0)).astype(port.dtype)
    else:
        mean, deviation = (np.resize(numbers, channels) for numbers in PIXEL_SCALES[pixels or "signed"])
        values = port.stored((values - mean) / deviation)
    wanted = (*shape[:height_axis], height, width, *shape[height_axis + 2 :])
    if len(shape) == 3:
        return values.reshape(wanted)
    return np.ascontiguousarray(np.broadcast_to(values.transpose(2, 0, 1) if channels_first else values, wanted))


def _sound_input(path: Path, port: Port, rate: int, keep_shape: bool) -> Array:
    samples = resample(*read_wav(path), rate)
    long_axes = [axis for axis, extent in enumerate(port.shape) if extent != 1]
    free_axes = [axis for axis, mark in enumerate(port.signature) if mark < 0]
    if len(long_axes) > 1 or not (long_axes or free_axes):
        raise SlipstreamError(f"{path} is a sound, but {_describe(port)}, not a waveform; give its features as .npy")
    axis = (long_axes or free_axes)[-1]
    length = len(samples) if axis in free_axes and not keep_shape else port.shape[axis]
    samples = np.pad(samples[:length], (0, max(length - len(samples), 0)))
    if port.dtype.kind in "iu" and not port.scale:
        samples = samples * 32768
    return port.stored(samples).reshape(*port.shape[:axis], length, *port.shape[axis + 1 :])


def _array_input(path: Path, array: Array, port: Port) -> Array:
    if not port.admits(array.shape) and port.admits((1, *array.shape)):
        array = array[np.newaxis]
    if array.shape != port.shape and not port.admits(array.shape):
        raise SlipstreamError(
            f"{path} holds {shape_text(array.shape)}, but {_describe(port)}; reshape it, or resize with --shape"
        )
    if port.dtype.kind == "S" and array.dtype.kind in "SU":
        return array
    if array.dtype.kind == "f" and port.scale and np.isfinite(array).all():
        return port.stored(array)
    if array.dtype.kind in "biuf" or array.dtype.kind == port.dtype.kind:
        with np.errstate(invalid="ignore", over="ignore"):
            converted = np.array(array, port.dtype, order="C")
        if port.dtype.kind in "fc" or np.array_equal(converted, array):
            return converted
    raise SlipstreamError(f"{path} holds {array.dtype} values that do not fit: {_describe(port)}; convert them")


def _load_arrays(path: Path) -> Array | dict[str, Array]:
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            return loaded if isinstance(loaded, np.ndarray) else {key: np.asarray(loaded[key]) for key in loaded}
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise SlipstreamError(f"{path} cannot be read ({error}); save plain arrays with numpy.save") from None


def _archive_inputs(path: Path, arrays: dict[str, Array], ports: Sequence[Port]) -> list[Array]:
    """By the inputs' names, or in order if the arrays were saved without names."""
    for keys in ([port.name for port in ports], [f"arr_{i}" for i in range(len(ports))]):
        if set(keys) == set(arrays) and len(arrays) == len(ports):
            return [_array_input(path, arrays[key], port) for key, port in zip(keys, ports, strict=True)]
    if len(arrays) == len(ports) == 1:
        return [_array_input(path, next(iter(arrays.values())), ports[0])]
    raise SlipstreamError(
        f"{path} holds {', '.join(arrays) or 'nothing'}; name its arrays after the model's inputs: "
        + ", ".join(port.name for port in ports)
    )


def first_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise SlipstreamError(f"{path} {'is not a file' if path.exists() else 'does not exist'}; check the path")
    with path.open("rb") as file:
        if start := file.read(12):
            return start
    raise SlipstreamError(f"{path} is empty; save it again")


def group_files(paths: Sequence[Path], ports: Sequence[Port]) -> list[list[Path]]:
    """The files of each run: one .npz, or one file for each input."""
    groups, rest = [], list(paths)
    while rest:
        count = 1 if first_bytes(rest[0]).startswith(b"PK") else len(ports)
        if not 0 < count <= len(rest):
            names = ", ".join(port.name for port in ports)
            raise SlipstreamError(f"the model has {len(ports)} inputs ({names}); give a file for each, or one .npz")
        groups.append(rest[:count])
        del rest[:count]
    return groups


def read_inputs(
    paths: Sequence[Path], ports: Sequence[Port], pixels: str | None, sample_rate: int, keep_shape: bool
) -> list[Array]:
    """The inputs of one run. Axes of unknown size take an image's or a sound's own, unless `keep_shape`."""
    values = []
    for path, port in zip(paths, ports, strict=False):
        start = first_bytes(path)
        if start.startswith((b"\x93NUM", b"PK")):
            loaded = _load_arrays(path)
            if not isinstance(loaded, dict):
                values.append(_array_input(path, loaded, port))
            elif len(paths) == 1:
                return _archive_inputs(path, loaded, ports)
            else:
                values += _archive_inputs(path, loaded, [port])
        elif path.suffix.lower() == ".wav" or start[8:12] == b"WAVE":
            values.append(_sound_input(path, port, sample_rate, keep_shape))
        else:
            values.append(_image_input(path, port, pixels, keep_shape))
    return values
