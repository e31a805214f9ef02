"""The classic, opaque and stable interfaces in LiteRT's C API."""

import _ctypes
import ctypes
import os
import re
import subprocess
from ctypes import CFUNCTYPE, c_char_p, c_int64, c_uint64, c_void_p
from pathlib import Path

import flatbuffers
import numpy as np

from slipstream.report import all_steps
from support import ModelBuilder, random_values
from support.c_host import INTERFACES, Interpreter, Slipstream, call, in_own_process, open_host
from support.graphs import assign, floats, initialise, on_host, partitions, read, through_host, two_layers, variable

CONTROL_FLOW = {"WHILE", "IF", "CALL_ONCE"}
FUNCTIONS = Path(__file__).resolve().parents[2] / "src/litert/opaque_api.cc"


@in_own_process
def test_resizing_state_and_shapes_from_data_through_both_interfaces(rng):
    model = ModelBuilder()
    initialise(model, total=np.zeros(1, np.float32))
    g = model.main
    x, size, handle = g.input([4]), g.input([1], "int32"), variable(g, "total")
    total = g.op("ADD", [read(g, handle, [1]), g.constant(1.0)])
    assign(g, handle, total)
    head = g.op("SLICE", [g.op("MUL", [x, total]), g.constant([0]), size])
    g.output(g.op("NEG", [through_host(g, head, 1)]))
    host, library = open_host(), Slipstream()
    for interface in INTERFACES:
        delegate = library.create(interface)
        interpreter = Interpreter(host, model.build(), delegate, threads=3)
        for turn, (length, size) in enumerate([(4, 2), (9, 7), (4, 3)], start=1):
            values = floats(rng, length)
            np.testing.assert_array_equal(interpreter.run(values, np.int32([size]))[0][:, 0], -turn * values[:size])
        report = library.report(delegate)
        assert (report["threads"], on_host(report)) == (3, ["CALL_ONCE", "RESHAPE", "RESHAPE"])
        interpreter.close()
        assert library.report(delegate)["subgraphs"] == []
        library.plugin.destroy(delegate)


@in_own_process
def test_real_models_give_the_same_bytes_through_both_interfaces(shared, rng):
    host, library = open_host(), Slipstream()
    names = [line.split("\t")[0] for line in (shared / "models/SUITE.tsv").read_text().splitlines()[1:]]
    for name in sorted({name.partition(":")[0] for name in names}):
        content, inputs, results = (shared / f"models/{name}.tflite").read_bytes(), None, []
        for interface in INTERFACES:
            delegate = library.create(interface)
            interpreter = Interpreter(host, content, delegate)
            if inputs is None:
                details = [interpreter.describe(tensor) for tensor in interpreter.tensors("Input")]
                inputs = [sample(rng, shape, dtype) for shape, dtype in details]
            results.append([output.tobytes() for output in interpreter.run(*inputs)])
            assert set(on_host(library.report(delegate))) <= CONTROL_FLOW, name
            interpreter.close()
            library.plugin.destroy(delegate)
        assert results[0] == results[1], name


def sample(rng, shape, dtype):
    is_index = dtype in (np.int32, np.int64)
    return random_values(rng, shape, dtype, *((1, 1) if is_index else ()))


def settings(threads=None, backends=None, parameters=None, cache=None):
    """A TFLiteSettings: the buffer, and the address of its root table."""
    builder = flatbuffers.Builder()

    def table(fields):
        builder.StartObject(16)
        for slot, (add, value) in fields.items():
            if value is not None:
                add(slot, value, 0)
        return builder.EndObject()

    def text(value):
        return builder.PrependUOffsetTRelativeSlot, None if value is None else builder.CreateString(value)

    parts = {
        6: table({0: (builder.PrependInt32Slot, threads)}),
        14: table({0: text(cache)}),
        15: table({0: text(backends), 1: (builder.PrependBoolSlot, True), 2: text(parameters)}),
    }
    builder.Finish(table({slot: (builder.PrependUOffsetTRelativeSlot, part) for slot, part in parts.items()}))
    buffer = ctypes.create_string_buffer(bytes(builder.Output()))
    return buffer, ctypes.addressof(buffer) + int.from_bytes(buffer.raw[:4], "little")


@in_own_process
def test_the_stable_delegate_reads_its_settings(rng):
    library = Slipstream()
    assert (library.stable.abi_version, library.stable.name) == (b"1.0.0", b"slipstream_delegate")

    def created(**given):
        _buffer, root = settings(**given)
        delegate = library.plugin.create(root)
        if not delegate:
            return call(library.library, "slipstream_last_error", returns=c_char_p).decode()
        assert library.plugin.errno(delegate) == 0
        report = library.report(delegate)
        library.plugin.destroy(delegate)
        return report["backends"], report["threads"]

    assert created(threads=5, cache="cache") == (["CpuAcc", "CpuRef"], 5)
    assert created(threads=5, backends="CpuRef", parameters="number-of-threads = 6, profile=1") == (["CpuRef"], 6)
    assert created(parameters='{"backends": ["CpuRef", "CpuAcc"], "number-of-threads": 7}') == (["CpuRef", "CpuAcc"], 7)
    assert "No known backend specified." in created(backends="Abacus")
    assert "Unknown option 'speed'" in created(parameters="speed=high")

    # While the host's functions are hidden, the classic delegate stands in.
    model, function = two_layers(rng)
    x = floats(rng, 2, 8)
    for visible, interface in [(False, "classic"), (True, "opaque")]:
        host, delegate = open_host(visible), library.plugin.create(None)
        np.testing.assert_allclose(Interpreter(host, model.build(), delegate).run(x)[0], function(x), atol=1e-5)
        assert (library.report(delegate)["interface"], on_host(library.report(delegate))) == (interface, [])


def forwarding_library(folder, host, renames):
    """Exports the host's opaque functions, some under other names, and counts the calls of each."""
    source = FUNCTIONS.read_text()
    names = re.findall(r'"(TfLiteOpaque\w+)"', source) + [
        f"TfLiteOperator{n}" for n in re.findall(r'\+ "(\w+)"', source)
    ]
    lines = ["typedef struct { void *a, *b; } Pair; typedef Pair Function(void*, void*, void*, void*);"]
    for name in names:
        lines.append(
            f"Function* real_{name}; long calls_{name};"
            f"Pair {name.replace(*renames)}(void* a, void* b, void* c, void* d)"
            f"{{ ++calls_{name}; return real_{name}(a, b, c, d); }}"
        )
    path = folder / "libforwarding.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", path], input="\n".join(lines).encode(), check=True)
    library = ctypes.CDLL(str(path), os.RTLD_GLOBAL)
    for name in names:
        c_void_p.in_dll(library, f"real_{name}").value = ctypes.cast(host[name], c_void_p).value
    return library


@in_own_process
def test_the_opaque_delegate_works_through_the_hosts_functions_under_their_older_names(rng, tmp_path):
    host = open_host(visible=False)
    forwarding = forwarding_library(tmp_path, host, ("TfLiteOperator", "TfLiteRegistrationExternal"))
    library, (model, function), x = Slipstream(), two_layers(rng), floats(rng, 3, 8)

    def counted_run(interface):
        delegate = library.create(interface)
        np.testing.assert_allclose(Interpreter(host, model.build(), delegate).run(x)[0], function(x), atol=1e-5)
        names = ("OperatorSetInvoke", "OpaqueNodeGetUserData", "OpaqueTensorData", "OpaqueContextResizeTensor")
        return [ctypes.c_long.in_dll(forwarding, f"calls_TfLite{name}").value for name in names], delegate

    assert not any(counted_run("classic")[0])
    counts, delegate = counted_run("opaque")
    assert all(counts)
    assert on_host(library.report(delegate)) == []

    # Now the functions contradict the classic structs, as they would in a host with another layout.
    c_void_p.in_dll(forwarding, "real_TfLiteOpaqueTensorName").value = ctypes.cast(host.TfLiteVersion, c_void_p).value
    report = library.report(counted_run("opaque")[1])
    assert on_host(report) == ["FULLY_CONNECTED"] * 2
    assert "hides sparse weights" in report["subgraphs"][0]["nodes"][0]["refusals"][0]["reason"]


@in_own_process
def test_inputs_and_outputs_may_move_at_every_invoke(rng):
    host, library, (model, function) = open_host(), Slipstream(), two_layers(rng)
    for interface in INTERFACES:
        delegate = library.create(interface)
        interpreter = Interpreter(host, model.build(), delegate)
        memory = np.zeros(1024, np.float32)
        rows = memory[-memory.ctypes.data % 64 // 4 :][: 6 * 16].reshape(3, 2, 2, 8)
        for turn, (x, y) in enumerate(rows):
            for tensor, array in [(model.main.inputs[0], x), (model.main.outputs[0], y)]:
                interpreter.do("SetCustomAllocationForTensor", tensor.index, (c_uint64 * 2)(array.ctypes.data, 64), 0)
            if turn == 0:
                interpreter.do("AllocateTensors")
            x[:] = floats(rng, 2, 8)
            interpreter.do("Invoke")
        np.testing.assert_allclose(rows[:, 1], function(rows[:, 0]), atol=1e-5)
        assert partitions(library.report(delegate))[0]["plans_built"] == 1


@in_own_process
def test_the_hosts_profiler_hears_of_each_step(rng):
    host, library, events = open_host(), Slipstream(), []
    ignore = CFUNCTYPE(ctypes.c_uint32)(lambda: 1)
    record = CFUNCTYPE(None, c_void_p, c_char_p, c_uint64, c_int64, c_int64)(
        lambda _, name, microseconds, node, subgraph: events.append((name.decode(), node))
    )
    profiler = (c_void_p * 7)(None, *(ctypes.cast(function, c_void_p) for function in [ignore] * 5 + [record]))
    for interface in INTERFACES:
        events.clear()
        delegate = library.create(interface)
        Interpreter(host, two_layers(rng)[0].build(), delegate, profiler=profiler).run(floats(rng, 2, 8))
        steps = list(all_steps(library.report(delegate)))
        assert len(steps) >= 2
        assert [name for name, _ in events] == [step["kernel"] for step in steps]
        assert all(node in step["nodes"] for (_, node), step in zip(events, steps, strict=True))


@in_own_process
def test_another_delegate_may_come_before_or_after(rng):
    model = ModelBuilder()
    g = model.main
    doubled = g.op("ADD", [g.input([2, 4])] * 2, g.tensor([2, 4]))
    g.output(g.op("CUMSUM", [doubled, g.constant(1)], g.tensor([2, 4])))  # XNNPACK takes only the first.
    host, library = open_host(), Slipstream()
    for interface in INTERFACES:
        for ours_first, expected in [(True, ["ADD", "CUMSUM"]), (False, ["CUMSUM"])]:
            ours, theirs = library.create(interface), call(host, "TfLiteXNNPackDelegateCreate", None)
            interpreter = Interpreter(host, model.build(), *((ours, theirs) if ours_first else (theirs, ours)))
            for rows in (2, 3):
                x = floats(rng, rows, 4)
                np.testing.assert_allclose(interpreter.run(x)[0], np.cumsum(2 * x, axis=1), atol=1e-5)
            nodes = library.report(ours)["subgraphs"][0]["nodes"]
            assert [node["operator"] for node in nodes if node["backend"]] == expected
            interpreter.close()


@in_own_process
def test_the_library_can_be_closed_and_loaded_again(rng):
    host, (model, function), x = open_host(), two_layers(rng), floats(rng, 2, 8)
    for interface in INTERFACES * 2:
        library = Slipstream()
        assert not call(
            library.library, "tflite_plugin_create_delegate", (c_char_p * 1)(b"?"), (c_char_p * 1)(), 1, None
        )
        call(library.library, "tflite_plugin_destroy_delegate", None)
        delegate = library.create(interface)
        interpreter = Interpreter(host, model.build(), delegate, threads=2)
        np.testing.assert_allclose(interpreter.run(x)[0], function(x), atol=1e-5)
        assert on_host(library.report(delegate)) == []
        interpreter.close()
        call(library.library, "tflite_plugin_destroy_delegate", delegate)
        _ctypes.dlclose(library.library._handle)
