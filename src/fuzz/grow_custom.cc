// Custom and composite operators, whose options are bytes of the model's own.
#include <bit>

#include "abi/litert_ops.h"
#include "fuzz/maker.h"

namespace slipstream::fuzz {
namespace {

using enum DType;

// Writes a FlexBuffers map in which everything is four bytes wide.
class FlexWriter {
 public:
  FlexWriter& integer(std::string_view key, Index value) { return entry(key, kInt, static_cast<uint32_t>(value)); }
  FlexWriter& real(std::string_view key, float value) { return entry(key, kFloat, std::bit_cast<uint32_t>(value)); }

  FlexWriter& string(std::string_view key, std::string_view value) {
    word(value.size());
    return entry(key, kString, letters(value));
  }

  FlexWriter& integers(std::string_view key, const Dims& values) {
    word(values.size());
    const size_t start = bytes_.size();
    for (const Index value : values) word(value);
    return entry(key, kIntegers, start);
  }

  Bytes finish() {
    word(entries_.size());
    const size_t keys = bytes_.size();
    for (const Entry& entry : entries_) offset_to(entry.key);
    offset_to(keys);
    word(4);
    word(entries_.size());
    const size_t values = bytes_.size();
    for (const Entry& entry : entries_) entry.type <= kFloat ? word(entry.value) : offset_to(entry.value);
    for (const Entry& entry : entries_) bytes_.push_back(packed(entry.type));
    offset_to(values);
    bytes_.insert(bytes_.end(), {packed(kMap), 4});
    return bytes_;
  }

 private:
  enum Type { kInt = 1, kFloat = 3, kString = 5, kMap = 9, kIntegers = 11 };
  struct Entry {
    size_t key;
    Type type;
    size_t value;  // Or where it lies.
  };

  static uint8_t packed(Type type) { return static_cast<uint8_t>(type << 2 | 2); }

  FlexWriter& entry(std::string_view key, Type type, size_t value) {
    entries_.push_back({letters(key), type, value});
    return *this;
  }

  size_t letters(std::string_view value) {
    const size_t start = bytes_.size();
    bytes_.insert(bytes_.end(), value.begin(), value.end());
    bytes_.resize(round_up(std::ssize(bytes_) + 1, 4));
    return start;
  }

  void word(size_t value) {
    for (int byte = 0; byte < 4; ++byte) bytes_.push_back(static_cast<uint8_t>(value >> 8 * byte));
  }
  void offset_to(size_t place) { word(bytes_.size() - place); }

  Bytes bytes_;
  std::vector<Entry> entries_;
};

int detection(Maker& m, int /*x*/) {
  Choices& c = m.choices;
  const Index boxes = c.pick(0, 40), classes = c.pick(1, 10);
  const DType type = c.one_of({f32, f32, u8});
  FlexWriter options;
  options.integer("num_classes", classes).integer("max_detections", c.pick(1, 10));
  options.integer("max_classes_per_detection", c.pick(1, 3)).integer("detections_per_class", c.pick(1, 5));
  options.integer("use_regular_nms", c.pick(0, 1)).real("nms_score_threshold", 0.1F).real("nms_iou_threshold", 0.5F);
  options.real("y_scale", 10).real("x_scale", 10).real("h_scale", 5).real("w_scale", 5);
  const std::vector<int> inputs = {m.random(ModelTensor::input, m.encoding(type), {1, boxes, c.pick(4, 5)}),
                                   m.operand(m.encoding(type), {1, boxes, classes + c.pick(0, 1)}),
                                   m.operand(m.encoding(type), {boxes, 4})};
  return m.add({"TFLite_Detection_PostProcess", inputs, {}, {}, options.finish()}, {{f32}, {f32}, {f32}, {f32}})[0];
}

int pool_3d(Maker& m, int x) {
  Choices& c = m.choices;
  x = m.of_rank(x, 5);
  FlexWriter options;
  options.string("data_format", "NDHWC").string("padding", c.one_of({"SAME", "VALID"}));
  for (const char* key : {"ksize", "strides"}) options.integers(key, {1, c.pick(1, 3), c.pick(1, 3), c.pick(1, 3), 1});
  return m.add({c.one_of({"MaxPool3D", "AveragePool3D"}), {x}, {}, {}, options.finish()}, {m.same(x)})[0];
}

int pool_and_unpool(Maker& m, int x) {
  Choices& c = m.choices;
  const int height = c.small(1, 3), width = c.small(1, 3);
  const Params params = abi::PoolParams{abi::PaddingKind::same, width, height, width, height, {}};
  x = m.of_rank(m.converted(x, f32), 4);
  const std::vector<int> pooled = m.add({"MaxPoolingWithArgmax2D", {x}, {}, {}, params.bytes}, {{f32}, {f32}});
  return m.add({"MaxUnpooling2D", pooled, {}, {}, params.bytes}, {{f32}})[0];
}

int biased_transposed_convolution(Maker& m, int x) {
  Choices& c = m.choices;
  x = m.of_rank(m.converted(x, f32), 4);
  const Dims filter = {c.pick(1, 9), c.pick(1, 4), c.pick(1, 4), m.shape(x)[3]};
  const abi::TransposeConvParams params{
      c.one_of({abi::PaddingKind::same, abi::PaddingKind::valid}), c.small(1, 3), c.small(1, 3), {}};
  const std::vector<int> inputs = {x, m.random(ModelTensor::constant, {f32}, filter, 0.2F),
                                   m.operand({f32}, {filter[0]})};
  return m.add({"Convolution2DTransposeBias", inputs, {}, {}, bytes_of(&params)}, {{f32}})[0];
}

int rms_norm(Maker& m, int x) {
  x = m.of_rank(m.converted(x, f32), 3);
  const int gain = m.operand({f32}, {m.shape(x).back()});
  return m.add({"odml.rms_norm", {x, gain}, {}, {}, FlexWriter().real("epsilon", 0.01F).finish()}, {{f32}})[0];
}

int attention(Maker& m, int x) {
  Choices& c = m.choices;
  x = m.of_rank(m.converted(x, f32), 4);
  const Dims query = m.shape(x), key = {query[0], c.pick(1, 20), c.one_in(2) ? query[2] : 1, query[3]};
  std::vector<int> inputs = {x, m.operand({f32}, key), m.operand({f32}, key)};
  if (c.one_in(2)) inputs.push_back(m.operand({f32}, {1, 1, c.one_in(2) ? query[1] : 1, key[1]}));
  const Bytes options = FlexWriter().real("scale", 0.3F).real("logit_cap", c.one_of({0.F, 2.F})).finish();
  return m.add({"odml.scaled_dot_product_attention", inputs, {}, {}, options}, {{f32}})[0];
}

constexpr Growth kCustomGrowths[] = {detection, detection, pool_3d, pool_and_unpool, biased_transposed_convolution,
                                     rms_norm,  attention};

}  // namespace

std::span<const Growth> custom_growths() { return kCustomGrowths; }

}  // namespace slipstream::fuzz
