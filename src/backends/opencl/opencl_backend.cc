#include "backends/opencl/opencl_backend.h"

#include <mutex>
#include <utility>

#include "backends/opencl/families.h"
#include "backends/opencl/pipeline.h"
#include "graph/macs.h"
#include "graph/passes.h"

namespace slipstream::opencl {
namespace {

// What a CPU could do, in multiply-accumulates, in the time of a round trip to the device, and in that of copying or
// computing one element. They are estimates: 100 microseconds and a third of a nanosecond, at 20 GMAC/s.
constexpr double kRoundTripMacs = 2e6, kElementMacs = 6;

GpuKernels kernels_for(const DeviceFacts& facts, GpuKernels choice) {
  if (choice != GpuKernels::automatic) return choice;
  return facts.is_cpu ? GpuKernels::generic : facts.has_local_memory ? GpuKernels::desktop : GpuKernels::mobile;
}

Timing timing_for(const Options& options) {
  if (options.gpu.profiling || options.gpu.kernel_profiling) return Timing::device;
  const bool is_timed =
      options.profile || options.trace || options.timeline || (options.print_profile && options.print_profile_times);
  return is_timed ? Timing::host : Timing::none;
}

class OpenClBackend final : public ExternalBackend {
 public:
  OpenClBackend(const Options& options, const Log& log) : timing_(timing_for(options)) {
    try {
      Device& device = Device::open(options.gpu.library, options.gpu.device);
      const DeviceFacts& facts = device.facts;
      log(facts.is_cpu ? Severity::warning : Severity::info, "GpuAcc runs on ", facts.name,
          facts.is_cpu ? ", which is not a GPU: CpuAcc would be faster." : ".");
      ready_ = std::make_unique<Ready>(device, options, log);
    } catch (const Error& error) {
      unavailable_ = error.what();
    }
  }

  std::string_view name() const override { return kBackendName; }
  Refusal unavailable() const override { return unavailable_; }

  Refusal refusal(const Graph& graph, const Node& node) const override {
    if (unavailable_) return unavailable_;
    const Family* family = family_of(node);
    return family != nullptr ? family->refusal(graph, node) : "it has no kernel for this operator";
  }

  Refusal declines_island(const Graph& share) const override {
    double gain = -kRoundTripMacs;
    for (const Node& node : share.nodes) {
      gain += static_cast<double>(macs_of(share, node));
      if (!node.is<ops::Reshape>()) gain += kElementMacs * static_cast<double>(share.output(node).count());
    }
    for (const std::vector<TensorId>* ports : {&share.inputs, &share.outputs}) {
      for (const TensorId id : *ports) gain -= kElementMacs * static_cast<double>(share[id].count());
    }
    return gain > 0 ? Refusal{} : "too little work lies between other nodes to pay for the copies";
  }

  Program compile(Graph share, const CompileContext& context) const override {
    require_driver();
    simplify(share);
    Target target = ready_->target;
    target.rounding = context.rounding;
    Schedule schedule = lower(share, target, context.weights);
    const auto workspace = *context.weights.get<std::shared_ptr<Workspace>>(ready_->anchor, "opencl workspace", [&] {
      return std::make_shared<Workspace>(ready_->target.device, timing_ == Timing::device);
    });
    const std::lock_guard lock(ready_->mutex);
    std::vector<Step> steps = make_steps(share, std::move(schedule), *workspace, ready_->binder, timing_);
    ready_->binder.finish();
    return {std::move(share), std::move(steps)};
  }

 private:
  struct Ready {
    Ready(Device& device, const Options& options, const Log& log)
        : target{device, kernels_for(device.facts, options.gpu.kernels), options.half_weights},
          binder(device, options.gpu, log) {}

    const Target target;
    // An interpreter's weight cache keeps its workspace, as if that were packed from this constant.
    const ConstantPtr anchor = Constant::owning({}, DType::u8, {0});
    std::mutex mutex;  // Guards the binder, since interpreters on several threads may share a delegate.
    Binder binder;
  };

  Timing timing_;
  std::unique_ptr<Ready> ready_;
  Refusal unavailable_;
};

}  // namespace
}  // namespace slipstream::opencl

namespace slipstream {

std::unique_ptr<ExternalBackend> make_opencl_backend(const Options& options, const Log& log) {
  return std::make_unique<opencl::OpenClBackend>(options, log);
}

}  // namespace slipstream
