#include "backends/cpu/conv/layers.h"
#include "backends/cpu/elementwise/byte_forms.h"
#include "backends/cpu/elementwise/group.h"

namespace slipstream::cpu {
namespace {

class ExpressionLayer : public Layer {
 public:
  ExpressionLayer(const Builder& builder, Expression expression, TensorId source, Index batch, const Extent& extent,
                  ChainMembers& members)
      : expression_(std::move(expression)) {
    name = expression_.name;
    in = out = extent;
    own_format = expression_.format;
    needs_own_format = !expression_.table.empty();
    needs_dense_output = needs_own_format;
    // A band of bytes stays in the first-level cache, and one pass reads them as easily as floats.
    const bool takes_bytes = is_quantized_byte(builder.graph[source]) && has_byte_form(expression_);
    if (needs_own_format || takes_bytes) demand.format = format_of(builder.graph[source]);
    cycles = extent.pixels() * extent.channels / builder.kernels.lanes * expression_.cycles_per_vector;
    scratch_bytes = expression_.scratch_bytes();

    for (Expression::Input& operand : expression_.inputs) {
      if (operand.id == source) {
        operand.encoding = {demand.format.storage, operand.encoding.scale, demand.format.zero};
        operands_.push_back({});
        continue;
      }
      const Index count = builder.graph[operand.id].count(),
                  pixel = extent.channels * size_of(operand.encoding.storage);
      const bool whole = count == builder.graph[source].count(), per_image = count == batch * extent.channels;
      operands_.push_back({.side = members.read(operand.id),
                           .step = whole ? pixel : 0,
                           .image_step = whole ? extent.pixels() * pixel : (per_image ? pixel : 0),
                           .repeated = count == 1 && !whole});
    }
    tables.add(this);
    tables.add_arrays(operands_, expression_.inputs, expression_.instructions, expression_.table);
  }

  void prepare() override { expression_.format = output.format; }

  void run(const LayerCall& call) const override {
    const Range part = part_of(call.lines.size() * out.width, call.part, call.parts);
    const Index first = call.lines.begin * out.width + part.begin;
    Stream streams[kMostGroupInputs];
    for (size_t i = 0; i < operands_.size(); ++i) {
      const Operand& operand = operands_[i];
      const auto [position, producer] = operand.side;
      if (position < 0) {
        streams[i] = {call.in + first * input.step, input.step, false};
      } else if (producer != nullptr) {
        streams[i] = {call.sides[position] + first * producer->output.step, producer->output.step, false};
      } else {
        streams[i] = {call.frame.in(position) + call.image * operand.image_step + first * operand.step, operand.step,
                      operand.repeated};
      }
    }
    expression_.run(streams, part.size(), out.channels, call.out + first * output.step, output.step,
                    reinterpret_cast<float*>(call.scratch));
  }

  std::optional<ImagePatch> patch_of(Index part, Index parts) const override {
    return ImagePatch{part_of(out.pixels(), part, parts), {0, out.channels}, out.channels};
  }

 private:
  struct Operand {
    SideOperand side;  // None for the layer's own input.
    Index step = 0, image_step = 0;
    bool repeated = false;
  };

  Expression expression_;
  std::vector<Operand> operands_;
};

}  // namespace

bool is_side_operand(const Tensor& operand, const Tensor& image, Index batch, Index channels) {
  const Index count = operand.count();
  if (count == 1 || count == image.count()) return true;
  if (operand.shape.empty() || operand.shape.back() != channels) return false;
  return count == channels || (operand.shape.size() == 4 && operand.shape[0] == batch && count == batch * channels);
}

LayerPtr make_expression_layer(const Builder& builder, Expression expression, TensorId source, Index batch,
                               const Extent& extent, ChainMembers& members) {
  return std::make_unique<ExpressionLayer>(builder, std::move(expression), source, batch, extent, members);
}

}  // namespace slipstream::cpu
