"""WAV files as mono samples in -1..1."""

import struct
from pathlib import Path

import numpy as np

from slipstream.errors import SlipstreamError
from slipstream.tools import Array

_INTEGER, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE


def _chunks(content: bytes) -> dict[bytes, bytes]:
    chunks: dict[bytes, bytes] = {}
    position = 12
    while position + 8 <= len(content):
        name, size = struct.unpack_from("<4sI", content, position)
        chunks.setdefault(name, content[position + 8 : position + 8 + size])
        position += 8 + size + size % 2
    return chunks


def read_wav(path: Path) -> tuple[Array, int]:
    """The mean of the channels, and the sample rate. Python's own `wave` reads neither floats nor most 24-bit files."""
    content = path.read_bytes()
    chunks = _chunks(content) if content[:4] + content[8:12] == b"RIFFWAVE" else {}
    header = chunks.get(b"fmt ", b"")
    if len(header) < 16 or b"data" not in chunks:
        raise SlipstreamError(f"{path} is not a complete WAV file; export it again as 16-bit PCM")
    encoding, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", header)
    if encoding == _EXTENSIBLE and len(header) >= 26:
        (encoding,) = struct.unpack_from("<H", header, 24)
    if bits not in {_INTEGER: (8, 16, 24, 32), _FLOAT: (32, 64)}.get(encoding, ()) or channels == 0 or rate < 1000:
        raise SlipstreamError(f"{path} is compressed or has an unusual format; export it again as 16-bit PCM")
    width = bits // 8
    frames = len(chunks[b"data"]) // (width * channels)
    if frames == 0:
        raise SlipstreamError(f"{path} holds no samples; record it again")
    stored = np.frombuffer(chunks[b"data"], np.uint8, frames * channels * width)
    if encoding == _FLOAT:
        samples = stored.view(f"<f{width}").astype(np.float64)
    elif width == 1:
        samples = (stored - 128.0) / 128
    else:
        samples = np.pad(stored.reshape(-1, width), ((0, 0), (4 - width, 0))).view("<i4") / 2.0**31
    return samples.reshape(frames, channels).mean(axis=1), rate


def resample(samples: Array, rate: int, new_rate: int) -> Array:
    """Through the spectrum, which drops what the new rate cannot hold instead of aliasing it."""
    if rate == new_rate:
        return samples
    length = max(round(len(samples) * new_rate / rate), 1)
    return np.fft.irfft(np.fft.rfft(samples), length) * (length / len(samples))
