"""Runs clang-format and clang-tidy on all C and C++ files.

clang-tidy spends most of its time on the standard headers, so files that are compiled alike are read in batches, as one
translation unit. Two files of a batch must not define the same private name: the batches are chosen so that they don't.
"""

import argparse
import concurrent.futures
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = ("src", "include", "preload", "examples", "tests")
LARGEST_BATCH = 24
ARM_KERNELS = ROOT / "src/kernels/isa/arm"

# What a file declares at namespace scope, which the formatter starts in the first column.
DECLARATION = re.compile(
    r"^(?:(?:struct|class|enum class|enum|using(?= \w+ =)) (\w+)"
    r"|(?!namespace|template|extern|using)[A-Za-z][^(){}=;\n]*?[ *&](\w+)(?:\[\w*\])? ?[({=;])",
    re.MULTILINE,
)


@dataclass
class Batch:
    flags: tuple[str, ...]
    files: list[Path] = field(default_factory=list)
    names: set[str] = field(default_factory=set)


def tool(name: str) -> str:
    return shutil.which(f"{name}-14") or name


def all_files() -> list[Path]:
    return sorted(
        p for folder in FOLDERS for p in (ROOT / folder).rglob("*") if p.suffix in (".c", ".cc", ".h", ".hpp")
    )


def compilations(build: Path) -> dict[Path, list[tuple[str, ...]]]:
    """The flags that matter to the parser, for each time that a file is compiled."""
    flags: dict[Path, list[tuple[str, ...]]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = (word for word in shlex.split(entry["command"]) if word.startswith(("-I", "-D", "-std", "-m")))
        flags.setdefault(Path(entry["file"]), []).append(tuple(words))
    return flags


def units(files: Sequence[Path], build: Path) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """Each source once. A kernel is read for each instruction set that it tests for, or for AVX2 if for none."""
    known = compilations(
        build
    )  # A release build lists the engine by its unity files; those sources need no more flags.
    includes = (f"-I{ROOT / 'src'}", f"-I{ROOT / 'include'}", f"-I{ROOT / 'include/slipstream/armnn'}")
    for path in files:
        if path.suffix == ".cc" and path.parent == ARM_KERNELS and path not in known:
            isa = path.stem.split("_")[1]
            features = {"neon": "", "neondot": "+dotprod", "i8mm": "+dotprod+i8mm"}[isa]
            target = ("--target=aarch64-linux-gnu", f"-march=armv8.2-a{features}", f"-DSLIPSTREAM_ISA={isa}")
            yield path, (*includes, "-std=c++20", *target)
        elif path.suffix in (".c", ".cc"):
            variants = known.get(path) or [(*includes, "-std=c++20" if path.suffix == ".cc" else "-std=gnu11")]
            if len(variants) > 1 and not re.search(r"^#\s*if", path.read_text(), re.MULTILINE):
                variants = [next((flags for flags in variants if "-DSLIPSTREAM_ISA=avx2" in flags), variants[0])]
            yield from ((path, flags) for flags in dict.fromkeys(variants))


def vector_headers(build: Path, covered: set[tuple[str, ...]]) -> Iterator[Batch]:
    """The instruction sets that no kernel was read for still have their vector types read."""
    table = ROOT / "src/kernels/isa/table.cc"
    yield from (Batch(flags, [table]) for flags in compilations(build).get(table, []) if flags not in covered)


def make_batches(files: Sequence[Path], build: Path) -> list[Batch]:
    batches: list[Batch] = []
    for path, flags in units(files, build):
        names = {first or second for first, second in DECLARATION.findall(path.read_text())}
        # Programs, and C files with their static names, are read alone.
        alone = path.suffix == ".c" or not path.is_relative_to(ROOT / "src")
        candidates = (
            batch
            for batch in ([] if alone else batches)
            if batch.flags == flags
            and batch.files[0].is_relative_to(ROOT / "src")
            and len(batch.files) < LARGEST_BATCH
            and batch.names.isdisjoint(names)
        )
        if (batch := next(candidates, None)) is None:
            batches.append(batch := Batch(flags))
        batch.files.append(path)
        batch.names |= names
    if ROOT / "src/kernels/isa/table.cc" in files:
        batches += vector_headers(build, {batch.flags for batch in batches})
    return batches


def tidy(files: Sequence[Path], flags: Sequence[str]) -> str:
    """The findings, or nothing."""
    with tempfile.NamedTemporaryFile("w", suffix=files[0].suffix) as unit:
        unit.writelines(f'#include "{path}"\n' for path in files)
        unit.flush()
        configuration = f"--config-file={ROOT / '.clang-tidy'}"
        command = [tool("clang-tidy"), "--quiet", configuration, unit.name, "--", *flags]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if len(files) > 1 and "clang-diagnostic-error" in done.stdout:  # They may clash in a way that was not foreseen.
        middle = len(files) // 2
        return tidy(files[:middle], flags) + tidy(files[middle:], flags)
    return "" if done.returncode == 0 else done.stdout or done.stderr


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, nargs="?", default=ROOT / "build/release", help="a configured build folder")
    parser.add_argument("paths", type=Path, nargs="*", help="only these files or folders")
    parser.add_argument("--format", action="store_true", help="rewrite the files' layout, and check nothing")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    files = [f for f in all_files() if any(f.is_relative_to(path.resolve()) for path in args.paths or [ROOT])]
    if not files:
        parser.error("there is no C or C++ file there")
    mode = ["-i"] if args.format else ["--dry-run", "--Werror"]
    failed = subprocess.run([tool("clang-format"), *mode, *files], check=False).returncode != 0
    if not args.format:
        batches = sorted(make_batches(files, args.build), key=lambda batch: -len(batch.files))
        with concurrent.futures.ThreadPoolExecutor(args.jobs) as pool:
            for findings in pool.map(lambda batch: tidy(batch.files, batch.flags), batches):
                print(findings, end="", flush=True)
                failed |= bool(findings)
        print(f"clang-format and clang-tidy: {len(files)} files, {'with findings' if failed else 'clean'}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
