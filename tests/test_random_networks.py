"""Random small networks, which exercise the fusions, against LiteRT's reference kernels."""

import pytest

from differential import explore, graphs, rearrangements

KINDS = ["float32", "q-uint8", "q-int8", "q-int16", "dynamic-int8", "dynamic-int4"]


@pytest.mark.parametrize("kind", KINDS)
def test_convolutional_network(kind):
    explore(graphs.convolutional, kind, examples=40 if kind in KINDS[:3] else 12, name="convolutional")


@pytest.mark.parametrize("kind", KINDS)
def test_transformer(kind):
    explore(graphs.transformer, kind, examples=25 if kind == "float32" else 6, name="transformer")


@pytest.mark.parametrize("kind", KINDS[:4])
def test_rearranged_graph(kind):
    explore(rearrangements.rearranged, kind, examples=60 if kind == "float32" else 25, name="rearranged")


@pytest.mark.parametrize("kind", KINDS[:3])
def test_backbone_on_a_large_image(kind):
    explore(graphs.backbone, kind, examples=3, name="backbone")
