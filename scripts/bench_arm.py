"""Estimates the speed of the AArch64 inner loops from their compiled code, with llvm-mca's models of several cores.

A loop's share of the peak is the time that its multiplies need on their own, over the time of the whole loop. Every
load is taken to hit the first cache. The run fails if a loop spills, or if a main tile misses its target.
"""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

ITERATIONS = 100
TARGET_SHARE = 0.85
MULTIPLIES = ("fmla", "smlal", "smlal2", "sdot", "smmla")


@dataclass(frozen=True)
class Core:
    title: str
    model: str
    isas: tuple[str, ...]


# LLVM has no model of the A72 or the A76, so their nearest relatives stand in.
CORES = (
    Core("A53", "cortex-a53", ("neon",)),
    Core("A57", "cortex-a57", ("neon",)),
    Core("A55", "cortex-a55", ("neon", "neondot")),
    Core("N1", "neoverse-n1", ("neon", "neondot")),
    Core("N2", "neoverse-n2", ("neon", "neondot", "i8mm")),
)


@dataclass(frozen=True)
class Kernel:
    title: str
    isa: str
    function: str  # A pattern for its name, without namespaces.
    judged_on: str | None = None  # The out-of-order core on which a main tile must reach the target.


def tile(weights: str, rows: int = 6) -> str:
    shape = r"6, 4>\(.*SpacedRows" if rows == 6 else "1, 8>"
    return f"multiply_tiles<{weights} ?, {shape}"


KERNELS = (
    Kernel("GEMM 6x16 f32", "neon", tile("ByLane<FloatWeights>"), "N1"),
    Kernel("GEMM 6x16 f16 weights", "neon", tile("ByLane<HalfWeights>")),
    Kernel("GEMM 6x16 int16", "neon", tile("ByLane<PairWeights<short> >"), "N1"),
    Kernel("GEMM 6x16 int8", "neon", tile("ByLane<PairWeights<signed char> >"), "A57"),
    Kernel("GEMM 6x16 uint8", "neon", tile("ByLane<PairWeights<unsigned char> >"), "A57"),
    Kernel("GEMM 6x16 int4", "neon", tile("ArmNibbleWeights")),
    Kernel("GEMM 6x16 8-bit", "neondot", tile("ByLane<QuadWeights>"), "N1"),
    Kernel("GEMM 6x16 int4", "neondot", tile("ArmNibbleWeights")),
    Kernel("GEMM 6x16 8-bit", "i8mm", tile("DoubleQuadWeights"), "N2"),
    Kernel("GEMM 1x32 f32", "neon", tile("ByLane<FloatWeights>", rows=1)),
    Kernel("GEMM 1x32 8-bit", "neondot", tile("ByLane<QuadWeights>", rows=1)),
    *(
        Kernel(f"depthwise {taps} wide, stride {stride}", "neon", f"convolve_inside<{taps}, {stride}[,>]")
        for taps, stride in ((3, 1), (3, 2), (5, 1), (5, 2), (7, 1))
    ),
)

Code = dict[int, str]  # Instructions by address.


def functions(build: Path, isa: str) -> dict[str, Code]:
    folder = build / f"CMakeFiles/kernels_{isa}.dir"
    objects = [path for path in folder.rglob("*.o") if path.name.startswith(("gemm", "depthwise"))]
    if not objects:
        sys.exit(f"{folder} has no kernels; run: make bench-arm")
    command = ["aarch64-linux-gnu-objdump", "--disassemble", "--demangle", "--no-show-raw-insn", *map(str, objects)]
    found: dict[str, Code] = {}
    code: Code = {}
    for line in subprocess.check_output(command, text=True).splitlines():
        if heading := re.fullmatch(r"[0-9a-f]+ <(.*)>:", line):
            code = found[re.sub(r"\w+::", "", heading[1])] = {}
        elif instruction := re.match(r" +([0-9a-f]+):\t([^<]*?)\s*(<|//|$)", line):
            code[int(instruction[1], 16)] = instruction[2].replace("\t", " ")
    return found


def branch_target(instruction: str) -> int | None:
    branch = re.fullmatch(r"(?:b|b\.\w+|[ct]bn?z) (?:.*, )?([0-9a-f]+)", instruction)
    return int(branch[1], 16) if branch else None


def straight_loops(code: Code) -> Iterator[list[str]]:
    """The loops that have no branch but the one that closes them."""
    for end, instruction in code.items():
        start = branch_target(instruction)
        if start is not None and start < end and not instruction.startswith("b "):
            body = [code[address] for address in range(start, end, 4)]
            if all(branch_target(each) is None for each in body):
                yield [*body, re.sub(r"[0-9a-f]+$", ".", instruction)]


def multiplies(loop: Sequence[str]) -> list[str]:
    return [instruction for instruction in loop if instruction.split()[0] in MULTIPLIES]


def spills(loop: Sequence[str]) -> int:
    """Loads and stores on the stack."""
    return sum("[sp" in instruction for instruction in loop)


def simulate(loop: Sequence[str], core: Core) -> dict[str, float]:
    command = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core.model}", f"-iterations={ITERATIONS}", "-json"]
    report = subprocess.check_output(command, input="\n".join(loop), text=True)
    return dict(json.loads(report)["CodeRegions"][0]["SummaryView"])


def share_of_peak(loop: Sequence[str], core: Core) -> float:
    return simulate(multiplies(loop), core)["BlockRThroughput"] * ITERATIONS / simulate(loop, core)["TotalCycles"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build folder for AArch64")
    build = parser.parse_args().build
    compiled = {isa: functions(build, isa) for isa in CORES[-1].isas}
    faults = []
    print(f"{'Estimated share of the multiply peak':38} spills", *(f"{core.title:>5}" for core in CORES))
    for kernel in KERNELS:
        label = f"{kernel.title:29} {kernel.isa:8}"
        codes = (code for name, code in compiled[kernel.isa].items() if re.search(kernel.function, name))
        loops = [loop for code in codes for loop in straight_loops(code) if multiplies(loop)]
        if not loops:
            faults.append(f"{kernel.title} ({kernel.isa}): its loop was not found")
            continue
        loop = max(loops, key=lambda each: len(multiplies(each)))
        shares = {core.title: share_of_peak(loop, core) for core in CORES if kernel.isa in core.isas}
        cells = (f"{shares[core.title]:5.0%}" if core.title in shares else "    -" for core in CORES)
        print(f"{label} {spills(loop):6}", *cells)
        if spills(loop) > 0:
            faults.append(f"{kernel.title} ({kernel.isa}) spills")
        if kernel.judged_on and shares[kernel.judged_on] < TARGET_SHARE:
            faults.append(f"{kernel.title} ({kernel.isa}) is under {TARGET_SHARE:.0%} on {kernel.judged_on}")
    for fault in faults:
        print(fault, file=sys.stderr)
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
