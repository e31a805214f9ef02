"""Where a test runs: a back end, an instruction set and a host."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path

import slipstream

INSTRUCTION_SETS = ("portable", "avx2", "avxvnni", "avx512bw", "avx512", "amx", "neon", "neondot", "i8mm")


@dataclass(frozen=True)
class Target:
    backend: str
    isa: str | None = None  # None: the best that the machine has.
    library: str | None = None  # None: the package's.
    old_host: bool = False  # tflite-runtime 2.14 instead of this Python's host.

    def __str__(self):
        return "-".join(filter(None, [self.backend, self.isa, "tflite2.14" if self.old_host else None]))


CPU_REF = Target("CpuRef")
CPU_ACC = Target("CpuAcc")


def _has(isa):
    try:
        return slipstream.load(isa=isa).report()["isa"] == isa
    except slipstream.SlipstreamError as error:
        if "isa" not in str(error) and "instruction set" not in str(error):
            raise
        return False  # The name belongs to another architecture.


@functools.cache
def accelerated_targets():
    """CpuAcc at each instruction set of this machine, and at emulated AVX-512 where that library was built."""
    targets = [Target("CpuAcc", isa) for isa in INSTRUCTION_SETS if _has(isa)]
    beside = Path(slipstream.library_path()).with_name("libslipstream_emulated.so")
    emulated = Path(os.environ.get("SLIPSTREAM_EMULATED_LIBRARY", beside))
    if emulated.exists():
        targets.append(Target("CpuAcc", "emulated512", str(emulated)))
    return targets
