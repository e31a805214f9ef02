"""Cuts some operators out of a model, as a small model of their own."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slipstream.hosts import schema
from slipstream.modelfile import encoding

_WEIGHT_DECODERS = ("DEQUANTIZE", "DENSIFY")
_SHAPE_READERS = ("SHAPE", "RANK")
_NOT_FUNCTIONS = ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL", "CALL_ONCE")
_OPAQUE_TYPES = ("RESOURCE", "VARIANT", "STRING")


def _present(indices: Any) -> list[int]:
    return [] if indices is None else [int(index) for index in indices if index >= 0]


def _subgraph_fields(operator: Any) -> Iterator[tuple[str, str]]:
    """The (options table, field) pairs through which an operator calls subgraphs."""
    for table in ("builtinOptions", "builtinOptions2"):
        if options := getattr(operator, table, None):
            yield from ((table, field) for field in vars(options) if field.endswith("SubgraphIndex"))


def read_model(content: bytes) -> Any:
    """The `ModelT` of a file that a host has loaded, and so verified."""
    model = schema().ModelT.InitFromPackedBuf(content, 0)
    for buffer in model.buffers:
        if buffer.offset > 1:  # Large models keep their weights after the FlatBuffer.
            buffer.data, buffer.offset, buffer.size = np.frombuffer(content, np.uint8, buffer.size, buffer.offset), 0, 0
    return model


class Graph:
    """Facts about one subgraph of a `ModelT`. Nodes and tensors are known by their indices in the file."""

    def __init__(self, model: Any, index: int) -> None:
        self.model, self.table = model, model.subgraphs[index]
        self.nodes = range(len(self.table.operators or []))
        self.decoders: dict[int, int] = {}  # The node that decodes each weight that is stored in another form.
        self.static: set[int] = set()  # Tensors that follow from constants and shapes alone.
        self.readers: dict[int, set[int]] = {}
        for node in self.nodes:
            inputs, name = self.inputs(node), self.operator(node)
            for tensor in inputs:
                self.readers.setdefault(tensor, set()).add(node)
            if name in _WEIGHT_DECODERS and (self.is_constant(inputs[0]) or inputs[0] in self.decoders):
                self.decoders[self.outputs(node)[0]] = node
            elif name in _SHAPE_READERS or (self.is_function(node) and all(map(self.is_fixed, inputs))):
                self.static.update(self.outputs(node))

    def operator(self, node: int) -> str:
        code = self.model.operatorCodes[self.table.operators[node].opcodeIndex]
        name = encoding.names_in("BuiltinOperator").get(max(code.builtinCode, code.deprecatedBuiltinCode), "UNKNOWN")
        return str(code.customCode.decode(errors="replace")) if name == "CUSTOM" else name

    def inputs(self, node: int) -> list[int]:
        return _present(self.table.operators[node].inputs)

    def outputs(self, node: int) -> list[int]:
        return _present(self.table.operators[node].outputs)

    def name(self, tensor: int) -> str:
        return str((self.table.tensors[tensor].name or b"").decode(errors="replace"))

    def type(self, tensor: int) -> str:
        return encoding.names_in("TensorType").get(self.table.tensors[tensor].type, "UNKNOWN")

    def quantisation(self, tensor: int) -> tuple[float, ...]:
        """The scales and zero points, in a form that can be compared."""
        table = self.table.tensors[tensor].quantization
        parts = () if table is None else (table.scale, table.zeroPoint)
        return tuple(float(value) for part in parts if part is not None for value in part)

    def is_constant(self, tensor: int) -> bool:
        data = self.model.buffers[self.table.tensors[tensor].buffer].data
        return data is not None and len(data) > 0

    def is_variable(self, tensor: int) -> bool:
        return bool(self.table.tensors[tensor].isVariable)

    def is_fixed(self, tensor: int) -> bool:
        """Its value does not depend on the values of the model's inputs."""
        return self.is_constant(tensor) or tensor in self.decoders or tensor in self.static

    def callees(self, node: int) -> list["Graph"]:
        operator = self.table.operators[node]
        return [Graph(self.model, getattr(getattr(operator, t), field)) for t, field in _subgraph_fields(operator)]

    def is_function(self, node: int) -> bool:
        """Its results are arrays that follow from its operands, so it means the same in a model of its own."""
        operands = self.inputs(node) + self.outputs(node)
        return (
            self.operator(node) not in _NOT_FUNCTIONS
            and not any(self.type(tensor) in _OPAQUE_TYPES for tensor in operands)
            and all(callee.is_function(inner) for callee in self.callees(node) for inner in callee.nodes)
        )


@dataclass
class Cut:
    """A model, and the tensors of the original that are its inputs and outputs."""

    content: bytes
    inputs: list[int]
    outputs: list[int]


class _Copier:
    """Copies operators into a new model, with just the tensors, buffers and subgraphs that they use."""

    def __init__(self, source: Any) -> None:
        self.source, self.model = source, schema().ModelT()
        self.model.version, self.model.operatorCodes = source.version, []
        self.model.subgraphs, self.model.buffers = [], [schema().BufferT()]

    def add_buffer(self, data: Any) -> int:
        if data is None or len(data) == 0:
            return 0
        self.model.buffers.append(schema().BufferT())
        self.model.buffers[-1].data = data
        return len(self.model.buffers) - 1

    def add_graph(
        self,
        graph: Graph,
        nodes: Sequence[int],
        ends: tuple[Sequence[int], Sequence[int]],
        values: Mapping[int, NDArray[Any]],
        frozen: Sequence[int] = (),
    ) -> int:
        """Tensors get the shapes of their `values`, and the `frozen` ones become constants."""
        position, target = len(self.model.subgraphs), schema().SubGraphT()
        self.model.subgraphs.append(target)
        target.tensors, target.operators = [], []
        copies = {-1: -1}

        def copy_tensor(index: int) -> int:
            if index not in copies:
                tensor = copy.copy(graph.table.tensors[index])
                copies[index] = len(target.tensors)
                target.tensors.append(tensor)
                data = self.source.buffers[tensor.buffer].data
                if index in frozen:
                    data = np.frombuffer(values[index].tobytes(), np.uint8)
                tensor.buffer = self.add_buffer(data)
                if index in values:
                    tensor.shape, tensor.shapeSignature = list(values[index].shape), None
                if details := getattr(tensor.quantization, "details", None):
                    tensor.quantization = copy.copy(tensor.quantization)
                    tensor.quantization.details = details = copy.copy(details)
                    for field in vars(details).keys() & {"scales", "zeroPoints"}:
                        setattr(details, field, copy_tensor(getattr(details, field)))
            return copies[index]

        def copy_tensors(indices: Any) -> list[int]:
            return [] if indices is None else [copy_tensor(int(index)) for index in indices]

        target.inputs, target.outputs = map(copy_tensors, ends)
        for node in nodes:
            operator = copy.deepcopy(graph.table.operators[node])
            operator.inputs, operator.outputs = copy_tensors(operator.inputs), copy_tensors(operator.outputs)
            operator.intermediates = copy_tensors(operator.intermediates)
            self.model.operatorCodes.append(self.source.operatorCodes[operator.opcodeIndex])
            operator.opcodeIndex = len(self.model.operatorCodes) - 1
            for (table, field), callee in zip(_subgraph_fields(operator), graph.callees(node), strict=True):
                callee_ends = _present(callee.table.inputs), _present(callee.table.outputs)
                setattr(getattr(operator, table), field, self.add_graph(callee, callee.nodes, callee_ends, {}))
            target.operators.append(operator)
        return position


def cut(graph: Graph, nodes: Sequence[int], values: Mapping[int, NDArray[Any]]) -> Cut:
    """The model of just these nodes. `values` holds the graph's computed tensors, from one run.

    Weights keep their stored form, behind their decoders; operands that follow from shapes become constants.
    """
    members = set(nodes)
    results = [tensor for node in nodes for tensor in graph.outputs(node)]
    operands = dict.fromkeys(tensor for node in nodes for tensor in graph.inputs(node) if tensor not in results)
    decoders = set()
    for tensor in operands:
        while tensor in graph.decoders:
            decoders.add(graph.decoders[tensor])
            tensor = graph.inputs(graph.decoders[tensor])[0]
    frozen = [tensor for tensor in operands if tensor in graph.static and values[tensor].size]
    inputs = [tensor for tensor in operands if tensor in values and tensor not in frozen]
    graph_outputs = _present(graph.table.outputs)
    # The host's WHILE does not write the results that nothing reads.
    used = [t for t in results if t in graph_outputs or not graph.readers.get(t, set()) <= members]
    outputs = used or graph.outputs(nodes[-1])
    copier = _Copier(graph.model)
    copier.add_graph(graph, sorted(members | decoders), (inputs, outputs), values, frozen)
    return Cut(encoding.serialize(copier.model), inputs, outputs)
