#include "graph/passes/axes.h"

#include <algorithm>

namespace slipstream::passes {
namespace {

Dims without_unit_axes(const Dims& shape, const Dims& order) {
  Dims kept;
  for (const Index axis : order) {
    if (shape[axis] != 1) kept.push_back(axis);
  }
  return kept;
}

// The strides of the same elements under the shape `to`, if strides can describe them. Axes of extent 1 get 0.
std::optional<Dims> strides_after_reshape(const Dims& from, const Dims& strides, const Dims& to) {
  Dims run_extents, run_strides;  // Runs of axes that step evenly.
  for (int axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 0) return std::nullopt;
    if (from[axis] == 1) continue;
    if (!run_extents.empty() && run_strides.back() == strides[axis] * from[axis]) {
      run_extents.back() *= from[axis];
      run_strides.back() = strides[axis];
    } else {
      run_extents.push_back(from[axis]);
      run_strides.push_back(strides[axis]);
    }
  }
  Dims result = Dims::filled(to.size(), 0);
  for (int axis = 0, run = 0; axis < to.size(); ++axis) {
    if (to[axis] == 1) continue;
    if (run == run_extents.size() || run_extents[run] % to[axis] != 0) return std::nullopt;
    run_extents[run] /= to[axis];
    result[axis] = run_strides[run] * run_extents[run];
    if (run_extents[run] == 1) ++run;
  }
  return result;
}

}  // namespace

Dims inverse(const Dims& permutation) {
  Dims result = permutation;
  for (int axis = 0; axis < permutation.size(); ++axis) result[permutation[axis]] = axis;
  return result;
}

bool same_sequence(const Dims& shape, const Dims& a, const Dims& b) {
  return without_unit_axes(shape, a) == without_unit_axes(shape, b);
}

Dims order_by_strides(const Dims& shape, Dims strides) {
  Dims result;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = axis == 0 ? elements(shape) : strides[axis - 1];
    int place = result.size();
    while (place > 0 && strides[result[place - 1]] < strides[axis]) --place;
    result.insert(place, axis);
  }
  return result;
}

std::optional<Dims> order_after_reshape(const Dims& from, const Dims& order, const Dims& to) {
  const auto strides = strides_after_reshape(from, permuted(dense_strides(permuted(from, order)), inverse(order)), to);
  if (!strides) return std::nullopt;
  return order_by_strides(to, *strides);
}

std::optional<Dims> operand_after_reshape(const Dims& operand, const Dims& full, const Dims& to) {
  const auto strides = strides_after_reshape(full, broadcast_strides(operand, full), to);
  if (!strides) return std::nullopt;
  Dims result = to;
  for (int axis = 0; axis < to.size(); ++axis) {
    if ((*strides)[axis] == 0) result[axis] = 1;
  }
  return result;
}

std::optional<Dims> matching_axes(const Dims& from, const Dims& to) {
  const Dims sources = without_unit_axes(from, identity_order(from.size()));
  const Dims targets = without_unit_axes(to, identity_order(to.size()));
  if (permuted(from, sources) != permuted(to, targets)) return std::nullopt;
  if (from == to) return identity_order(from.size());
  Dims matches = Dims::filled(from.size(), -1);
  for (int i = 0; i < sources.size(); ++i) matches[sources[i]] = targets[i];
  return matches;
}

std::optional<Dims> carried_over(const Dims& values, const Dims& matches, int rank, Index neutral) {
  Dims result = Dims::filled(rank, neutral);
  for (int axis = 0; axis < values.size(); ++axis) {
    if (matches[axis] >= 0) {
      result[matches[axis]] = values[axis];
    } else if (values[axis] != neutral) {
      return std::nullopt;
    }
  }
  return result;
}

}  // namespace slipstream::passes
