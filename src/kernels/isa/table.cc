#include "kernels/table.h"

#include "kernels/simd/types.h"

namespace slipstream::kernels::SLIPSTREAM_BASE_ISA {
// Each is defined by its family's source, as `extern const PoolKernels pool_kernels = {...}`.
extern const DepthwiseKernels depthwise_kernels;
extern const WinogradKernels winograd_kernels;
extern const LineWinogradKernels line_winograd_kernels;
extern const NarrowKernels narrow_kernels;
extern const SmallProductKernels small_product_kernels;
extern const SparseKernels sparse_kernels;
extern const PoolKernels pool_kernels;
extern const ConvertKernels convert_kernels;
extern const ByteArithmeticKernels byte_arithmetic_kernels;
extern const ElementwiseKernels elementwise_kernels;
extern const MovementKernels movement_kernels;
extern const ResizeKernels resize_kernels;
extern const ReduceKernels reduce_kernels;
extern const NormalizeKernels normalize_kernels;
extern const AttentionKernels attention_kernels;
extern const DecodingKernels decoding_kernels;
extern const RecurrentKernels recurrent_kernels;
extern const SignalKernels signal_kernels;
extern const SelectionKernels selection_kernels;
}  // namespace slipstream::kernels::SLIPSTREAM_BASE_ISA

// Small products do not use AMX's tiles.
#ifdef SLIPSTREAM_ISA_AMX
#define SLIPSTREAM_GEMM_ISA avx512
#else
#define SLIPSTREAM_GEMM_ISA SLIPSTREAM_ISA
#endif

namespace slipstream::kernels::SLIPSTREAM_GEMM_ISA {
extern const GemmKernels gemm_kernels;
extern const ByteDepthwiseKernels byte_depthwise_kernels;
extern const ByteRowKernels byte_row_kernels;
extern const SlabKernels slab_kernels;
extern const ByteWindowKernels byte_window_kernels;
}  // namespace slipstream::kernels::SLIPSTREAM_GEMM_ISA

namespace slipstream::kernels::SLIPSTREAM_ISA {

namespace base = SLIPSTREAM_BASE_ISA;

extern const TileKernels tile_kernels;

extern const Table table = {
    .isa = Isa::SLIPSTREAM_ISA,
    .lanes = kLanes,
    .gemm = &SLIPSTREAM_GEMM_ISA::gemm_kernels,
#if defined(SLIPSTREAM_ISA_AMX) || defined(SLIPSTREAM_ISA_EMULATED512)
    .tiles = &tile_kernels,
#endif
    .depthwise = &base::depthwise_kernels,
#if defined(SLIPSTREAM_ISA_AVX512) || defined(SLIPSTREAM_ISA_AMX) || defined(SLIPSTREAM_ISA_EMULATED512)
    .byte_depthwise = &SLIPSTREAM_GEMM_ISA::byte_depthwise_kernels,
    .byte_row = &SLIPSTREAM_GEMM_ISA::byte_row_kernels,
#endif
#if defined(SLIPSTREAM_ISA_AVXVNNI) || defined(SLIPSTREAM_ISA_AVX512) || defined(SLIPSTREAM_ISA_AMX) || \
    defined(SLIPSTREAM_ISA_EMULATED512)
    .slabs = &SLIPSTREAM_GEMM_ISA::slab_kernels,
    .byte_window = &SLIPSTREAM_GEMM_ISA::byte_window_kernels,
#endif
    .winograd = &base::winograd_kernels,
    .line_winograd = &base::line_winograd_kernels,
    .narrow = &base::narrow_kernels,
    .small_products = &base::small_product_kernels,
    .sparse = &base::sparse_kernels,
    .pool = &base::pool_kernels,
    .convert = &base::convert_kernels,
    .byte_arithmetic = &base::byte_arithmetic_kernels,
    .elementwise = &base::elementwise_kernels,
    .movement = &base::movement_kernels,
    .resize = &base::resize_kernels,
    .reduce = &base::reduce_kernels,
    .normalize = &base::normalize_kernels,
    .attention = &base::attention_kernels,
    .decoding = &base::decoding_kernels,
    .recurrent = &base::recurrent_kernels,
    .signal = &base::signal_kernels,
    .selection = &base::selection_kernels,
};

}  // namespace slipstream::kernels::SLIPSTREAM_ISA
