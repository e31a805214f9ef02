"""What applications do around an interpreter: fork, threads, destruction, exit, limits and floating-point modes."""

import _ctypes
import ctypes
import itertools
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from ctypes import CFUNCTYPE, c_char_p, c_size_t, c_void_p

import numpy as np
import pytest

import slipstream
from support import injector, networks, random_values
from support.c_host import INTERFACES, Interpreter, Slipstream, call, host_path, in_own_process, open_host
from support.execute import invoke
from support.graphs import floats, load, on_host
from support.process import in_child, threads, workers_for


class Threaded:
    """An interpreter of the C host that has run, and that `check` holds to its first result."""

    def __init__(self, host, library, delegate, rng, thread_count=3):
        self.image = floats(rng, 1, 48, 48, 16)
        self.interpreter = Interpreter(host, networks.threaded(), delegate, threads=thread_count)
        before = threads()
        [self.expected] = self.interpreter.run(self.image)
        self.workers = threads() - before
        self.report = library.report(delegate)
        assert on_host(self.report) == []
        assert len(self.workers) == workers_for(self.report["threads"])

    def check(self):
        np.testing.assert_array_equal(self.interpreter.run(self.image)[0], self.expected)


@in_own_process
def test_the_child_of_a_fork_goes_on_with_threads_of_its_own(rng):
    host, library = open_host(), Slipstream()
    used, unused = (Threaded(host, library, library.create(interface), rng) for interface in INTERFACES)

    def child():
        used.check()
        assert len(threads()) == 1 + workers_for(3)
        in_child(used.check)
        used.interpreter.close()
        unused.interpreter.close()

    in_child(child)
    used.check()


@in_own_process
def test_a_fork_during_another_threads_invoke_costs_the_child_only_that_interpreter(rng):
    host, library, inside, forked = open_host(), Slipstream(), threading.Event(), threading.Event()
    ignore = CFUNCTYPE(ctypes.c_uint32)(lambda: 1)
    pause = CFUNCTYPE(None)(lambda: inside.set() or forked.wait())
    profiler = (c_void_p * 7)(None, *(ctypes.cast(function, c_void_p) for function in [ignore] * 5 + [pause]))
    delegate = library.classic()
    busy = Interpreter(host, networks.threaded(), delegate, threads=2, profiler=profiler)

    def child():
        assert call(library.library, "slipstream_delegate_report", delegate, None, 0, returns=c_size_t) == 0
        assert b"forked" in call(library.library, "slipstream_last_error", returns=c_char_p)
        with pytest.raises(AssertionError, match="Invoke failed"):
            busy.do("Invoke")
        busy.close()
        Threaded(host, library, delegate, rng).check()

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(busy.run, floats(rng, 1, 48, 48, 16))
        try:
            assert inside.wait(120)
            in_child(child)
        finally:
            forked.set()
        running.result()


@in_own_process
def test_forks_amid_the_making_of_delegates():
    library, done = Slipstream(), threading.Event()

    def make():
        delegate = library.classic()
        assert library.report(delegate)["subgraphs"] == []
        library.plugin.destroy(delegate)

    def keep_making():
        while not done.is_set():
            make()

    make()
    with ThreadPoolExecutor(1) as pool:
        making = pool.submit(keep_making)
        try:
            for _ in range(50):
                in_child(make)
        finally:
            done.set()
        making.result()


@pytest.mark.parametrize("share_delegate", [False, True])
def test_eight_interpreters_on_eight_threads(share_delegate, rng):
    shared, image, start = slipstream.load(), floats(rng, 1, 48, 48, 16), threading.Barrier(8)
    contents = [networks.threaded(seed) for seed in range(8)]

    def serve(content, together=True):
        results = []
        for _ in range(3):
            if together:
                start.wait(120)
            interpreter, delegate = load(content, shared if share_delegate else None, num_threads=2)
            results += [invoke(interpreter, [image[:, :rows]], allocate=False)[0].tobytes() for rows in (48, 30, 48)]
            assert on_host(delegate.report()) == []
        return results

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(serve, contents)) == [serve(content, together=False) for content in contents]


@pytest.mark.usefixtures("injected")
@in_own_process
def test_any_order_of_destruction(rng):
    call(ctypes.CDLL(None), "mallopt", -6, 0xA5)  # M_PERTURB: what is freed is overwritten.
    host, library = open_host(), Slipstream()
    system = injector.watch(library)
    library.plugin.destroy(library.create("opaque"))
    held = system.bytes
    for interface, order in itertools.product(INTERFACES, itertools.permutations(["first", "second", "delegate"])):
        delegate = library.create(interface)
        alive = {name: Threaded(host, library, delegate, rng) for name in ("first", "second")}
        for name in order:
            if name == "delegate":
                library.plugin.destroy(delegate)
            else:
                alive.pop(name).interpreter.close()
            for survivor in alive.values():
                survivor.check()
                assert survivor.interpreter.run(survivor.image[:, :7])[0].shape == (1, 7, 48, 16)
        assert system.bytes == held


@in_own_process
def test_interpreters_outlive_the_closing_of_the_library(rng):
    host, library = open_host(), Slipstream()
    running = Threaded(host, library, library.classic(), rng)
    _ctypes.dlclose(library.library._handle)
    running.check()
    running.interpreter.close()


EXITING_PROGRAM = """
import ctypes, sys, threading
import numpy as np
import slipstream
from support import networks
from support.c_host import Interpreter, Slipstream, open_host
from support.graphs import load, on_host

idle, delegate = load(networks.threaded(), num_threads=3)
idle.invoke()
assert on_host(delegate.report()) == []
host, library, content, started = open_host(False), Slipstream(), networks.threaded(), threading.Event()

def serve():
    while True:
        interpreter = Interpreter(host, content, library.classic(), threads=2)
        interpreter.run(np.zeros((1, 48, 48, 16), np.float32))
        started.set()
        interpreter.close()

threading.Thread(target=serve, daemon=True).start()
assert started.wait(120)
{ending}
"""


@pytest.mark.parametrize("ending", ["sys.exit(7)", "ctypes.CDLL(None).exit(7)"])
def test_exit_with_interpreters_idle_and_busy(ending):
    host_path()
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(path for path in sys.path if path)}
    command = [sys.executable, "-c", EXITING_PROGRAM.format(ending=ending)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 7, done.stderr


@in_own_process
def test_one_allowed_core(rng):
    host, library = open_host(), Slipstream()
    usual = Threaded(host, library, library.classic(), rng)
    core = {min(os.sched_getaffinity(0))}
    os.sched_setaffinity(0, core)
    for asked, given in [(-1, 1), (8, 8)]:
        confined = Threaded(host, library, library.classic(), rng, asked)
        confined.image, confined.expected = usual.image, usual.expected
        confined.check()
        assert confined.report["threads"] == given
        assert confined.workers == set()


# What /proc/self/cgroup says, and the files under /sys/fs/cgroup.
ONE_CORE_QUOTAS = [
    ("0::/\n", {"cpu.max": "100000 100000"}),
    ("0::/system.slice/camera.service\n", {"system.slice/camera.service/cpu.max": "50000 100000"}),
    ("0::/a/b\n", {"a/b/cpu.max": "800000 100000", "a/cpu.max": "100000 100000", "cpu.max": "max 100000"}),
    ("5:cpuset:/\n4:cpu,cpuacct:/a\n0::/\n", {"cpu/a/cpu.cfs_quota_us": "100000", "cpu/a/cpu.cfs_period_us": "100000"}),
    ("4:cpu,cpuacct:/docker/1f\n", {"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}),
]


@pytest.mark.usefixtures("injected")
@in_own_process
def test_a_quota_of_one_core(rng, tmp_path):
    host, library = open_host(), Slipstream()
    system = injector.watch(library)
    unlimited = ("0::/a\n", {"a/cpu.max": "max 100000", "cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1000"})
    for number, case in enumerate([*ONE_CORE_QUOTAS, unlimited]):
        root = tmp_path / str(number)
        files = {"proc/self/cgroup": case[0]} | {f"sys/fs/cgroup/{name}": text for name, text in case[1].items()}
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        system.root = os.fsencode(root)
        expected = min(4, len(os.sched_getaffinity(0))) if case is unlimited else 1
        assert Threaded(host, library, library.classic(), rng, -1).report["threads"] == expected, case


@in_own_process
def test_the_callers_floating_point_mode_is_neither_used_nor_changed(rng):
    libm, host, library = ctypes.CDLL("libm.so.6"), open_host(), Slipstream()
    upward, traps = {"x86_64": (0x800, 0x0D), "aarch64": (0x400000, 0x07)}[os.uname().machine]

    def mode():
        state = (ctypes.c_uint64 * 4)()
        libm.feclearexcept(0xFF)
        libm.fegetmode(state)
        return list(state)

    class InOddMode(Interpreter):
        def call(self, name, *arguments, **result):
            libm.fesetround(upward)
            libm.feenableexcept(traps)
            before = mode()
            answer = super().call(name, *arguments, **result)
            flags, after = libm.fetestexcept(0xFF), mode()
            libm.fedisableexcept(traps)
            libm.fesetround(0)
            assert after == before, name
            assert flags == 0 or name != "InterpreterInvoke"  # In other calls, the host raises some itself.
            return answer

    image = floats(rng, 1, 48, 48, 16)
    image[0, 0, 0, :4] = [np.inf, -np.inf, 3e38, 1e-42]
    integers = random_values(rng, (1, 12, 12, 16), np.int8)
    for content, values in [(networks.threaded(), image), (networks.residual_int8(), integers)]:
        results = []
        for kind in (Interpreter, InOddMode):
            delegate = library.classic()
            results.append(kind(host, content, delegate, threads=2).run(values)[0].tobytes())
            assert on_host(library.report(delegate)) == []
        assert results[0] == results[1]


@in_own_process
def test_a_thread_with_a_small_stack(rng):
    host, library = open_host(), Slipstream()
    threading.stack_size(256 << 10)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: Threaded(host, library, library.classic(), rng).check()).result()
