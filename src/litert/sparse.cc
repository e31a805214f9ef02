#include "litert/sparse.h"

#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "base/error.h"

namespace slipstream::litert {
namespace {

// The format is a tree, with one level for each axis and one more for each axis that is cut into blocks.
struct Level {
  Index extent;
  Index stride;  // In elements of the dense tensor.
  bool is_compressed;
  std::span<const int> segments;  // Where each parent's children start among `indices`.
  std::span<const int> indices;
};

void check(bool condition, const char* what) { require(condition, "its sparse form has ", what); }

std::vector<Level> read_levels(const abi::Sparsity& sparsity, const Dims& shape) {
  const std::span<const int> order = abi::items(sparsity.traversal_order);
  const std::span<const int> blocked_axes = abi::items(sparsity.block_map);
  const int rank = shape.size();
  check(rank > 0 && blocked_axes.size() <= kMaxRank && order.size() == rank + blocked_axes.size() &&
            sparsity.level_count == std::ssize(order) && sparsity.levels != nullptr,
        "the wrong number of levels");

  const Dims strides = dense_strides(shape);
  Dims block = Dims::filled(rank, 1);
  std::vector<bool> seen(order.size());
  std::vector<Level> levels(order.size());
  // The levels within blocks come last, and say how large the blocks are.
  for (int position = sparsity.level_count - 1; position >= 0; --position) {
    const abi::SparseLevel& stored = sparsity.levels[position];
    const int dimension = order[position];
    check(dimension >= 0 && dimension < sparsity.level_count && !seen[dimension] &&
              (dimension < rank) == (position < rank),
          "a bad order of levels");
    seen[dimension] = true;
    Level& level = levels[position];
    level = {0, 0, stored.format != abi::SparseLevel::dense, abi::items(stored.segments), abi::items(stored.indices)};
    if (dimension >= rank) {
      const int axis = blocked_axes[dimension - rank];
      check(
          axis >= 0 && axis < rank && block[axis] == 1 && stored.dense_size > 0 && shape[axis] % stored.dense_size == 0,
          "blocks that do not fit its shape");
      level.extent = block[axis] = stored.dense_size;
      level.stride = strides[axis];
    } else {
      level.extent = shape[dimension] / block[dimension];
      level.stride = strides[dimension] * block[dimension];
      check(level.is_compressed || stored.dense_size == level.extent, "a level that does not fit its shape");
    }
  }
  return levels;
}

struct Scatter {
  std::vector<Level> levels;
  const std::byte* values;
  Index value_count;
  Index width;
  std::byte* dense;

  // `branch` numbers this node among those of its level.
  void visit(size_t depth, Index branch, Index offset) const {
    if (depth == levels.size()) {
      check(branch < value_count, "too few values");
      std::memcpy(dense + offset * width, values + branch * width, width);
      return;
    }
    const Level& level = levels[depth];
    if (!level.is_compressed) {
      for (Index i = 0; i < level.extent; ++i) visit(depth + 1, branch * level.extent + i, offset + i * level.stride);
      return;
    }
    check(branch + 1 < std::ssize(level.segments), "too few segments");
    const Index begin = level.segments[branch], end = level.segments[branch + 1];
    check(begin >= 0 && begin <= end && end <= std::ssize(level.indices) && end - begin <= level.extent,
          "a segment out of range");
    for (Index child = begin; child < end; ++child) {
      check(level.indices[child] >= 0 && level.indices[child] < level.extent, "an index out of range");
      visit(depth + 1, child, offset + level.indices[child] * level.stride);
    }
  }
};

}  // namespace

ConstantPtr densify(const abi::Sparsity& sparsity, const void* values, Index bytes, DType type, const Dims& shape) {
  require(!is_packed(type), "sparse ", type, " values are not supported");
  std::vector<Level> levels = read_levels(sparsity, shape);
  Buffer dense = Buffer::zeroed(byte_size(type, elements(shape)));
  const Index width = byte_size(type);
  if (dense.size() > 0) {
    Scatter{std::move(levels), static_cast<const std::byte*>(values), bytes / width, width, dense.data()}.visit(0, 0,
                                                                                                                0);
  }
  return Constant::owning(std::move(dense), type, shape);
}

}  // namespace slipstream::litert
