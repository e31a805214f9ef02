#include "backends/cpu/recurrent/svdf.h"

#include <cstring>
#include <numeric>

#include "backends/cpu/format.h"
#include "backends/cpu/recurrent/gate_matrix.h"

namespace slipstream::cpu {
namespace {

// With slack for the last vector, and zeros if the operand is absent.
std::vector<float> reals_of(const Builder& builder, const Node& node, size_t place, Index count) {
  std::vector<float> values(count + kernels::kColumnSlack);
  if (!node.has_input(place)) return values;
  const Tensor& tensor = builder.graph.input(node, place);
  if (tensor.type == DType::f32) {
    std::memcpy(values.data(), tensor.constant->data(), 4 * count);
  } else {
    builder.kernels.convert->decode(tensor.constant->data(), 0, encoding_of(tensor), 1, count, values.data());
  }
  return values;
}

}  // namespace

Step make_svdf_step(const Builder& builder, const Node& node, kernels::CellActivation activation) {
  using ops::Svdf;
  const Svdf& op = *node.as<Svdf>();
  const GateMatrix features(builder, {node.inputs[Svdf::feature_weights]}, {}, {DType::f32, 0, op.asymmetric_inputs});
  const Index batch = builder.graph.input(node).shape[0], filters = features.columns(), units = filters / op.rank;
  const Index memory = builder.graph.input(node, Svdf::time_weights).shape[1], length = op.rank * memory;

  Step step{.kernel = "svdf", .shared_scratch_bytes = features.staged_bytes() + features.sums_bytes()};
  step.macs = batch * (features.macs_per_row() + filters * memory);
  step.weight_bytes = features.packed().bytes() + 4 * filters * memory;
  step.run = [=, weights = reals_of(builder, node, Svdf::time_weights, filters * memory),
              biases = reals_of(builder, node, Svdf::bias, units),
              finish = builder.kernels.recurrent->rnn](const Frame& frame) {
    std::byte* const products = frame.shared_scratch + features.staged_bytes();
    auto* const sums = reinterpret_cast<float*>(products);
    for (Index member = 0; member < batch; ++member) {
      features.stage(frame.in() + member * features.source_bytes(), frame.shared_scratch);
      features.multiply(frame.shared_scratch, 1, products, *frame.pool);
      // All histories move at once, and each one's oldest value lands where the one before gets its newest.
      float* const history = frame.state<float>(1) + member * filters * memory;
      std::memmove(history, history + 1, 4 * (filters * memory - 1));
      for (Index filter = 0; filter < filters; ++filter) history[(filter + 1) * memory - 1] = sums[filter];
      for (Index unit = 0; unit < units; ++unit) {
        const float* const values = history + unit * length;
        sums[unit] = std::transform_reduce(values, values + length, weights.data() + unit * length, 0.0F);
      }
      finish(activation, sums, biases.data(), units, frame.out<float>() + member * units);
    }
  };
  return step;
}

}  // namespace slipstream::cpu
