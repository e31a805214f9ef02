"""Every request for memory, a thread or a file is refused in turn; and the disk is full."""

import os
import resource
import sys

import numpy as np
import pytest

from slipstream.report import all_steps
from support import ModelBuilder, Quant, injector, networks, random_values
from support.c_host import Interpreter, Slipstream, in_own_process, open_host
from support.graphs import assign, floats, initialise, on_host, read, through_host, variable
from support.process import threads, workers_for


def convolutions(rng):
    return networks.vision(), [[floats(rng, 1, 16, 16, 3)]]


def integers(rng):
    return networks.residual_int8(), [[random_values(rng, (1, 12, 12, 16), np.int8)]]


def state_and_stages(rng):
    """A variable, a shape from data and nodes of the host's, in three partitions; then other shapes."""
    model = ModelBuilder()
    initialise(model, total=np.zeros((1, 1), np.float32))
    g = model.main
    x, size = g.input([4]), g.input([1], "int32")
    head, tail = g.op("SLICE", [x, g.constant([0]), size]), g.op("SLICE", [x, size, g.constant([-1])])
    handle = variable(g, "total")
    added = g.op("SUM", [through_host(g, head, 1), g.constant([0])], g.tensor([1, 1]), keep_dims=True)
    total = g.op("ADD", [read(g, handle, [1, 1]), added], g.tensor([1, 1]))
    assign(g, handle, total)
    g.output(total, tail)
    return model.build(), [[floats(rng, length), np.int32([size])] for length, size in [(4, 2), (4, 3), (9, 7)]]


def threads_and_mappings(rng):
    """Its one inner tensor is large enough for a mapping of its own."""
    model = ModelBuilder()
    g, quant = model.main, Quant(0.1)
    wide = g.op(
        "TILE", [g.input([1, 1024], "int8", quant), g.constant([2048, 1])], g.tensor([2048, 1024], "int8", quant)
    )
    g.output(g.op("REDUCE_MAX", [wide, g.constant([1])], g.tensor([2048], "int8", quant)))
    return model.build(), [[random_values(rng, (1, 1024), np.int8)]]


def live(host, library, system, interface, content, calls):
    """A delegate's whole life. After a failure, nothing more is refused and the call is made again."""

    def insist(action):
        try:
            return action()
        except AssertionError:
            assert system.requests >= system.first_refused > 0
            system.relent()
            return action()

    def create():
        delegate = library.classic() if interface == "classic" else library.plugin.create(None)
        assert delegate
        return delegate

    def report():
        try:
            return library.report(delegate)
        except ValueError as error:  # It gave no text.
            raise AssertionError from error

    delegate = insist(create)
    interpreter = insist(lambda: Interpreter(host, content, delegate, threads=3))
    results = [[y.tobytes() for y in insist(lambda inputs=inputs: interpreter.run(*inputs))] for inputs in calls]
    described = insist(report)
    interpreter.close()
    library.plugin.destroy(delegate)
    return results, on_host(described), [(step["backend"], step["kernel"]) for step in all_steps(described)]


@pytest.mark.usefixtures("injected")
@pytest.mark.parametrize("lasting", [False, pytest.param(True, marks=pytest.mark.long), None], ids=str)
@pytest.mark.parametrize(
    ("scenario", "interface"),
    [
        ("convolutions", "classic"),
        ("integers", "opaque"),
        ("state_and_stages", "classic"),
        ("threads_and_mappings", "opaque"),
    ],
)
@in_own_process
def test_each_request_is_refused_in_turn(scenario, interface, lasting, rng):
    """A lasting shortage goes on until a call has failed. With None, it begins at only every seventh request."""
    host, library = open_host(), Slipstream()
    system, before = injector.watch(library), threads()
    life = (host, library, system, interface, *globals()[scenario](rng))
    expected = live(*life)
    assert set(expected[1]) <= {"CALL_ONCE", "RESHAPE"}
    assert {backend for backend, _ in expected[2]} == {"CpuAcc"}
    system.refuse(0, 0)
    live(*life)
    requests, held = system.requests, system.bytes
    assert requests > 100
    for number in range(1, requests + 1, 7 if lasting is None else 1):
        system.refuse(number, number if lasting is False else sys.maxsize)
        assert live(*life) == expected, number
        assert system.bytes == held, number
    if scenario == "threads_and_mappings" and lasting is not None:
        assert system.refused_threads >= workers_for(3)
        assert system.refused_mappings >= 1
    assert len(threads() - before) <= 2  # The last ones may still be listed for a moment after they were joined.


@pytest.mark.usefixtures("injected")
@in_own_process
def test_a_shortage_while_writing_a_file_does_not_fail_the_run(rng, tmp_path):
    host, library, content, image = open_host(), Slipstream(), networks.vision(), floats(rng, 1, 16, 16, 3)
    system, lived = injector.watch(library), []

    def run(first_refused):
        delegate = library.classic(serialize_to_dot=tmp_path / "graph.dot")
        interpreter = Interpreter(host, content, delegate)
        interpreter.do("AllocateTensors")
        system.refuse(first_refused, sys.maxsize)
        lived.append(interpreter.run(image)[0].tobytes())
        interpreter.close()
        library.plugin.destroy(delegate)
        system.relent()
        return system.requests

    for number in range(2, run(sys.maxsize) + 1):  # The first request is for the arena.
        run(number)
    assert len(lived) > 10
    assert set(lived) == {lived[0]}
    assert len({path.read_text() for path in tmp_path.iterdir()}) == 1


@in_own_process
def test_a_full_disk_neither_fails_the_run_nor_damages_older_files(rng, tmp_path):
    """A limit on the size of files cuts a write short, as a full disk does."""
    host, library, image = open_host(), Slipstream(), floats(rng, 1, 16, 16, 3)

    def run():
        files = {"serialize_to_dot": tmp_path / "graph.dot", "outgoing_capture_file": tmp_path / "trace.json"}
        delegate = library.classic(timeline_profiling=True, enable_internal_profiling=True, debug_data=True, **files)
        interpreter = Interpreter(host, networks.vision(), delegate)
        [result] = interpreter.run(image)
        assert on_host(library.report(delegate)) == []
        interpreter.close()
        return result.tobytes(), {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    before = run()
    assert set(before[1]) == {"graph.dot", "trace.json"}
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    os.dup2(os.open("/dev/full", os.O_WRONLY), 1)
    assert run() == before
