"""The release files in dist/, which `make test-wheel` builds and then checks with these."""

import re
import subprocess
import sys
import tarfile
import zipfile

import pytest

from support import networks
from support.emulated import ARM_PACKAGES, ROOT, Model, arm_python, assert_same_as_here, run_in, x86_python

ARCHITECTURES = ("x86_64", "aarch64")
NEWEST_GLIBC = 28
PARTS_OF_GLIBC = re.compile(r"lib(c|m|dl|pthread)\.so\.\d|ld-linux-.*")


def release_file(pattern):
    (path,) = (ROOT / "dist").glob(pattern)
    return path


def unpack_wheel(architecture, folder):
    with zipfile.ZipFile(release_file(f"*{architecture}.whl")) as wheel:
        wheel.extractall(folder)
    return folder


def assert_needs_only_old_glibc(library):
    listing = subprocess.check_output(["readelf", "--dynamic", "--version-info", "--wide", library], text=True)
    assert all(PARTS_OF_GLIBC.fullmatch(name) for name in re.findall(r"\(NEEDED\).*\[(.*)\]", listing))
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", listing))) <= NEWEST_GLIBC
    assert "PATH)" not in listing
    assert library.stat().st_size < 8_000_000


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_wheel(architecture, tmp_path):
    tags = re.findall(r"manylinux_2_(\d+)", release_file(f"*{architecture}.whl").name)
    assert min(map(int, tags)) <= NEWEST_GLIBC
    package = unpack_wheel(architecture, tmp_path) / "slipstream"
    assert_needs_only_old_glibc(package / "libslipstream.so")
    assert_needs_only_old_glibc(package / "libslipstream_preload.so")
    assert_needs_only_old_glibc(package / "nnapi/libneuralnetworks.so")


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_tarball(architecture, tmp_path):
    with tarfile.open(release_file(f"*{architecture}.tar.gz")) as tarball:
        members = {member.name.partition("/")[2]: member for member in tarball}
        assert {"LICENSE", "include/slipstream/slipstream.h", "lib/pkgconfig/slipstream.pc"} <= members.keys()
        (tmp_path / "library").write_bytes(tarball.extractfile(members["lib/libslipstream.so"]).read())
    assert_needs_only_old_glibc(tmp_path / "library")


@pytest.fixture(params=["generated", "real"])
def models(request, tmp_path):
    if request.param == "real":
        folder = request.getfixturevalue("shared") / "models"
        paths = [folder / "mobilenet_v1_0.25_128_uint8.tflite", folder / "resnet8_cifar10_float32.tflite"]
    else:
        paths = [tmp_path / "residual.tflite"]
        paths[0].write_bytes(networks.residual_int8())
    return [Model.with_random_inputs(path) for path in paths]


@pytest.mark.parametrize(("cpu", "isa"), [("Nehalem", "portable"), ("Haswell", "avx2")])
def test_x86_wheel_runs_models(cpu, isa, models, tmp_path):
    paths = [unpack_wheel("x86_64", tmp_path / "wheel"), *filter(None, sys.path)]
    for model, result in zip(models, run_in(x86_python(cpu), paths, models), strict=True):
        assert_same_as_here(model, result, isa)


@pytest.mark.parametrize(("cpu", "isa"), [("cortex-a72", "neon"), ("cortex-a76", "neondot"), ("max", "i8mm")])
def test_arm_wheel_runs_models(cpu, isa, models, tmp_path):
    paths = [unpack_wheel("aarch64", tmp_path / "wheel"), ARM_PACKAGES]
    for model, result in zip(models, run_in(arm_python(cpu), paths, models), strict=True):
        assert_same_as_here(model, result, isa)


def test_a_32_bit_build_stops_with_advice(tmp_path):
    # A static library needs no 32-bit C library for CMake's trial of the compiler.
    settings = ["-DCMAKE_C_FLAGS=-m32", "-DCMAKE_CXX_FLAGS=-m32", "-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY"]
    command = ["cmake", "-S", ROOT, "-B", tmp_path, *settings]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode != 0
    assert "Slipstream needs a 64-bit system" in done.stderr
