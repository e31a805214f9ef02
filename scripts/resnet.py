"""Writes ResNet-18 as a .tflite model, from parameters named as timm and torchvision name them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from slipstream.modelfile import GraphBuilder, ModelBuilder, Tensor
from slipstream.tools import Array

# Gives the parameter of this name, which has this shape.
Parameters = Callable[[str, tuple[int, ...]], Array]

_BATCH_NORM_EPSILON = 1e-5
_CLASSES = 1000


def random_parameters(seed: int = 0) -> Parameters:
    """Weights that keep the activations' size, and batch norms that do nothing."""
    rng = np.random.default_rng(seed)

    def parameter(name: str, shape: tuple[int, ...]) -> Array:
        if len(shape) == 1:
            return np.full(shape, name.endswith(("weight", "running_var")), np.float32)
        return np.asarray(rng.standard_normal(shape, np.float32) / np.sqrt(np.prod(shape[1:])), np.float32)

    return parameter


def _pad(g: GraphBuilder, x: Tensor, margin: int) -> Tensor:
    """PyTorch pads both sides alike, which SAME does not do at stride 2."""
    assert x.shape is not None
    _, size, _, channels = x.shape
    padded = g.tensor([1, size + 2 * margin, size + 2 * margin, channels], name=f"{x.name}.padded")
    g.op("PAD", [x, g.constant([[0, 0], [margin] * 2, [margin] * 2, [0, 0]])], padded)
    return padded


def _convolve(
    g: GraphBuilder,
    parameters: Parameters,
    x: Tensor,
    names: tuple[str, str],
    channels: int,
    kernel: int,
    stride: int,
    activation: str,
) -> Tensor:
    """A convolution with its batch norm folded in; `names` are the two layers'."""
    assert x.shape is not None
    convolution, norm = names
    size = x.shape[1] // stride
    gain, shift, mean, variance = (
        parameters(f"{norm}.{part}", (channels,)) for part in ("weight", "bias", "running_mean", "running_var")
    )
    scale = gain / np.sqrt(variance + _BATCH_NORM_EPSILON)
    weights = parameters(f"{convolution}.weight", (channels, x.shape[3], kernel, kernel)) * scale[:, None, None, None]
    constants = [
        g.constant(values, dtype="float32") for values in (weights.transpose(0, 2, 3, 1), shift - mean * scale)
    ]
    padding = "SAME" if stride == 1 or kernel == 1 else "VALID"
    operands = [x if padding == "SAME" else _pad(g, x, kernel // 2), *constants]
    y = g.tensor([1, size, size, channels], name=convolution)
    g.op("CONV_2D", operands, y, padding=padding, stride_w=stride, stride_h=stride, activation=activation)
    return y


def _block(g: GraphBuilder, parameters: Parameters, x: Tensor, name: str, channels: int, stride: int) -> Tensor:
    y = _convolve(g, parameters, x, (f"{name}.conv1", f"{name}.bn1"), channels, 3, stride, "RELU")
    y = _convolve(g, parameters, y, (f"{name}.conv2", f"{name}.bn2"), channels, 3, 1, "NONE")
    if stride > 1:
        x = _convolve(g, parameters, x, (f"{name}.downsample.0", f"{name}.downsample.1"), channels, 1, stride, "NONE")
    total = g.tensor(y.shape, name=name)
    g.op("ADD", [y, x], total, activation="RELU")
    return total


def resnet18(parameters: Parameters) -> bytes:
    """It takes a 224x224 RGB image, normalised as for ImageNet, and gives each class's probability."""
    model = ModelBuilder()
    g = model.main
    x = _convolve(g, parameters, g.input([1, 224, 224, 3], name="image"), ("conv1", "bn1"), 64, 7, 2, "RELU")
    window: dict[str, Any] = {"filter_width": 3, "filter_height": 3, "stride_w": 2, "stride_h": 2}
    pooled = g.tensor([1, 56, 56, 64], name="maxpool")
    x = g.op("MAX_POOL_2D", [_pad(g, x, 1)], pooled, padding="VALID", **window)  # After RELU, zeros pad a maximum.
    for layer, channels in enumerate((64, 128, 256, 512), 1):
        x = _block(g, parameters, x, f"layer{layer}.0", channels, 1 if layer == 1 else 2)
        x = _block(g, parameters, x, f"layer{layer}.1", channels, 1)
    x = g.op("MEAN", [x, g.constant([1, 2])], g.tensor([1, 512], name="features"))
    weights, bias = parameters("fc.weight", (_CLASSES, 512)), parameters("fc.bias", (_CLASSES,))
    x = g.op("FULLY_CONNECTED", [x, g.constant(weights), g.constant(bias)], g.tensor([1, _CLASSES], name="logits"))
    g.output(g.op("SOFTMAX", [x], g.tensor([1, _CLASSES], name="probabilities")))
    return model.build()
