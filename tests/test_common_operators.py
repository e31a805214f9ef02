"""Random models of one operator, on every back end, instruction set and host, against LiteRT's reference kernels."""

import pytest

from differential import REGISTRY, explore
from differential.case import LONG
from differential.documented import COMMON


@pytest.mark.parametrize(("operator", "kind"), [(name, kind) for name in REGISTRY for kind in REGISTRY[name].kinds])
def test_operator(operator, kind):
    entry = REGISTRY[operator]
    backends = explore(lambda case: entry.build(case, operator), kind, entry.examples, operator)
    if not LONG:  # A long run may find a rare form that CpuAcc takes.
        assert ("CpuAcc" in backends) == COMMON[operator][kind], "docs/operators.md names other back ends for this"
