#include "backends/cpu/cpu_backend.h"

#include "backends/cpu/families.h"
#include "backends/cpu/unsigned_bytes.h"
#include "base/error.h"
#include "graph/passes.h"

namespace slipstream {
namespace {

// Earlier families choose first, so those that absorb their neighbours come before the ones that they absorb.
constexpr const cpu::Family* kFamilies[] = {
    &cpu::kAttentionFamily,
    &cpu::kBandedAttentionFamily,
    &cpu::kNormalizeFamily,
    &cpu::kConvolutionFamily,
    &cpu::kVolumeFamily,
    &cpu::kMatMulFamily,
    &cpu::kResizeFamily,
    &cpu::kUnpoolFamily,
    &cpu::kGatherFamily,
    &cpu::kReduceFamily,
    &cpu::kCumulativeSumFamily,
    &cpu::kArgReduceFamily,
    &cpu::kRecurrentFamily,
    &cpu::kSignalFamily,
    &cpu::kDetectionFamily,
    &cpu::kSuppressionFamily,
    &cpu::kTopKFamily,
    &cpu::kUpdateSliceFamily,
    &cpu::kScatterFamily,
    &cpu::kReverseSequenceFamily,
    &cpu::kIntegerFamily,
    &cpu::kElementwiseFamily,
    &cpu::kCastFamily,
    // These two decide which tensors share memory.
    &cpu::kConcatFamily,
    &cpu::kMovementFamily,
};

class CpuBackend : public Backend {
 public:
  explicit CpuBackend(const CpuOptions& options) : options_(options), kernels_(kernels::best_table(options.isa_cap)) {}

  std::string_view name() const override { return "CpuAcc"; }

  Refusal refusal(const Graph& graph, const Node& node) const override {
    for (const cpu::Family* family : kFamilies) {
      if (family->accepts != nullptr && family->accepts(graph, node)) return std::nullopt;
    }
    if (!node.has_input(0)) return "it has no kernel for this operator";
    return text("it has no kernel for this form of the operator on ", graph.input(node).type);
  }

  Program compile(Graph share, const CompileContext& context) const override {
    passes::fuse_hadamard(share);
    simplify(share);
    passes::widen_short_broadcasts(share);
    const passes::Remember remember = [&](const ConstantPtr& source, const std::string& key, const auto& make) {
      return *context.weights.get<ConstantPtr>(source, key, make);
    };
    passes::split_enlarged_channels(share, remember);
    passes::fold_doubling(share, remember);
    passes::drop_ignored_channels(share, remember);
    passes::reorder_channels(share, remember);
    if (context.rounding == Rounding::float32) cpu::store_bytes_unsigned(share, *kernels_.gemm);
    cpu::Builder builder(std::move(share), kernels_, options_, context);
    context.weights.expect(builder.weight_bytes);  // Packed weights take about as much room as stored ones.
    for (const cpu::Family* family : kFamilies) {
      for (NodeId id = 0; id < std::ssize(builder.graph.nodes); ++id) {
        if (!builder.is_taken(id)) family->build(builder, id);
      }
    }
    context.weights.expect(0);
    return std::move(builder).finish();
  }

 private:
  CpuOptions options_;
  const kernels::Table& kernels_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(const CpuOptions& options) { return std::make_unique<CpuBackend>(options); }

}  // namespace slipstream
