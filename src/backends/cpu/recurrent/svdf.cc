#include "backends/cpu/recurrent/svdf.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "backends/cpu/format.h"
#include "backends/cpu/recurrent/gate_matrix.h"

namespace slipstream::cpu {
namespace {

using ops::Svdf;

struct SvdfSizes {
  Index filters, memory, units;

  Index history() const { return filters * memory; }
  Index per_unit() const { return history() / units; }
};

// All histories move at once, and each one's oldest value lands where the one before gets its newest.
template <class T>
void advance_histories(T* histories, const SvdfSizes& sizes, const T* newest) {
  std::memmove(histories, histories + 1, sizeof(T) * (sizes.history() - 1));
  for (Index filter = 0; filter < sizes.filters; ++filter) histories[(filter + 1) * sizes.memory - 1] = newest[filter];
}

// With slack for the last vector, and zeros if the operand is absent.
template <class T>
std::vector<T> svdf_constant(const Builder& builder, const Node& node, size_t place, Index count) {
  std::vector<T> values(count + kernels::kColumnSlack);
  if (!node.has_input(place)) return values;
  const Tensor& tensor = builder.graph.input(node, place);
  if (!std::is_same_v<T, float> || tensor.type == DType::f32) {
    std::memcpy(values.data(), tensor.constant->data(), sizeof(T) * count);
  } else if constexpr (std::is_same_v<T, float>) {
    widen_to_float({tensor.constant->data(), tensor.type, tensor.shape, tensor.quantization}, 0, count, values.data());
  }
  return values;
}

// The next two make what takes one member's features into its state, and writes its output. It may overwrite them.
auto weigh_floats_over_time(const Builder& builder, const Node& node, SvdfSizes sizes,
                            kernels::CellActivation activation) {
  return [=, weights = svdf_constant<float>(builder, node, Svdf::time_weights, sizes.history()),
          biases = svdf_constant<float>(builder, node, Svdf::bias, sizes.units),
          finish = builder.kernels.recurrent->rnn](const Frame& frame, Index member, std::byte* features) {
    auto* const sums = reinterpret_cast<float*>(features);
    float* const histories = frame.state<float>(1) + member * sizes.history();
    advance_histories(histories, sizes, sums);
    for (Index unit = 0, length = sizes.per_unit(); unit < sizes.units; ++unit) {
      const float* const values = histories + unit * length;
      sums[unit] = std::transform_reduce(values, values + length, weights.data() + unit * length, 0.0F);
    }
    finish(activation, sums, biases.data(), sizes.units, frame.out<float>() + member * sizes.units);
  };
}

auto weigh_shorts_over_time(const Builder& builder, const Node& node, SvdfSizes sizes) {
  const auto scale = [&](size_t place) { return builder.graph.input(node, place).quantization.scale; };
  const Quantization& output = builder.graph.output(node).quantization;
  const kernels::Multiplier to_state =
      multiplier_for(scale(Svdf::input) * scale(Svdf::feature_weights) / scale(Svdf::state));
  const kernels::IntegerProjection to_output{
      multiplier_for(scale(Svdf::state) * scale(Svdf::time_weights) / output.scale), output.zero_point, INT8_MIN,
      INT8_MAX};
  return [=, weights = svdf_constant<int16_t>(builder, node, Svdf::time_weights, sizes.history()),
          biases = svdf_constant<int32_t>(builder, node, Svdf::bias, sizes.units),
          kernels = builder.kernels.recurrent](const Frame& frame, Index member, std::byte* features) {
    auto* const sums = reinterpret_cast<int32_t*>(features);
    auto* const newest = reinterpret_cast<int16_t*>(features);
    int16_t* const histories = frame.state<int16_t>(1) + member * sizes.history();
    kernels->rescale_to_shorts(to_state, sums, sizes.filters, newest);
    advance_histories(histories, sizes, newest);
    kernels->dot_shorts(histories, weights.data(), biases.data(), sizes.units, sizes.per_unit(), sums);
    kernels->integer_projection(to_output, sums, sizes.units, frame.out<int8_t>() + member * sizes.units);
  };
}

}  // namespace

Step make_svdf_step(const Builder& builder, const Node& node, kernels::CellActivation activation) {
  const Svdf& op = *node.as<Svdf>();
  const Tensor& input = builder.graph.input(node);
  const GateMatrix features(builder, {node.inputs[Svdf::feature_weights]}, {},
                            {input.type, input.quantization.zero_point, op.asymmetric_inputs});
  const Index batch = input.shape[0], filters = features.columns();
  const SvdfSizes sizes{filters, builder.graph.input(node, Svdf::time_weights).shape[1], filters / op.rank};

  Step step{.kernel = "svdf", .shared_scratch_bytes = features.staged_bytes() + features.sums_bytes()};
  step.macs = batch * (features.macs_per_row() + sizes.history());
  step.weight_bytes =
      features.packed().bytes() + byte_size(builder.graph.input(node, Svdf::state).type, sizes.history());
  const auto run_with = [&](auto weigh_over_time) {
    step.run = [batch, features, weigh = std::move(weigh_over_time)](const Frame& frame) {
      std::byte* const products = frame.shared_scratch + features.staged_bytes();
      for (Index member = 0; member < batch; ++member) {
        features.stage(frame.in() + member * features.source_bytes(), frame.shared_scratch);
        features.multiply(frame.shared_scratch, 1, products, *frame.pool);
        weigh(frame, member, products);
      }
    };
  };
  input.type == DType::f32 ? run_with(weigh_floats_over_time(builder, node, sizes, activation))
                           : run_with(weigh_shorts_over_time(builder, node, sizes));
  return step;
}

}  // namespace slipstream::cpu
