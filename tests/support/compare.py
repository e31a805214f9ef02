"""The differential check: Slipstream against LiteRT's reference kernels."""

import numpy as np

import slipstream
from slipstream.modelfile import ModelBuilder
from slipstream.report import all_nodes
from support import old_host
from support.execute import execute


def _content(model):
    return model.build() if isinstance(model, ModelBuilder) else model


def run_reference(model, calls, resolver="BUILTIN_REF"):
    """Runs this Python's host alone. A ModelBuilder learns the shapes that it left open, as a converted model has."""
    result = execute(_content(model), calls, resolver)
    if isinstance(model, ModelBuilder):
        model.adopt_shapes(result.interpreter)
    return result


def run_slipstream(model, calls, target, options=None, **interpreter_arguments):
    """Runs with the target's back end alone, unless `options` names others, and without XNNPACK. Asserts nothing."""
    return (old_host.execute if target.old_host else execute)(
        _content(model),
        calls,
        resolver="BUILTIN_WITHOUT_DEFAULT_DELEGATES",
        options={"backends": target.backend, "isa": target.isa, **(options or {})},
        library=target.library or slipstream.library_path(),
        **interpreter_arguments,
    )


def assert_delegated(report, backend, on_host=(), on_reference=()):
    """Every node ran on `backend`, but for the operators named in `on_host`, which must have been left to the host,
    and those in `on_reference`, which may have run on CpuRef."""
    nodes = list(all_nodes(report))
    assert nodes, "the delegate saw no node"
    for node in nodes:
        if node["operator"] in on_host:
            assert node["backend"] is None, f"{node['operator']} should have been left to the host"
        elif not node["folded"]:
            allowed = (backend, "CpuRef") if node["operator"] in on_reference else (backend,)
            assert node["backend"] in allowed, (
                f"node {node['index']} ({node['operator']}) ran on {node['backend'] or 'the host'}: {node['refusals']}"
            )


def assert_close(actual, expected, *, atol=0.0, rtol=0.0, steps=1, what="output"):
    """Floats agree within atol + rtol * |expected| (atol may be an array), with NaN and infinity in the same places;
    8- and 16-bit integers within `steps`; everything else exactly."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), (
        f"{what} is {actual.dtype}{list(actual.shape)}, expected {expected.dtype}{list(expected.shape)}"
    )
    with np.errstate(invalid="ignore", over="ignore"):
        if expected.dtype.kind in "fc":
            error = np.abs(actual.astype(np.complex128 if expected.dtype.kind == "c" else np.float64) - expected)
            close = np.isfinite(expected) & (error <= atol + rtol * np.abs(expected))
            good = close | (actual == expected) | (np.isnan(actual) & np.isnan(expected))
        elif expected.dtype.kind in "iu" and expected.itemsize <= 2:
            good = np.abs(actual.astype(np.int32) - expected) <= steps
        else:
            good = actual == expected
    if not np.all(good):
        wrong = np.argwhere(~np.asarray(good))
        examples = "; ".join(f"{at.tolist()}: {actual[tuple(at)]} for {expected[tuple(at)]}" for at in wrong[:5])
        raise AssertionError(f"{what}: {len(wrong)} of {expected.size} values differ, as at {examples}")


def check_calls(
    model,
    calls,
    target,
    *,
    atol=0.0,
    rtol=0.0,
    steps=1,
    expected=None,
    resolver="BUILTIN_REF",
    on_host=(),
    on_reference=(),
    options=None,
    **interpreter_arguments,
):
    """Makes the calls on the reference and on `target`, asserts what was delegated, compares, and returns the Result.

    A call is a list of inputs (resized to as needed), a `Call` of a signature, or RESET. `expected`, the outputs of
    each call, replaces the reference where that is faulty or lacks the operator.
    """
    if expected is None:
        expected = run_reference(model, calls, resolver).calls
    if on_reference and target.backend != "CpuRef":
        options = {"backends": f"{target.backend},CpuRef", **(options or {})}
    result = run_slipstream(model, calls, target, options, **interpreter_arguments)
    assert_delegated(result.report, target.backend, on_host, on_reference)
    for call, (ours, theirs) in enumerate(zip(result.calls, expected, strict=True)):
        for position, (actual, wanted) in enumerate(zip(ours, theirs, strict=True)):
            what = f"{target}, call {call}, output {position}"
            assert_close(actual, np.asarray(wanted), atol=atol, rtol=rtol, steps=steps, what=what)
    return result


def check(model, inputs, target, *, expected=None, **arguments):
    """`check_calls` for a single call."""
    return check_calls(model, [inputs], target, expected=None if expected is None else [expected], **arguments)
