"""A detector plug-in for Frigate, for the SSD models that its `cpu` detector runs. See docs/integrations.md."""

from typing import Any, Literal

from frigate.detectors.detection_api import DetectionApi
from frigate.detectors.detector_config import BaseDetectorConfig
from frigate.detectors.detector_utils import tflite_detect_raw, tflite_init

import slipstream


class SlipstreamDetectorConfig(BaseDetectorConfig):  # type: ignore[misc]
    type: Literal["slipstream"]
    num_threads: int = 3


class SlipstreamDetector(DetectionApi):  # type: ignore[misc]
    type_key = "slipstream"

    def __init__(self, detector_config: SlipstreamDetectorConfig) -> None:
        # Without a count, LiteRT gives its delegates one thread.
        tflite_init(self, slipstream.Interpreter(detector_config.model.path, num_threads=detector_config.num_threads))

    def detect_raw(self, tensor_input: Any) -> Any:
        return tflite_detect_raw(self, tensor_input)
