"""Memory stays flat over a long life and grows no faster than the work; an idle interpreter uses no processor."""

import ctypes
import runpy
import time
from pathlib import Path

import numpy as np
import pytest

import slipstream
from slipstream.hosts import litert
from slipstream.tools.startup import resident_mb
from support import ModelBuilder, injector, networks
from support.c_host import INTERFACES, Interpreter, Slipstream, in_own_process, open_host
from support.graphs import assign, dense, floats, initialise, on_host, partitions, read, variable
from support.process import threads, workers_for

GROWTH_BENCHMARK = Path(__file__).resolve().parents[2] / "scripts/bench_growth.py"


def changing_shapes(rng):
    """Its rows come with the input's shape and its columns with a value. One weight is made anew for each shape."""
    model = ModelBuilder()
    g = model.main
    x, size = g.input([1, 1, 8], shape_signature=[-1, -1, 8]), g.input([3], "int32")
    rows = g.op("CAST", [g.op("GATHER", [g.op("SHAPE", [x], g.tensor([3], "int32")), g.constant(1)])], g.tensor())
    scaled = g.op("MUL", [g.constant(floats(rng, 64, 8)), rows])
    wide = g.op("FULLY_CONNECTED", [x, scaled, None], keep_num_dims=True)
    g.output(g.op("SLICE", [wide, g.constant([0, 0, 0]), size]))
    return model.build()


@pytest.mark.usefixtures("injected")
@in_own_process
def test_memory_is_flat_over_ten_thousand_invokes_with_changing_shapes(rng):
    host, library = open_host(), Slipstream()
    system, delegate = injector.watch(library), library.classic()
    interpreter, values, peaks = Interpreter(host, changing_shapes(rng), delegate), floats(rng, 50, 100, 8), []
    for turn, place in enumerate(np.tile(rng.permutation(5000), 2), start=1):
        batch, rows = 1 + place // 100, 1 + place % 100
        columns = 1 + turn % 64
        assert interpreter.run(values[:batch, :rows], np.int32([1, rows, columns]))[0].shape == (1, rows, columns)
        if turn % 2500 == 0:
            peaks.append(system.peak_bytes)
            system.peak_bytes = 0
    report = library.report(delegate)
    assert on_host(report) == []
    assert partitions(report)[0]["plans_built"] > 10_000
    assert peaks[3] <= 1.02 * peaks[1], peaks


class HeapUse(ctypes.Structure):
    _fields_ = (("others", ctypes.c_int * 7), ("bytes", ctypes.c_int), ("more", ctypes.c_int * 2))


@pytest.mark.usefixtures("injected")
@in_own_process
def test_a_thousand_lives_leave_nothing_behind(rng):
    host, library, libc = open_host(), Slipstream(), ctypes.CDLL(None)
    libc.mallinfo.restype = HeapUse
    system, lasting = injector.watch(library), library.classic()
    model = ModelBuilder()
    initialise(model, last=np.zeros(4, np.float32))
    g = model.main
    handle = variable(g, "last")
    total = g.op("ADD", [read(g, handle, [4]), g.input([4])])
    assign(g, handle, total)
    g.output(total)
    cases = [(model.build(), floats(rng, 4))] * 9 + [(networks.threaded(), floats(rng, 1, 48, 48, 16))]

    def live(count):
        for turn in range(count):
            delegate = lasting if turn % 3 == 2 else library.create(INTERFACES[turn % 3])
            content, values = cases[turn % 10]
            interpreter = Interpreter(host, content, delegate, threads=2)
            interpreter.run(values)
            assert set(on_host(library.report(delegate))) <= {"CALL_ONCE"}
            interpreter.close()
            if delegate != lasting:
                library.plugin.destroy(delegate)
        return system.bytes, len(list(Path("/proc/self/fd").iterdir())), libc.mallinfo().bytes

    *before, heap_before = live(100)
    *after, heap_after = live(1000)
    assert after == before
    assert heap_after - heap_before < 16 * 1000  # What the host allocates for us counts too: less than a block a life.


@pytest.mark.usefixtures("injected")
@in_own_process
def test_memory_grows_no_faster_than_the_batch_the_area_or_the_sequence():
    host, library = open_host(), Slipstream()
    system = injector.watch(library)

    def peak(content):
        held = system.peak_bytes = system.bytes
        delegate = library.classic(backends="CpuAcc")
        interpreter = Interpreter(host, content, delegate, threads=2)
        interpreter.do("AllocateTensors")
        interpreter.run(*(np.zeros(*interpreter.describe(tensor)) for tensor in interpreter.tensors("Input")))
        report = library.report(delegate)
        assert on_host(report) == []
        interpreter.close()
        return system.peak_bytes - held

    for name, network in runpy.run_path(str(GROWTH_BENCHMARK))["NETWORKS"].items():
        small, large = peak(network(1)), peak(network(10))
        assert large <= 10 * small, (name, small, large)


@pytest.mark.usefixtures("injected")
@in_own_process
def test_the_steps_of_a_long_calculation_on_constants_are_not_kept(rng):
    host, library, model, size = open_host(), Slipstream(), ModelBuilder(), 1 << 18
    system, g = injector.watch(library), model.main
    table = g.constant(floats(rng, size))
    for _ in range(20):
        table = g.op("ADD", [table, g.constant(np.float32([1]))], g.tensor([size]))
    g.output(g.op("MUL", [g.input([size]), table]))
    held = system.peak_bytes = system.bytes
    delegate = library.classic(backends="CpuAcc")
    Interpreter(host, model.build(), delegate).run(floats(rng, size))
    assert on_host(library.report(delegate)) == []
    assert 4 * size <= system.peak_bytes - held < 4 * 4 * size


@in_own_process
def test_one_large_matrix_is_not_resident_twice(tmp_path):
    model, weights = ModelBuilder(), np.ones((16384, 1024), np.float32)
    model.main.output(dense(model.main, model.main.input([1, 1024]), weights))
    (tmp_path / "head.tflite").write_bytes(model.build())
    host, delegate = litert(), slipstream.load(backends="CpuAcc")
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = resident_mb("VmRSS")
    host.Interpreter(str(tmp_path / "head.tflite"), experimental_delegates=[delegate]).allocate_tensors()
    assert on_host(delegate.report()) == []
    assert 0.9 * weights.nbytes < (resident_mb("VmHWM") - before) * 2**20 < 1.5 * weights.nbytes


def activity(workers):
    """Whether each is asleep, and how often it has been given a core."""
    lines = (line for worker in sorted(workers) for line in (worker / "status").read_text().splitlines())
    return [line.split()[1] for line in lines if line.startswith("State") or "ctxt_switches" in line], [
        (worker / "stat").read_text().split()[13:15] for worker in sorted(workers)
    ]


def assert_come_to_rest(workers):
    for _ in range(600):
        settled = activity(workers)
        time.sleep(0.1)
        if activity(workers) == settled and settled[0].count("S") == len(workers):
            break
    time.sleep(0.3)
    assert activity(workers) == settled
    assert settled[0].count("S") == len(workers)


@in_own_process
def test_one_row_with_many_weights_is_shared_among_threads(rng):
    """Its sums alone would not be worth a second thread."""
    model = ModelBuilder()
    g = model.main
    operands = [g.input([1, 256]), g.constant(floats(rng, 256, 256)), None]
    g.output(g.op("FULLY_CONNECTED", operands, g.tensor([1, 256])))
    host, library, before = open_host(), Slipstream(), threads()
    interpreter = Interpreter(host, model.build(), delegate := library.classic(), threads=2)
    interpreter.run(floats(rng, 1, 256))
    assert on_host(library.report(delegate)) == []
    assert len(threads() - before) == workers_for(2)


@in_own_process
def test_idle_workers_sleep_and_small_models_have_none(rng):
    host, library, before = open_host(), Slipstream(), threads()
    small = Interpreter(host, networks.identity([1, 64]), delegate := library.classic(), threads=4)
    small.run(floats(rng, 1, 64))
    assert (on_host(library.report(delegate)), threads()) == ([], before)

    large = Interpreter(host, networks.threaded(), library.classic(), threads=4)
    for _ in range(2):
        large.run(floats(rng, 1, 48, 48, 16))
        workers = threads() - before
        assert len(workers) == workers_for(4)
        assert_come_to_rest(workers)


@in_own_process
def test_workers_wake_once_for_the_next_of_evenly_spaced_calls(rng):
    library, before, period = Slipstream(), threads(), 0.1
    interpreter = Interpreter(open_host(), networks.threaded(), delegate := library.classic(), threads=2)
    frame = floats(rng, 1, 48, 48, 16)
    expected = interpreter.run(frame)
    assert on_host(library.report(delegate)) == []
    workers = threads() - before
    if not workers:
        pytest.skip("there is only one core")

    def wakes_unasked():
        start = time.monotonic()
        for count in range(1, 5):
            time.sleep(max(0, start + count * period - time.monotonic()))
            np.testing.assert_equal(interpreter.run(frame), expected)
        time.sleep(period / 2)
        asleep = activity(workers)
        time.sleep(period)
        return asleep[0].count("S") == len(workers) and activity(workers) != asleep

    # A busy machine can make a series uneven.
    assert any(wakes_unasked() for _ in range(100))
    assert_come_to_rest(workers)
