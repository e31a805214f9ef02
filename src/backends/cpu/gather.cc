// Gather, GatherNd, EmbeddingLookup and OneHot.
#include <algorithm>
#include <cstring>

#include "backends/cpu/families.h"
#include "backends/cpu/format.h"
#include "backends/cpu/tasks.h"
#include "base/error.h"
#include "kernels/movement.h"
#include "kernels/reduce.h"

namespace slipstream::cpu {
namespace {

Index checked_index(Index index, Index extent) {
  // Passing copies keeps the operands out of memory.
  if (index < 0 || index >= extent)
    fail("index ", Index{index}, " is out of range for an axis of extent ", Index{extent});
  return index;
}

// Without a branch for each, since nearly always all are in range.
void check_indices(const int32_t* indices, Index count, Index extent) {
  const auto last = static_cast<int32_t>(extent - 1);
  uint32_t signs = 0;
  const auto look_at = [&](Index i) { signs |= indices[i] | (static_cast<uint32_t>(last) - indices[i]); };
  const Index whole = count & -4;  // GCC vectorises only a loop that leaves no rest.
  for (Index i = 0; i < whole; ++i) look_at(i);
  for (Index i = whole; i < count; ++i) look_at(i);
  for (Index i = 0; i < count && signs >> 31 != 0; ++i) checked_index(indices[i], extent);
}

// All three lookups: the table is [batches, repeats, extents..., run], the indices are [batches, picks, one per
// extent], and the result is [batches, repeats, picks, run].
struct Lookup {
  Index batches = 1, repeats = 1, picks = 1, run = 1;
  Dims extents;
  DType index_type;

  Index runs() const { return batches * repeats * picks; }

  // Where each picked run starts within its own [extents..., run], in units of `unit` per element.
  void find_offsets(const void* indices, Index unit, Index* offsets) const {
    const auto find = [&](auto axes, auto next_index) {
      // Copies, which stay in registers.
      const Dims limits = extents;
      const Index step = run * unit;
      for (Index pick = 0, count = batches * picks; pick < count; ++pick) {
        Index place = 0;
        for (int axis = 0; axis < axes; ++axis)
          place = place * limits[axis] + checked_index(next_index(), limits[axis]);
        offsets[pick] = place * step;
      }
    };
    if (index_type != DType::i32) {
      return find(extents.size(),
                  [&, position = Index{0}]() mutable { return integer_at(indices, index_type, position++); });
    }
    const auto next_word = [word = static_cast<const int32_t*>(indices)]() mutable { return *word++; };
    if (extents.size() == 1) return find(std::integral_constant<int, 1>{}, next_word);
    // As bicubic resizing, torch.gather and grid_sample are converted.
    if (extents.size() == 2) return find(std::integral_constant<int, 2>{}, next_word);
    if (extents.size() == 3) return find(std::integral_constant<int, 3>{}, next_word);
    if (extents.size() == 4) return find(std::integral_constant<int, 4>{}, next_word);
    find(extents.size(), next_word);
  }

  // Calls `body(slab, first offset, count, first run of the result)` for stretches that cover `range` of the runs.
  template <class Body>
  void for_each_stretch(Range range, const Body& body) const {
    if (range.size() == 0) return;
    if (batches * repeats == 1) return body(0, range.begin, range.size(), range.begin);
    // Stretches may be a few elements each, so only the first is found by dividing.
    Index slab = range.begin / picks, pick = range.begin % picks, batch = slab / repeats;
    for (Index first = range.begin; first < range.end; ++slab, pick = 0) {
      if (slab == (batch + 1) * repeats) ++batch;
      const Index count = std::min(picks - pick, range.end - first);
      body(slab, batch * picks + pick, count, first);
      first += count;
    }
  }
};

Lookup lookup_of(const Graph& graph, const Node& node) {
  const Dims &x = graph.input(node).shape, &indices = graph.input(node, 1).shape;
  Lookup lookup{.extents = {}, .index_type = graph.input(node, 1).type};
  int first = 0, end = 1;
  if (node.is<ops::GatherNd>()) {
    end = static_cast<int>(indices.back());
    lookup.picks = elements(indices, 0, indices.size() - 1);
  } else {
    const ops::Gather op = node.is<ops::Gather>() ? *node.as<ops::Gather>() : ops::Gather{};
    first = op.axis;
    end = first + 1;
    lookup.batches = elements(x, 0, op.batch_dims);
    lookup.repeats = elements(x, op.batch_dims, op.axis);
    lookup.picks = elements(indices, op.batch_dims, indices.size());
  }
  for (int axis = first; axis < end; ++axis) lookup.extents.push_back(x[axis]);
  lookup.run = elements(x, end, x.size());
  return lookup;
}

// Like widen_to_float, with vectors where runs of elements share a scale.
void widen_run(const kernels::Table& kernels, const Constant::Stored& table, Index first, Index count, float* y) {
  const auto* data = static_cast<const std::byte*>(table.data);
  if (table.type == DType::f16) return kernels.convert->decode(data + 2 * first, 0, {Storage::f16}, 1, count, y);
  const bool has_kernel = is_packed(table.type) || fits_float(table.type);
  const VaryingScales* varying = table.quantization.varying.get();
  Index span = first + count;
  if (varying != nullptr) {
    span = varying->block_size > 0 ? varying->block_size : elements(table.shape, varying->axis + 1, table.shape.size());
  }
  const int bits = bit_width(table.type);
  const bool splits_bytes = first * bits % 8 != 0 || (varying != nullptr && span * bits % 8 != 0);
  if (!has_kernel || splits_bytes || span < 8) return widen_to_float(table, first, count, y);
  for (Index position = first; position < first + count;) {
    const Index group = varying != nullptr ? position / span % varying->count() : 0;
    const Index end = std::min(first + count, (position / span + 1) * span);
    const float scale = table.quantization.scale_at(group);
    const int32_t zero = table.quantization.zero_point_at(group);
    const std::byte* from = data + position * bits / 8;
    float* to = y + (position - first);
    if (is_packed(table.type)) {
      kernels.movement->widen_packed(reinterpret_cast<const uint8_t*>(from), bits, end - position, scale,
                                     static_cast<float>(zero), to);
    } else {
      kernels.convert->decode(from, 0, {storage_of(table.type), scale, zero}, 1, end - position, to);
    }
    position = end;
  }
}

void build_lookup(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  const Tensor &table = builder.graph.input(node), &output = builder.graph.output(node);
  const Lookup lookup = lookup_of(builder.graph, node);
  const Index slab = elements(lookup.extents) * lookup.run, width = byte_size(output.type);
  const Index tasks = task_count(builder.threads, lookup.runs(), output.bytes() / 8);
  const kernels::Table* kernels = &builder.kernels;

  // A constant table is read as it is stored, so that only the rows that are picked get widened.
  const ConstantPtr constant = table.constant;
  const bool is_narrow_constant = constant && constant->stored().type != table.type;
  const Constant::Stored stored =
      is_narrow_constant ? constant->stored() : Constant::Stored{nullptr, table.type, table.shape, table.quantization};
  const bool widens = stored.type != output.type;

  Step step{.kernel = widens ? text("gather ", stored.type) : "gather",
            .inputs = {constant ? kNoTensor : node.inputs[0], node.inputs[1]},
            .outputs = node.outputs,
            .shared_scratch_bytes = byte_size(DType::i64, lookup.batches * lookup.picks)};
  step.run = [=](const Frame& frame) {
    auto* const offsets = reinterpret_cast<Index*>(frame.shared_scratch);
    lookup.find_offsets(frame.in(1), widens ? 1 : width, offsets);
    const auto* const data = constant ? static_cast<const std::byte*>(constant->stored().data) : frame.in(0);
    frame.pool->parallel_for(tasks, [&](Index task, int /*thread*/) {
      lookup.for_each_stretch(part_of(lookup.runs(), task, tasks), [&](Index from, Index pick, Index count, Index to) {
        if (!widens) {
          return kernels->movement->gather(data + from * slab * width, offsets + pick, count, lookup.run * width,
                                           frame.out() + to * lookup.run * width);
        }
        Constant::Stored source = stored;
        source.data = data;
        for (Index i = 0; i < count; ++i) {
          widen_run(*kernels, source, from * slab + offsets[pick + i], lookup.run,
                    frame.out<float>() + (to + i) * lookup.run);
        }
      });
    });
  };
  builder.emit({id}, std::move(step));
}

// A bag of embeddings: rows of a float table that are only summed or averaged, and so need not be copied.
bool build_bag(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  const Tensor &table = builder.graph.input(node), &rows = builder.graph.output(node);
  const NodeId reader = builder.free_reader(node.outputs[0]);
  const auto* reduce = reader != kNoNode ? builder.node(reader).as<ops::Reduce>() : nullptr;
  if (reduce == nullptr || (reduce->kind != ops::Reduce::sum && reduce->kind != ops::Reduce::mean)) return false;
  const Lookup lookup = lookup_of(builder.graph, node);
  const int axis = rows.shape.size() - 2;
  if (!table.constant || table.constant->stored().type != DType::f32 ||
      builder.graph.output(builder.node(reader)).type != DType::f32 || lookup.index_type != DType::i32 ||
      lookup.extents.size() != 1 || lookup.runs() != lookup.picks || rows.count() == 0 || axis < 0 ||
      reduce->axes != 1U << axis || lookup.run != rows.shape.back() || lookup.picks % rows.shape[axis] != 0) {
    return false;
  }
  const Index size = rows.shape[axis], bags = lookup.picks / size, columns = lookup.run, extent = lookup.extents[0];
  const Index tasks = task_count(builder.threads, bags, rows.bytes() / 16);
  const float divisor = reduce->kind == ops::Reduce::mean ? static_cast<float>(size) : 1;
  Step step{.kernel = "gather + reduce", .inputs = {node.inputs[1]}, .outputs = builder.node(reader).outputs};
  step.run = [=, constant = table.constant, sum = builder.kernels.reduce->picked_rows](const Frame& frame) {
    const auto* picks = frame.in<int32_t>(0);
    check_indices(picks, bags * size, extent);
    frame.pool->parallel_for(tasks, [&](Index task, int /*thread*/) {
      const Range range = part_of(bags, task, tasks);
      for (Index bag = range.begin; bag < range.end; ++bag) {
        sum(constant->as<float>(), columns, picks + bag * size, size, divisor, frame.out<float>() + bag * columns);
      }
    });
  };
  builder.emit({id, reader}, std::move(step));
  return true;
}

void build_one_hot(Builder& builder, NodeId id) {
  const Node& node = builder.node(id);
  const Tensor &indices = builder.graph.input(node), &output = builder.graph.output(node);
  const int axis = node.as<ops::OneHot>()->axis;
  const Index depth = output.shape[axis], inner = elements(output.shape, axis + 1, output.shape.size());
  const Index width = byte_size(output.type);
  const kernels::CopyBlock everything{1, output.count(), width, 0, 0, 0, width};
  Step step{.kernel = "one_hot", .inputs = node.inputs, .outputs = node.outputs};
  step.run = [=, fill = builder.kernels.movement->fill, count = indices.count(),
              type = indices.type](const Frame& frame) {
    fill(everything, frame.in(2), frame.out());
    for (Index i = 0; i < count; ++i) {
      const Index index = integer_at(frame.in(0), type, i);
      if (index < 0 || index >= depth) continue;
      std::memcpy(frame.out() + ((i / inner * depth + index) * inner + i % inner) * width, frame.in(1), width);
    }
  };
  builder.emit({id}, std::move(step));
}

bool is_lookup(const Node& node) {
  return node.is<ops::Gather>() || node.is<ops::GatherNd>() || node.is<ops::EmbeddingLookup>();
}

bool accepts_indexing(const Graph& graph, const Node& node) {
  if (!is_lookup(node) && !node.is<ops::OneHot>()) return false;
  const DType type = graph.output(node).type;
  return !is_packed(type) && (node.is<ops::OneHot>() || type == graph.input(node).type || type == DType::f32);
}

void build_indexing(Builder& builder, NodeId id) {
  if (is_lookup(builder.node(id)) && !build_bag(builder, id)) build_lookup(builder, id);
  if (builder.node(id).is<ops::OneHot>()) build_one_hot(builder, id);
}

}  // namespace

const Family kGatherFamily = {accepts_indexing, build_indexing};

}  // namespace slipstream::cpu
