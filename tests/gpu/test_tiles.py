"""The ways to divide a product among work items. On Oclgrind, and with `--gpu` on a GPU."""

import re

import pytest

from gpu import models
from gpu.checks import rewrite_records, run_cleanly

VARIANTS = [
    "tile 1x4 group 2x32x1",
    "tile 4x4 group 4x16x1",
    "tile 4x8 group 4x16x1",
    "tile 8x4 group 8x8x1",
    "tile 4x4 group 2x16x2",
    "tile 2x4 group 2x16x8",
    "staged 4x4 group 16x16x1",
    "staged 4x4 group 8x16x1",
    "staged 8x8 group 16x16x1",
]


def computed_product(kind, depth):
    n = models.network(kind)
    operands = [n.c.random([2, 35, depth], -2, 2), n.c.random([2, depth, 37], -0.2, 0.2)]
    return models.finished(n, n.op("BATCH_MATMUL", operands, [2, 35, 37]))


# Bytes go sixteen at a time where the depth allows it.
PRODUCTS = [
    (models.convolution, "float32", 20),
    (models.convolution, "q-uint8", 20),
    (models.convolution, "q-uint8", 64),
    (computed_product, "q-int8", 144),
]
each_product = pytest.mark.parametrize(
    ("build", "kind", "depth"), PRODUCTS, ids=lambda value: getattr(value, "__name__", value)
)


def force_each(worker, model, inputs, path, variants):
    for variant in variants:
        rewrite_records(path, lambda _, variant=variant: f"3 {variant}".encode())
        run = run_cleanly(worker, model, inputs, gpu_tuning_file=path, logging_severity="debug")
        assert f"runs gemm as {variant}." in run.log


@each_product
def test_each_kind_of_tile_is_right(desktop, tmp_path, build, kind, depth):
    model, inputs = build(kind, depth)
    run_cleanly(desktop, model, inputs, gpu_tuning_file=tmp_path / "tuning", gpu_tuning_level=1)
    force_each(desktop, model, inputs, tmp_path / "tuning", VARIANTS)


@pytest.mark.long
@each_product
def test_every_tile_that_tuning_tries_is_right(desktop, tmp_path, build, kind, depth):
    model, inputs = build(kind, depth)
    options = {"gpu_tuning_file": tmp_path / "tuning", "gpu_tuning_level": 3, "logging_severity": "trace"}
    variants = re.findall(r"timed gemm, (.*):", run_cleanly(desktop, model, inputs, **options).log)
    assert set(variants) > set(VARIANTS)
    force_each(desktop, model, inputs, tmp_path / "tuning", variants)


@pytest.mark.parametrize(
    ("kernels", "kind", "variant"),
    [
        ("mobile", "float32", "tile 4x4 group 8x1x16"),
        ("mobile", "q-uint8", "tile 4x4 group 8x1x16"),
        ("mobile", "dynamic-int4", "tile 4x4 group 8x1x16"),
        ("desktop", "float32", "tile 1x4 group 1x8x32"),
        ("desktop", "q-uint8", "tile 1x4 group 4x8x8"),
        ("desktop", "dynamic-int4", "tile 1x4 group 1x8x32"),
    ],
)
def test_a_long_sum_with_few_results_is_split(desktop, kernels, kind, variant):
    n = models.network(kind)
    model, inputs = models.finished(n, n.dense(n.c.random([5, 270], -2, 2), 9))
    atol = 0.05 if "dynamic" in kind else 2e-5
    log = run_cleanly(desktop, model, inputs, atol=atol, gpu_kernels=kernels, logging_severity="debug").log
    assert f"runs gemm as {variant}." in log
