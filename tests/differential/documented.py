"""The tables of docs/operators.md."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def _rows(heading):
    section = (ROOT / "docs/operators.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    for line in section.splitlines():
        if line.startswith("| `"):
            names, *cells = (cell.strip() for cell in line.strip("|").split("|"))
            yield from ((name, cells) for name in re.findall(r"`([^`]+)`", names))


# For each operator and type, whether CpuAcc runs it.
COMMON = {
    name: {kind: column == 0 for column, cell in enumerate(cells) for kind in cell.split(", ") if kind}
    for name, cells in _rows("Common operators")
}

# For each operator, whether CpuAcc runs it.
OTHER = {name: cells[0] == "yes" for name, cells in _rows("Other operators")}

# For each operator, the types that GpuAcc runs.
GPU = {name: cells[0].split(", ") for name, cells in _rows("On GpuAcc")}
