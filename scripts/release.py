"""Builds the release files into dist/: a wheel and a tarball of the library and its headers for each architecture.

They are compiled against glibc 2.28 by the compilers in .venv-release/. Without those, the system's compiler builds
files for this machine alone, which need as new a glibc as it has.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DIST = ROOT / "dist"
COMPILERS = ROOT / ".venv-release/bin"
ARCHITECTURES = ("aarch64", "x86_64")


def release_settings(architecture: str) -> dict[str, str]:
    prefix = COMPILERS / f"{architecture}-conda-linux-gnu"
    return {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": architecture,
        "CMAKE_C_COMPILER": f"{prefix}-gcc",
        "CMAKE_CXX_COMPILER": f"{prefix}-g++",
        "CMAKE_STRIP": f"{prefix}-strip",
    }


def build_wheel(architecture: str, build: Path, settings: dict[str, str], scratch: Path) -> Path:
    options = [f"build-dir={build}", *(f"cmake.define.{name}={value}" for name, value in settings.items())]
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation", str(ROOT)]
    command += [f"--wheel-dir={scratch}", *(f"--config-settings={option}" for option in options)]
    subprocess.run(command, env=os.environ | {"_PYTHON_HOST_PLATFORM": f"linux-{architecture}"}, check=True)
    (wheel,) = scratch.glob("*.whl")
    return wheel


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def pack_tarball(build: Path, tree: Path) -> None:
    subprocess.run(["cmake", "--install", build, "--strip", "--prefix", tree], stdout=subprocess.DEVNULL, check=True)
    shutil.copy(ROOT / "LICENSE", tree)
    with tarfile.open(DIST / f"{tree.name}.tar.gz", "w:gz") as tarball:
        tarball.add(tree, tree.name, filter=without_owner)


def release(architecture: str, build: Path, settings: dict[str, str]) -> None:
    print(f"building for {architecture}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        wheel = build_wheel(architecture, build, settings | {"CMAKE_INSTALL_LIBDIR": "lib"}, Path(folder))
        subprocess.run(["auditwheel", "repair", "--wheel-dir", DIST, wheel], check=True)
        version = wheel.name.split("-")[1]
        pack_tarball(build, Path(folder) / f"slipstream-{version}-linux-{architecture}")


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    shutil.rmtree(DIST, ignore_errors=True)
    if COMPILERS.is_dir():
        for architecture in ARCHITECTURES:
            release(architecture, ROOT / f"build/release-{architecture}", release_settings(architecture))
    else:
        print("There are no release compilers (they need micromamba on x86-64): building for this machine alone.")
        release(platform.machine(), ROOT / "build/package", {})
    print(*sorted(path.relative_to(ROOT) for path in DIST.iterdir()), sep="\n")


if __name__ == "__main__":
    main()
