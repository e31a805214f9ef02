"""The program cache and the tuning file."""

import os
import re

import pytest

from gpu import models
from gpu.checks import rewrite_records, run_checked

DRIVER_VERSION = 0x102D


def compilations(worker):
    return worker.call("counts", worker.options["gpu_library"], ["clCreateProgramWithSource"]).popitem()[1]


def chosen_variants(run):
    return re.findall(r"GpuAcc runs \w+ as .*", run.log)


def test_a_second_start_with_the_cache_compiles_nothing(start_pocl, tmp_path):
    path = tmp_path / "programs"
    path.touch()  # As Arm NN demands.
    generic = {"POCL_WORK_GROUP_SPECIALIZATION": "0"}  # Or PoCL would still make code for each size of group.
    with start_pocl(**generic) as first:
        log = run_checked(first, *models.classifier(), cached_network_filepath=path, save_cached_network=True).log
        assert compilations(first) > 0 and "ignores" not in log
    saved = path.stat()
    for saves in (False, True):
        with start_pocl(POCL_CACHE_DIR=str(tmp_path / "empty"), **generic) as second:
            run_checked(second, *models.classifier(), cached_network_filepath=path, save_cached_network=saves)
            assert compilations(second) == 0
    assert path.stat().st_ino == saved.st_ino


def test_the_cache_is_written_only_when_asked_and_keeps_other_models(start_oclgrind, tmp_path):
    path = tmp_path / "programs"
    both = [models.classifier(), models.convolution("q-int8")]
    with start_oclgrind() as worker:
        run_checked(worker, *both[0], cached_network_filepath=path)
        assert not path.exists()
        for model in both:
            run_checked(worker, *model, cached_network_filepath=path, save_cached_network=True)
    with start_oclgrind() as worker:
        for model in both:
            run_checked(worker, *model, cached_network_filepath=path)
        assert compilations(worker) == 0


def test_tuning_is_remembered(oclgrind, tmp_path):
    model, inputs = models.classifier(size=4)
    options = {"gpu_tuning_file": tmp_path / "tuning", "logging_severity": "trace"}

    def run(level):
        return run_checked(oclgrind, model, inputs, gpu_tuning_level=level, **options)

    assert "GpuAcc timed" not in run(0).log and not options["gpu_tuning_file"].exists()
    rapid, normal = run(1), run(2)
    assert 0 < rapid.log.count("GpuAcc timed") < normal.log.count("GpuAcc timed")
    timings = re.findall(r"timed depthwise, (.*): (.*) us", normal.log)
    assert f"runs depthwise as {min(timings, key=lambda timing: float(timing[1]))[0]}." in normal.log
    for level in (0, 1, 2):
        again = run(level)
        assert "GpuAcc timed" not in again.log and chosen_variants(again) == chosen_variants(normal)


@pytest.mark.long
@pytest.mark.parametrize("kind", ["float32", "q-int8"])
def test_exhaustive_tuning_finds_no_fault_in_any_variant(oclgrind, kind):
    log = run_checked(oclgrind, *models.classifier(kind, size=5), steps=1, gpu_tuning_level=3).log
    assert [line for line in log.splitlines() if not line.startswith("INFO")] == []


@pytest.fixture(params=["program cache", "tuning file"])
def file(request, tmp_path):
    """A kind of file, a path for it, and the options that make and use it."""
    path = tmp_path / "file"
    if request.param == "program cache":
        return request.param, path, {"cached_network_filepath": path, "save_cached_network": True}
    return request.param, path, {"gpu_tuning_file": path, "gpu_tuning_level": 1}


def tiny():
    n = models.network("float32")
    return models.finished(n, n.op("NEG", [n.c.random([5])], [5]))


def test_a_damaged_or_stale_file_is_ignored_and_replaced(oclgrind, start_oclgrind, file):
    title, path, options = file
    run_checked(oclgrind, *tiny(), **options)
    good = path.read_bytes()
    damages = {
        "it is damaged": good[:-20] + bytes([good[-20] ^ 1]) + good[-19:],
        "it is cut short": good[:14],
        "it has format 7, not 1": good[:8] + b"\7" + good[9:],
        f"it is not a {title}": b"something else",
    }
    for cause, damaged in damages.items():
        path.write_bytes(damaged)
        assert f"ignores the {title} {path}: {cause}" in run_checked(oclgrind, *tiny(), **options).log
        assert "ignores" not in run_checked(oclgrind, *tiny(), **options).log
    with start_oclgrind(SPY_INFO=f"{DRIVER_VERSION}=55") as updated:
        assert "made for another device, driver or version" in run_checked(updated, *tiny(), **options).log


def test_records_that_make_no_sense_are_made_again(oclgrind, start_oclgrind, file):
    _, path, options = file
    run_checked(oclgrind, *tiny(), **options)
    rewrite_records(path, lambda _: b"1 nonsense")
    with start_oclgrind() as worker:
        run_checked(worker, *tiny(), **options)
    assert b"nonsense" not in path.read_bytes()


def test_a_file_that_cannot_be_written_is_only_a_warning(start_oclgrind, file):
    title, path, options = file
    with start_oclgrind() as worker:
        for make, remove in [(path.mkdir, path.rmdir), (lambda: os.mkfifo(path), path.unlink)]:
            make()
            assert f"did not save the {title}" in run_checked(worker, *tiny(), **options).log
            remove()
        run_checked(worker, *tiny(), **options)
        older = path.read_bytes()
        worker.call("limit_file_size", len(older))  # As a full disk does, this stops a write part of the way.
        run_checked(worker, *models.classifier(size=2), **options)
    assert path.read_bytes() == older
    assert list(path.parent.iterdir()) == [path]
