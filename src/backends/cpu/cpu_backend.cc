#include "backends/cpu/cpu_backend.h"

namespace slipstream {
namespace {

class CpuBackend : public Backend {
 public:
  std::string_view name() const override { return "CpuAcc"; }
  Refusal refusal(const Graph&, const Node&) const override { return "it has no kernel for this operator"; }
  Program compile(Graph share, const CompileContext&) const override { return {std::move(share)}; }
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(const CpuOptions&) { return std::make_unique<CpuBackend>(); }

}  // namespace slipstream
