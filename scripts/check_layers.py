"""Checks that each part of the product includes or imports only the parts that it may: see docs/architecture.md.

Tests, benchmarks and their support may use anything.
"""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCES = ROOT / "src"
PACKAGE = ROOT / "python/slipstream"
TEST_CODE = re.compile(r"^(testing|fuzz)/|_(test|benchmark)\.cc$")

# What each folder of src/ may include besides itself. `slipstream` is the public headers.
CORE = {"base", "graph", "runtime"}
BACK_ENDS = {"backends/cpu", "backends/nnapi", "backends/opencl", "backends/reference"}
FOLDER_USES = {
    "base": set(),
    "abi": {"base"},
    "kernels": {"base"},
    "graph": {"base"},
    "runtime": {"base", "graph"},
    "backends/cpu": CORE | {"kernels"},
    "backends/nnapi": CORE | {"abi"},
    "backends/opencl": CORE | {"abi"},
    "backends/reference": CORE,  # Never the kernels, whose oracle it is.
    "litert": CORE | BACK_ENDS | {"abi", "kernels", "slipstream"},
    "nnapi": CORE | BACK_ENDS | {"abi", "slipstream"},
}
# These are compiled once per instruction set, so others reach them only through kernels/table.h.
PER_INSTRUCTION_SET = ("kernels/isa/", "kernels/simd/")

# A module or subpackage of the Python package may import those in the rows above its own.
PYTHON_LAYERS = (
    {"errors", "report"},
    {"delegate", "hosts", "text"},
    {"attach", "modelfile"},
    {"injection", "interpreter", "tools"},
    {"render"},
    {"cli"},
    {"__init__", "__main__"},
)


def folder_of(path: str) -> str:
    return "/".join(path.split("/")[: 2 if path.startswith("backends/") else 1])


def may_include(path: str, header: str) -> bool:
    if header.startswith(PER_INSTRUCTION_SET):
        return path.startswith(PER_INSTRUCTION_SET)
    if header == "base/thread_pool.h" and path.startswith("kernels/"):
        return False
    return folder_of(header) in {folder_of(path), *FOLDER_USES[folder_of(path)]}


def cpp_faults(path: str, text: str) -> Iterator[str]:
    if folder_of(path) not in FOLDER_USES:
        yield f"src/{path}: its folder is not in FOLDER_USES of scripts/check_layers.py"
        return
    for header in re.findall(r'^#\s*include "(.*)"', text, re.MULTILINE):
        if not may_include(path, header):
            yield f"src/{path} may not include {header}"


def imported_parts(text: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (prefix + alias.name for alias in node.names)
            yield from (name.split(".")[1] for name in names if name.startswith("slipstream."))


def python_faults(path: str, text: str) -> Iterator[str]:
    rows = {part: row for row, parts in enumerate(PYTHON_LAYERS) for part in parts}
    own = path.split("/")[0].removesuffix(".py")
    if own not in rows:
        yield f"python/slipstream/{path}: {own} is not in PYTHON_LAYERS of scripts/check_layers.py"
        return
    for part in dict.fromkeys(imported_parts(text)):
        if part != own and rows.get(part, rows["__init__"]) >= rows[own]:
            yield f"python/slipstream/{path} may not import slipstream.{part}"


def files_in(folder: Path, *suffixes: str) -> Iterator[tuple[str, str]]:
    for file in sorted(folder.rglob("*")):
        path = file.relative_to(folder).as_posix()
        if file.suffix in suffixes and not TEST_CODE.search(path):
            yield path, file.read_text("utf-8")


def main() -> int:
    faults = [fault for file in files_in(SOURCES, ".cc", ".h", ".inc") for fault in cpp_faults(*file)]
    faults += [fault for file in files_in(PACKAGE, ".py") for fault in python_faults(*file)]
    print("\n".join(faults) or "every folder keeps to its layer")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
