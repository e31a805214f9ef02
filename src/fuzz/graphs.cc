// Models through import, compile and run.
#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "fuzz/compare.h"
#include "fuzz/maker.h"
#include "fuzz/targets.h"
#include "kernels/table.h"

namespace slipstream::fuzz {
namespace {

RunOptions choose_run(Choices& c) {
  static const std::vector<const kernels::Table*> tables = kernels::available_tables();
  RunOptions chosen;
  chosen.options.isa = tables[c.pick(0, 59) % tables.size()]->isa;  // One byte, whatever the machine has.
  chosen.options.rounding = c.one_in(5) ? Rounding::fixed_point : Rounding::float32;
  chosen.options.threads = c.one_in(5) ? c.small(2, 4) : 1;
  chosen.warm_up_growth = c.one_in(5) ? c.one_of({-1, 1, 2, 9}) : 0;
  return chosen;
}

bool spoil_and_compare(Model model, Index faults, Choices& c, const RunOptions& options) {
  bool is_tame = true;
  for (; faults > 0; --faults) is_tame &= spoil(model, c);
  static const bool shows = std::getenv("SLIPSTREAM_FUZZ_SHOW") != nullptr;
  if (shows) {
    std::fputs(text(describe(model), options.options.isa.value_or(Isa::portable), ", ",
                    options.options.threads.value_or(1), " threads, warm-up ", options.warm_up_growth,
                    options.options.rounding == Rounding::fixed_point ? ", fixed point\n" : "\n")
                   .c_str(),
               stderr);
  }
  const Outcome outcome = compare_back_ends(model, is_tame, options);
  for (const PartitionReport& partition : outcome.report.partitions) {
    for (const StepReport& step : partition.steps) {
      if (shows) std::fputs(text("step ", step.backend, ' ', step.kernel, '\n').c_str(), stderr);
    }
  }
  const std::vector<NodeReport>& nodes = outcome.report.nodes;
  return outcome.error.empty() && !nodes.empty() &&
         std::none_of(nodes.begin(), nodes.end(), [](const NodeReport& node) { return node.backend.empty(); });
}

}  // namespace

bool fuzz_graphs(Input input) {
  // The first bytes decide how the model is spoilt, so that changing them leaves the model as it is.
  const size_t head = std::min<size_t>(input.size(), 24);
  Choices harm(input.first(head)), growth(input.subspan(head));
  const Index faults = harm.one_in(3) ? harm.pick(1, 3) : 0;
  const RunOptions options = choose_run(harm);
  Model model = make_model(growth,
                           {layer_growths(), layer_growths(), layer_growths(), block_growths(), block_growths(),
                            tensor_growths(), tensor_growths(), tensor_growths(), rare_growths(), custom_growths()},
                           6);
  return spoil_and_compare(std::move(model), faults, harm, options);
}

bool fuzz_custom_options(Input input) {
  const size_t head = std::min<size_t>(input.size(), 32);
  Choices growth(input.first(head)), harm(input.subspan(head));
  Model model = make_model(growth, {custom_growths()}, 1);
  const Index faults = harm.pick(0, 4);
  return spoil_and_compare(std::move(model), faults, harm, {});
}

}  // namespace slipstream::fuzz
