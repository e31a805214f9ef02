"""Builds a .tflite model operator by operator.

model = ModelBuilder()
g = model.main
x = g.input([1, 8, 8, 3], "int8", Quant(0.05, -3))
w = g.constant(weights, Quant(channel_scales, axis=0))
b = g.constant(bias, Quant(0.05 * channel_scales))
g.output(g.op("CONV_2D", [x, w, b], g.tensor(None, "int8", Quant(0.1)), padding="SAME", activation="RELU"))
content = model.build()
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from flatbuffers import flexbuffers
from numpy.typing import ArrayLike, DTypeLike

from slipstream.hosts import schema
from slipstream.modelfile import encoding


@dataclass(frozen=True)
class Quant:
    """real = scale * (stored - zero_point).

    Several scales run along `axis`. With `block_size`, `scale` is [rows, blocks] and is stored as float16.
    """

    scale: ArrayLike
    zero_point: ArrayLike = 0
    axis: int = 0
    block_size: int = 0


@dataclass(eq=False)
class Tensor:
    """A tensor of one graph. `shape` is None until `ModelBuilder.adopt_shapes` finds it; `table` is its `TensorT`."""

    index: int
    name: str
    shape: tuple[int, ...] | None
    dtype: str
    quant: Quant | None
    table: Any


Operands = Sequence[Tensor | None]


def _indices(tensors: Operands) -> list[int]:
    return [-1 if tensor is None else tensor.index for tensor in tensors]


def _type_name(dtype: DTypeLike) -> str:
    return dtype if isinstance(dtype, str) else np.dtype(dtype).name


def _flexbuffer(values: Mapping[str, Any] | bytes) -> Any:
    return np.frombuffer(values if isinstance(values, bytes) else bytes(flexbuffers.Dumps(dict(values))), np.uint8)


class GraphBuilder:
    """One subgraph. Types are numpy's or the schema's names in lower case: "float32", "int4", "resource"."""

    def __init__(self, model: "ModelBuilder", index: int, name: str) -> None:
        self.model, self.index = model, index
        self.tensors: list[Tensor] = []
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []
        self.table = schema().SubGraphT()
        self.table.name, self.table.tensors, self.table.operators = name, [], []

    def tensor(
        self,
        shape: Sequence[int] | None = None,
        dtype: DTypeLike = "float32",
        quant: Quant | None = None,
        *,
        name: str | None = None,
        shape_signature: Sequence[int] | None = None,
        variable: bool = False,
    ) -> Tensor:
        """A tensor without data: a result, an intermediate or, with `variable`, an operator's state."""
        table = schema().TensorT()
        table.quantization = None if quant is None else self._quantization(quant)
        table.name = f"t{len(self.tensors)}" if name is None else name
        table.type = encoding.tensor_type(_type_name(dtype))
        table.shape = [] if shape is None else [int(extent) for extent in shape]
        table.shapeSignature = None if shape_signature is None else list(shape_signature)
        table.hasRank, table.isVariable = shape is not None, variable
        known_shape = None if shape is None else tuple(table.shape)
        self.tensors.append(Tensor(len(self.tensors), table.name, known_shape, _type_name(dtype), quant, table))
        self.table.tensors.append(table)
        return self.tensors[-1]

    def input(
        self, shape: Sequence[int], dtype: DTypeLike = "float32", quant: Quant | None = None, **details: Any
    ) -> Tensor:
        """The graph's next input. `details` are those of `tensor`."""
        self.inputs.append(self.tensor(shape, dtype, quant, **details))
        return self.inputs[-1]

    def output(self, *tensors: Tensor) -> None:
        self.outputs.extend(tensors)

    def constant(
        self,
        values: ArrayLike,
        quant: Quant | None = None,
        *,
        dtype: DTypeLike | None = None,
        name: str | None = None,
        sparse_block: Sequence[int] | None = None,
    ) -> Tensor:
        """Python integers become int32 and floats float32; arrays keep their type unless `dtype` is given.

        `sparse_block` stores only the blocks of that shape that are not all zero; () means single values.
        """
        array = np.asarray(values)
        if dtype is None:
            narrowed = {"int64": "int32", "float64": "float32"}.get(array.dtype.name, array.dtype.name)
            dtype = array.dtype if isinstance(values, np.ndarray | np.generic) else narrowed
        tensor = self.tensor(array.shape, dtype, quant, name=name)
        if sparse_block is not None:
            array, tensor.table.sparsity = encoding.compress(array, sparse_block)
        tensor.table.buffer = self.model.add_buffer(encoding.stored_bytes(array, tensor.dtype))
        return tensor

    def half_constant(self, values: ArrayLike, name: str | None = None) -> Tensor:
        """Float32 weights that are stored as float16, behind a DEQUANTIZE."""
        stored = self.constant(values, dtype="float16")
        weights = self.tensor(stored.shape, name=name)
        self.op("DEQUANTIZE", [stored], weights, version=3)
        return weights

    def op(
        self,
        name: str,
        inputs: Operands,
        outputs: Tensor | Sequence[Tensor] | None = None,
        /,
        *,
        version: int = 1,
        intermediates: Operands = (),
        **options: Any,
    ) -> Any:
        """Adds a builtin operator and returns `outputs`: by default one tensor of the first input's type and scale.

        None stands for an absent input. Options are the schema's fields (`stride_w=2`), with `activation` short for
        `fused_activation_function`; enumerations and types may be given by name (`padding="VALID"`).
        """
        operator, outputs = self._add_operator(self.model.operator_index(name, None, version), inputs, outputs)
        operator.intermediates = _indices(intermediates)
        encoding.set_options(operator, name, options)
        return outputs

    def custom(
        self,
        name: str,
        inputs: Operands,
        outputs: Tensor | Sequence[Tensor] | None = None,
        options: Mapping[str, Any] | bytes | None = None,
    ) -> Any:
        """Adds a custom operator. A mapping of options is stored as a FlexBuffer, bytes as they are."""
        operator, outputs = self._add_operator(self.model.operator_index("CUSTOM", name, 1), inputs, outputs)
        operator.customOptions = None if options is None else _flexbuffer(options)
        return outputs

    def composite(
        self,
        name: str,
        inputs: Operands,
        outputs: Tensor | Sequence[Tensor] | None,
        decomposition: "GraphBuilder",
        attributes: Mapping[str, Any] | None = None,
    ) -> Any:
        """Adds a STABLEHLO_COMPOSITE, whose meaning is the subgraph `decomposition`."""
        return self.op(
            "STABLEHLO_COMPOSITE",
            inputs,
            outputs,
            name=name,
            decomposition_subgraph_index=decomposition.index,
            composite_attributes=_flexbuffer(attributes or {}),
        )

    def _add_operator(self, code: int, inputs: Operands, outputs: Tensor | Sequence[Tensor] | None) -> tuple[Any, Any]:
        if outputs is None:
            first = next(tensor for tensor in inputs if tensor is not None)
            outputs = self.tensor(None, first.dtype, first.quant)
        operator = schema().OperatorT()
        operator.opcodeIndex, operator.inputs = code, _indices(inputs)
        operator.outputs = _indices([outputs] if isinstance(outputs, Tensor) else outputs)
        self.table.operators.append(operator)
        return operator, outputs

    def _quantization(self, quant: Quant) -> Any:
        table = schema().QuantizationParametersT()
        table.quantizedDimension = quant.axis
        if quant.block_size:
            table.detailsType = schema().QuantizationDetails.BlockwiseQuantization
            table.details = schema().BlockwiseQuantizationT()
            table.details.scales = self.constant(quant.scale, dtype="float16").index
            table.details.zeroPoints, table.details.blockSize = -1, quant.block_size
        else:
            table.scale = np.atleast_1d(np.asarray(quant.scale, np.float32))
            table.zeroPoint = np.broadcast_to(quant.zero_point, table.scale.shape).astype(np.int64)
        return table


class ModelBuilder:
    """A model: `main`, further subgraphs, and signatures."""

    def __init__(self) -> None:
        self.table = schema().ModelT()
        self.table.version = 3
        self.table.operatorCodes, self.table.subgraphs, self.table.signatureDefs = [], [], []
        self.table.buffers = [schema().BufferT()]  # Buffer 0 means "no data".
        self.graphs: list[GraphBuilder] = []
        self._operator_indices: dict[tuple[str, str | None, int], int] = {}
        self._buffer_indices: dict[bytes, int] = {}
        self.main = self.subgraph("main")

    def subgraph(self, name: str = "") -> GraphBuilder:
        self.graphs.append(GraphBuilder(self, len(self.graphs), name))
        self.table.subgraphs.append(self.graphs[-1].table)
        return self.graphs[-1]

    def signature(self, key: str, graph: GraphBuilder) -> None:
        """Exports a graph, whose inputs and outputs are complete, under its tensors' names."""

        def entry(tensor: Tensor) -> Any:
            pair = schema().TensorMapT()
            pair.name, pair.tensorIndex = tensor.name, tensor.index
            return pair

        table = schema().SignatureDefT()
        table.signatureKey, table.subgraphIndex = key, graph.index
        table.inputs, table.outputs = list(map(entry, graph.inputs)), list(map(entry, graph.outputs))
        self.table.signatureDefs.append(table)

    def add_buffer(self, data: Any) -> int:
        """Equal constants share one buffer, as the converter has them."""
        index = self._buffer_indices.setdefault(data.tobytes(), len(self.table.buffers))
        if index == len(self.table.buffers):
            self.table.buffers.append(schema().BufferT())
            self.table.buffers[-1].data = data
        return index

    def operator_index(self, name: str, custom_name: str | None, version: int) -> int:
        index = self._operator_indices.setdefault((name, custom_name, version), len(self.table.operatorCodes))
        if index == len(self.table.operatorCodes):
            self.table.operatorCodes.append(encoding.operator_code(name, custom_name, version))
        return index

    def adopt_shapes(self, interpreter: Any) -> None:
        """Records the shapes that were left open, from an interpreter that has run this model."""
        for graph in self.graphs:
            for tensor in graph.tensors:
                if tensor.shape is None:
                    tensor.shape = tuple(map(int, interpreter._interpreter.TensorSize(tensor.index, graph.index)))
                    tensor.table.shape, tensor.table.hasRank = list(tensor.shape), True

    def build(self) -> bytes:
        for graph in self.graphs:
            graph.table.inputs, graph.table.outputs = _indices(graph.inputs), _indices(graph.outputs)
        return encoding.serialize(self.table)
