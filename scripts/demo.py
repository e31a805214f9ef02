"""Classifies a photograph with a pretrained ResNet-18, with and without Slipstream, and times both.

With a model as its argument, it times that one instead.
"""

import json
import logging
import subprocess
import sys
from pathlib import Path

from resnet import random_parameters, resnet18

FOLDER = Path("build/demo")
MODEL, RANDOM_MODEL, LABELS = FOLDER / "resnet18.tflite", FOLDER / "resnet18_random.tflite", FOLDER / "labels.txt"
PHOTOGRAPH = Path(".venv/photographs/skimage/data/chelsea.png")  # A cat, which setup.sh fetches with scikit-image.
WEIGHTS_REPOSITORY, LABELS_REPOSITORY = "timm/resnet18.a1_in1k", "microsoft/resnet-50"


def slipstream(heading: str, *arguments: str | Path) -> None:
    print(f"\n{heading}", flush=True)
    status = subprocess.run([sys.executable, "-m", "slipstream", *arguments], check=False).returncode
    if status != 0:
        sys.exit(status)


def write_whole(path: Path, content: bytes) -> None:
    """An interrupted run must not leave half a file for the next."""
    draft = path.with_suffix(".part")
    draft.write_bytes(content)
    draft.rename(path)


def fetch_model() -> None:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    print(f"Building ResNet-18 from {WEIGHTS_REPOSITORY} on Hugging Face", flush=True)
    names = json.loads(Path(hf_hub_download(LABELS_REPOSITORY, "config.json")).read_text("utf-8"))["id2label"]
    weights = load_file(hf_hub_download(WEIGHTS_REPOSITORY, "model.safetensors"))
    write_whole(LABELS, "".join(f"{index} {name}\n" for index, name in names.items()).encode())
    write_whole(MODEL, resnet18(lambda name, shape: weights[name].reshape(shape)))


def main() -> None:
    if len(sys.argv) > 1:
        slipstream("Speed", "bench", "--", Path(sys.argv[1]).expanduser())
        return
    FOLDER.mkdir(parents=True, exist_ok=True)
    if not MODEL.exists():
        try:
            fetch_model()
        except Exception as error:  # The hub's client raises its own errors, and those of whichever transport it uses.
            print(f"The pretrained weights could not be fetched ({type(error).__name__}).")
            write_whole(RANDOM_MODEL, resnet18(random_parameters()))
            slipstream("Speed of a generated ResNet-18, whose weights are RANDOM", "bench", RANDOM_MODEL)
            return
    if PHOTOGRAPH.exists():
        classify = ("run", MODEL, PHOTOGRAPH, "--labels", LABELS, "--pixels", "imagenet", "--top", "3")
        slipstream("Without Slipstream", *classify, "--host-only")
        slipstream("With Slipstream", *classify)
    else:
        print("The photograph could not be fetched, so nothing is classified.")
    slipstream("Speed", "bench", MODEL)


if __name__ == "__main__":
    main()
