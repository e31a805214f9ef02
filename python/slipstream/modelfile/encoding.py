"""How the file format spells things: operators and their options, packed and sparse data, the file itself."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import flatbuffers
import numpy as np
from numpy.typing import NDArray

from slipstream.hosts import schema

_BITS_OF_PACKED_TYPES = {"int4": 4, "uint4": 4, "int2": 2}
_LAST_ONE_BYTE_OPERATOR_CODE = 127

# Operators whose options table is not named after them.
_OPTIONS_TABLES = {
    "Pool2D": "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    "Reducer": "MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL",
    "L2Norm": "L2_NORMALIZATION",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
    "MaximumMinimum": "MAXIMUM MINIMUM",
    "Random": "RANDOM_UNIFORM RANDOM_STANDARD_NORMAL MULTINOMIAL",
    "Conv3D": "CONV_3D_TRANSPOSE",
}

# The enumerations whose members an option may name.
_ENUMERATIONS = {
    "padding": "Padding",
    "fusedactivationfunction": "ActivationFunctionType",
    "mode": "MirrorPadMode",
    "kerneltype": "LSTMKernelType",
    "weightsformat": "FullyConnectedOptionsWeightsFormat",
    "combiner": "CombinerType",
    "type": "LSHProjectionType",
    "comparisondirection": "StablehloComparisonDirection",
    "comparetype": "StablehloComparisonType",
}


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


@functools.cache
def names_in(enumeration: str) -> dict[int, str]:
    """The members of one of the schema's enumerations, by value."""
    return {v: name for name, v in vars(getattr(schema(), enumeration)).items() if not name.startswith("_")}


def tensor_type(dtype: str) -> int:
    return int(getattr(schema().TensorType, dtype.upper()))


def operator_code(name: str, custom_name: str | None, version: int) -> Any:
    code = schema().OperatorCodeT()
    code.builtinCode = getattr(schema().BuiltinOperator, name)
    code.deprecatedBuiltinCode = min(code.builtinCode, _LAST_ONE_BYTE_OPERATOR_CODE)
    code.customCode, code.version = custom_name, version
    return code


def _option_value(key: str, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if key in _ENUMERATIONS:
        return getattr(getattr(schema(), _ENUMERATIONS[key]), value)
    return tensor_type(value) if key.endswith(("type", "dtype")) else value


def set_options(operator: Any, name: str, options: Mapping[str, Any]) -> None:
    """Gives an operator its options table. Keys are the schema's field names; strides and beta default to 1."""
    table_name = next((table for table, users in _OPTIONS_TABLES.items() if name in users.split()), name)
    for union, field in (("BuiltinOptions", "builtinOptions"), ("BuiltinOptions2", "builtinOptions2")):
        for tag, member in names_in(union).items():
            if _plain(member) != _plain(table_name) + "options":
                continue
            table = getattr(schema(), member + "T")()
            fields = {_plain(key): key for key in vars(table)}
            for key in fields.keys() & {"stridew", "strideh", "strided", "beta"}:
                setattr(table, fields[key], 1)
            for spelling, value in options.items():
                key = "fusedactivationfunction" if spelling == "activation" else _plain(spelling)
                if key not in fields:
                    raise TypeError(f"{name} has no option {spelling}; it has {', '.join(fields.values())}")
                setattr(table, fields[key], _option_value(key, value))
            setattr(operator, field, table)
            setattr(operator, field + "Type", tag)
            return
    if options:
        raise TypeError(f"{name} takes no options")


def stored_bytes(values: NDArray[Any], dtype: str) -> NDArray[np.uint8]:
    """The bytes of a constant. Types narrower than a byte are packed, the first value in the lowest bits."""
    bits = _BITS_OF_PACKED_TYPES.get(dtype)
    if bits is None:
        return np.frombuffer(values.astype(dtype).tobytes(), np.uint8)
    fields = np.unpackbits(values.astype(np.int8).reshape(-1, 1).view(np.uint8), axis=1, count=bits, bitorder="little")
    return np.packbits(fields.ravel(), bitorder="little")


def compress(dense: NDArray[Any], block: Sequence[int]) -> tuple[NDArray[Any], Any]:
    """The stored values and the sparsity table of `dense`, without its all-zero blocks along the last axis."""
    rank = dense.ndim
    block = list(block) or [1] * rank
    grid = [extent // size for extent, size in zip(dense.shape, block, strict=True)]
    split = dense.reshape([n for pair in zip(grid, block, strict=True) for n in pair])
    blocks = split.transpose(*range(0, 2 * rank, 2), *range(1, 2 * rank, 2)).reshape(-1, grid[-1], math.prod(block))
    kept = np.any(blocks != 0, axis=2)

    def dense_level(size: int) -> Any:
        level = schema().DimensionMetadataT()
        level.denseSize = size
        return level

    compressed = schema().DimensionMetadataT()
    compressed.format = schema().DimensionType.SPARSE_CSR
    compressed.arraySegmentsType = compressed.arrayIndicesType = schema().SparseIndexVector.Int32Vector
    compressed.arraySegments, compressed.arrayIndices = schema().Int32VectorT(), schema().Int32VectorT()
    compressed.arraySegments.values = [0, *np.cumsum(kept.sum(axis=1)).tolist()]
    compressed.arrayIndices.values = np.nonzero(kept)[1].tolist()

    sparsity = schema().SparsityParametersT()
    sparsity.blockMap = [axis for axis, size in enumerate(block) if size > 1]
    sparsity.traversalOrder = list(range(rank + len(sparsity.blockMap)))
    inside_block = [dense_level(block[axis]) for axis in sparsity.blockMap]
    sparsity.dimMetadata = [*map(dense_level, grid[:-1]), compressed, *inside_block]
    return blocks[kept], sparsity


class _AligningBuilder(flatbuffers.Builder):  # type: ignore[misc]
    """Starts byte vectors on 16 bytes, as the schema asks and its generated Python does not do."""

    def CreateNumpyVector(self, x: NDArray[Any]) -> Any:  # noqa: N802
        if x.dtype == np.uint8:
            self.Prep(16, x.nbytes)
        return super().CreateNumpyVector(x)


def serialize(model: Any) -> bytes:
    """The file that holds a `ModelT`."""
    data_bytes = sum(len(buffer.data) for buffer in model.buffers if buffer.data is not None)
    builder = _AligningBuilder(data_bytes + 4096)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
