"""C and C++ programs, built against the installed package."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import slipstream
from support import ModelBuilder
from support.c_host import host_path
from support.graphs import assign, floats, initialise, on_host, read, variable

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wundef", "-Werror"]


def run(*command, **arguments):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed in one place and then moved, as packages are."""
    builds = [Path(slipstream.library_path()).parent, ROOT / "build/release"]
    build = next((folder for folder in builds if (folder / "cmake_install.cmake").exists()), None)
    if build is None:
        pytest.skip("there is no CMake build to install")
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", build, "--prefix", folder / "staged")
    return shutil.move(folder / "staged", folder / "prefix")


def test_the_stripped_library_is_small(prefix, tmp_path):
    """`make test-wheel` holds the release files to this size. A build by another GCC is within 4% of theirs."""
    [library] = prefix.rglob("libslipstream.so")
    if "clang" in run("readelf", "--string-dump=.comment", library).stdout:
        pytest.skip("the release files are built by GCC")
    run("strip", "-o", tmp_path / "stripped", library)
    assert (tmp_path / "stripped").stat().st_size < 8_000_000


def compile_with_pkg_config(prefix, program, *command):
    [description] = prefix.rglob("slipstream.pc")
    environment = os.environ | {"PKG_CONFIG_PATH": str(description.parent)}
    flags = run("pkg-config", "--cflags", "--libs", "slipstream", env=environment).stdout.split()
    run(*command, *STRICT, *flags, f"-Wl,-rpath,{description.parents[1]}", "-o", program)
    return program


def compile_with_host(prefix, folder, source):
    host = [host_path(), f"-Wl,-rpath,{Path(host_path()).parent}"]
    return compile_with_pkg_config(prefix, folder / "program", "c++", "-std=c++17", HERE / source, *host)


def test_the_c_api(prefix, tmp_path):
    program = compile_with_pkg_config(prefix, tmp_path / "user", "cc", "-std=c99", HERE / "api_user.c")
    done = run(program)
    assert json.loads(done.stdout)["backends"] == ["CpuRef"]
    assert not done.stderr


def test_arm_nns_lines_and_the_cpp_api(prefix, tmp_path):
    model = ModelBuilder()
    model.main.output(model.main.op("NEG", [model.main.input([1])]))
    (tmp_path / "negate.tflite").write_bytes(model.build())
    program = compile_with_host(prefix, tmp_path, "arm_nn_user.cc")
    reports = [json.loads(line) for line in run(program, tmp_path / "negate.tflite").stdout.splitlines()]
    assert [report["interface"] for report in reports] == ["classic"] * 4 + ["opaque"] * 4
    default, reference, tuned = ["CpuAcc", "CpuRef"], ["CpuRef"], ["CpuRef", "CpuAcc"]
    assert [r["backends"] for r in reports] == [
        default,
        reference,
        tuned,
        reference,
        tuned,
        default,
        default,
        reference,
    ]
    assert [reports[index]["threads"] for index in (2, 3, 4, 7)] == [5, 6, 5, 7]
    assert all(report["subgraphs"] and not on_host(report) for report in reports)


def test_a_run_allocates_nothing(prefix, tmp_path, rng):
    model = ModelBuilder()
    initialise(model, total=floats(rng, 1, 4))
    g = model.main
    features = g.op("CONV_2D", [g.input([1, 64, 64, 8]), g.constant(floats(rng, 16, 3, 3, 8)), None], padding="SAME")
    row = g.op("SLICE", [g.op("MEAN", [features, g.constant([1, 2])]), g.input([2], "int32"), g.constant([1, 4])])
    handle = variable(g, "total")
    total = g.op("ADD", [read(g, handle, [1, 4]), row])
    assign(g, handle, total)
    g.output(g.op("SOFTMAX", [total]))
    (tmp_path / "model").write_bytes(model.build())
    program = compile_with_host(prefix, tmp_path, "allocation_counter.cc")
    at_start, during_runs, report = run(program, tmp_path / "model").stdout.split(maxsplit=2)
    assert int(at_start) > 0
    assert int(during_runs) == 0
    assert on_host(json.loads(report)) == ["CALL_ONCE"]


@pytest.fixture(scope="module")
def classify(prefix, tmp_path_factory):
    build = tmp_path_factory.mktemp("example")
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DLITERT_LIBRARY={host_path()}"]
    run("cmake", "-S", ROOT / "examples/classify", "-B", build, *settings)
    run("cmake", "--build", build)
    return build / "classify"


def test_the_example_classifies_colours(classify, tmp_path):
    model = ModelBuilder()
    g = model.main
    g.output(g.op("SOFTMAX", [g.op("MEAN", [g.input([1, 8, 8, 3]), g.constant([1, 2])])]))
    (tmp_path / "model").write_bytes(model.build())
    (tmp_path / "labels").write_text("red\ngreen\nblue\n")
    Image.fromarray(np.full((20, 30, 3), (90, 200, 10), np.uint8)).save(tmp_path / "image.ppm")
    done = run(classify, tmp_path / "model", tmp_path / "image.ppm", tmp_path / "labels")
    assert done.stdout == "green\n"
    assert "Took 2 of the 2 nodes" in done.stderr


def test_the_example_classifies_a_photograph(classify, shared, tmp_path):
    Image.open(shared / "inputs/parrot_224.bmp").save(tmp_path / "parrot.ppm")
    model, labels = shared / "models/mobilenet_v2_1.0_224_uint8.tflite", shared / "inputs/imagenet_labels.txt"
    done = run(classify, model, tmp_path / "parrot.ppm", labels)
    assert "macaw" in done.stdout
    assert "stays with the host" not in done.stderr
