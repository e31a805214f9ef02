"""Random models of one operator, on every back end, instruction set and host, against LiteRT's reference kernels."""

import pytest

from differential import REGISTRY, explore


@pytest.mark.parametrize(("operator", "kind"), [(name, kind) for name in REGISTRY for kind in REGISTRY[name].kinds])
def test_operator(operator, kind):
    entry = REGISTRY[operator]
    explore(lambda case: entry.build(case, operator), kind, entry.examples, operator)
