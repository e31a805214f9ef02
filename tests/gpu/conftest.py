import subprocess
from pathlib import Path

import pytest

from gpu import models
from gpu.checks import run_checked
from gpu.worker import Worker

POCL = Path("/etc/OpenCL/vendors/pocl.icd")
COMPUTE_UNITS = 0x1002


@pytest.fixture(scope="session")
def pocl_environment():
    """Shows the loader PoCL alone, so that a machine's own GPU changes no test."""
    if not POCL.exists():
        pytest.skip("PoCL is not installed (pocl-opencl-icd)")
    return {"OCL_ICD_VENDORS": str(POCL), "POCL_MAX_PTHREAD_COUNT": "2"}


@pytest.fixture(scope="session")
def oclgrind_library():
    found = [
        *Path("/usr/lib").glob("oclgrind/liboclgrind-rt.so"),
        *Path("/usr/lib").glob("*/oclgrind/liboclgrind-rt.so"),
    ]
    if not found:
        pytest.skip("Oclgrind is not installed")
    return str(found[0])


@pytest.fixture(scope="session")
def spy(tmp_path_factory):
    path = tmp_path_factory.mktemp("gpu") / "libspy.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", Path(__file__).with_name("spy_library.c"), "-o", path, "-ldl"], check=True
    )
    return str(path)


@pytest.fixture(scope="session")
def pocl(pocl_environment):
    with Worker(**pocl_environment) as worker:
        yield worker


@pytest.fixture(scope="session")
def device(request):
    """For tests that hold on any device: PoCL, or with `--gpu` the machine's own GPU."""
    if not request.config.getoption("--gpu"):
        yield request.getfixturevalue("pocl")
        return
    with Worker() as worker:
        assert "not a GPU" not in run_checked(worker, *models.classifier()).log
        yield worker


@pytest.fixture(scope="session")
def start_pocl(pocl_environment, spy):
    """Starts a process in which the spy stands before PoCL."""
    defaults = pocl_environment | {"SPY_LIBRARY": "libOpenCL.so.1"}
    return lambda **environment: Worker({"gpu_library": spy}, **defaults | environment)


@pytest.fixture(scope="session")
def start_oclgrind(oclgrind_library, spy):
    """The same for Oclgrind, which prints each race, stray access and misuse of the API."""
    checks = {"OCLGRIND_DATA_RACES": "1", "OCLGRIND_UNIFORM_WRITES": "1", "OCLGRIND_CHECK_API": "1"}
    defaults = checks | {"SPY_LIBRARY": oclgrind_library, "OCLGRIND_NUM_THREADS": "1"}
    return lambda **environment: Worker({"gpu_library": spy}, **defaults | environment)


@pytest.fixture(scope="session")
def oclgrind(start_oclgrind):
    with start_oclgrind() as worker:
        yield worker


@pytest.fixture(scope="session")
def desktop(request):
    """Oclgrind as a GPU of many compute units, or with `--gpu` the machine's own GPU, with a desktop's kernels."""
    if request.config.getoption("--gpu"):
        request.getfixturevalue("device")
        worker = Worker()
    else:
        worker = request.getfixturevalue("start_oclgrind")(SPY_INFO=f"{COMPUTE_UNITS}=64")
    worker.options["gpu_kernels"] = "desktop"
    with worker:
        yield worker
