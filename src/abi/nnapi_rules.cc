// The operands of each operation, up to feature level 4.
#include <algorithm>
#include <cmath>

#include "abi/nnapi_model.h"
#include "base/error.h"

namespace slipstream::nn {
namespace {

// How the quantisation of the result is tied down.
enum class Scales { any, kept, probability, signed_unit, biased, product };

// `types` pairs each main type with the level that brought it: f float32, h float16, i int32, b bool, u and s unsigned
// and signed asymmetric 8-bit, y symmetric 8-bit, c per-channel.
//
// In the lists of operands, capitals are tensors: T of the main type, W a filter, B a bias, I int32, Z bool, U uint8,
// F float, Q 8-bit, C the result of a cast, A anything. Scalars are i int32, b bool, f float, and v a value of the main
// type. `+` repeats an operand and `|` separates forms. At a digit the list may end; the rest needs that level.
struct Rules {
  Code code;
  std::string_view name, types, inputs, outputs;
  size_t min_rank = 0, max_rank = SIZE_MAX;
  Scales scales = Scales::any;
};

constexpr size_t kAny = SIZE_MAX;
constexpr std::string_view kSince1 = "f1u1h3s4", kSince2 = "f2u2h3s4", kSince3 = "f3u3h3s4", kFloat1 = "f1h3",
                           kFloat3 = "f3h3", kNumbers = "f3h3i3u3s4", kComparable = "f3h3i3u3b3s4";
constexpr std::string_view kPooling = "Tiiiiii3b|Tiiiiiiiii3b";

using enum Code;
constexpr Rules kRules[] = {
    {add, "ADD", "f1u1h3s4i4", "TTi", "T", 1, 4},
    {sub, "SUB", "f2u3h3s4i4", "TTi", "T", 1, 4},
    {mul, "MUL", "f1u1h3s4i4", "TTi", "T", 1, 4, Scales::product},
    {div, "DIV", "f2h3i4", "TTi", "T", 1, 4},
    {maximum, "MAXIMUM", kNumbers, "TT", "T"},
    {minimum, "MINIMUM", kNumbers, "TT", "T"},
    {pow, "POW", kFloat3, "TT", "T"},
    {prelu, "PRELU", kSince3, "TT", "T"},
    {equal, "EQUAL", kComparable, "TT", "Z"},
    {not_equal, "NOT_EQUAL", kComparable, "TT", "Z"},
    {less, "LESS", kComparable, "TT", "Z"},
    {less_equal, "LESS_EQUAL", kComparable, "TT", "Z"},
    {greater, "GREATER", kComparable, "TT", "Z"},
    {greater_equal, "GREATER_EQUAL", kComparable, "TT", "Z"},
    {logical_and, "LOGICAL_AND", "b3", "TT", "T"},
    {logical_or, "LOGICAL_OR", "b3", "TT", "T"},
    {logical_not, "LOGICAL_NOT", "b3", "T", "T"},
    {select, "SELECT", kNumbers, "ZTT", "T"},
    {abs, "ABS", "f3h3i4", "T", "T"},
    {neg, "NEG", "f3h3i3", "T", "T"},
    {exp, "EXP", kFloat3, "T", "T"},
    {log, "LOG", kFloat3, "T", "T"},
    {sin, "SIN", kFloat3, "T", "T"},
    {sqrt, "SQRT", kFloat3, "T", "T"},
    {rsqrt, "RSQRT", kFloat3, "T", "T"},
    {floor, "FLOOR", kFloat1, "T", "T", 1, 4},
    {relu, "RELU", kSince1, "T", "T", 1, 4, Scales::kept},
    {relu1, "RELU1", kSince1, "T", "T", 1, 4, Scales::kept},
    {relu6, "RELU6", kSince1, "T", "T", 1, 4, Scales::kept},
    {logistic, "LOGISTIC", kSince1, "T", "T", 1, 4, Scales::probability},
    {tanh, "TANH", "f1u3h3s4", "T", "T", 1, 4, Scales::signed_unit},
    {elu, "ELU", "f4h4", "Tf", "T"},
    {hard_swish, "HARD_SWISH", "f4h4u4s4", "T", "T"},
    {cast, "CAST", "f3h3i3u3b4s4y4", "T", "C"},
    {quantize, "QUANTIZE", kFloat3, "T", "Q"},
    {dequantize, "DEQUANTIZE", "u1y3c3s4", "T", "F", 1, 4},

    {conv_2d, "CONV_2D", kSince1, "TWBiiii3b3ii|TWBiiiiiii3b3ii", "T", 4, 4, Scales::biased},
    {depthwise_conv_2d, "DEPTHWISE_CONV_2D", kSince1, "TWBiiiii3b3ii|TWBiiiiiiii3b3ii", "T", 4, 4, Scales::biased},
    {grouped_conv_2d, "GROUPED_CONV_2D", kSince3, "TWBiiiiib|TWBiiiiiiiib", "T", 4, 4, Scales::biased},
    {transpose_conv_2d, "TRANSPOSE_CONV_2D", kSince3, "TWBIiiiib|TWBiiiiiiib", "T", 4, 4, Scales::biased},
    // The specification has no per-channel weights here, but LiteRT's client sends them. Our back end never does.
    {fully_connected, "FULLY_CONNECTED", kSince1, "TWBi", "T", 2, 4, Scales::biased},
    {average_pool_2d, "AVERAGE_POOL_2D", kSince1, kPooling, "T", 4, 4, Scales::kept},
    {max_pool_2d, "MAX_POOL_2D", kSince1, kPooling, "T", 4, 4, Scales::kept},
    {l2_pool_2d, "L2_POOL_2D", kFloat1, kPooling, "T", 4, 4},
    {resize_bilinear, "RESIZE_BILINEAR", "f1u3h3s4", "Tii3b4bb|3Tff3b4bb", "T", 4, 4, Scales::kept},
    {resize_nearest_neighbor, "RESIZE_NEAREST_NEIGHBOR", kSince3, "Tiib4bb|Tffb4bb", "T", 4, 4, Scales::kept},

    {mean, "MEAN", kSince2, "TIi", "T", 1, 4, Scales::kept},
    {reduce_sum, "REDUCE_SUM", kFloat3, "TIb", "T", 1, 4},
    {reduce_prod, "REDUCE_PROD", kFloat3, "TIb", "T", 1, 4},
    {reduce_max, "REDUCE_MAX", kSince3, "TIb", "T", 1, 4, Scales::kept},
    {reduce_min, "REDUCE_MIN", kSince3, "TIb", "T", 1, 4, Scales::kept},
    {reduce_any, "REDUCE_ANY", "b3", "TIb", "T", 1, 4},
    {argmax, "ARGMAX", kNumbers, "Ti", "I"},
    {argmin, "ARGMIN", kNumbers, "Ti", "I"},
    {topk_v2, "TOPK_V2", kNumbers, "Ti", "TI", 1, kAny, Scales::kept},
    {softmax, "SOFTMAX", kSince1, "Tf3i", "T", 1, 4, Scales::probability},
    {log_softmax, "LOG_SOFTMAX", kFloat3, "Tfi", "T"},
    {l2_normalization, "L2_NORMALIZATION", "f1u3h3s4", "T3i", "T", 1, 4, Scales::signed_unit},
    {local_response_normalization, "LOCAL_RESPONSE_NORMALIZATION", kFloat1, "Tifff3i", "T", 1, 4},

    {reshape, "RESHAPE", kSince1, "TI", "T", 1, 4, Scales::kept},
    {squeeze, "SQUEEZE", kSince2, "TI", "T", 1, 4, Scales::kept},
    {expand_dims, "EXPAND_DIMS", kNumbers, "Ti", "T", 1, kAny, Scales::kept},
    {transpose, "TRANSPOSE", kSince2, "TI", "T", 1, 4, Scales::kept},
    {slice, "SLICE", kNumbers, "TII", "T", 1, kAny, Scales::kept},
    {strided_slice, "STRIDED_SLICE", kSince2, "TIIIiii", "T", 1, 4, Scales::kept},
    {concatenation, "CONCATENATION", kSince1, "T+i", "T", 1, 4},
    {split, "SPLIT", kNumbers, "Tii", "T+", 1, kAny, Scales::kept},
    {pad, "PAD", "f2u3h3s4", "TI", "T", 1, 4, Scales::kept},
    {pad_v2, "PAD_V2", kSince3, "TIv", "T", 1, 4, Scales::kept},
    {tile, "TILE", kNumbers, "TI", "T", 1, kAny, Scales::kept},
    {fill, "FILL", "f4h4i4", "Iv", "T"},
    {depth_to_space, "DEPTH_TO_SPACE", kSince1, "Ti3b", "T", 4, 4, Scales::kept},
    {space_to_depth, "SPACE_TO_DEPTH", kSince1, "Ti3b", "T", 4, 4, Scales::kept},
    {batch_to_space_nd, "BATCH_TO_SPACE_ND", kSince2, "TI3b", "T", 4, 4, Scales::kept},
    {space_to_batch_nd, "SPACE_TO_BATCH_ND", "f2u3h3s4", "TII3b", "T", 4, 4, Scales::kept},
    {gather, "GATHER", kNumbers, "TiI", "T", 1, kAny, Scales::kept},
    {embedding_lookup, "EMBEDDING_LOOKUP", "f1i3u3h4s4", "IT", "T", 2, kAny, Scales::kept},
    {hashtable_lookup, "HASHTABLE_LOOKUP", "f1i1u1", "IIT", "TU", 2, kAny, Scales::kept},
    {lsh_projection, "LSH_PROJECTION", "f3h3", "TATi", "I"},

    {rnn, "RNN", kFloat1, "TTTTTi", "TT"},
    {unidirectional_sequence_rnn, "UNIDIRECTIONAL_SEQUENCE_RNN", kFloat3, "TTTTTii", "T4T"},
    {svdf, "SVDF", kFloat1, "TTTTTii", "TT"},
    {lstm, "LSTM", kFloat1, "TTTTTTTTTTTTTTTTTTTTiff3TTTT", "TTTT"},
    {unidirectional_sequence_lstm, "UNIDIRECTIONAL_SEQUENCE_LSTM", kFloat3, "TTTTTTTTTTTTTTTTTTTTiffbTTTT", "T4TT"},
    {bidirectional_sequence_lstm, "BIDIRECTIONAL_SEQUENCE_LSTM", kFloat3,
     "TTTTTTTTTTTTTTTTTTTTTTTTTTTTTTTTTTTTTTTTTTTTTTTTiffbbTTTTTTTT", "T3T4TTT4T"},

    {squared_difference_ex, "SQUARED_DIFFERENCE_EX", "f1", "TT", "T", 1, 4},
    {transpose_conv_ex, "TRANSPOSE_CONV_EX", "f1u1", "ITTiii", "T", 4, 4},
    {pack_ex, "PACK_EX", "f1i1u1", "T+ii", "T", 1, 4, Scales::kept},
    {unpack_ex, "UNPACK_EX", "f1i1u1", "Tii", "T+", 1, 4, Scales::kept},
    {one_hot_ex, "ONE_HOT_EX", "f1", "IITTi|IIffi|IiTTi|Iiffi", "T"},
    {shape_ex, "SHAPE_EX", "f1i1u1", "T", "I"},
    {zeros_like_ex, "ZEROS_LIKE_EX", "f1i1", "T", "T"},
    {matrix_band_part_ex, "MATRIX_BAND_PART_EX", "f1", "TII|Tii", "T", 2},
};

const Rules* rules_for(Code code) {
  const Rules* found =
      std::find_if(std::begin(kRules), std::end(kRules), [&](const Rules& rules) { return rules.code == code; });
  return found == std::end(kRules) ? nullptr : found;
}

constexpr int kNever = 0;

int level_of_type(std::string_view types, Type type) {
  constexpr std::string_view kLetters = "...fiu..hb.c.ys";  // In the order of the types' codes.
  const size_t position = types.find(kLetters[static_cast<size_t>(type)]);
  return position == std::string_view::npos ? kNever : types[position + 1] - '0';
}

// The level at which an operand of this type may stand for the letter.
int level_of_letter(char letter, Type type, Type main) {
  const auto only = [&](Type wanted) { return type == wanted ? 1 : kNever; };
  const Type real = main == Type::tensor_float16 ? Type::float16 : Type::float32;
  switch (letter) {
    case 'W':
      return is_asymmetric_8_bit(main) && type == Type::tensor_quant8_symm_per_channel ? 3 : only(main);
    case 'B':
      return only(is_float(main) ? main : Type::tensor_int32);
    case 'I':
      return only(Type::tensor_int32);
    case 'Z':
      return only(Type::tensor_bool8);
    case 'U':
      return only(Type::tensor_quant8_asymm);
    case 'F':
      return level_of_type(kFloat1, type);
    case 'Q':
      return level_of_type("u3s4", type);
    case 'C':
      return level_of_type("f3h3i3u3", main) != kNever ? level_of_type("f3h3i3u3", type) : only(main);
    case 'A':
      return is_tensor(type) ? 1 : kNever;
    case 'i':
      return only(Type::int32);
    case 'b':
      return only(Type::boolean);
    case 'f':
      return only(real);
    case 'v':
      return only(is_float(main) ? real : Type::int32);
    default:
      return only(main);
  }
}

int level_of_list(std::string_view letters, const Model& model, const OperandIds& ids, Type main) {
  int level = 1;
  size_t next = 0;
  const auto next_level = [&](char letter) {
    return next < ids.size() ? level_of_letter(letter, model.operands[ids[next]].type, main) : kNever;
  };
  for (const char letter : letters) {
    if (letter == '+') {
      while (next_level('T') != kNever) ++next;
    } else if (letter >= '1' && letter <= '9') {
      if (next > 0 && next == ids.size()) break;
      level = std::max(level, letter - '0');
    } else if (next_level(letter) == kNever) {
      return kNever;
    } else {
      level = std::max(level, next_level(letter));
      ++next;
    }
  }
  return next == ids.size() ? level : kNever;
}

// The first input of the main type, or else the result.
const Operand& main_operand(std::string_view letters, const Model& model, const Operation& operation) {
  if (letters[0] == '3') letters.remove_prefix(1);
  const size_t position = letters.substr(0, letters.find('|')).find('T');
  const bool is_input = position < operation.inputs.size() && operation.code != one_hot_ex;
  return model.operands[is_input ? operation.inputs[position] : operation.outputs[0]];
}

bool same_scales(const Operand& a, const Operand& b) { return a.scale == b.scale && a.zero_point == b.zero_point; }

int level_of_bias(const Model& model, const Operation& operation) {
  const Operand &x = model.operands[operation.inputs[0]], &filter = model.operands[operation.inputs[1]],
                &bias = model.operands[operation.inputs[2]], &y = model.operands[operation.outputs[0]];
  const double expected = static_cast<double>(x.scale) * filter.scale;
  // Android's tolerance.
  require(bias.zero_point == 0 && std::abs(bias.scale - expected) <= 0.02 * y.scale,
          "the scale of the bias must be the input's times the filter's");
  require(filter.channel_scales.empty() || filter.channel_axis == (operation.code == depthwise_conv_2d ? 3 : 0),
          "the filter's scales must run along its output channels");
  return y.scale > expected ? 1 : 3;
}

int level_of_scales(Scales scales, const Model& model, const Operation& operation, const Operand& x) {
  const Operand& y = model.operands[operation.outputs[0]];
  const int32_t lowest = x.type == Type::tensor_quant8_asymm ? 0 : INT8_MIN;
  switch (scales) {
    case Scales::kept:
      for (const OperandId id : operation.outputs) {
        require(same_scales(x, model.operands[id]), "the result must be quantised as the input is");
        if (operation.code != split && operation.code != unpack_ex) break;
      }
      return 1;
    case Scales::probability:
      require(y.scale == 1.F / 256 && y.zero_point == lowest, "the result must span 0 to 1 in steps of 1/256");
      return 1;
    case Scales::signed_unit:
      require(y.scale == 1.F / 128 && y.zero_point == lowest + 128, "the result must span -1 to 1 in steps of 1/128");
      return 1;
    case Scales::product:
      require(y.scale > x.scale * model.operands[operation.inputs[1]].scale,
              "the result's scale must exceed the product of the inputs'");
      return 1;
    case Scales::biased:
      return level_of_bias(model, operation);
    case Scales::any:
      break;
  }
  const auto is_requantized = [&](OperandId id) {
    return model.operands[id].type == y.type && !same_scales(model.operands[id], y);
  };
  const OperandIds& inputs = operation.inputs;
  return operation.code == concatenation && std::any_of(inputs.begin(), inputs.end(), is_requantized) ? 3 : 1;
}

int level_of_ranks(const Rules& rules, const Model& model, const Operation& operation, const Operand& x) {
  const size_t rank = x.dims.size();
  require(rank == 0 || rank >= rules.min_rank, "the input needs at least ", rules.min_rank, " axes");
  for (const OperandIds* ids : {&operation.inputs, &operation.outputs}) {
    for (const OperandId id : *ids) {
      require(model.operands[id].dims.size() <= rules.max_rank, "operands have at most ", rules.max_rank, " axes");
    }
  }
  const bool is_normalization = rules.code == l2_normalization || rules.code == local_response_normalization;
  return (is_normalization && rank != 4) || (rules.code == softmax && rank % 2 == 1) ? 3 : 1;
}

}  // namespace

std::string_view name_of(Code code) {
  const Rules* rules = rules_for(code);
  return rules == nullptr ? "" : rules->name;
}

std::vector<Signature> signatures() {
  std::vector<Signature> all;
  for (const Rules& rules : kRules) all.push_back({rules.code, rules.types, rules.inputs, rules.outputs});
  return all;
}

Form check_signature(const Model& model, const Operation& operation) {
  const Rules* rules = rules_for(operation.code);
  require(rules != nullptr, "operation ", static_cast<int>(operation.code), " is not supported");
  require(!operation.outputs.empty(), rules->name, " has no output");
  std::string_view forms = rules->inputs;
  const Type main = main_operand(forms, model, operation).type;
  const int type_level = level_of_type(rules->types, main);
  require(type_level != kNever, rules->name, " does not take this type");
  const int output_level = level_of_list(rules->outputs, model, operation.outputs, main);
  require(output_level != kNever, rules->name, " does not have outputs of this number and these types");
  for (int index = 0; !forms.empty(); ++index) {
    const std::string_view form = forms.substr(0, forms.find('|'));
    const int input_level = level_of_list(form, model, operation.inputs, main);
    if (input_level != kNever) return {index, std::max({type_level, output_level, input_level})};
    forms.remove_prefix(std::min(form.size() + 1, forms.size()));
  }
  fail(rules->name, " does not take inputs of this number and these types");
}

Form check_operation(const Model& model, const Operation& operation) {
  Form form = check_signature(model, operation);
  const Rules& rules = *rules_for(operation.code);
  const Operand& x = main_operand(rules.inputs, model, operation);
  try {
    form.level = std::max(form.level, level_of_ranks(rules, model, operation, x));
    if (is_asymmetric_8_bit(x.type)) {
      form.level = std::max(form.level, level_of_scales(rules.scales, model, operation, x));
    }
  } catch (const Error& error) {
    fail("in ", rules.name, ", ", error.what());
  }
  return form;
}

}  // namespace slipstream::nn
