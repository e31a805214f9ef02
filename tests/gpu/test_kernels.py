"""The kernels that GPUs get, on Oclgrind, which sees the races and stray accesses that a CPU device hides."""

import re

import numpy as np
import pytest

from gpu import models
from gpu.checks import run_checked, run_cleanly
from support import ModelBuilder

MODELS = [
    (models.images, "float32"),
    (models.images, "q-uint8"),
    (models.rows, "float32"),
    (models.rows, "q-int8"),
    (models.attention, "float32"),
    (models.attention_to_a_transposed_cache, "float32"),
    (models.unpooling, "float32"),
]

# Each extension's macro, and its function in plain code that also leaves a mark if asked to.
PRODUCTS = "int products(char4 a, char4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w + MARK; }"
DOT_PRODUCTS = {
    "cl_arm_integer_dot_product_accumulate_int8": "#define arm_dot_acc(a, b, sum) (products(a, b) + (sum))",
    "cl_arm_integer_dot_product_int8": "#define arm_dot(a, b) products(a, b)",
    "cl_khr_integer_dot_product": "#define __opencl_c_integer_dot_product_input_4x8bit_packed 1\n"
    "#define dot_4x8packed_ss_int(a, b) products(as_char4(a), as_char4(b))",
    "cl_nv_device_attribute_query": "#define __NV_CL_C_VERSION 120\n"
    "#define asm(start, rest) sum += products(as_char4(a), as_char4(b))",
}
NVIDIA_CAPABILITY = "0x4000={} 0x4001={}"


def test_oclgrind_would_see_a_stray_access(start_oclgrind):
    model, inputs = models.classifier()
    with start_oclgrind(SPY_SHORTFALL="4", SPY_INFO="0x1035=1") as worker:
        assert "Invalid write" in worker.run(model, [inputs]).log


@pytest.mark.parametrize("kernels", ["desktop", "generic"])
@pytest.mark.parametrize(("build", "kind"), MODELS, ids=lambda value: getattr(value, "__name__", value))
def test_every_kernel(oclgrind, build, kind, kernels):
    run_cleanly(oclgrind, *build(kind), steps=1, gpu_kernels=kernels)


@pytest.mark.parametrize("kind", ["q-uint8", "q-int8"])
@pytest.mark.parametrize("build", [models.images, models.convolution], ids=lambda build: build.__name__)
def test_fixed_point_rounding_gives_the_cpus_bits(oclgrind, pocl, build, kind):
    model, inputs = build(kind)
    model.main.outputs[:-1] = []  # Bilinear resizing is in float either way.
    run_checked(pocl, model, inputs, rounding="fixed-point")
    if kind == "q-int8":
        run_cleanly(oclgrind, model, inputs, rounding="fixed-point", gpu_kernels="mobile")


def with_dot_products(start_oclgrind, extension, mark, capability=(6, 1)):
    prelude = f"#define MARK {mark}\n{PRODUCTS}\n#define {extension} 1\n{DOT_PRODUCTS[extension]}\n"
    return start_oclgrind(SPY_EXTENSIONS=extension, SPY_PRELUDE=prelude, SPY_INFO=NVIDIA_CAPABILITY.format(*capability))


@pytest.mark.parametrize("extension", DOT_PRODUCTS)
def test_integer_dot_products_through_an_emulation(start_oclgrind, extension):
    model, inputs = models.convolution("q-uint8")
    with with_dot_products(start_oclgrind, extension, mark=0) as worker:
        right = run_cleanly(worker, model, inputs)
        run_cleanly(worker, *models.rows("q-int8"), steps=1)
    with with_dot_products(start_oclgrind, extension, mark=1000) as worker:
        assert not np.array_equal(worker.run(model, [inputs]).outputs[0], right.outputs[0])


@pytest.mark.parametrize("capability", [(5, 3), (6, 0)])
def test_older_nvidia_gpus_get_no_dot_products(start_oclgrind, capability):
    with with_dot_products(start_oclgrind, "cl_nv_device_attribute_query", 1000, capability) as worker:
        run_cleanly(worker, *models.convolution("q-uint8"))


@pytest.mark.parametrize("limits", ["0x1004=32 0x1023=0", "0x1004=1"], ids=["small", "single"])
def test_the_limits_of_a_device_are_respected(start_oclgrind, limits):
    most = int(limits.split()[0].split("=")[1])
    with start_oclgrind(SPY_INFO=limits, OCLGRIND_MAX_WGSIZE=str(most), OCLGRIND_LOCAL_MEM_SIZE="1024") as worker:
        log = run_cleanly(worker, *models.rows("float32"), logging_severity="debug").log
    groups = re.findall(r"GpuAcc runs \w+ as .*group ([\dx]+)", log)
    assert groups and all(np.prod([int(extent) for extent in group.split("x")]) <= most for group in groups)


def test_nan_and_infinity_pass_through(device):
    n = models.network("float32")
    x = n.c.random([1, 6, 6, 5], -2, 2)
    n.c.values[x][0, [0, 3, 5], [0, 3, 0], [0, 4, 2]] = np.nan, np.inf, -np.inf
    pooled = n.op("MAX_POOL_2D", [x], [1, 6, 6, 5], filter_height=2, filter_width=2, padding="SAME")
    outputs = [n.convolve(x, channels, kernel=3, activation="RELU") for channels in (7, None)]
    outputs += [pooled, n.binary("MINIMUM", x, pooled), n.mean(x, [1]), n.op("SOFTMAX", [x], x.shape)]
    for values in run_checked(device, *models.finished(n, *outputs)).outputs:
        assert np.isnan(values).any() and np.isfinite(values).any()


def test_halves_are_stored_but_not_summed(oclgrind, pocl):
    model, inputs = models.images("float32")
    exact, halved = (run_cleanly(oclgrind, model, inputs, atol=0.01, reduce_fp32_to_fp16=on) for on in (False, True))
    assert sum(step["bytes"] for step in halved.steps) < 0.8 * sum(step["bytes"] for step in exact.steps)

    # In halves, adding ones would stop at 2048.
    model = ModelBuilder()
    g = model.main
    ones = g.op("ABS", [g.input([1, 5000])], g.tensor([1, 5000]))
    g.output(g.op("FULLY_CONNECTED", [ones, g.constant(np.ones((1, 5000), np.float32)), None], g.tensor([1, 1])))
    g.output(g.op("SUM", [ones, g.constant([1])], g.tensor([1])))
    run_checked(pocl, model, [np.full((1, 5000), -1, np.float32)], atol=0, reduce_fp32_to_fp16=True)


def test_padding_an_empty_tensor_reads_nothing_stray(oclgrind):
    model = ModelBuilder()
    g = model.main
    g.output(g.op("PAD", [g.input([2, 0]), g.constant([[0, 0], [1, 2]])], g.tensor([2, 3])))
    run_cleanly(oclgrind, model, [np.ones((2, 0), np.float32)])
