"""Runs the C++ kernel tests on an emulated processor that has AVX-512 and AVX-VNNI, which QEMU cannot offer.

Bochs boots Linux from a disc that holds the test program and its libraries. The machine has no network, reports on its
serial port, and ends the emulator by resetting itself. `scripts/setup.sh bochs` fetches all the parts.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

TOOLS = Path(__file__).resolve().parent.parent / ".venv-bochs"
LIBRARIES = TOOLS / "usr/lib/x86_64-linux-gnu"

KERNEL_SUITES = (
    "Convolution Pool Chain MatMul Detection Elementwise IntegerArithmetic Movement Lookup Resize Unpool Lstm Rnn "
    "Reduce CumulativeSum ArgReduce Rows Attention Signal TopK UpdateSlice"
)
SLOW_TESTS = "Chain.LargeImages*"
# These test the matrix kernels, which are all that two of the sets do not share with another.
PRODUCT_TESTS = (
    "Convolution.AnyWindowAndGroups:Convolution.FullyConnected:Convolution.Int4Blocks:Convolution.Sums*:"
    "Convolution.AfterARectifier:Lstm.Hybrid*"
)
DEFAULT_RUNS = {
    "avx512": ":".join(f"{suite}.*" for suite in KERNEL_SUITES.split()) + f"-{SLOW_TESTS}",
    "avx512bw": PRODUCT_TESTS,
    "avxvnni": PRODUCT_TESTS,
}

# The guest's clock counts instructions, so a run does the same whatever else the host is doing.
INSTRUCTIONS_PER_SECOND = 100_000_000
# Linux cannot start with Bochs's AMX, or with its ACPI tables.
MACHINE = f"""\
cpu: model=sapphire_rapids, exclude_features="amx amx_int8 amx_bf16", ips={INSTRUCTIONS_PER_SECOND}
cpu: reset_on_triple_fault=0
clock: sync=none
memory: guest=512, host=512
romimage: file="{TOOLS}/usr/share/bochs/BIOS-bochs-latest", options=fastboot
vgaromimage: file="{TOOLS}/usr/share/vgabios/vgabios.bin"
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=serial.txt
display_library: term, options=hideIPS
sound: driver=dummy
speaker: enabled=0
panic: action=fatal
error: action=ignore
info: action=ignore
"""
LINUX_OPTIONS = (
    f"console=ttyS0,115200 quiet acpi=off no5lvl panic=-1 reboot=t tsc_early_khz={INSTRUCTIONS_PER_SECOND // 1000} "
    "mitigations=off init_on_alloc=0 nokaslr cryptomgr.notests lsm=capability"
)


def tool(name: str) -> list[str]:
    """The tools come with their own C library, which may be newer than the host's."""
    search = f"{LIBRARIES}:{LIBRARIES}/pulseaudio"
    return [f"{LIBRARIES}/ld-linux-x86-64.so.2", "--library-path", search, f"{TOOLS}/usr/bin/{name}"]


def init_script(runs: dict[str, str], every: int) -> str:
    lines = ["#!/busybox sh", "/busybox mount -t proc proc /proc", f"export SLIPSTREAM_TEST_EVERY={every}"]
    for isa, chosen in runs.items():
        lines.append(f"echo {isa} begins")
        # The tests fail if the processor lacks the named set; they do not fall back to another.
        lines.append(f"SLIPSTREAM_TEST_ISA={isa} /tests --gtest_color=no --gtest_filter={shlex.quote(chosen)}")
        lines.append(f'echo "{isa} ended with status $?"')
    return "\n".join([*lines, "/busybox stty sane  # Waits for the port to drain.", "/busybox reboot -f", ""])


def pack_files(root: Path, tests: Path, init: str, archive: Path) -> None:
    for folder in ("proc", "tmp"):
        (root / folder).mkdir(parents=True)
    shutil.copy(tests, root / "tests")
    shutil.copy(TOOLS / "usr/bin/busybox", root)
    for library in re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", tests], text=True)):
        copy = root / library.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, copy)
    (root / "init").write_text(init)
    (root / "init").chmod(0o755)
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    command = [str(root / "busybox"), "cpio", "-o", "-H", "newc"]
    archive.write_bytes(subprocess.check_output(command, input=names.encode(), cwd=root))


def make_disc(work: Path, tests: Path, init: str) -> None:
    disc = work / "disc"
    disc.mkdir()
    pack_files(work / "root", tests, init, disc / "initrd")
    shutil.copy(next(TOOLS.glob("boot/vmlinuz-*")), disc / "linux")
    shutil.copy(TOOLS / "usr/lib/ISOLINUX/isolinux.bin", disc)
    shutil.copy(TOOLS / "usr/lib/syslinux/modules/bios/ldlinux.c32", disc)
    (disc / "isolinux.cfg").write_text(f"default linux initrd=initrd {LINUX_OPTIONS}\n")
    options = ["-quiet", "-b", "isolinux.bin", "-no-emul-boot", "-boot-load-size", "4", "-boot-info-table"]
    subprocess.run([*tool("genisoimage"), *options, "-o", "boot.iso", "disc"], cwd=work, check=True)


def boot(work: Path, timeout: float) -> str:
    """Returns what the machine printed, or the emulator's own messages if it never got that far."""
    (work / "bochsrc").write_text(MACHINE)
    environment = os.environ | {"TERM": "vt100", "LTDL_LIBRARY_PATH": f"{LIBRARIES}/bochs/plugins"}
    with (work / "bochs.txt").open("w") as log:
        command = [*tool("bochs-bin"), "-q", "-f", "bochsrc"]
        try:
            subprocess.run(
                command, cwd=work, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=timeout
            )
        except subprocess.TimeoutExpired:
            print(f"The emulator was stopped after {timeout:g} seconds: see --timeout.", file=sys.stderr)
    serial = work / "serial.txt"
    return (serial if serial.exists() else work / "bochs.txt").read_text(errors="replace")


def passed_tests(output: str, isa: str) -> int:
    """Zero unless the set's run came to its end without a failure."""
    found = re.search(rf"^{isa} begins$.*?^\[  PASSED  \] (\d+) .*^{isa} ended with status 0$", output, re.M | re.S)
    return int(found[1]) if found else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tests", type=Path, help="slipstream_tests, from a build with all x86-64 instruction sets")
    parser.add_argument("--isa", choices=DEFAULT_RUNS, help="only this instruction set")
    parser.add_argument("--filter", help="a GoogleTest filter, in place of the usual selection")
    parser.add_argument(
        "--every", type=int, default=5, metavar="N", help="thin the dearest tests to each N-th case (5)"
    )
    parser.add_argument("--timeout", type=float, default=1200, metavar="SECONDS", help="for the emulator (1200)")
    options = parser.parse_args()
    if not options.tests.is_file():
        parser.error(f"{options.tests} is not a file")
    if not TOOLS.is_dir():
        parser.error("the emulator is missing: run scripts/setup.sh bochs")

    runs = {isa: options.filter or chosen for isa, chosen in DEFAULT_RUNS.items() if options.isa in (None, isa)}
    print("Running under Bochs; the tests' output follows in ten minutes or so", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        make_disc(Path(folder), options.tests.resolve(), init_script(runs, options.every))
        output = boot(Path(folder), options.timeout)
    print(output)
    counts = {isa: passed_tests(output, isa) for isa in runs}
    for isa, count in counts.items():
        print(f"{isa}: {count} tests passed" if count else f"{isa}: FAILED")
    return int(not all(counts.values()))


if __name__ == "__main__":
    sys.exit(main())
