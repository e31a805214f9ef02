// Converters spell a normalisation in many ways, so no fixed pattern is matched. Instead each tensor that is a known
// function of the rows of some x is given a Term, and each operator has a few rules that combine terms. A node whose
// term is the normalised x becomes Normalize.
#include <unordered_map>

#include "graph/passes.h"
#include "graph/passes/rewriter.h"

namespace slipstream::passes {
namespace {

// With d = x - mean if `centered`, and d = x otherwise:
struct Term {
  enum Kind {
    none,
    mean,  // mean of x, or its negative
    mean_squared,
    difference,     // d
    drift,          // mean of a centred d, which is zero but for rounding
    drift_squared,  // which Keras takes off the variance
    squares,        // d^2
    variance,       // mean of d^2, + epsilon
    deviation,      // sqrt(variance)
    factor,         // gain / deviation
    scaled,         // x * factor, still lacking the mean
    shift,          // bias + mean * factor, or bias - mean * factor
    normalized,     // d * factor + bias
  };
  Kind kind = none;
  TensorId x = kNoTensor;
  bool centered = false;
  bool negative = false;
  float epsilon = 0;
  TensorId gain = kNoTensor;
  TensorId bias = kNoTensor;

  Term as(Kind other) const {
    Term term = *this;
    term.kind = other;
    return term;
  }
  Term negated() const {
    Term term = *this;
    term.negative = !negative;
    return term;
  }
};

class Matcher {
 public:
  bool operator()(Rewriter& graph, const Node& node) {
    if (node.outputs.size() != 1 || graph[node.outputs[0]].type != DType::f32) return false;
    graph_ = &graph;
    const TensorId output = node.outputs[0];
    const Term term = term_of_result(node);
    if (term.kind == Term::none) return false;
    const bool is_statistic = graph.count(output) * depth(term) == graph.count(term.x);
    if (!is_statistic && graph.shape(output) != graph.shape(term.x)) return false;
    terms_[output] = term;
    if (term.kind != Term::normalized) return false;
    const auto vector = [&](TensorId id) { return id == kNoTensor ? id : graph.reshape(id, {depth(term)}); };
    const ops::Normalize normalize{term.centered ? ops::Normalize::layer : ops::Normalize::rms, term.epsilon};
    graph.emit({normalize, {term.x, vector(term.gain), vector(term.bias)}, {output}});
    return true;
  }

 private:
  Index depth(const Term& term) const { return (*graph_)[term.x].shape.back(); }

  Term term_of(TensorId id) const {
    const auto found = terms_.find(id);
    return found == terms_.end() ? Term{} : found->second;
  }

  // Whether the tensor broadcasts against x as x's own rows do.
  bool lines_up(TensorId id, TensorId x) const {
    Dims rows = graph_->shape(x);
    const Dims shape = with_rank(graph_->shape(id), rows.size());
    if (shape == rows) return true;
    rows.back() = 1;
    return shape == rows;
  }

  bool is_vector(TensorId id, const Term& term) const {
    const Tensor& tensor = (*graph_)[id];
    return tensor.constant && tensor.count() == depth(term) && tensor.shape.back() == depth(term);
  }

  bool has_rows(TensorId id) const {
    const Tensor& tensor = (*graph_)[id];
    return tensor.type == DType::f32 && !tensor.constant && !tensor.shape.empty() && tensor.shape.back() > 1 &&
           tensor.count() > 0;
  }

  Term squared(TensorId id) const {
    const Term term = term_of(id);
    if (term.kind == Term::difference) return term.as(Term::squares);
    if (term.kind == Term::mean) return {Term::mean_squared, term.x, true};
    if (term.kind == Term::drift) return term.as(Term::drift_squared);
    return has_rows(id) ? Term{Term::squares, id} : Term{};
  }

  Term term_of_result(const Node& node) const {
    if (const auto* reduce = node.as<ops::Reduce>()) return reduced(*reduce, node.inputs[0]);
    if (const auto* unary = node.as<ops::Unary>()) return mapped(unary->kind, node.inputs[0]);
    if (const auto* clamp = node.as<ops::Clamp>()) return clamped(term_of(node.inputs[0]), *clamp);
    if (node.is<ops::Reshape>()) {
      const Term term = term_of(node.inputs[0]);
      return term.kind != Term::none && graph_->count(node.inputs[0]) < graph_->count(term.x) ? term : Term{};
    }
    const auto* binary = node.as<ops::Binary>();
    if (binary == nullptr) return {};
    const TensorId a = node.inputs[0], b = node.inputs[1];
    const Term term = combined(binary->kind, a, b);
    const bool commutes = binary->kind == ops::Binary::add || binary->kind == ops::Binary::mul ||
                          binary->kind == ops::Binary::squared_difference;
    return clamped(term.kind == Term::none && commutes ? combined(binary->kind, b, a) : term, binary->activation);
  }

  // A variance that is a difference is kept from falling below zero, as a true one never does.
  static Term clamped(const Term& term, ops::Clamp bounds) {
    const bool is_idle = term.kind == Term::variance && term.epsilon >= 0 && bounds == ops::Clamp{.min = 0};
    return is_idle || bounds == ops::Clamp{} ? term : Term{};
  }

  Term reduced(const ops::Reduce& reduce, TensorId input) const {
    if (reduce.kind != ops::Reduce::mean || !has_rows(input)) return {};
    const Dims shape = graph_->shape(input);
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != 1 && (reduce.axes >> axis & 1) != (axis == shape.size() - 1)) return {};
    }
    const Term term = term_of(input);
    if (term.kind == Term::difference) return term.as(Term::drift);
    return term.kind == Term::squares ? term.as(Term::variance) : Term{Term::mean, input, true};
  }

  Term mapped(ops::Unary::Kind kind, TensorId input) const {
    const Term term = term_of(input);
    if (kind == ops::Unary::square) return squared(input);
    if (kind == ops::Unary::neg && term.kind == Term::mean) return term.negated();
    if (kind == ops::Unary::sqrt && term.kind == Term::variance) return term.as(Term::deviation);
    if (kind == ops::Unary::rsqrt && term.kind == Term::variance) return term.as(Term::factor);
    return {};
  }

  Term combined(ops::Binary::Kind kind, TensorId a, TensorId b) const {
    if (kind == ops::Binary::mul && a == b) return squared(a);
    if (kind == ops::Binary::pow && graph_->scalar(b) == 2.0F) return squared(a);
    const Term right = term_of(b);
    if (right.kind == Term::none) return {};
    if ((*graph_)[a].constant) return with_constant(kind, a, b);
    const bool aligned = graph_->shape(a) == graph_->shape(b) || (lines_up(a, right.x) && lines_up(b, right.x));
    if (!aligned) return {};
    if (a == right.x) return with_x(kind, right);
    const Term left = term_of(a);
    if (left.x != right.x) return {};
    if (kind == ops::Binary::sub && left.kind == Term::variance && !left.centered && right.kind == Term::mean_squared)
      return {Term::variance, left.x, true, false, left.epsilon};
    return left.centered && right.centered ? with_term(kind, left, right) : Term{};
  }

  // constant (kind) operand
  Term with_constant(ops::Binary::Kind kind, TensorId constant, TensorId operand) const {
    Term term = term_of(operand);
    const std::optional<float> scalar = graph_->scalar(constant);
    const bool vector = is_vector(constant, term) && lines_up(operand, term.x);
    const bool extends = term.kind == Term::normalized && graph_->has_one_reader(operand);
    const bool open = term.bias == kNoTensor;  // Nothing follows the bias.
    if (kind == ops::Binary::add && term.kind == Term::variance && scalar) {
      term.epsilon += *scalar;
    } else if (kind == ops::Binary::div && term.kind == Term::deviation && scalar == 1.0F) {
      term.kind = Term::factor;
    } else if (open && kind == ops::Binary::mul && vector && term.gain == kNoTensor &&
               (term.kind == Term::factor || extends)) {
      term.gain = constant;
    } else if (open && kind == ops::Binary::add && vector && (term.kind == Term::shift || extends)) {
      term.bias = constant;
    } else if (open && kind == ops::Binary::sub && term.kind == Term::shift && (vector || scalar == 0.0F)) {
      term = term.negated();
      if (vector) term.bias = constant;
    } else {
      return {};
    }
    return term;
  }

  // x (kind) right
  static Term with_x(ops::Binary::Kind kind, const Term& right) {
    if (right.kind == Term::mean) {
      if (kind == (right.negative ? ops::Binary::add : ops::Binary::sub)) return {Term::difference, right.x, true};
      if (kind == ops::Binary::squared_difference && !right.negative) return {Term::squares, right.x, true};
    }
    return divides(kind, right) ? right.as(right.centered ? Term::scaled : Term::normalized) : Term{};
  }

  // left (kind) right, both about the same x and its mean
  static Term with_term(ops::Binary::Kind kind, const Term& left, const Term& right) {
    if (kind == ops::Binary::sub && left.kind == Term::variance && right.kind == Term::drift_squared) return left;
    if (divides(kind, right) && left.kind == Term::difference) return right.as(Term::normalized);
    if (divides(kind, right) && left.kind == Term::mean)
      return (left.negative ? right.negated() : right).as(Term::shift);
    if (left.kind != Term::scaled || right.kind != Term::shift) return {};
    if (left.epsilon != right.epsilon || left.gain != right.gain) return {};
    const bool removes_mean =
        right.negative ? kind == ops::Binary::add : kind == ops::Binary::sub && right.bias == kNoTensor;
    return removes_mean ? right.as(Term::normalized) : Term{};
  }

  static bool divides(ops::Binary::Kind kind, const Term& right) {
    return (kind == ops::Binary::mul && right.kind == Term::factor) ||
           (kind == ops::Binary::div && right.kind == Term::deviation);
  }

  const Rewriter* graph_ = nullptr;
  std::unordered_map<TensorId, Term> terms_;
};

}  // namespace

void fuse_normalization(Graph& graph) { rewrite_if_any<ops::Reduce>(graph, Matcher()); }

}  // namespace slipstream::passes
