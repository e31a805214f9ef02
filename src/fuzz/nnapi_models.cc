// Follows the letters of each operation's signature. Most extents are one number, so shapes fit if the ranks do.
#include <algorithm>

#include "base/half.h"
#include "fuzz/nnapi_client.h"

namespace slipstream::fuzz {
namespace {

using nn::Code;
using nn::Type;

constexpr float kScale = 1.F / 128;
constexpr size_t kMostValues = 1 << 14;

// The ranks of an operation's tensors, where they are not all that of the first. At a dash one is omitted.
std::string_view usual_ranks(Code code) {
  using enum Code;
  switch (code) {
    case conv_2d:
    case depthwise_conv_2d:
    case grouped_conv_2d:
    case transpose_conv_2d:
      return "4411";
    case fully_connected:
      return "221";
    case hashtable_lookup:
      return "112";
    case lsh_projection:
      return "221";
    case rnn:
    case svdf:
      return "22212";
    case unidirectional_sequence_rnn:
      return "32212";
    case lstm:
      return "222222222111111121221111";
    case unidirectional_sequence_lstm:
      return "3-222-222----111--22----";
    case bidirectional_sequence_lstm:
      return "322222222---1111--22222222---1111--2222-----------------";
    default:
      return "";
  }
}

Type type_for(char letter) {
  constexpr std::string_view kLetters = "...fiu..hb.c.ys";  // In the order of the types' codes.
  return static_cast<Type>(kLetters.find(letter));
}

class NnapiMaker {
 public:
  explicit NnapiMaker(Choices& choices) : c(choices) {}

  void add_operation() {
    const std::vector<nn::Signature> all = nn::signatures();
    const nn::Signature& signature = c.among(all);
    main_ = type_for(signature.types[2 * c.pick(0, std::ssize(signature.types) / 2 - 1)]);
    ranks_ = usual_ranks(signature.code);
    rank_ = c.one_of({4, 4, 4, 4, 2, 2, 3, 1, 5, 9});
    operation_ = {signature.code, {}, {}};
    std::string_view forms = signature.inputs;
    while (forms.find('|') != std::string_view::npos && c.one_in(2)) forms.remove_prefix(forms.find('|') + 1);
    for_letters(forms.substr(0, forms.find('|')), [&](char letter) { operation_.inputs.push_back(input(letter)); });
    for_letters(signature.outputs, [&](char letter) { operation_.outputs.push_back(output(letter)); });
    model_.operations.insert(c.one_in(4) ? model_.operations.begin() : model_.operations.end(), operation_);
  }

  nn::Model finish() && {
    for (const nn::OperandId id : results_) {
      if (!is_read(id) || c.one_in(4)) model_.outputs.push_back(id);
    }
    return std::move(model_);
  }

 private:
  template <class Add>
  void for_letters(std::string_view letters, const Add& add) {
    for (size_t i = 0; i < letters.size(); ++i) {
      if (letters[i] == '+') {
        for (Index more = c.pick(0, 2); more > 0; --more) add('T');
      } else if (letters[i] > '9') {
        add(letters[i]);
      } else if (i > 0 && c.one_in(2)) {
        return;
      }
    }
  }

  bool is_read(nn::OperandId id) const {
    return std::any_of(model_.operations.begin(), model_.operations.end(), [&](const nn::Operation& operation) {
      return std::count(operation.inputs.begin(), operation.inputs.end(), id) > 0;
    });
  }

  nn::Operand typed(char letter) {
    const Type real = main_ == Type::tensor_float16 ? Type::float16 : Type::float32;
    const auto any_of = [&](std::string_view letters) { return type_for(c.among(letters)); };
    nn::Operand operand{main_};
    if (letter == 'W' && nn::is_asymmetric_8_bit(main_) && c.one_in(3)) operand.type = type_for('c');
    if (letter == 'I' || (letter == 'B' && !nn::is_float(main_))) operand.type = Type::tensor_int32;
    if (letter == 'Z') operand.type = Type::tensor_bool8;
    if (letter == 'U') operand.type = Type::tensor_quant8_asymm;
    if (letter == 'F') operand.type = any_of("fh");
    if (letter == 'Q') operand.type = any_of("us");
    if (letter == 'C' || letter == 'A') operand.type = any_of("fhiubs");
    if (letter == 'i' || letter == 'v') operand.type = Type::int32;
    if (letter == 'b') operand.type = Type::boolean;
    if (letter == 'f' || (letter == 'v' && nn::is_float(main_))) operand.type = real;
    if (nn::is_asymmetric_8_bit(operand.type) || operand.type == Type::tensor_quant8_symm) {
      operand.scale = c.one_in(24) ? c.wild_real() : kScale;
      operand.zero_point = operand.type == Type::tensor_quant8_asymm ? 128 : 0;
      if (c.one_in(8)) operand = {operand.type, {}, kScale / 2, operand.zero_point - 128};
    }
    return operand;
  }

  nn::Extents extents(char letter, int rank) {
    if (letter == 'I') {
      const auto axes = static_cast<uint32_t>(rank_);
      return c.one_of<nn::Extents>({{axes}, {axes}, {1}, {2}, {extent_}, {axes, 2}, {2, 2}});
    }
    nn::Extents dims(rank, extent_);
    if (letter == 'W' && operation_.code == Code::depthwise_conv_2d && rank > 0) dims[0] = 1;
    if (rank > 0 && c.one_in(ranks_.size() > 4 ? 60 : 8))
      c.among(dims) = c.one_in(3) ? c.wild_integer() : c.small(1, 9);
    return dims;
  }

  void give_value(nn::Operand& operand) {
    size_t count = 1;
    for (const uint32_t extent : operand.dims) count = std::min(count * extent, kMostValues);
    const Index width = nn::element_bytes(operand.type);
    Bytes bytes(count * width + 1);
    const bool counts_up = operand.type == Type::tensor_int32 && c.one_in(3);
    for (size_t i = 0; i < count; ++i) {
      const bool is_chosen = count <= 8 && !nn::is_float(operand.type);
      uint32_t stored = c.noise();
      if (operand.type == Type::int32 || operand.type == Type::tensor_int32 || operand.type == Type::boolean) {
        stored = counts_up      ? i
                 : !is_chosen   ? stored % 2
                 : c.one_in(12) ? c.wild_integer()
                                : c.one_of({1, 1, 1, 1, 0, 2});
      } else if (width > 1) {
        const float value = is_chosen && c.one_in(4) ? c.wild_real() : static_cast<float>(stored % 64) / 32;
        const Half half = to_half(value);
        std::memcpy(&stored, width == 2 ? static_cast<const void*>(&half) : &value, width);
      }
      std::memcpy(&bytes[i * width], &stored, width);
    }
    operand.copy_value(bytes.data(), bytes.size());
  }

  nn::OperandId add(nn::Operand operand) {
    if (operand.type == Type::tensor_quant8_symm_per_channel && !operand.dims.empty()) {
      operand.channel_axis = operation_.code == Code::depthwise_conv_2d ? operand.dims.size() - 1 : 0;
      operand.channel_scales.assign(std::min<size_t>(operand.dims[operand.channel_axis], 100), kScale);
    }
    model_.operands.push_back(std::move(operand));
    return static_cast<nn::OperandId>(model_.operands.size() - 1);
  }

  nn::OperandId input(char letter) {
    nn::Operand operand = typed(letter);
    const bool is_first = operation_.inputs.empty();
    if (nn::is_tensor(operand.type)) {
      const char usual = ranks_.empty() ? static_cast<char>('0' + rank_) : ranks_.front();
      const Index odds = ranks_.size() > 4 ? 100 : 12;
      ranks_.remove_prefix(ranks_.empty() ? 0 : 1);
      for (const nn::OperandId id : results_) {
        if (model_.operands[id].type == operand.type && c.one_in(is_first ? 2 : odds)) return id;
      }
      operand.is_omitted = (usual == '-') != c.one_in(3 * odds);
      operand.dims = extents(letter, usual == '-' || c.one_in(odds) ? c.small(0, 4) : usual - '0');
    }
    if (operand.is_omitted) return add(operand);
    if (is_first ? c.one_in(10) : !c.one_in(nn::is_tensor(operand.type) ? 8 : 100)) {
      give_value(operand);
      return add(operand);
    }
    if (!operand.dims.empty() && c.one_in(6)) c.among(operand.dims) = 0;
    if (c.one_in(16)) operand.dims.clear();
    return model_.inputs.emplace_back(add(operand));
  }

  nn::OperandId output(char letter) {
    nn::Operand operand = typed(letter);
    if (c.one_in(10)) operand.dims = extents('T', rank_);
    return results_.emplace_back(add(operand));
  }

  Choices& c;
  uint32_t extent_ = c.one_of({2, 2, 3, 4, 1});
  nn::Model model_;
  nn::OperandIds results_;
  // Of the operation being added:
  nn::Operation operation_ = {};
  Type main_ = Type::tensor_float32;
  int rank_ = 4;
  std::string_view ranks_;
};

}  // namespace

nn::Model make_nnapi_model(Choices& choices) {
  NnapiMaker maker(choices);
  for (Index count = choices.one_of({1, 1, 1, 1, 2, 2, 3}); count > 0; --count) maker.add_operation();
  return std::move(maker).finish();
}

}  // namespace slipstream::fuzz
