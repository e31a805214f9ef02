"""Each back end has one hue in every picture."""

from slipstream.text import HOST

_HUES = {"CpuAcc": 208, "CpuRef": 36, "GpuAcc": 150, "Nnapi": 275, HOST: 352}
_OTHER_HUE = 90


def backend_hue(backend: str) -> int:
    """In degrees."""
    return _HUES.get(backend, _OTHER_HUE)
