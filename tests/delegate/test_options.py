"""What each option does, in a real host."""

import ctypes
import json
import platform
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import slipstream
from slipstream.hosts import litert
from slipstream.report import all_steps
from support import ModelBuilder, Target, assert_delegated, networks, old_host, run_slipstream
from support.execute import invoke
from support.graphs import floats, load, on_host, partitions, through_host, two_layers

ROOT = Path(__file__).resolve().parents[2]

ARM_NN_OPTIONS = {
    "allow-expanded-dims": "false",
    "backends": "CpuAcc,CpuRef",
    "cached-network-filepath": "network.bin",
    "counter-capture-period": "10000",
    "debug-data": "0",
    "disable-tflite-runtime-fallback": "True",
    "dynamic-backends-path": ".",
    "enable-external-profiling": "false",
    "enable-fast-math": "TRUE",
    "enable-internal-profiling": "0",
    "file-only-external-profiling": "true",
    "gpu-enable-profiling": "1",
    "gpu-kernel-profiling-enabled": "true",
    "gpu-mlgo-tuning-file": "heuristics.mlgo",
    "gpu-tuning-file": "tuning.bin",
    "gpu-tuning-level": "3",
    "incoming-capture-file": "in.bin",
    "infer-output-shape": "true",
    "internal-profiling-detail": "2",
    "logging-severity": "Warning",
    "memory-import": "true",
    "number-of-threads": "2",
    "outgoing-capture-file": "out.bin",
    "profiling-file-format": "binary",
    "reduce-fp32-to-fp16": "false",
    "save-cached-network": "false",
    "serialize-to-dot": "",
    "timeline-profiling": "false",
}


def split_model(name="second"):
    """Two partitions, with the host's nodes 1 and 2 between them."""
    model = ModelBuilder()
    g = model.main
    rows = through_host(g, g.op("NEG", [g.input([2, 2])], g.tensor([2, 2], name="first")), 2)
    g.output(g.op("SOFTMAX", [g.op("ABS", [rows], g.tensor([2, 2], name=name))]))
    return model


def run_and_destroy(model, runs=1, **options):
    interpreter, delegate = load(model, slipstream.load(**options))
    for _ in range(runs):
        invoke(interpreter, [np.float32([[1, 2], [3, 4]])], allocate=False)
    return delegate.report()


def test_the_documented_options_are_the_librarys():
    buffer = ctypes.create_string_buffer(1 << 16)
    ctypes.CDLL(slipstream.library_path()).slipstream_options_help(buffer, ctypes.c_size_t(len(buffer)))
    assert b"`backends`" in buffer.value
    assert buffer.value.decode() in (ROOT / "docs/options.md").read_text()


def test_the_library_has_the_projects_version():
    version = slipstream.load().report()["version"]
    assert re.search(rf"project\(slipstream\s+VERSION {version}\s", (ROOT / "CMakeLists.txt").read_text())


@pytest.mark.parametrize("order", [1, -1])
def test_all_of_arm_nns_keys_are_taken_in_any_order(order, rng, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(ARM_NN_OPTIONS) == 28
    model, function = two_layers(rng)
    delegate = litert().load_delegate(slipstream.library_path(), dict([*ARM_NN_OPTIONS.items()][::order]))
    x = floats(rng, 2, 8)
    np.testing.assert_allclose(invoke(load(model, delegate)[0], [x], allocate=False)[0], function(x), atol=0.05)
    assert "Option 'memory-import' has no effect" in capfd.readouterr().err
    guide = (ROOT / "docs/migrating-from-arm-nn.md").read_text()
    assert [key for key in ARM_NN_OPTIONS if f"`{key}`" not in guide] == []


def test_fast_math_is_close_and_off_by_default(rng):
    weights, x = floats(rng, 64, 96), floats(rng, 8, 96)
    model = ModelBuilder()
    g = model.main
    g.output(g.op("FULLY_CONNECTED", [g.input([8, 96]), g.constant(weights), None], g.tensor([8, 64])))
    lengths = np.outer(np.linalg.norm(x, axis=1), np.linalg.norm(weights, axis=1))
    fast = "i16x2" if platform.machine() == "x86_64" else "f32"
    for options, kind, error in [({}, "f32", 1e-6), ({"enable_fast_math": True}, fast, 7e-5)]:
        isa = {"isa": "portable"} if kind == "i16x2" else {}
        interpreter, delegate = load(model, slipstream.load(**isa, **options))
        assert np.all(abs(invoke(interpreter, [x], allocate=False)[0] - x @ weights.T) < error * lengths)
        assert [step["kernel"] for step in all_steps(delegate.report())] == [f"gemm {kind}"]


@pytest.mark.parametrize("backend", ["CpuAcc", "CpuRef"])
def test_rounding_follows_a_host_that_is_imported_after_the_delegate_was_made(backend, rng):
    model, calls = networks.residual_int8(), [[rng.integers(-20, 20, (1, 12, 12, 16), np.int8)]]
    target = Target(backend, old_host=True)
    old_host.restart()
    first = run_slipstream(model, calls, target)
    assert_delegated(first.report, backend)
    expected = old_host.execute(model, calls, resolver="BUILTIN_REF").outputs[0]
    np.testing.assert_array_equal(first.outputs[0], expected)
    assert (run_slipstream(model, calls, target, {"rounding": "float"}).outputs[0] != expected).any()


def test_nothing_is_printed_by_default(capfd):
    run_and_destroy(split_model(), backends="Unheard,CpuRef", memory_import=True)
    out, err = capfd.readouterr()
    assert not out
    assert "Slipstream" not in err


def test_a_bad_option_reaches_the_hosts_user():
    with pytest.raises(ValueError, match="Did you mean 'number-of-threads'"):
        litert().load_delegate(slipstream.library_path(), {"number-of-thread": 2})
    with pytest.raises(ValueError, match=r"No known backend specified\."):
        litert().load_delegate(slipstream.library_path(), {"backends": "EthosNAcc"})


def test_back_ends_are_tried_in_the_users_order(rng, capfd):
    delegate = slipstream.load(backends="EthosNAcc, cpuref, CPUACC, CpuRef", logging_severity="warning")
    _interpreter, _ = load(two_layers(rng)[0], delegate)
    assert delegate.report()["backends"] == ["CpuRef", "CpuAcc"]
    assert {step["backend"] for step in all_steps(delegate.report())} == {"CpuRef"}
    assert "Requested unknown backend EthosNAcc" in capfd.readouterr().err


def test_the_environment_supplies_defaults(monkeypatch):
    monkeypatch.setenv("SLIPSTREAM_OPTIONS", "backends=CpuRef,CpuAcc; number_of_threads=3")
    report = slipstream.load(number_of_threads=2).report()
    assert (report["backends"], report["threads"]) == (["CpuRef", "CpuAcc"], 2)
    monkeypatch.setenv("SLIPSTREAM_OPTIONS", "isa=z80")
    with pytest.raises(slipstream.SlipstreamError, match="In SLIPSTREAM_OPTIONS: Option 'isa' cannot be 'z80'"):
        slipstream.load()


def test_the_thread_count_is_the_hosts_unless_it_is_set(rng):
    def threads(**options):
        _interpreter, delegate = load(two_layers(rng)[0], slipstream.load(**options), num_threads=7)
        return delegate.report()["threads"]

    assert (threads(), threads(number_of_threads=5)) == (7, 5)
    assert 1 <= threads(number_of_threads=0) <= 4


def test_each_node_left_to_the_host_is_logged_with_its_reason(capfd):
    assert on_host(run_and_destroy(split_model(), logging_severity="info")) == ["RESHAPE"] * 2
    log = capfd.readouterr().err
    assert len(re.findall(r"node [12] \(RESHAPE .* stays with the host.*more than 8 axes", log)) == 2
    assert "Took 3 of the 5 nodes" in log


def test_disabling_the_fallback_names_the_nodes(ref_target):
    with pytest.raises((RuntimeError, ValueError), match=r"unsupported operators in the model.*node 1 \(RESHAPE"):
        run_slipstream(split_model(), [], ref_target, {"disable-tflite-runtime-fallback": "true"})


def test_profile_counts_calls_silently(capfd):
    assert {(step["calls"], step["seconds"]) for step in all_steps(run_and_destroy(split_model(), 3))} == {(0, 0)}
    steps = list(all_steps(run_and_destroy(split_model(), 3, profile=True)))
    assert all(step["calls"] == 3 and step["seconds"] > 0 for step in steps)
    assert {node for step in steps for node in step["nodes"]} == {0, 3, 4}
    assert not capfd.readouterr().out


@pytest.mark.parametrize("detail", [1, 2])
def test_internal_profiling_prints_each_partition(detail, capfd):
    run_and_destroy(split_model(), 3, enable_internal_profiling=1, internal_profiling_detail=detail)
    out = capfd.readouterr().out
    assert out.count("Slipstream profile of subgraph 0") == 2
    [line] = [line for line in out.splitlines() if "node 0 (NEG 'first')" in line]
    assert bool(re.match(r" +3 ", line)) == (detail == 1)


def test_debug_data_prints_each_steps_result(capfd):
    run_and_destroy(split_model(), debug_data=True)
    assert "(NEG 'first'), result 0: float32[2, 2] min -4 max -1 nan 0 values -1 -2 -3 -4\n" in capfd.readouterr().out


@pytest.mark.parametrize("key", ["enable_external_profiling", "timeline_profiling"])
def test_external_profiling_writes_a_trace(key, tmp_path):
    report = run_and_destroy(split_model('"\\'), 3, outgoing_capture_file=tmp_path / "trace.json", **{key: True})
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events] == [step["kernel"] for step in all_steps(report)] * 3
    assert all(event["ph"] == "X" and event["dur"] >= 0 for event in events)
    assert [event["ts"] for event in events] == sorted(event["ts"] for event in events)
    assert any("(ABS '\"\\')" in event["args"]["nodes"] for event in events)


def test_each_partition_gets_a_dot_file_of_its_own(tmp_path):
    (tmp_path / "graph.dot").write_text("older")
    run_and_destroy(split_model('a"]; b &lt; \\N'), 2, serialize_to_dot=tmp_path / "graph.dot", backends="CpuRef")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["graph-1.dot", "graph-2.dot", "graph.dot"]
    assert (tmp_path / "graph.dot").read_text() == "older"
    assert "step0 -> step1" in (tmp_path / "graph-2.dot").read_text()
    if not shutil.which("dot"):
        pytest.skip("Graphviz is not installed")
    drawn = json.loads(subprocess.check_output(["dot", "-Tjson", tmp_path / "graph-2.dot"]))
    assert len(drawn["objects"]) == 2
    assert any("'a\"]; b &lt; \\N'" in part.get("text", "") for part in drawn["objects"][0]["_ldraw_"])


def test_an_unwritable_path_does_not_fail_the_run(tmp_path, capfd):
    nowhere = tmp_path / "missing" / "file"
    options = {"serialize_to_dot": nowhere, "outgoing_capture_file": nowhere, "timeline_profiling": True}
    run_and_destroy(split_model(), logging_severity="warning", **options)
    assert capfd.readouterr().err.count(f"Cannot write {nowhere}: No such file") == 3


@pytest.mark.parametrize("preserve_all", [False, True])
@pytest.mark.parametrize("spelling", ["name", "number"])
def test_a_kept_tensor_stays_readable(spelling, preserve_all, rng):
    model, function = two_layers(rng)
    first = model.table.buffers[1].data.view(np.float32).reshape(8, 8)
    [hidden] = [tensor.index for tensor in model.main.tensors if tensor.name == "hidden"]
    delegate = slipstream.load(keep_tensors="hidden" if spelling == "name" else hidden)
    interpreter, _ = load(model, delegate, experimental_preserve_all_tensors=preserve_all)
    for rows in (2, 5, 2):
        x = floats(rng, rows, 8)
        np.testing.assert_allclose(invoke(interpreter, [x], allocate=False)[0], function(x), atol=1e-5)
        np.testing.assert_allclose(interpreter.get_tensor(hidden), x @ first.T, atol=1e-5)
    assert not on_host(delegate.report())
    assert preserve_all or len(partitions(delegate.report())) == 1


def test_a_kept_tensor_between_partitions_is_not_overwritten(rng):
    model = split_model()
    interpreter, _ = load(model, slipstream.load(keep_tensors=["first", "second"]))
    x = floats(rng, 2, 2)
    invoke(interpreter, [x], allocate=False)
    kept = {tensor.name: tensor.index for tensor in model.main.tensors}
    np.testing.assert_array_equal(interpreter.get_tensor(kept["first"]), -x)
    np.testing.assert_array_equal(interpreter.get_tensor(kept["second"]), np.abs(x))
