"""GpuAcc in a host: the choice of device, what a call costs, and everything that can go wrong."""

import csv
import itertools

import numpy as np
import pytest

import slipstream
from gpu import models
from gpu.checks import assert_same, expected_outputs, run_checked
from gpu.worker import Worker
from slipstream.tools.engine import OPTIMISED, Engine, Job
from slipstream.tools.files import read_inputs
from support import ModelBuilder, random_inputs, random_values
from support.graphs import floats, through_host, two_layers
from support.networks import Twin, convolutional_block, two_bit_layer

UNIFIED_MEMORY, MOST_ALLOCATION, COMPILER_AVAILABLE, FLOAT_CONFIG = 0x1035, 0x1010, 0x1028, 0x101B
INFINITIES, ROUNDS_TO_NEAREST, EXACT_DIVISION = 2, 4, 128
MAKERS = {
    "clCreateCommandQueue": "clReleaseCommandQueue",
    "clCreateBuffer": "clReleaseMemObject",
    "clCreateKernel": "clReleaseKernel",
}


def test_the_loader_is_opened_only_for_gpuacc(pocl_environment):
    with Worker(**pocl_environment) as worker:
        run_checked(worker, *models.classifier(), "CpuAcc", backends="CpuAcc")
        assert not worker.call("has_loaded_opencl")
        assert "which is not a GPU" in run_checked(worker, *models.classifier()).log
        assert worker.call("has_loaded_opencl")


def test_without_a_library_or_a_device_the_next_back_end_runs(pocl_environment, tmp_path):
    troubles = {
        "the OpenCL library cannot be loaded": tmp_path / "missing.so",
        "the OpenCL library lacks clGetPlatformIDs": "libm.so.6",
        "there is no OpenCL device": None,
    }
    model, inputs = models.classifier()
    with Worker(OCL_ICD_VENDORS=str(tmp_path)) as worker:
        for cause, library in troubles.items():
            run = run_checked(worker, model, inputs, "CpuAcc", backends="GpuAcc,CpuAcc", gpu_library=library)
            assert cause in run.log and all(cause in reason for reason in run.refusals)
            with pytest.raises(slipstream.SlipstreamError, match=cause):
                worker.run(model, [inputs], backends="GpuAcc", gpu_library=library)


def test_a_float16_network_runs_on_the_device_between_two_conversions(start_pocl):
    twin = Twin("float16")
    twin.g.output(convolutional_block(twin, side=80))  # Enough work to pay for the copies.
    with start_pocl() as worker:
        run = run_checked(worker, twin.model, twin.values, atol=2.0**-10, backends="GpuAcc,CpuAcc")
    assert [name for name, _ in itertools.groupby(step["backend"] for step in run.steps)] == [
        "CpuAcc",
        "GpuAcc",
        "CpuAcc",
    ]


@pytest.mark.parametrize("operator", ["FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D"])
def test_int2_weights_are_widened_for_the_device(pocl, rng, operator):
    model = two_bit_layer(operator, 7, "int2", "int8")
    run_checked(pocl, model, random_inputs(model, rng))


def test_a_gpu_is_preferred_and_any_device_can_be_chosen(start_pocl):
    n = models.network("float32")
    model, inputs = models.finished(n, n.reshape(n.c.random([6]), [2, 3]))
    with start_pocl(POCL_DEVICES="basic pthread", SPY_GPU="pthread") as worker:
        for choice, name in [(None, "pthread"), (0, "basic"), (1, "pthread"), ("BASIC", "basic")]:
            log = run_checked(worker, model, inputs, gpu_device=choice, logging_severity="info").log
            assert f"GpuAcc runs on {name}" in log and ("not a GPU" in log) == (name == "basic")
        log = run_checked(worker, model, inputs, "CpuRef", gpu_device="acme").log
        assert "no usable OpenCL device matches 'acme' among 0: basic" in log
    with start_pocl(SPY_INFO=f"{COMPILER_AVAILABLE}=0") as worker:
        assert "(no compiler)" in run_checked(worker, model, inputs, "CpuRef").log


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_call_is_an_upload_its_launches_and_a_download(start_pocl, is_shared):
    model, inputs = models.classifier()
    expected = dict.fromkeys([*MAKERS, "clSetKernelArg", "clBuildProgram"], 0) | {
        "clEnqueueNDRangeKernel": 4,
        "clReleaseEvent": 4,
        "clEnqueueMapBuffer": 2 * is_shared,
        "clEnqueueWriteBuffer": 1 - is_shared,
        "clEnqueueReadBuffer": 1 - is_shared,
    }
    with start_pocl(SPY_INFO=f"{UNIFIED_MEMORY}={int(is_shared)}") as worker:
        steps = run_checked(worker, model, inputs).steps
        assert (
            worker.call("calls_of_a_warm_run", model.build(), inputs, worker.with_defaults(), [*expected]) == expected
        )
    names = ["upload", "conv 3x3", "depthwise 3x3 + add + hard_swish", "mean", "fully connected", "download"]
    assert [step["kernel"] for step in steps] == names
    assert [step["macs"] for step in steps] == [0, 64 * 8 * 36, 64 * 8 * 9, 0, 40, 0]


def test_any_failure_of_the_driver_moves_the_work_on_and_leaks_nothing(start_oclgrind, spy):
    n = models.network("float32")
    model, inputs = models.finished(n, n.dense(n.op("NEG", [n.c.random([2, 4], -1, 1)], [2, 4]), 3))
    failing = ["clGetPlatformIDs", "clGetDeviceIDs", "clCreateContext", "clCreateProgramWithSource", "clBuildProgram"]
    failing += [*MAKERS, "clGetKernelWorkGroupInfo", "clSetKernelArg", "clEnqueueNDRangeKernel", "clFlush", "clFinish"]
    transfers = ["clEnqueueWriteBuffer", "clEnqueueReadBuffer"], ["clEnqueueMapBuffer", "clEnqueueUnmapMemObject"]
    for is_shared, names in enumerate([failing + transfers[0], transfers[1]]):
        with start_oclgrind(SPY_INFO=f"{UNIFIED_MEMORY}={is_shared}") as worker:
            for name in names:
                for after in {"clCreateBuffer": range(7), "clEnqueueNDRangeKernel": range(2)}.get(name, [0]):
                    worker.call("fail_call", spy, name, after)
                    run = run_checked(worker, model, inputs, "CpuAcc", backends="GpuAcc,CpuAcc")
                    assert worker.call("fail_call", spy, "", 0)
                    assert "OpenCL" in run.log and all("OpenCL" in reason for reason in run.refusals), name
            before = worker.call("counts", spy, [*MAKERS, *MAKERS.values()])
            run_checked(worker, model, inputs)
            after = worker.call("counts", spy, [*before])
        for maker, releaser in MAKERS.items():
            refused = 0 if is_shared else 7 if maker == "clCreateBuffer" else 1
            assert before[maker] < after[maker] == after[releaser] + refused


def test_a_kernel_that_the_driver_stops_gives_no_stale_result(start_oclgrind, spy):
    with start_oclgrind(SPY_STOP="1") as worker:
        assert "stopped by the driver" in run_checked(worker, *models.classifier(), "CpuRef").log
        assert set(worker.call("counts", spy, ["clEnqueueNDRangeKernel", "clReleaseEvent"]).values()) == {4}


def test_floats_are_as_exact_as_the_device_allows(start_oclgrind, spy):
    n = models.network("float32")
    model, inputs = models.finished(n, n.binary("DIV", n.c.random([4], 1, 2), n.c.random([4], 1, 2)))
    for exact in (0, EXACT_DIVISION):
        with start_oclgrind(SPY_INFO=f"{FLOAT_CONFIG}={INFINITIES | ROUNDS_TO_NEAREST | exact}") as worker:
            run_checked(worker, model, inputs)
            assert ("correctly-rounded-divide" in worker.call("build_options", spy)) == bool(exact)
    for config in (INFINITIES, ROUNDS_TO_NEAREST):
        with start_oclgrind(SPY_INFO=f"{FLOAT_CONFIG}={config}") as worker:
            assert "(no IEEE floats)" in run_checked(worker, model, inputs, "CpuRef").log


def test_a_buffer_above_the_devices_limit_moves_the_work_on(start_pocl):
    with start_pocl(SPY_INFO=f"{MOST_ALLOCATION}=2000") as worker:
        assert "exceeds the device's limit of 2000" in run_checked(worker, *models.classifier(), "CpuRef").log


def test_other_nodes_and_small_islands_run_on_the_cpu_in_the_same_partition(pocl):
    model, inputs = models.with_cumulative_sums(512)
    run = pocl.run(model, [inputs], backends="GpuAcc,CpuAcc,CpuRef")
    assert_same(run.outputs, expected_outputs(model, inputs))
    assert run.backends == ["GpuAcc", "CpuAcc", "CpuAcc", "CpuAcc", "GpuAcc"]
    assert len(run.report["subgraphs"][0]["partitions"]) == 1
    assert "too little work" in run.refusals[1] and "move on" not in run.log
    # With nowhere else to go, an island stays.
    assert pocl.run(model, [inputs], backends="GpuAcc").backends == ["GpuAcc", None, "GpuAcc", None, "GpuAcc"]


def test_a_small_partition_between_the_hosts_nodes_runs_on_the_cpu(pocl, rng):
    model = ModelBuilder()
    g = model.main
    g.output(g.op("NEG", [through_host(g, g.input([2, 2]), 2)]))
    assert pocl.run(model, [[floats(rng, 2, 2)]]).backends == [None, None, "CpuRef"]


def test_resizing_uploads_no_weight_again(device, rng):
    model, function = two_layers(rng)
    calls = [[floats(rng, rows, 8)] for rows in (2, 70, 1, 0, 70, 2)]
    run = device.run(model, calls)
    assert set(run.backends) == {"GpuAcc"}
    for (x,), outputs in zip(calls, run.calls, strict=True):
        assert_same(outputs, [function(x)])
    assert run.report["weights_packed"] == device.run(model, calls[:1]).report["weights_packed"]


def test_interpreters_run_side_by_side_and_outlive_the_process(start_pocl, rng):
    model, function = two_layers(rng)
    calls = [[floats(rng, rows, 8)] for rows in (2, 2, 300)]
    with start_pocl() as worker:
        results, backends = worker.call("side_by_side", model.build(), calls, worker.with_defaults())
    assert backends == {"GpuAcc"}
    for (x,), repeats in zip(calls, results, strict=True):
        for outputs in repeats:
            assert_same(outputs, [function(x)])


def test_the_child_of_a_fork_uses_the_cpu(start_pocl):
    model, inputs = models.classifier()
    with start_pocl() as worker:
        results = worker.call("across_a_fork", model.build(), inputs, worker.with_defaults(backends="GpuAcc,CpuAcc"))
        assert "OpenCL cannot be used after a fork" in worker.new_log()
    assert [backends for _, backends in results] == [{"CpuAcc"}, {"CpuAcc"}, {"GpuAcc"}]
    for outputs, _ in results:
        assert_same(outputs, expected_outputs(model, inputs))


@pytest.mark.parametrize("key", ["profile", "gpu_kernel_profiling_enabled", "gpu_enable_profiling"])
def test_each_kernel_is_timed(start_pocl, spy, key):
    with start_pocl() as worker:
        steps = run_checked(worker, *models.classifier(), **{key: True}).steps
        timers = worker.call("counts", spy, ["clGetEventProfilingInfo"])["clGetEventProfilingInfo"]
    assert all(step["calls"] == 1 and step["seconds"] > 0 for step in steps)
    assert timers == (0 if key == "profile" else 2 * 4)


@pytest.mark.parametrize("name", ["mobilenet_v1_0.25_128_uint8", "mobilenet_v1_0.25_224_float32"])
def test_a_real_model_stays_on_the_device(shared, device, name):
    path = shared / "models" / f"{name}.tflite"
    inputs = read_inputs([shared / "inputs/cat.bmp"], Engine(Job(path), OPTIMISED).inputs, None, 16000, keep_shape=True)
    run = device.run(path.read_bytes(), [inputs], backends="GpuAcc,CpuAcc")
    assert run.outputs[0].argmax() == 286
    assert set(run.backends) == {"GpuAcc"}
    assert [step["kernel"] for step in run.steps if "load" in step["kernel"]] == ["upload", "download"]


@pytest.mark.long
def test_real_models_do_nearly_all_their_arithmetic_there(shared, pocl, rng):
    with (shared / "models/SUITE.tsv").open() as suite:
        classes = {row["name"]: row["class"] for row in csv.DictReader(suite, delimiter="\t")}
    names = [name for name, kind in classes.items() if kind in ("vision_float", "vision_8bit", "transformer")]
    assert names
    for name in names:
        content = (shared / "models" / f"{name}.tflite").read_bytes()
        ports = slipstream.Interpreter(model_content=content).get_input_details()
        inputs = [
            np.ones(port["shape"], np.int32)
            if port["dtype"] == np.int32
            else random_values(rng, port["shape"], port["dtype"].__name__)
            for port in ports
        ]
        steps = pocl.run(content, [inputs], backends="GpuAcc,CpuAcc").steps
        share = sum(step["macs"] for step in steps if step["backend"] == "GpuAcc") / sum(step["macs"] for step in steps)
        print(f"{name}: {share:.2%}, uploads: {sum(step['kernel'] == 'upload' for step in steps)}")
        assert share >= 0.95, name
