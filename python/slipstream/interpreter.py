"""The installed host's interpreter, with Slipstream added."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from slipstream import attach
from slipstream.errors import SlipstreamError
from slipstream.hosts import litert
from slipstream.report import Report

if TYPE_CHECKING:
    from ai_edge_litert.interpreter import Interpreter as HostInterpreter
else:
    HostInterpreter = litert().Interpreter


class Interpreter(HostInterpreter):  # type: ignore[misc]
    """Takes the host's arguments, and two more.

    `options` are the delegate's. `keep_tensors` lists inner tensors, by index or by name, that `get_tensor` can still
    read after `invoke`, while everything around them stays fused.
    """

    def __init__(
        self,
        *args: Any,
        options: Mapping[str, object] | None = None,
        keep_tensors: Iterable[int | str] | int | str | None = None,
        **kwargs: Any,
    ) -> None:
        arguments = attach.bind(HostInterpreter.__init__, args, kwargs)
        if attach.has_slipstream(arguments):
            raise SlipstreamError("slipstream.Interpreter adds the delegate itself; pass its options as options=")
        chosen = {**(options or {}), **({} if keep_tensors is None else {"keep-tensors": keep_tensors})}
        self._slipstream = attach.construct(HostInterpreter.__init__, self, arguments, chosen)

    def report(self) -> Report:
        """What runs where and why. Steps are listed once `allocate_tensors` has planned them."""
        return self._slipstream.report()

    def tensor_index(self, name: str) -> int:
        """The index of the first subgraph's tensor of this name, for `get_tensor`."""
        for index in range(self._interpreter.NumTensors(0)):
            if self._interpreter.TensorName(index, 0) == name:
                return index
        raise SlipstreamError(f"no tensor is named {name}; `slipstream explain` lists the names")
