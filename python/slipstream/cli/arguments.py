"""The arguments that several commands share."""

from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from slipstream.errors import SlipstreamError

MOST_THREADS = 1024


class PixelScale(str, Enum):
    SIGNED = "signed"
    UNIT = "unit"
    RAW = "raw"
    IMAGENET = "imagenet"


Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A .tflite file.", show_default=False)]
Option = Annotated[
    list[str] | None,
    typer.Option("--option", "-o", metavar="KEY=VALUE", help="A delegate option, such as isa=avx2. Repeatable."),
]
Threads = Annotated[int, typer.Option("--threads", "-t", min=1, max=MOST_THREADS, help="How many threads to use.")]
Shape = Annotated[
    list[str] | None,
    typer.Option("--shape", metavar="[NAME=]1,224,224,3", help="Resizes the next input, or the named one. Repeatable."),
]
Signature = Annotated[str | None, typer.Option(metavar="KEY", help="Runs this signature, not the first subgraph.")]
Json = Annotated[bool, typer.Option("--json", help="Prints JSON instead of text.")]
Seconds = Annotated[float, typer.Option(min=0, max=86400, help="How long to measure.")]
Pixels = Annotated[
    PixelScale | None,
    typer.Option(
        help="How an image's pixels are scaled: to -1..1, 0..1, 0..255, or by ImageNet's mean and deviation. "
        "By default float inputs get -1..1 and 8-bit inputs their whole range."
    ),
]
SampleRate = Annotated[int, typer.Option(min=1000, max=1_000_000, help="The rate, in Hz, that the model listens at.")]


def delegate_options(pairs: Sequence[str] | None) -> dict[str, object]:
    options: dict[str, object] = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals:
            raise SlipstreamError(f"--option {pair} has no value; write it as {pair}=VALUE")
        options[key.strip().replace("_", "-")] = value.strip()
    return options
