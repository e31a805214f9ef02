// Reductions, softmax and normalisation.
#include "litert/translate/translation.h"

namespace slipstream::litert {
namespace {

using enum DType;
using ops::Reduce;

template <Reduce::Kind kKind>
void reduce(Translation& t) {
  t.expect(2);
  t.same_type(t.in(), t.out());
  t.indices(t.in(1));
  TensorId x = t.in();
  if (kKind == Reduce::any || kKind == Reduce::all) {
    t.allow(x, {boolean});
  } else if (kKind == Reduce::min || kKind == Reduce::max) {
    t.allow(x, {f32, f16, u8, i8, i16, i32, i64, boolean});
    x = t.relabeled(x, t.output().quantization);
  } else {
    t.allow(x, {f32, f16, u8, i8, i16, i32, i64});
    t.quantized_if_narrow(x);
  }
  if (is_quantized(t.graph[x]) || is_quantized(t.output())) {
    t.quantized_if_narrow(x);
    t.quantized_if_narrow(t.out());
  }
  t.emit(Reduce{kKind, t.params<abi::FlagParams>().set != 0}, {x, t.in(1)}, {t.out()});
}

template <ops::ArgReduce::Kind kKind>
void arg_reduce(Translation& t) {
  t.expect(2);
  t.allow(t.in(), {f32, f16, u8, i8, i16, i32, boolean});
  t.indices(t.in(1));
  t.indices(t.out());
  t.emit(ops::ArgReduce{kKind});
}

void cumulative_sum(Translation& t) {
  t.expect(2);
  t.allow(t.in(), {f32, i32, i64});
  t.same_type(t.in(), t.out());
  t.indices(t.in(1));
  const auto& p = t.params<abi::CumsumParams>();
  t.emit(ops::CumulativeSum{p.exclusive != 0, p.reverse != 0});
}

void top_k(Translation& t) {
  t.expect(2, 2);
  t.allow(t.in(), {f32, f16, u8, i8, i16, i32, i64});
  t.same_type(t.in(), t.out(0));
  t.allow(t.in(1), {i16, i32});
  t.allow(t.out(1), {i16, i32});
  t.emit(ops::TopK{});
}

void along_last_axis(Translation& t, const Op& op, std::vector<TensorId> inputs) {
  t.expect(1);
  t.allow(t.in(), {f32, f16, u8, i8, i16});
  t.quantized_if_narrow(t.in());
  t.quantized_if_narrow(t.out());
  t.emit(op, std::move(inputs), {t.out()});
}

void softmax(Translation& t) {
  if (!is_narrow_integer(t.input().type) || t.output().type != i16) t.same_type(t.in(), t.out());
  along_last_axis(t, ops::Softmax{t.params<abi::FactorParams>().factor}, {t.in()});
}

void log_softmax(Translation& t) {
  t.same_type(t.in(), t.out());
  along_last_axis(t, ops::Softmax{.log = true}, {t.in()});
}

void l2_normalization(Translation& t) {
  t.same_type(t.in(), t.out());
  require(t.params<abi::ActivationParams>().activation == abi::Activation::none, "it has a fused activation");
  along_last_axis(t, ops::Normalize{ops::Normalize::l2, 1e-6F}, {t.in(), kNoTensor, kNoTensor});
}

void local_response_normalization(Translation& t) {
  t.expect(1);
  t.allow(t.in(), {f32});
  t.same_type(t.in(), t.out());
  const auto& p = t.params<abi::LocalResponseNormParams>();
  require(p.radius >= 0, "its radius is negative");
  t.emit(ops::LocalResponseNorm{p.radius, p.bias, p.alpha, p.beta});
}

constexpr Rule kReductionRules[] = {
    {"SUM", 2, reduce<Reduce::sum>},
    {"MEAN", 3, reduce<Reduce::mean>},
    {"REDUCE_PROD", 2, reduce<Reduce::product>},
    {"REDUCE_MIN", 3, reduce<Reduce::min>},
    {"REDUCE_MAX", 3, reduce<Reduce::max>},
    {"REDUCE_ANY", 1, reduce<Reduce::any>},
    {"REDUCE_ALL", 1, reduce<Reduce::all>},
    {"ARG_MIN", 3, arg_reduce<ops::ArgReduce::min>},
    {"ARG_MAX", 3, arg_reduce<ops::ArgReduce::max>},
    {"CUMSUM", 1, cumulative_sum},
    {"TOPK_V2", 3, top_k},
    {"SOFTMAX", 4, softmax},
    {"LOG_SOFTMAX", 2, log_softmax},
    {"L2_NORMALIZATION", 2, l2_normalization},
    {"LOCAL_RESPONSE_NORMALIZATION", 1, local_response_normalization},
};

}  // namespace

std::span<const Rule> reduction_rules() { return kReductionRules; }

}  // namespace slipstream::litert
