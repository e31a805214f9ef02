"""The AArch64 build in build/arm, under QEMU. `make test-arm-quick` runs these, and `make test-arm` the long ones too.

QEMU refuses an instruction that the chosen core lacks, so the older cores also show that none leaks into their paths.
"""

import os
import re
import subprocess

import pytest

from support import networks
from support.emulated import ARM_PACKAGES, ROOT, Model, arm_python, assert_same_as_here, run_in

BUILD = ROOT / "build/arm"
CORES = {"cortex-a53": "neon", "cortex-a76": "neondot", "max": "i8mm"}
# LiteRT's own wheel is the host here, and the A72 has the same instructions as the A53.
HOST_CORES = {"cortex-a72": "neon", "cortex-a76": "neondot", "max": "i8mm"}

# What the later instruction sets change. They share their other kernels with the baseline.
PRODUCT_TESTS = "Convolution.AnyWindowAndGroups:Convolution.FullyConnected:Convolution.Int4Blocks:Lstm.Hy*"
SLOW_TESTS = "Chain.*:Convolution.Winograd*:Convolution.FewOutputs*"
FORK_TESTS = "ThreadPool.*Fork*"  # QEMU cannot start a thread in the child of a fork.

SMALL_MODELS = (
    "mobilenet_v1_0.25_128_uint8",
    "visual_wake_words_96_int8",
    "kws_ds_cnn_small_int16x8",
    "dtln_fused_lstm_int8",
    "mnist_lstm_float32",
)
LARGER_MODELS = (
    "mobilenet_v2_1.0_224_uint8",
    "mobilenet_v2_1.0_224_int8",
    "mobilenet_v3_small_224_uint8",
    "squeezenet_v1.1_224_int8",
    "yolo_face_128x160_int8",
    "resnet8_cifar10_int8",
    "resnet8_cifar10_float32",
    "anomaly_autoencoder_int8",
    "micro_speech_int8",
    "blazeface_front_128_fp16",
)


def run_kernel_tests(cpu, chosen="*", skipped="", half=None):
    command = ["qemu-aarch64", "-cpu", cpu, "-L", "/usr/aarch64-linux-gnu", BUILD / "slipstream_tests"]
    environment = os.environ | {"SLIPSTREAM_TEST_ISA": CORES[cpu]}
    if half is not None:
        environment |= {"GTEST_TOTAL_SHARDS": "2", "GTEST_SHARD_INDEX": str(half)}
    done = subprocess.run(
        [*command, f"--gtest_filter={chosen}-{skipped}:{FORK_TESTS}"], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"PASSED +\] [1-9]", done.stdout)


def check_models(cpu, models):
    results = run_in(arm_python(cpu), [ROOT / "python", ARM_PACKAGES], models, BUILD / "libslipstream.so")
    for model, result in zip(models, results, strict=True):
        assert_same_as_here(model, result, HOST_CORES[cpu])


# In halves, or the baseline's run would leave a second core idle for minutes.
@pytest.mark.parametrize(("half", "cpu"), [(half, cpu) for half in (0, 1) for cpu in CORES])
def test_quick_kernels(half, cpu):
    run_kernel_tests(cpu, "*" if CORES[cpu] == "neon" else PRODUCT_TESTS, SLOW_TESTS, half)


@pytest.mark.long
@pytest.mark.parametrize("cpu", CORES)
def test_other_kernels(cpu):
    if CORES[cpu] == "neon":
        run_kernel_tests(cpu, SLOW_TESTS)
    else:
        run_kernel_tests(cpu, skipped=PRODUCT_TESTS)


def test_generated_models(tmp_path):
    paths = {tmp_path / "vision.tflite": networks.vision(), tmp_path / "residual.tflite": networks.residual_int8()}
    for path, content in paths.items():
        path.write_bytes(content)
    check_models("cortex-a76", [Model.with_random_inputs(path) for path in paths])


@pytest.mark.parametrize("cpu", HOST_CORES)
@pytest.mark.parametrize(
    "names", [pytest.param(SMALL_MODELS, id="small"), pytest.param(LARGER_MODELS, id="larger", marks=pytest.mark.long)]
)
def test_real_models(shared, cpu, names):
    check_models(cpu, [Model.with_random_inputs(shared / f"models/{name}.tflite") for name in names])
