// A whole model cannot simply be compared at its end: one rounding that falls the other way grows from node to node. So
// CpuAcc is held against CpuRef node by node, wherever the two had like inputs, and then fused against unfused.
#include "fuzz/compare.h"

#include <algorithm>
#include <cmath>

#include "backends/reference/array.h"
#include "fuzz/targets.h"

namespace slipstream::fuzz {
namespace {

using enum DType;

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

bool is_real(DType type) { return is_floating(type) || type == complex64; }

// A float input meets integer weights, so it is rounded on the way.
bool is_dynamic_range(const Model& model, const ModelNode& node) {
  const auto is_narrow = [&](int id) { return id >= 0 && is_narrow_integer(model.tensors[id].type); };
  const auto is_float = [&](int id) { return id >= 0 && model.tensors[id].type == f32; };
  return std::any_of(node.inputs.begin(), node.inputs.end(), is_narrow) &&
         std::any_of(node.inputs.begin(), node.inputs.end(), is_float);
}

// Whether the least change of a float input can change the node's results by much.
bool is_touchy(const Model& model, const ModelNode& node) {
  return is_dynamic_range(model, node) || node.name.find("LSTM") != std::string::npos ||
         node.name.find("RNN") != std::string::npos ||
         is_among(node.name, {"FLOOR",
                              "CEIL",
                              "ROUND",
                              "SIGN",
                              "FLOOR_DIV",
                              "FLOOR_MOD",
                              "ATAN2",
                              "POW",
                              "LOG",
                              "DIV",
                              "SQRT",
                              "RSQRT",
                              "L2_NORMALIZATION",
                              "FAKE_QUANT",
                              "BITCAST",
                              "UNIQUE",
                              "RANGE",
                              "MaxPoolingWithArgmax2D",
                              "MaxUnpooling2D",
                              "TFLite_Detection_PostProcess",
                              "NON_MAX_SUPPRESSION_V5"});
}

// As the root of -1 has none. What a quantised result then holds is unspecified.
bool may_have_no_value(const ModelNode& node) { return is_among(node.name, {"SQRT", "RSQRT", "LOG", "POW", "DIV"}); }

// How two values of one tensor differ, in stored numbers.
struct Gap {
  double most = 0;  // Infinite if only one of two elements is a number.
  double size = 0;  // Of the largest expected element.
  Index place = 0;
  double expected = 0;      // At that place.
  bool is_moderate = true;  // No expected element is NaN or near overflow.
};

reference::Reals numbers(const Value& value, DType type) {
  reference::Array array{{type == complex64 ? f32 : type, value.shape}};
  if (type == complex64) array.shape = {2 * elements(value.shape)};
  array.data = reinterpret_cast<std::byte*>(const_cast<uint8_t*>(value.bytes.data()));
  return reference::read_stored(array);
}

Gap gap_between(const Value& actual, const Value& expected, DType type) {
  Gap gap;
  if (actual.shape != expected.shape) return {INFINITY};
  if (!is_real(type) && actual.bytes == expected.bytes) return gap;
  const reference::Reals ours = numbers(actual, type), theirs = numbers(expected, type);
  for (Index i = 0; i < std::ssize(ours); ++i) {
    gap.is_moderate &= !is_real(type) || std::abs(theirs[i]) < (type == f16 ? 1e3 : 1e9);
    gap.size = std::max(gap.size, std::abs(theirs[i]));
    if (ours[i] == theirs[i] || (std::isnan(ours[i]) && std::isnan(theirs[i]))) continue;
    const double difference = std::isnan(ours[i] - theirs[i]) ? INFINITY : std::abs(ours[i] - theirs[i]);
    if (difference > gap.most) gap = {difference, gap.size, i, theirs[i], gap.is_moderate};
  }
  return gap;
}

class Judge {
 public:
  Judge(const Model& model, const Outcome& reference, const Outcome& unfused)
      : model_(model), unfused_(unfused), gaps_(model.tensors.size()), fusion_(model.tensors.size(), Fusion::exact) {
    for (int id = 0; id < std::ssize(model.tensors); ++id) {
      const ModelTensor& tensor = model.tensors[id];
      if (reference.values.contains(id) && unfused.values.contains(id)) {
        gaps_[id] = gap_between(unfused.values.at(id), reference.values.at(id), tensor.type);
      } else if (tensor.type == f32 && tensor.role == ModelTensor::constant) {
        const Value value{{std::ssize(tensor.values) / 4}, tensor.values};
        gaps_[id] = gap_between(value, value, f32);
      }
    }
    for (const ModelNode& node : model.nodes) judge(node);
  }

  void check_fused(const Outcome& fused) const {
    for (const auto& [id, value] : fused.values) {
      const ModelTensor& tensor = model_.tensors[id];
      if (tensor.role != ModelTensor::result || fusion_[id] == Fusion::any || !unfused_.values.contains(id)) continue;
      const Gap gap = gap_between(value, unfused_.values.at(id), tensor.type);
      const double bound =
          fusion_[id] == Fusion::exact ? 0 : 5 * precision(tensor.type) * largest_ + 50 * gaps_[id].most;
      verify(gap.most <= bound, "fused and unfused differ by ", gap.most, " at element ", gap.place, " of tensor ", id);
    }
  }

 private:
  // What fusion may do to a tensor.
  enum class Fusion { exact, close, any };

  static double precision(DType type) { return type == f16 ? 2e-3 : 1e-4; }

  void judge(const ModelNode& node) {
    double input_gap = 0, size = 1e-2;
    bool is_moderate = true, has_other_integers = false;
    Fusion fusion = Fusion::exact;
    for (const int id : node.inputs) {
      if (id < 0) continue;
      is_moderate &= gaps_[id].is_moderate;
      if (model_.tensors[id].role == ModelTensor::state) continue;  // It has its final value.
      input_gap = std::max(input_gap, gaps_[id].most);
      if (is_real(model_.tensors[id].type)) size = std::max(size, gaps_[id].size);
      has_other_integers |= !is_real(model_.tensors[id].type) && gaps_[id].most > 0;
      fusion = std::max(fusion, fusion_[id]);
    }
    for (const int id : node.outputs) {
      if (id < 0) continue;
      const ModelTensor& result = model_.tensors[id];
      const Gap& gap = gaps_[id];
      const bool is_smooth = is_real(result.type) && result.type != f16 && !is_touchy(model_, node);
      const bool is_sound = is_moderate && gap.is_moderate;
      fusion_[id] = !is_sound || (fusion != Fusion::exact && !is_smooth && !normalizes(node)) ? Fusion::any
                    : is_real(result.type) ? std::max(fusion, Fusion::close)
                                           : fusion;
      if (may_have_no_value(node) && is_narrow_integer(result.type)) {
        fusion_[id] = Fusion::any;
        if (gap.expected == result.quantization.zero_point) continue;  // What CpuRef makes of NaN.
      }
      // A quantised number may be a tie in float32, and beside it in CpuRef's float64.
      if (is_narrow_integer(result.type) && is_among(node.name, {"FLOOR", "CEIL", "ROUND"})) continue;
      if (is_sound && is_real(result.type)) largest_ = std::max({largest_, size, gap.size});
      if (!is_sound || has_other_integers || (input_gap > 0 && (!is_smooth || input_gap > 1e-4 * size))) continue;
      double bound = is_narrow_integer(result.type) && result.quantization ? 1 : 0;
      if (is_real(result.type)) {
        const double share = is_dynamic_range(model_, node) ? 0.1 : precision(result.type);
        bound = std::max(size, gap.size) * (share + 100 * input_gap);
      }
      verify(gap.most <= bound, "CpuAcc and CpuRef differ by ", gap.most, " at element ", gap.place, " of tensor ", id);
    }
  }

  // A root of, or a division by, what stays away from 0, as in a norm or a softmax.
  bool normalizes(const ModelNode& node) const {
    if (!is_among(node.name, {"DIV", "SQRT", "RSQRT"}) || node.inputs.empty()) return false;
    const int id = node.inputs.back();
    if (!unfused_.values.contains(id) || model_.tensors[id].type != f32) return false;
    const reference::Reals values = numbers(unfused_.values.at(id), f32);
    return std::all_of(values.begin(), values.end(), [](double value) { return value > 5e-3; });
  }

  const Model& model_;
  const Outcome& unfused_;
  std::vector<Gap> gaps_;
  std::vector<Fusion> fusion_;
  double largest_ = 1e-2;
};

bool lacked_memory(const Outcome& outcome) {
  const auto says = [&](const char* words) { return outcome.error.find(words) != std::string::npos; };
  return outcome.host_failed || says("out of memory") || says("bad_alloc");
}

void verify_explained(const Outcome& outcome) {
  for (const NodeReport& node : outcome.report.nodes) {
    verify(!node.backend.empty() || !node.refusals.empty(), "node ", node.index, " was declined without a reason");
  }
  verify(outcome.error.empty() || lacked_memory(outcome) || outcome.error.starts_with("Slipstream: node "),
         "an error names no node: ", outcome.error);
}

// Whether it failed for a cause that all back ends must find alike.
bool has_fault(const Outcome& outcome) {
  return !outcome.error.empty() && !lacked_memory(outcome) && outcome.error.find("past the limit") == std::string::npos;
}

}  // namespace

Outcome compare_back_ends(const Model& model, bool is_tame, const RunOptions& fused) {
  RunOptions plain{fused.options, true};
  plain.options.threads = 1;
  Outcome unfused = run(model, plain);
  if (lacked_memory(unfused)) return unfused;
  plain.options.backends = {"CpuRef"};
  const Outcome reference = run(model, plain);
  Outcome usual = run(model, fused);
  for (const Outcome* outcome : {&reference, &std::as_const(unfused), &std::as_const(usual)})
    verify_explained(*outcome);
  if (!is_tame) return usual;

  // Quantised numbers and integers from floats may differ, and so may be a divisor of 0 or a bad index for only one.
  const bool may_fail_alone = std::any_of(model.nodes.begin(), model.nodes.end(), [](const ModelNode& node) {
    return is_among(node.name,
                    {"CAST", "ARG_MAX", "ARG_MIN", "TOPK_V2", "BITCAST", "MaxUnpooling2D", "FLOOR_DIV", "FLOOR_MOD"});
  });
  if (!may_fail_alone) {
    verify(!has_fault(reference) || !unfused.error.empty(), "only CpuRef fails: ", reference.error);
    verify(!reference.error.empty() || !has_fault(unfused), "only CpuAcc fails: ", unfused.error);
    verify(!unfused.error.empty() || !has_fault(usual), "only fused nodes fail: ", usual.error);
  }
  if (reference.error.empty() && unfused.error.empty()) Judge(model, reference, unfused).check_fused(usual);
  return usual;
}

std::string describe(const Model& model) {
  const auto words = [](const Bytes& bytes) {
    std::string out;
    for (Index i = 0; i < std::min<Index>(std::ssize(bytes) / 4, 12); ++i)
      out += text(' ', integer_at(bytes.data(), i32, i));
    return out;
  };
  const auto operand = [&](const char* direction, int id) {
    if (id < 0) return text("  ", direction, " none\n");
    const ModelTensor& tensor = model.tensors[id];
    constexpr const char* kRoles[] = {"", " input", " constant", " state"};
    const Quantization& scales = tensor.quantization;
    return text("  ", direction, ' ', id, kRoles[tensor.role], ' ', tensor.type, tensor.shape,
                scales ? text(" scale ", scales.scale, " zero ", scales.zero_point) : "",
                scales.varying ? text(" of ", scales.varying->scales.size(), " along ", scales.varying->axis) : "",
                tensor.type == i32 ? words(tensor.values) : "", '\n');
  };
  std::string out;
  for (const ModelNode& node : model.nodes) {
    out += text(node.name, words(node.params), '\n');
    for (const int id : node.inputs) out += operand("<", id);
    for (const int id : node.outputs) out += operand(">", id);
  }
  return out;
}

}  // namespace slipstream::fuzz
