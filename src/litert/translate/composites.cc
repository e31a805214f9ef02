// The composites whose meaning is fixed by their name.
#include <cmath>

#include "litert/translate/flex_map.h"
#include "litert/translate/translation.h"

namespace slipstream::litert {
namespace {

using enum DType;

FlexMap attributes(const Translation& t) {
  const auto& params = t.params<abi::CompositeParams>();
  return FlexMap({params.attributes, params.attributes == nullptr ? 0 : params.attributes_size});
}

void all_float(const Translation& t) {
  for (size_t i = 0; i < t.host.inputs.size(); ++i) t.allow(t.in(i), {f32});
  t.allow(t.out(), {f32});
}

// A composite's name does not fix the order of its operands, so their shapes must bear out the usual one. In any doubt
// it is declined, and its decomposition runs.
void rms_norm(Translation& t) {
  t.expect(2);
  all_float(t);
  const Dims &x = t.input(0).shape, &gain = t.input(1).shape;
  require(x.size() > 1 && gain == Dims{x.back()}, "its operands are not an input and a gain for the last axis");
  const std::optional<double> epsilon = attributes(t).real("epsilon");
  require(epsilon && *epsilon >= 0, "it gives no epsilon");
  t.emit(ops::Normalize{ops::Normalize::rms, static_cast<float>(epsilon.value_or(0))}, {t.in(0), t.in(1), kNoTensor},
         {t.out()});
}

void attention(Translation& t) {
  t.expect_between(3, 4);
  all_float(t);
  for (size_t i = 0; i < t.host.inputs.size(); ++i) {
    require(t.input(i).shape.size() == 4, "input ", i, " does not have 4 axes");
  }
  const Dims &query = t.input(0).shape, &key = t.input(1).shape;
  require(key == t.input(2).shape && key[0] == query[0] && key[3] == query[3] && key[2] > 0 && query[2] % key[2] == 0,
          "its operands are not a query, a key and a value of the form [batch, sequence, heads, depth]");
  if (t.host.inputs.size() == 4) {
    const Dims scores = {query[0], query[2], query[1], key[1]};
    require(broadcast(t.input(3).shape, scores) == scores, "its mask does not fit the scores");
  }
  const FlexMap options = attributes(t);
  const std::optional<double> scale = options.real("scale");
  const double cap = options.real("logit_cap").value_or(0);
  require(!scale || (*scale > 0 && std::isfinite(*scale)), "its scale is not a finite, positive number");
  require(cap >= 0 && std::isfinite(cap), "its logit cap is not a finite, positive number");
  t.emit(ops::Attention{static_cast<float>(scale.value_or(0)), static_cast<float>(cap)},
         {t.in(0), t.in(1), t.in(2), t.optional_in(3)}, {t.out()});
}

constexpr Rule kCompositeRules[] = {
    {"odml.rms_norm", 1, rms_norm, Rule::composite},
    {"odml.scaled_dot_product_attention", 1, attention, Rule::composite},
};

}  // namespace

std::span<const Rule> composite_rules() { return kCompositeRules; }

}  // namespace slipstream::litert
