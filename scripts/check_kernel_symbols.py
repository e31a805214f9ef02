"""Checks that the kernels of one instruction set define no function that another's callers could be linked to.

Of an inline function or a template, the linker keeps any one copy. If that was compiled for a newer processor, older
ones crash in it. So each such function must have the set's own namespace in its name.
"""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path


def leaks(path: Path, isa: str) -> Iterator[str]:
    for line in subprocess.check_output(["nm", "--defined-only", "--demangle", path], text=True).splitlines():
        _, kind, name = line.split(maxsplit=2)
        if kind == "W" and f"slipstream::kernels::{isa}::" not in name:
            yield f"{path.name} for {isa} defines {name}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder in which the kernels have been built")
    build = parser.parse_args().build
    objects = [
        (path, folder.stem.removeprefix("kernels_"))
        for folder in build.glob("CMakeFiles/kernels_*.dir")
        for path in folder.rglob("*.o")
    ]
    if not objects:
        parser.error(f"{build} has no compiled kernels")
    found = [leak for path, isa in objects for leak in leaks(path, isa)]
    print("\n".join(found) or f"{len(objects)} kernel objects keep to their namespaces")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
