"""Adds Slipstream to an interpreter as the host constructs it."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from slipstream.delegate import Delegate
from slipstream.report import Report, all_nodes

_DELEGATES = "experimental_delegates"
_PRESERVE_ALL_TENSORS = "experimental_preserve_all_tensors"
_XNNPACK_FIRST = "experimental_default_delegate_latest_features"


def _is_slipstream(delegate: Any) -> bool:
    return hasattr(getattr(delegate, "_library", None), "slipstream_delegate_report")


def _is_xnnpack(delegate: Any) -> bool:
    library = getattr(getattr(delegate, "_library", None), "_name", "")
    return "xnnpack" in os.path.basename(str(library)).lower()


def _names_tensors_to_keep(options: Mapping[str, object]) -> bool:
    keys = [key for key, value in options.items() if value is not None]
    return re.search("keep[-_]tensors", " ".join([*keys, os.environ.get("SLIPSTREAM_OPTIONS", "")])) is not None


def _hides_tensors(report: Report) -> bool:
    """Newer hosts give each node a partition of its own when they preserve all tensors; older ones do not."""
    return any(len(partition["nodes"]) > 1 for subgraph in report["subgraphs"] for partition in subgraph["partitions"])


def bind(constructor: Callable[..., None], args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of a call of the host's `Interpreter.__init__`, without `self`, all by name."""
    return dict(list(inspect.signature(constructor).bind(None, *args, **kwargs).arguments.items())[1:])


def has_slipstream(arguments: Mapping[str, Any]) -> bool:
    return any(map(_is_slipstream, arguments.get(_DELEGATES) or ()))


def construct(
    constructor: Callable[..., None], interpreter: Any, arguments: Mapping[str, Any], options: Mapping[str, object]
) -> Delegate:
    """Constructs `interpreter` with Slipstream after the caller's accelerators and before XNNPACK."""
    theirs = list(arguments.get(_DELEGATES) or ())
    changed = {name: value for name, value in arguments.items() if name != _XNNPACK_FIRST}
    if _names_tensors_to_keep(options):  # The user has said which tensors are read, so the rest may be fused away.
        changed.pop(_PRESERVE_ALL_TENSORS, None)

    def construct_with(delegate: Delegate) -> Delegate:
        changed[_DELEGATES] = [*(d for d in theirs if not _is_xnnpack(d)), delegate, *filter(_is_xnnpack, theirs)]
        constructor(interpreter, **changed)
        return delegate

    delegate = construct_with(Delegate(options))
    if changed.get(_PRESERVE_ALL_TENSORS) and _hides_tensors(report := delegate.report()):
        every_result = sorted({tensor for node in all_nodes(report) for tensor in node["outputs"]})
        return construct_with(Delegate({**options, "keep-tensors": every_result}))
    return delegate
