import zlib
from pathlib import Path

import numpy as np
import pytest

from support import injector
from support.targets import CPU_ACC, CPU_REF, Target, accelerated_targets

SHARED = Path(__file__).resolve().parents[2] / "shared"

collect_ignore = ["emulated"]  # These need builds of their own: see `make test-arm` and `make test-wheel`.

# A test that takes an argument of one of these names runs once for each of its targets.
TARGETS = {
    "target": lambda: [CPU_REF, *accelerated_targets(), Target("CpuRef", old_host=True)],
    "acc_target": accelerated_targets,
    "ref_target": lambda: [CPU_REF, Target("CpuRef", old_host=True)],
    "new_host_target": lambda: [CPU_REF, *accelerated_targets()],
    "host_target": lambda: [CPU_ACC, Target("CpuAcc", old_host=True)],
}


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests marked long")
    parser.addoption(
        "--gpu", action="store_true", help="run GpuAcc's numerical tests on this machine's GPU, not on PoCL"
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--long"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]


def pytest_generate_tests(metafunc):
    for name, targets in TARGETS.items():
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, targets(), ids=str)


@pytest.fixture
def rng(request):
    """A generator seeded by the test's name, so that a failure repeats."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture(scope="session")
def shared():
    """The folder of real models and inputs beside the checkout."""
    if not (SHARED / "models").is_dir():
        pytest.skip("the real models are not there (../shared/models)")
    return SHARED


@pytest.fixture(scope="session")
def injector_library(tmp_path_factory):
    return injector.build(tmp_path_factory.mktemp("injector"))


@pytest.fixture
def injected(injector_library, monkeypatch):
    """Processes that the test starts can use `support.injector`."""
    monkeypatch.setenv("LD_PRELOAD", str(injector_library))
