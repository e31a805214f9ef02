"""Estimates the speed of the AArch64 inner loops from their compiled code, with llvm-mca's models of several cores.

A loop's share of the peak is the time that its multiplies need on their own, over the time of the whole loop. Every
load is taken to hit the first cache. Spills are counted in every inner loop of a kernel, those for edges and narrow
tiles included. The run fails if there are any, or if a main tile misses its target.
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
MULTIPLIES = ("fmla", "smlal", "smlal2", "smull", "smull2", "sdot", "smmla")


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
    """Its patterns are for the names of functions, without namespaces."""

    title: str
    isa: str
    family: str  # All that are checked for spills.
    main: str  # The one among them whose speed is estimated.
    judged_on: str | None = None  # The out-of-order core on which a main tile must reach the target.


def gemm(title: str, isa: str, weights: str, judged_on: str | None = None, rows: int = 6) -> Kernel:
    shape, main = ("6x16", r"6, 4[,>].*SpacedRows") if rows == 6 else ("1x32", "1, 8>")
    return Kernel(f"GEMM {shape} {title}", isa, f"multiply_tiles<{weights} ?,", main, judged_on)


def three_by_three(stride: int) -> Kernel:
    """Its loop holds the epilogue too, so the plainest is estimated: two lines, stored as floats."""
    return Kernel(f"depthwise 3x3, stride {stride}", "neon", rf"convolve_lines<\w+, {stride},", r"<512u, \d, 2, 1>")


def depthwise(taps: int, stride: int) -> Kernel:
    family = f"Sweeper<{taps}, {stride}, 1>::convolve_(inside|edge)"
    return Kernel(f"depthwise {taps} wide, stride {stride}", "neon", family, "convolve_inside")


KERNELS = (
    gemm("f32", "neon", "ByLane<FloatWeights>", "N1"),
    gemm("f16 weights", "neon", "ByLane<HalfWeights>"),
    gemm("int16", "neon", "ByLane<PairWeights<short> >", "N1"),
    gemm("int8", "neon", "ByLane<PairWeights<signed char> >", "A57"),
    gemm("uint8", "neon", "ByLane<PairWeights<unsigned char> >", "A57"),
    gemm("int4", "neon", "ArmNibbleWeights"),
    gemm("8-bit", "neondot", "ByLane<QuadWeights>", "N1"),
    gemm("int4", "neondot", "ArmNibbleWeights"),
    gemm("8-bit", "i8mm", "DoubleQuadWeights", "N2"),
    gemm("f32", "neon", "ByLane<FloatWeights>", rows=1),
    gemm("8-bit", "neondot", "ByLane<QuadWeights>", rows=1),
    *(three_by_three(stride) for stride in (1, 2)),
    *(depthwise(taps, stride) for taps, stride in ((3, 1), (3, 2), (5, 1), (5, 2), (7, 1))),
    Kernel("depthwise, any window", "neon", "Sweeper<1, 1, 1>::convolve_|convolve_(any|pixel)", "convolve_inside"),
)

Code = dict[int, str]  # Instructions by address.
Flow = dict[int, list[int]]  # The addresses that can follow each one.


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


def successors(code: Code) -> Flow:
    flow: Flow = {}
    for address, instruction in code.items():
        goes_on = not re.match(r"(b|br|ret)\b(?!\.)", instruction)
        targets = (branch_target(instruction), address + 4 if goes_on else None)
        flow[address] = [target for target in targets if target is not None and target in code]
    return flow


def reach(flow: Flow, start: int) -> set[int]:
    """Where one or more steps lead."""
    seen: set[int] = set()
    waiting = [start]
    while waiting:
        new = [target for target in flow.get(waiting.pop(), ()) if target not in seen]
        seen.update(new)
        waiting += new
    return seen


def inner_loops(code: Code, flow: Flow) -> Iterator[list[str]]:
    """The loops that multiply and hold no other that does. They may have branches, and lie in several pieces."""
    backwards: Flow = {}
    for source, targets in flow.items():
        for target in targets:
            backwards.setdefault(target, []).append(source)
    done: set[int] = set()
    for start in sorted({target for source, targets in flow.items() for target in targets if target <= source}):
        loop = set() if start in done else reach(flow, start) & reach(backwards, start)
        done |= loop
        body = [code[address] for address in sorted(loop)]
        if multiplies(body):
            # Without the ways back to where it is entered, only the loops inside it remain.
            entries = {address for address in loop if not loop.issuperset(backwards[address])} or {start}
            inside = loop - entries
            yield from list(inner_loops(code, {a: [t for t in flow[a] if t in inside] for a in inside})) or [body]


def multiplies(loop: Sequence[str]) -> list[str]:
    return [instruction for instruction in loop if instruction.split()[0] in MULTIPLIES]


def spills(loop: Sequence[str]) -> int:
    """Loads and stores on the stack."""
    return sum("[sp" in instruction for instruction in loop)


def simulate(loop: Sequence[str], core: Core) -> dict[str, float]:
    command = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core.model}", f"-iterations={ITERATIONS}", "-json"]
    source = "\n".join(each if branch_target(each) is None else re.sub(r"\w+$", ".", each) for each in loop)
    report = subprocess.check_output(command, input=source, text=True)
    return dict(json.loads(report)["CodeRegions"][0]["SummaryView"])


def share_of_peak(loop: Sequence[str], core: Core) -> float:
    return simulate(multiplies(loop), core)["BlockRThroughput"] * ITERATIONS / simulate(loop, core)["TotalCycles"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build folder for AArch64")
    parser.add_argument("--spills-only", action="store_true", help="estimate nothing, which needs no llvm-mca")
    arguments = parser.parse_args()
    cores = () if arguments.spills_only else CORES
    compiled = {isa: functions(arguments.build, isa) for isa in CORES[-1].isas}
    faults = []
    print(f"{'Estimated share of the multiply peak':38} spills", *(f"{core.title:>5}" for core in cores))
    for kernel in KERNELS:
        label = f"{kernel.title:29} {kernel.isa:8}"
        family = {name: code for name, code in compiled[kernel.isa].items() if re.search(kernel.family, name)}
        loops = [(name, loop) for name, code in family.items() for loop in inner_loops(code, successors(code))]
        main_loops = [loop for name, loop in loops if re.search(kernel.main, name)]
        if not main_loops:
            faults.append(f"{kernel.title} ({kernel.isa}): its loop was not found")
            continue
        loop = max(main_loops, key=lambda each: len(multiplies(each)))
        shares = {core.title: share_of_peak(loop, core) for core in cores if kernel.isa in core.isas}
        cells = (f"{shares[core.title]:5.0%}" if core.title in shares else "    -" for core in cores)
        print(f"{label} {sum(spills(each) for _, each in loops):6}", *cells)
        faults += [f"{name} ({kernel.isa}) spills" for name, each in loops if spills(each) > 0]
        if kernel.judged_on in shares and shares[kernel.judged_on] < TARGET_SHARE:
            faults.append(f"{kernel.title} ({kernel.isa}) is under {TARGET_SHARE:.0%} on {kernel.judged_on}")
    for fault in dict.fromkeys(faults):
        print(fault, file=sys.stderr)
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
